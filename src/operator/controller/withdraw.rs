//! Takes back a yes that has been in doubt for too long. Nothing here evaluates anything, or waits
//! for whatever does.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Controller, Priority, Work,
    doubts::{GRACE, Ground},
    events::authorization,
    writer::{Precondition, Written},
};
use crate::{
    base::Key,
    crd::{
        executor::{AUTHORIZED, ExecutorStatus},
        status::{Published, READY, condition, unknown},
    },
    effective::EFFECTIVE_POLICIES,
    guardrail,
    policy::executor::{PUBLISHED, PublishedExecutor, unchecked},
    snapshot::Snapshot,
};

pub const REASON: &str = "Rechecking";
/// So short that the status is smaller than any yes, and fits in etcd wherever that did.
pub const MESSAGE: &str = "checking again";
/// Time for a write of our own, if that was the conflict, to come back through the watch.
const CONFLICT_WAIT: Duration = Duration::from_millis(100);

/// The fields to set, by their JSON pointers.
type Fields = Vec<(&'static str, Value)>;

impl Controller {
    pub(super) fn doubt(&self, work: &Work, ground: Ground) {
        let doubts = &mut self.shared.state.lock().doubts;
        doubts.raise(work, ground, Instant::now());
        if let Some(due) = doubts.due(work) {
            self.look_again(work, due);
        }
    }

    /// `as_of` is from before the snapshot was taken that bears the status out.
    pub(super) fn clear_doubts(&self, work: &Work, grounds: &[Ground], as_of: Instant) {
        let now = Instant::now();
        let ends_lapse = self
            .shared
            .state
            .lock()
            .doubts
            .clear(work, grounds, as_of, now);
        if ends_lapse {
            self.revisit_dependents(work);
        }
    }

    pub(super) fn clear_all_doubts(&self, work: &Work, as_of: Instant) {
        self.clear_doubts(work, &[Ground::Unexamined, Ground::Contradicted], as_of);
    }

    fn look_again(&self, work: &Work, at: Instant) {
        // A namespace speaks for all its Executors, so it must not wait behind them.
        let priority = match work {
            Work::Executor(_) => Priority::Routine,
            Work::Namespace(_) | Work::Guardrail(_) => Priority::Urgent,
        };
        let wait = at.saturating_duration_since(Instant::now());
        self.queues
            .withdrawals
            .add_after(work.clone(), priority, wait);
    }

    fn revisit_dependents(&self, work: &Work) {
        match work {
            Work::Executor(key) => {
                let namespace = Work::Namespace(key.namespace.clone());
                self.queues.add(namespace, Priority::Urgent);
            }
            Work::Namespace(_) => {
                let snapshot = self.live().snapshot();
                for guardrail in guardrail::all(&snapshot) {
                    self.sum_up_soon(&guardrail.name);
                }
            }
            Work::Guardrail(_) => {}
        }
    }

    pub(super) async fn withdraw(&self, work: &Work) -> Result<()> {
        let Some(due) = self.shared.state.lock().doubts.due(work) else {
            return Ok(());
        };
        let now = Instant::now();
        if due > now {
            self.look_again(work, due);
            return Ok(());
        }
        // Looking goes on for as long as the doubt, since a yes may still be on its way.
        self.look_again(work, now + GRACE / 2);
        if self.try_to_withdraw(work, Precondition::Unchanged).await? == Written::Outdated {
            // Whoever keeps editing the object must not keep its yes alive.
            sleep(CONFLICT_WAIT).await;
            self.try_to_withdraw(work, Precondition::None).await?;
        }
        Ok(())
    }

    async fn try_to_withdraw(&self, work: &Work, precondition: Precondition) -> Result<Written> {
        let due = self.shared.state.lock().doubts.due(work);
        if due.is_none_or(|due| due > Instant::now()) {
            return Ok(Written::NotNeeded);
        }
        let withdrawal = withdrawal(&self.live().snapshot(), work);
        // Guardrails go by a namespace's last evaluation, whatever its policy shows.
        let is_relied_on = withdrawal.is_some() || matches!(work, Work::Namespace(_));
        // What rests on it hears first, in case the write is slow or fails.
        if is_relied_on && self.shared.state.lock().doubts.lapse(work) {
            if let Work::Executor(key) = work {
                let namespace = Work::Namespace(key.namespace.clone());
                self.doubt(&namespace, Ground::Contradicted);
            }
            self.revisit_dependents(work);
        }
        let Some((published, fields)) = withdrawal else {
            return Ok(Written::NotNeeded);
        };

        let writer = &self.shared.writer;
        let written = writer.patch(work, &published, precondition, fields).await?;
        if written == Written::Done {
            let withdrawals = &self.shared.metrics.withdrawals;
            withdrawals.with_label_values(&[work.kind().name()]).inc();
            if let Work::Executor(_) = work {
                let event = authorization(&unknown(AUTHORIZED, REASON, MESSAGE));
                self.events.send(Priority::Urgent, work, &published, event);
            }
        }
        Ok(written)
    }
}

/// What takes back each yes that the object shows, if it shows any.
fn withdrawal(snapshot: &Snapshot, work: &Work) -> Option<(Published, Fields)> {
    match work {
        Work::Executor(key) => {
            let stored = snapshot.get(&PUBLISHED, key)?;
            let fields = || vec![("/status", json!(rechecking(stored)))];
            stored
                .says_yes()
                .then(|| (stored.published.clone(), fields()))
        }
        Work::Namespace(_) => of_policy(snapshot, &work.key()),
        // It is summed up from the namespaces, which takes no evaluation either.
        Work::Guardrail(_) => None,
    }
}

fn rechecking(stored: &PublishedExecutor) -> ExecutorStatus {
    let mut status = ExecutorStatus {
        observed_request: stored.observed_request.clone(),
        ..unchecked(REASON, MESSAGE)
    };
    stored.published.stamp(&mut status, Timestamp::now());
    status
}

/// The sections that do not rest on RBAC stay.
fn of_policy(snapshot: &Snapshot, key: &Key) -> Option<(Published, Fields)> {
    let stored = snapshot.get(&EFFECTIVE_POLICIES, key)?;
    if !stored.says_yes() {
        return None;
    }
    let mut ready = condition(READY, false, REASON, MESSAGE);
    stored
        .published
        .stamp_condition(&mut ready, Timestamp::now());
    let fields = vec![
        ("/status/executors", json!([])),
        ("/status/guardrails", json!([])),
        ("/status/summary/executors", json!("?")),
        ("/status/summary/guardrails", json!("?")),
        ("/status/truncated", json!(true)),
        ("/status/conditions", json!([ready])),
    ];
    Some((stored.published.clone(), fields))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{crd::status::Status, policy::executor::EXECUTORS, testing::*};

    #[test]
    fn a_withdrawal_is_no_larger_than_the_smallest_yes() {
        let spec = "needs: [{path: /version, verbs: [get]}]";
        let cluster = snapshot(&executor("shop/job", spec));
        let key = Key::new("shop", "job");
        let stored = cluster.get(&PUBLISHED, &key).unwrap();
        let executor = cluster.get(&EXECUTORS, &key).unwrap();
        let mut whole = executor.check(&cluster, &cluster.rbac);
        stored.published.stamp(&mut whole, Timestamp::now());
        assert_eq!((whole.allowed, whole.denied), (1, 0));
        let withdrawal = json!(rechecking(stored)).to_string();
        let forms = whole.abridgements().into_iter().chain([whole]);
        for yes in forms.filter(|form| form.authorized().known() == Some(true)) {
            let yes = json!(yes).to_string();
            // The generation is there three times, and may have gained a digit.
            assert!(withdrawal.len() + 3 <= yes.len(), "{withdrawal}\n{yes}");
        }
    }
}
