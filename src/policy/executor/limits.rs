//! How many checks an Executor and a namespace may have, which bounds the time and memory that one
//! tenant can take.

use super::{EXECUTORS, Executor, unchecked};
use crate::{
    base::{Key, Name},
    crd::executor::ExecutorStatus,
    snapshot::Snapshot,
};

/// Enough for 5,000 objects that are pruned.
const PER_EXECUTOR: usize = 25_000;
const PER_NAMESPACE: usize = 100_000;

/// Which of a namespace's Executors are checked. The smallest come first, so that a large one never
/// takes the place of a small one.
#[derive(PartialEq)]
pub struct Allowance {
    /// The checks and the name of the first that does not fit.
    first_over: Option<(usize, Name)>,
}

impl Allowance {
    pub fn of(snapshot: &Snapshot, namespace: &str) -> Self {
        let executors = snapshot.within(&EXECUTORS, namespace);
        let mut sizes: Vec<_> = executors
            .map(|(key, executor)| (executor.count_checks(), &key.name))
            .filter(|&(checks, _)| checks <= PER_EXECUTOR)
            .collect();
        sizes.sort_unstable();
        let mut total = 0;
        let first_over = sizes.into_iter().find(|(checks, _)| {
            total += checks;
            total > PER_NAMESPACE
        });
        Self {
            first_over: first_over.map(|(checks, name)| (checks, name.clone())),
        }
    }

    /// The status of an Executor that is past a limit.
    pub fn refusal(&self, key: &Key, executor: &Executor) -> Option<ExecutorStatus> {
        let checks = executor.count_checks();
        let is_over = |(size, name): &(usize, Name)| (checks, &key.name) >= (*size, name);
        let message = if checks > PER_EXECUTOR {
            format!(
                "spec: it takes {checks} checks, and the limit is {PER_EXECUTOR}; split it, or leave names out of its needs"
            )
        } else if self.first_over.as_ref().is_some_and(is_over) {
            format!(
                "with its {checks} checks the Executors of this namespace pass their limit of {PER_NAMESPACE}; remove or shrink some"
            )
        } else {
            return None;
        };
        Some(unchecked("TooManyChecks", &message))
    }
}
