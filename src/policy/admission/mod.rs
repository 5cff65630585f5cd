//! Which admission policies apply in a namespace, with which action; and what the native ones make of a request.

mod cel_policies;
mod coverage;
pub mod defaults;
mod findings;
mod kyverno;
pub mod lint;
mod native;
pub mod request;
mod resources;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::{Key, Name},
    crd::effective_policy::{Action, Admission, Coverage as PublishedCoverage},
    model::{
        core::Namespace,
        kyverno::{CelException, Controller, KindPattern, glob},
    },
    snapshot::{Kind, Snapshot},
};
use coverage::Coverage;
pub use findings::findings;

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
        self.parts.iter().for_each(|(action, coverage)| by_action.entry(*action).or_default().push(coverage.clone()));
        by_action.into_iter().filter_map(|(action, parts)| {
            let (coverage, reason) = match Coverage::across(parts) {
                Coverage::Full => (PublishedCoverage::Full, None),
                Coverage::Partial(why) => (PublishedCoverage::Partial, Some(why.into())),
                Coverage::Exempt(_) | Coverage::None(_) => return None,
            };
            Some(Admission { action, kind: self.kind.into(), name: self.name.to_string(), coverage, reason })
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

/// Every cluster-wide policy and each of the namespace's own, whether it applies or not.
pub fn applicabilities(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Applicability> {
    let mut applicabilities = native::applicabilities(snapshot, namespace);
    applicabilities.extend(kyverno::applicabilities(snapshot, namespace));
    applicabilities.extend(cel_policies::applicabilities(snapshot, namespace, now));
    applicabilities
}

pub fn in_force(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Admission> {
    let mut entries: Vec<_> =
        applicabilities(snapshot, namespace, now).iter().flat_map(Applicability::entries).collect();
    entries.sort();
    entries
}

/// When the answer next changes with no event: an exception expires.
pub fn next_expiry(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    snapshot.all::<CelException>(Kind::CelException).filter_map(|(_, it)| it.expires).filter(|&at| at > now).min()
}

/// Without sight of Kyverno's flags an exception is taken to count, so that enforcement is never overstated.
fn honours_exception(snapshot: &Snapshot, exception: &Key) -> bool {
    snapshot.only::<Controller>(Kind::KyvernoController).is_none_or(|controller| {
        controller.exception_namespace.as_ref().is_some_and(|it| it == "*" || *it == exception.namespace)
    })
}
