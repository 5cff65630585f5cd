//! The PolicyExceptions of `policies.kyverno.io`. One takes from its policies in every namespace
//! alike, since we do not evaluate its conditions.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::{CEL_EXCEPTIONS, exceptions};
use crate::{
    base::{Key, Name},
    model::kyverno::CelException,
    policy::admission::Coverage,
    snapshot::{Kind, Snapshot},
};

/// Exceptions with their expiries, in order of their keys.
type Filed = Vec<(Key, Option<Timestamp>)>;

#[derive(Default)]
struct Index {
    /// By the kind and name of the policy, and whether they have conditions.
    by_policy: BTreeMap<(Name, Name, bool), Filed>,
    expiries: BTreeSet<Timestamp>,
}

impl Index {
    fn new(exceptions: Vec<(&Key, &CelException)>) -> Self {
        let mut index = Self::default();
        for (key, exception) in exceptions {
            index.expiries.extend(exception.expires);
            for policy in &exception.policies {
                let filed_under = (
                    policy.kind.clone(),
                    policy.name.clone(),
                    exception.conditional,
                );
                let filed = index.by_policy.entry(filed_under).or_default();
                filed.push((key.clone(), exception.expires));
            }
        }
        index
    }
}

/// What is left of a policy's coverage once its exceptions have taken their share.
pub fn cut(
    mut coverage: Coverage,
    snapshot: &Snapshot,
    kind: Kind,
    name: &Name,
    now: Timestamp,
) -> Coverage {
    let index = snapshot.index(&CEL_EXCEPTIONS, Index::new);
    for conditional in [true, false] {
        let filed = index
            .by_policy
            .get(&(kind.name().into(), name.clone(), conditional));
        let honoured = exceptions::honoured_among(
            snapshot,
            CEL_EXCEPTIONS.kind(),
            filed.map_or(&[], Vec::as_slice),
        );
        // The others of its sort could take no more.
        let first = honoured
            .iter()
            .find(|(_, expires)| expires.is_none_or(|at| at > now));
        if let Some((key, _)) = first {
            coverage = exceptions::cut(coverage, key, &Coverage::all_or_some(!conditional));
        }
    }
    coverage
}

/// When an answer next changes with no event: an exception expires.
pub fn next_expiry(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let index = snapshot.index(&CEL_EXCEPTIONS, Index::new);
    index.expiries.range(now..).copied().find(|&at| at > now)
}
