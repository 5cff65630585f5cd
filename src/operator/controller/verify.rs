//! Finds a published yes that our own last results do not bear out. It can come from a write that
//! was in flight or has failed, from the last leader, or from somebody else.

use super::{Controller, Priority, Work, doubts::Ground, state::Report};
use crate::{
    base::{Key, Name},
    effective::{EFFECTIVE_POLICIES, PublishedPolicy},
    policy::executor::{PUBLISHED, PublishedExecutor},
    snapshot::Snapshot,
};

impl Controller {
    /// Returns whether it has put the status in doubt.
    pub(super) fn verify(&self, work: &Work) -> bool {
        let snapshot = self.live().snapshot();
        let state = self.shared.state.lock();
        let is_unfounded = match work {
            Work::Executor(key) => {
                let stored = snapshot.get(&PUBLISHED, key);
                stored.is_some_and(PublishedExecutor::says_yes) && !state.authorized.contains(key)
            }
            Work::Namespace(name) => {
                let stored = snapshot.get(&EFFECTIVE_POLICIES, &work.key());
                let report = state.reports.get(name);
                stored.is_some_and(|stored| overstates(stored, name, &snapshot, report))
            }
            Work::Guardrail(_) => false,
        };
        drop(state);
        if is_unfounded {
            self.doubt(work, Ground::Contradicted);
        }
        is_unfounded
    }

    pub(super) fn verify_and_mend(&self, work: Work) {
        if self.verify(&work) {
            self.queues.add(work, Priority::Urgent);
        }
    }
}

/// Whether each of these Executors shows that it is authorized.
pub fn are_authorized<'a>(
    snapshot: &Snapshot,
    namespace: &Name,
    mut names: impl Iterator<Item = &'a Name>,
) -> bool {
    names.all(|name| {
        let stored = snapshot.get(&PUBLISHED, &Key::new(namespace.clone(), name.clone()));
        stored.is_some_and(|own| own.authorized() == Some(true))
    })
}

fn overstates(
    policy: &PublishedPolicy,
    namespace: &Name,
    snapshot: &Snapshot,
    report: Option<&Report>,
) -> bool {
    let guardrails = report.into_iter().flat_map(|report| &report.guardrails);
    let results = guardrails.flat_map(|guardrail| &guardrail.unmet);
    let mut unmet = results.filter(|own| !own.result.is_met());
    !are_authorized(snapshot, namespace, policy.authorized.iter())
        || (policy.lists_all_unmet && unmet.any(|own| policy.may_pass(&own.name, &own.assertion)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn is_overstated_beside(executor: &str) -> bool {
        let listed = "{name: job, serviceAccountName: ci, authorized: true, allowed: 1, denied: 0, unknown: 0}";
        let status = format!("status: {{executors: [{listed}]}}");
        let policy = object(
            "inforce.dev/v1alpha1",
            "EffectivePolicy",
            "shop/default",
            &status,
        );
        let cluster = snapshot(&(policy + executor));
        let policy = cluster.get(&EFFECTIVE_POLICIES, &Key::new("shop", "default"));
        overstates(policy.unwrap(), &"shop".into(), &cluster, None)
    }

    #[test]
    fn a_policy_may_call_an_executor_authorized_only_while_that_says_so_itself() {
        assert!(!is_overstated_beside(&authorized_executor("shop/job")));
        assert!(is_overstated_beside(&executor("shop/job", NEEDS_PODS)));
        assert!(is_overstated_beside(""));
    }
}
