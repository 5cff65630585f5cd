//! An EffectivePolicy as the operator has published it: enough to tell whether a new status
//! differs, and how.

use anyhow::Result;
use serde_json::Value;

use crate::{
    base::{Key, Read, field, json::items},
    crd::{GROUP, effective_policy::MtlsSummary, guardrail::Verdict, status::Published},
    snapshot::Table,
};

pub static EFFECTIVE_POLICIES: Table<PublishedPolicy> =
    Table::namespaced(GROUP, "EffectivePolicy", "effectivepolicies");

#[derive(Debug, PartialEq)]
pub struct PublishedPolicy {
    pub published: Published,
    /// `None` until it has a status.
    pub mtls: Option<MtlsSummary>,
    pub has_unmet_guardrails: bool,
}

impl Read for PublishedPolicy {
    /// A status that somebody mangled is simply overwritten.
    fn read(key: &Key, object: &Value) -> Result<Self> {
        // The worst result comes first.
        let worst = items(&object["status"]["guardrails"]).first();
        let worst: Option<Verdict> = worst.and_then(|entry| field(entry, "result").ok()?);
        Ok(Self {
            published: Published::read(key, object)?,
            mtls: field(object, "status.summary.mtls").unwrap_or_default(),
            has_unmet_guardrails: worst.is_some_and(|result| result != Verdict::Pass),
        })
    }
}
