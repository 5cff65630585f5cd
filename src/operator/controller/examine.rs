//! Looks at a status by local RBAC alone, with no I/O: whether it still holds, and if not, how soon
//! it must be mended.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use super::{Controller, Priority, Work, doubts::Ground, readers::all_topics};
use crate::{
    base::{Key, aside},
    crd::effective_policy::GuardrailResult,
    effective::{EFFECTIVE_POLICIES, Facts},
    guardrail::{self, Assertion, Guardrail},
    policy::{
        Context,
        executor::{Allowance, EXECUTORS, PUBLISHED},
    },
    rbac::{SharedOracle, Transcript},
    snapshot::{Authority, Snapshot},
};

/// What local RBAC makes of a status.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Plausible,
    /// It shows something else, or has yet to show a denial.
    Wrong,
    /// It shows a yes that does not hold, or may be about to.
    Contradicted,
}

impl Controller {
    pub(super) async fn examine_all(self: Arc<Self>, priority: Priority) -> Infallible {
        let queue = &self.queues.examinations;
        loop {
            let first = queue.next(priority).await;
            let rest = std::iter::from_fn(|| queue.take(priority));
            // Most take microseconds, which is less than it takes to step aside.
            aside(|| {
                for work in [first].into_iter().chain(rest) {
                    self.examine(&work);
                    queue.succeeded(&work);
                }
            });
        }
    }

    fn examine(&self, work: &Work) {
        let as_of = Instant::now();
        let snapshot = self.latest();
        let basis = self.shared.state.lock().readers.basis(work).cloned();
        let was_evaluated = basis.is_some();
        if !basis.is_some_and(|basis| basis.holds(work, &snapshot))
            || lists_holders(work, &snapshot)
        {
            let standing = self.standing(work, &snapshot, was_evaluated);
            if standing == Standing::Contradicted {
                self.doubt(work, Ground::Contradicted);
            }
            if was_evaluated || standing != Standing::Plausible {
                self.queues.add(work.clone(), Priority::Urgent);
            }
        }
        self.clear_doubts(work, &[Ground::Unexamined], as_of);
    }

    fn standing(&self, work: &Work, snapshot: &Snapshot, was_evaluated: bool) -> Standing {
        let (standing, transcript) =
            Transcript::record(&snapshot.rbac.to_oracle(), |oracle| match work {
                Work::Executor(key) => of_executor(snapshot, oracle, key, was_evaluated),
                Work::Namespace(name) => self.of_namespace(snapshot, oracle, name),
                Work::Guardrail(_) => None,
            });
        let Some(standing) = standing else {
            return Standing::Plausible;
        };
        // Its evaluation may be long in coming, and RBAC events must find it meanwhile.
        let topics = all_topics(work, snapshot, transcript.topics());
        let follows_more = self.shared.state.lock().readers.follow(work, topics);
        let latest = self.latest();
        if follows_more && latest.rbac.generation() != snapshot.rbac.generation() {
            self.queues.examinations.add(work.clone(), Priority::Urgent);
        }
        standing
    }

    fn of_namespace(
        &self,
        snapshot: &Snapshot,
        oracle: &SharedOracle,
        name: &str,
    ) -> Option<Standing> {
        let unmet = locally_unmet(snapshot, oracle, name)?;
        let published = snapshot.get(&EFFECTIVE_POLICIES, &Work::Namespace(name.into()).key());
        let state = self.shared.state.lock();
        let is_claimed = |result: &GuardrailResult| {
            published.is_some_and(|published| published.may_pass(&result.name, &result.assertion))
                || state
                    .reports
                    .get(name)
                    .is_some_and(|report| report.passes(result))
        };
        Some(if unmet.iter().any(is_claimed) {
            Standing::Contradicted
        } else {
            Standing::Plausible
        })
    }
}

/// Such an assertion reads RBAC itself, so no read set says whether it holds.
fn lists_holders(work: &Work, snapshot: &Snapshot) -> bool {
    let Work::Namespace(name) = work else {
        return false;
    };
    let namespace = snapshot.namespace(name).into_iter();
    let selecting = namespace.flat_map(|own| guardrail::selecting(snapshot, own));
    selecting
        .flat_map(Guardrail::assertions)
        .any(Assertion::lists_holders)
}

/// An Executor that was evaluated may have a yes in flight, whatever the snapshot shows.
fn of_executor(
    snapshot: &Snapshot,
    oracle: &SharedOracle,
    key: &Key,
    was_evaluated: bool,
) -> Option<Standing> {
    let executor = snapshot.get(&EXECUTORS, key)?;
    let stored = snapshot.get(&PUBLISHED, key)?;
    let local = Allowance::of(snapshot, &key.namespace)
        .refusal(key, executor)
        .unwrap_or_else(|| executor.check(snapshot, &**oracle));
    let is_authorized = local.authorized().known() == Some(true);
    Some(match &stored.summary {
        _ if !is_authorized && (stored.says_yes() || was_evaluated) => Standing::Contradicted,
        None if stored.says_yes() => Standing::Contradicted,
        None if local.denied > 0 => Standing::Wrong,
        Some(shown) if (shown.allowed, shown.denied) != (local.allowed, local.denied) => {
            Standing::Wrong
        }
        None | Some(_) => Standing::Plausible,
    })
}

fn locally_unmet(
    snapshot: &Snapshot,
    oracle: &SharedOracle,
    name: &str,
) -> Option<Vec<GuardrailResult>> {
    let assumed = snapshot.assuming_relisted();
    let context = Context {
        authority: Authority::Cache,
        ..Context::local(&assumed, oracle, Timestamp::now())
    };
    let facts = Facts::new(context, assumed.namespace(name)?);
    let results = guardrail::selecting(&assumed, facts.namespace)
        .filter(|guardrail| guardrail.rests_on_rbac())
        .flat_map(|guardrail| guardrail.evaluate(&facts));
    Some(results.filter(|own| !own.result.is_met()).collect())
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};
    use crate::testing::*;

    fn standing(executor: &str, role: &str) -> Standing {
        let granted = binding("shop/b", role, "system:serviceaccount:shop:ci");
        let cluster = snapshot(&(granted + executor));
        let key = Key::new("shop", "job");
        of_executor(&cluster, &cluster.rbac.to_oracle(), &key, false).unwrap()
    }

    #[test]
    fn a_published_yes_is_contradicted_by_a_missing_right() {
        let executor = authorized_executor("shop/job");
        assert_eq!(standing(&executor, "view"), Plausible);
        assert_eq!(standing(&executor, "nothing"), Contradicted);
    }

    #[test]
    fn a_yes_about_an_earlier_spec_is_contradicted() {
        let edited =
            authorized_executor("shop/job").replace("metadata: {", "metadata: {generation: 2, ");
        assert_eq!(standing(&edited, "view"), Contradicted);
    }

    #[test]
    fn a_first_check_that_will_be_a_denial_goes_first() {
        let executor = executor("shop/job", NEEDS_PODS);
        assert_eq!(standing(&executor, "view"), Plausible);
        assert_eq!(standing(&executor, "nothing"), Wrong);
    }
}
