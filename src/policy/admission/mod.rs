//! Which admission policies apply in a namespace, with which action; and what admission makes of
//! one request.

mod coverage;
mod existence;
pub mod kyverno;
pub mod limit_range;
pub mod lint;
mod lookups;
pub mod pod_security;
pub mod quota;
mod request;
mod resources;
#[cfg(test)]
mod tests;
pub mod unasked;
pub mod vap;
mod verdict;
pub mod webhooks;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::{Gaps, Name},
    crd::effective_policy::{Action, Admission},
    model::core::Namespace,
    snapshot::{Input, Inputs, NAMESPACES, Place, Snapshot},
};
use coverage::Coverage;
pub use request::{Options, Request};
pub use verdict::{Failure, Verdict};

pub fn inputs() -> Inputs {
    Inputs::from([Input::new(Place::Own, [NAMESPACES.kind()])])
        .and(vap::applicability_inputs())
        .and(kyverno::inputs())
}

/// The `kind` of each entry that a status can have.
pub fn listed_kinds() -> Vec<&'static str> {
    let native = [vap::VALIDATING, vap::MUTATING].map(|pair| pair.kinds()[0]);
    let kinds = native.into_iter().chain(kyverno::policy_kinds());
    kinds
        .map(|kind| kind.name())
        .chain([pod_security::KIND])
        .collect()
}

/// What decides the fate of a request in a namespace, or with no name of one outside any.
pub fn request_inputs() -> Inputs {
    let limits = [quota::QUOTAS.kind(), limit_range::LIMIT_RANGES.kind()];
    inputs()
        .and(webhooks::inputs())
        .and([Input::new(Place::Own, limits)])
}

/// The part of [`effective::withheld`](crate::effective::withheld) that bears on admission.
pub fn withheld(snapshot: &Snapshot) -> Gaps {
    snapshot.refusals(webhooks::KINDS.into_iter().chain(vap::MUTATING.kinds()))
}

/// Every cluster-wide policy and each of the namespace's own, whether it applies or not.
pub fn applicabilities(
    snapshot: &Snapshot,
    namespace: &Namespace,
    now: Timestamp,
) -> Vec<Applicability> {
    let mut applicabilities = vap::applicabilities(snapshot, vap::VALIDATING, namespace);
    applicabilities.extend(vap::applicabilities(snapshot, vap::MUTATING, namespace));
    applicabilities.extend(pod_security::applicabilities(namespace));
    applicabilities.extend(kyverno::applicabilities(snapshot, namespace, now));
    applicabilities
}

pub fn in_force(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Admission> {
    let mut entries: Vec<_> = applicabilities(snapshot, namespace, now)
        .iter()
        .flat_map(Applicability::entries)
        .collect();
    entries.sort();
    entries
}

/// How one policy stands in one namespace.
pub struct Applicability {
    pub kind: &'static str,
    pub name: Name,
    /// One for each of its rules or bindings, whether it reaches the namespace or not.
    parts: Vec<(Action, Coverage)>,
}

impl Applicability {
    /// One entry for each action that it has here.
    pub fn entries(&self) -> impl Iterator<Item = Admission> {
        let mut by_action: BTreeMap<Action, Vec<Coverage>> = BTreeMap::new();
        for (action, coverage) in &self.parts {
            by_action.entry(*action).or_default().push(coverage.clone());
        }
        by_action.into_iter().filter_map(|(action, parts)| {
            let (coverage, reason) = Coverage::across(parts).published()?;
            Some(Admission {
                action,
                kind: self.kind.into(),
                name: self.name.to_string(),
                coverage,
                reason,
            })
        })
    }

    /// Why it does not apply, if it does not.
    pub fn why_not(&self) -> Option<String> {
        match Coverage::across(self.parts.iter().map(|(_, coverage)| coverage.clone())) {
            Coverage::Exempt(why) | Coverage::None(why) => Some(why.into()),
            Coverage::Full | Coverage::Partial(_) => None,
        }
    }
}
