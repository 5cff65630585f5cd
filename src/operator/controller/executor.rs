//! Reconciles one Executor.

use anyhow::Result;
use tokio::time::Instant;

use super::{
    Controller, Priority, Work,
    events::authorization,
    turn::{Edition, Evaluated, Turn},
    writer::Written,
};
use crate::{
    base::{Key, aside, text::join},
    crd::{
        executor::{AUTHORIZED, ExecutorStatus},
        status::changed_condition,
    },
    policy::executor::{Allowance, EXECUTORS, Executor, PUBLISHED, PublishedExecutor, unchecked},
    snapshot::{RBAC, Snapshot},
};

pub fn can_start(snapshot: &Snapshot) -> bool {
    !snapshot.is_syncing(&RBAC) && !snapshot.is_syncing(&[EXECUTORS.kind()])
}

fn edition(stored: &PublishedExecutor) -> Edition {
    let request = stored.request.clone();
    Edition {
        uid: stored.published.uid.clone(),
        generation: stored.published.generation,
        open_request: request.filter(|_| stored.request != stored.observed_request),
    }
}

/// The status of an Executor whose checks cannot be made.
fn refusal(snapshot: &Snapshot, key: &Key, executor: &Executor) -> Option<ExecutorStatus> {
    let gaps = snapshot.unlisted(&RBAC);
    if executor.requirements.is_ok() && !gaps.is_empty() {
        // Without RBAC events an answer could go stale unnoticed.
        return Some(unchecked("InputsIncomplete", &join(&gaps, "; ")));
    }
    Allowance::of(snapshot, &key.namespace).refusal(key, executor)
}

impl Controller {
    pub(super) async fn reconcile_executor(&self, key: &Key, priority: Priority) -> Result<()> {
        let work = Work::Executor(key.clone());
        self.live().until(can_start).await;
        let as_of = Instant::now();
        let (executor, stored, refusal) = aside(|| {
            let snapshot = self.latest();
            let executor = snapshot.shared(&EXECUTORS, key);
            let refusal = executor
                .as_ref()
                .and_then(|own| refusal(&snapshot, key, own));
            (executor, snapshot.shared(&PUBLISHED, key), refusal)
        });
        let (Some(executor), Some(stored)) = (executor, stored) else {
            self.forget(&work);
            self.shared.state.lock().authorized.remove(key);
            self.clear_all_doubts(&work, as_of);
            return Ok(());
        };
        if let Some(status) = refusal.or_else(|| self.outdated(key, &stored)) {
            self.forget(&work);
            return self.publish_executor(&work, &stored, status, as_of).await;
        }

        let turn = Turn {
            work: &work,
            priority,
            edition: edition(&stored),
            can_start: |snapshot| snapshot.unlisted(&RBAC).is_empty() && can_start(snapshot),
        };
        let checking = self.take_turn(turn, |snapshot, oracle| executor.check(snapshot, &**oracle));
        let Some(Evaluated {
            result,
            latest,
            as_of,
        }) = checking.await
        else {
            return Ok(());
        };
        // An edit meanwhile has queued it again.
        let current = latest.shared(&PUBLISHED, key);
        drop(latest);
        match current.filter(|current| edition(current) == edition(&stored)) {
            Some(current) => {
                let status = self.outdated(key, &current).unwrap_or(result);
                self.publish_executor(&work, &current, status, as_of).await
            }
            None => Ok(()),
        }
    }

    async fn publish_executor(
        &self,
        work: &Work,
        stored: &PublishedExecutor,
        mut status: ExecutorStatus,
        as_of: Instant,
    ) -> Result<()> {
        status.cap();
        status.observed_request = stored.request.clone();
        if status.authorized().known() == Some(true) {
            self.shared.state.lock().authorized.insert(work.key());
            self.clear_all_doubts(work, as_of);
        } else {
            self.shared.state.lock().authorized.remove(&work.key());
            self.verify(work);
        }
        let published = &stored.published;
        match self
            .shared
            .writer
            .write_status(work, published, &mut status)
            .await?
        {
            // A doubt lasts until the watch shows that the yes is gone, since the namespace's
            // status is made from what the watch shows.
            Written::NotNeeded => self.clear_all_doubts(work, as_of),
            Written::Outdated => {}
            Written::Done => {
                if let Some(changed) = changed_condition(published, &status.conditions, AUTHORIZED)
                {
                    self.events
                        .send(Priority::Urgent, work, published, authorization(changed));
                }
            }
        }
        Ok(())
    }
}
