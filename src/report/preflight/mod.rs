//! Whether an apply would go through, and the least RBAC that would make it.
//!
//! Each write is [judged](judge) in the [world] that the earlier ones leave. A dry run sees only the
//! cluster as it is, so where there is one the write is judged a second time, in that cluster. The
//! server then has the last word on all that the two judgements share, and what only the first shows
//! is what the order adds.

mod admit;
mod executor;
mod fix;
mod judge;
mod node_ports;
mod outcome;
mod pods;
mod reads;
mod rights;
mod trial;
mod world;

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

pub use executor::executor_for;
pub use fix::{Escalated, Fix, Grants};
pub use outcome::{Cause, Outcome};
pub use reads::Reads;
pub use trial::{Reply, Stage, Trial};

use super::{lint::Definitions, status, webhook};
use crate::{
    base::{Gap, Gaps, Name, Truth, text::some_of},
    crd::method,
    guardrail::{self, GUARDRAILS},
    manifest::Manifest,
    policy::{
        admission::{self, quota::QUOTAS},
        executor::deployer::Deployer,
    },
    rbac::{self, Identity, SharedOracle},
    snapshot::{Authority, Input, Kind, NAMESPACES, Place, RBAC, Scope, Snapshot},
    storage::Method,
};
use world::World;

/// Without a dry run.
const NOT_EVALUATED: [&str; 2] = [
    "the finer points of the server's validation",
    "what the server's own configuration adds, such as Pod Security defaults and exemptions",
];

const NOT_EVALUATED_OF_HELM: &str =
    "whether an object belongs to another release, and whether a CRD is in crds/";
const NOT_EVALUATED_OF_OCM: &str = "policies that tell the work agent from this user";

pub struct Apply<'a> {
    pub who: &'a Identity,
    pub deployer: &'a Deployer,
    /// How that writes an object.
    pub method: Method,
    /// That of manifests that name none, and of Helm's release.
    pub namespace: &'a Name,
    pub manifests: &'a [Manifest],
    pub snapshot: &'a Snapshot,
    pub definitions: Definitions<'a>,
    pub reads: Reads,
    /// One for each manifest, or why the server was not asked. `None` for files.
    pub trials: Option<Result<Vec<Trial>, Gap>>,
    /// The N of the server's version 1.N.
    pub server_minor: Option<u32>,
    pub now: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight<'a> {
    pub allowed: Truth,
    user: &'a str,
    pub objects: Vec<Outcome>,
    /// Whether the objects were sent to the server.
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_dry_run: Option<Gap>,
    pub not_evaluated: Vec<String>,
    /// What the files do not say, and was taken for granted.
    pub assumed: BTreeSet<String>,
}

/// Every kind that a preflight may read.
pub fn kinds() -> Vec<Kind> {
    let mut kinds = status::kinds(Authority::LocalRbac).to_vec();
    let others = admission::request_inputs().kinds().into_iter();
    kinds.extend(others.filter(|kind| !status::kinds(Authority::LocalRbac).contains(kind)));
    kinds
}

/// What is read to judge these manifests, as far as the snapshot shows.
pub fn selections(
    snapshot: &Snapshot,
    manifests: &[Manifest],
    authority: Authority,
) -> Vec<(Kind, Scope)> {
    let mut inputs = admission::request_inputs().and([Input::access(authority, Place::Own)]);
    // The escalation check reads roles itself.
    if manifests.iter().any(|own| own.group() == rbac::GROUP) {
        inputs = inputs.and([Input::new(Place::Own, RBAC)]);
    }
    let namespaces: BTreeSet<&str> = manifests.iter().map(home_of).collect();
    let mut selections: Vec<_> = namespaces
        .iter()
        .flat_map(|name| inputs.selections(snapshot, name))
        .collect();

    let guarded: Vec<Kind> = kinds()
        .into_iter()
        .filter(|&kind| webhook::is_guarded(kind))
        .collect();
    if manifests
        .iter()
        .any(|own| !snapshot.tables_of(own, &guarded).is_empty())
    {
        let enforced = guardrail::all(snapshot).filter(|own| own.is_enforced());
        let read = enforced.flat_map(|own| own.inputs(Authority::LocalRbac).kinds());
        selections.extend(
            read.chain([GUARDRAILS.kind()])
                .map(|kind| (kind, Scope::All)),
        );
    }
    selections
}

/// Unlike kubectl, Flux, Helm and Argo CD begin with what other objects need.
pub fn put_in_order(deployer: &Deployer, manifests: &mut [Manifest]) {
    const FIRST: [&str; 12] = [
        "CustomResourceDefinition",
        "Namespace",
        "ResourceQuota",
        "LimitRange",
        "PriorityClass",
        "ServiceAccount",
        "Secret",
        "ConfigMap",
        "ClusterRole",
        "ClusterRoleBinding",
        "Role",
        "RoleBinding",
    ];
    use method::Method::{Argocd, Flux, Helm};
    if let Some(Flux | Helm | Argocd) = deployer.method {
        let rank = |own: &Manifest| FIRST.iter().position(|kind| *kind == own.kind());
        manifests.sort_by_key(|own| rank(own).unwrap_or(FIRST.len()));
    }
}

fn is_namespace(manifest: &Manifest) -> bool {
    manifest.group().is_empty() && manifest.kind() == NAMESPACES.kind().name()
}

/// The namespace whose policies judge it. For a Namespace that is itself.
fn home_of(manifest: &Manifest) -> &str {
    if is_namespace(manifest) {
        &manifest.key.name
    } else {
        &manifest.key.namespace
    }
}

impl<'a> Apply<'a> {
    /// `gaps` are those of the files, which could overturn any answer.
    pub fn check(&self, oracle: &SharedOracle, gaps: &Gaps) -> Preflight<'a> {
        let today = World::for_dry_run(self, oracle);
        let mut world = World::new(self, oracle);
        let release = world.check_release();
        let mut judged = Vec::new();
        for (index, manifest) in self.manifests.iter().enumerate() {
            let mut write = world.judge(manifest);
            if let Some(trial) = self.trial(index).filter(|_| write.is_sent()) {
                write.settle(&today.judge(manifest).outcome, trial);
            }
            world.enter(&write);
            judged.push(write);
        }

        // A controller tries again until its pods are admitted, so they meet all that the apply leaves.
        world.settle_down();
        for (index, write) in judged.iter_mut().enumerate() {
            if let Some(stored) = &write.stored {
                let tried = self.trial(index).map(|trial| (trial, &today));
                world.judge_pods(stored, tried, &mut write.outcome);
            }
        }
        let mut preflight =
            self.conclude(judged.into_iter().map(|own| own.outcome).collect(), gaps);
        if let Some(mut release) = release {
            release.conclude();
            preflight.allowed = release.allowed.clone().and(preflight.allowed);
            preflight.objects.push(release);
        }
        preflight
    }

    fn is_kubectl(&self) -> bool {
        self.deployer.method.is_none_or(method::Method::is_kubectl)
    }

    fn has_dry_runs(&self) -> bool {
        matches!(self.trials, Some(Ok(_)))
    }

    /// A dry run holds each object to a quota alone. Adding them up takes the quota itself.
    fn unread_quotas(&self, objects: &[Outcome]) -> Gaps {
        let mut seen = BTreeSet::new();
        let added = objects
            .iter()
            .filter(|own| own.is_new() && own.is_accepted() && !own.namespace.is_empty());
        let repeated = added.filter(|own| !seen.insert((&own.namespace, &own.kind)));
        repeated
            .flat_map(|own| {
                self.snapshot
                    .gaps(&[QUOTAS.kind()], &Scope::of(&own.namespace))
            })
            .collect()
    }

    fn trial(&self, index: usize) -> Option<&Trial> {
        self.trials.as_ref()?.as_ref().ok()?.get(index)
    }

    fn conclude(&self, mut objects: Vec<Outcome>, gaps: &Gaps) -> Preflight<'a> {
        objects.iter_mut().for_each(Outcome::conclude);
        let mut not_evaluated = Vec::new();
        if objects.iter().any(|own| own.dry_run.is_none()) {
            not_evaluated.extend(NOT_EVALUATED.map(String::from));
        }
        not_evaluated.extend(match self.deployer.method {
            Some(method::Method::Helm) => Some(NOT_EVALUATED_OF_HELM.into()),
            Some(method::Method::Ocm) => Some(NOT_EVALUATED_OF_OCM.into()),
            _ => None,
        });
        let untried = objects
            .iter()
            .flat_map(|own| own.untried.iter().cloned())
            .collect();
        for (what, gaps) in [
            ("what else might refuse the pods", untried),
            (
                "whether the objects together fit a quota",
                self.unread_quotas(&objects),
            ),
        ] {
            if !gaps.is_empty() {
                not_evaluated.push(format!("{what} ({})", some_of(&gaps, 3, "; ")));
            }
        }
        Preflight {
            allowed: Truth::all(objects.iter().map(|own| own.allowed.clone())).unless(gaps),
            user: self.who.name(),
            dry_run: self.has_dry_runs(),
            why_no_dry_run: self
                .trials
                .as_ref()
                .and_then(|own| own.as_ref().err().cloned()),
            not_evaluated,
            assumed: objects
                .iter()
                .flat_map(|own| own.assumed.iter().cloned())
                .collect(),
            objects,
        }
    }
}
