//! Which admission policies apply in a namespace, with which action; and what the native ones make of a request.

mod cel_policies;
pub mod defaults;
mod findings;
mod kind_pattern;
mod kyverno;
mod native;
mod reach;
pub mod request;
mod resources;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

pub use findings::findings;
pub use kind_pattern::{KindPattern, glob};
use reach::Reach;

use crate::{
    api::{
        Key, Name,
        core::Namespace,
        effective_policy::{Action, Admission, Coverage},
        kyverno::{CelException, Controller},
    },
    snapshot::{Kind, Snapshot},
};

/// How one policy stands in one namespace.
pub struct Standing {
    pub kind: &'static str,
    pub name: Name,
    /// One for each of its rules or bindings, whether it reaches the namespace or not.
    parts: Vec<(Action, Reach)>,
}

impl Standing {
    /// One entry for each action that it has here.
    pub fn entries(&self) -> impl Iterator<Item = Admission> {
        let mut by_action: BTreeMap<Action, Vec<Reach>> = BTreeMap::new();
        self.parts.iter().for_each(|(action, reach)| by_action.entry(*action).or_default().push(reach.clone()));
        by_action.into_iter().filter_map(|(action, parts)| {
            let (coverage, reason) = match Reach::across(parts) {
                Reach::Full => (Coverage::Full, None),
                Reach::Partial(why) => (Coverage::Partial, Some(why.into())),
                Reach::Exempt(_) | Reach::None(_) => return None,
            };
            Some(Admission { action, kind: self.kind.into(), name: self.name.to_string(), coverage, reason })
        })
    }

    /// Why it does not apply, if it does not.
    pub fn why_not(&self) -> Option<String> {
        match Reach::across(self.parts.iter().map(|(_, reach)| reach.clone())) {
            Reach::Exempt(why) | Reach::None(why) => Some(why.into()),
            Reach::Full | Reach::Partial(_) => None,
        }
    }
}

/// Every cluster-wide policy and each of the namespace's own, whether it applies or not.
pub fn standings(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Standing> {
    let mut standings = native::standings(snapshot, namespace);
    standings.extend(kyverno::standings(snapshot, namespace));
    standings.extend(cel_policies::standings(snapshot, namespace, now));
    standings
}

pub fn in_force(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Admission> {
    let mut entries: Vec<_> = standings(snapshot, namespace, now).iter().flat_map(Standing::entries).collect();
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
