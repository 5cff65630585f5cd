//! An EffectivePolicy as the operator has published it: enough to tell whether a new status
//! differs, and how.

use anyhow::Result;
use serde_json::Value;

use super::published_mesh::PublishedMesh;
use crate::{
    base::{Key, Name, Read, field},
    crd::{
        GROUP,
        effective_policy::{ExecutorSummary, GuardrailResult, Mesh, MtlsSummary, Summary},
        status::Published,
    },
    snapshot::Table,
};

pub static EFFECTIVE_POLICIES: Table<PublishedPolicy> =
    Table::namespaced(GROUP, "EffectivePolicy", "effectivepolicies");

#[derive(Debug, PartialEq)]
pub struct PublishedPolicy {
    pub published: Published,
    /// `None` until it has a status.
    pub mtls: Option<MtlsSummary>,
    pub mesh: Option<PublishedMesh>,
    /// The guardrail and the assertion of each failure and error.
    pub unmet: Box<[(Name, Name)]>,
    /// Whether it is certain that none of those was cut from the list.
    pub lists_all_unmet: bool,
    /// The Executors that it lists as authorized.
    pub authorized: Box<[Name]>,
    has_passes: bool,
    has_authorized: bool,
}

impl PublishedPolicy {
    /// Whether it calls any Executor authorized, or any assertion a pass.
    pub fn says_yes(&self) -> bool {
        self.has_passes || self.has_authorized
    }

    /// Whether it may count the assertion as met.
    pub fn may_pass(&self, guardrail: &Name, assertion: &Name) -> bool {
        self.has_passes && !self.unmet.contains(&(guardrail.clone(), assertion.clone()))
    }
}

impl Read for PublishedPolicy {
    /// A status that somebody mangled is simply overwritten.
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let summary: Summary = field(object, "status.summary").unwrap_or_default();
        let results: Vec<GuardrailResult> = field(object, "status.guardrails").unwrap_or_default();
        let executors: Vec<ExecutorSummary> = field(object, "status.executors").unwrap_or_default();
        let mesh: Option<Mesh> = field(object, "status.mesh").unwrap_or_default();
        // The passes come last.
        let lists_all_unmet = results.iter().any(|own| own.result.is_met());
        let unmet = results.into_iter().filter(|own| !own.result.is_met());
        let authorized = executors
            .into_iter()
            .filter(|own| own.authorized == Some(true));
        // The lists are capped, but the summary counts all.
        let has_some = |share: &str| share.split_once('/').is_some_and(|(good, _)| good != "0");
        Ok(Self {
            published: Published::read(key, object)?,
            mtls: field(object, "status.summary.mtls").unwrap_or_default(),
            mesh: mesh.as_ref().map(PublishedMesh::from),
            unmet: unmet.map(|own| (own.name, own.assertion)).collect(),
            lists_all_unmet,
            authorized: authorized.map(|own| own.name).collect(),
            has_passes: has_some(&summary.guardrails),
            has_authorized: has_some(&summary.executors),
        })
    }
}
