//! Reconciles one Executor.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use kube::runtime::events::EventType;
use tokio::time::timeout;

use super::{Controller, Priority, Work, events::event};
use crate::{
    access::{Lane, ReadSet},
    base::{Key, Truth, text::join},
    crd::{
        executor::{AUTHORIZED, ExecutorStatus},
        status::{Published, changed_condition, truth_of},
    },
    policy::executor::{EXECUTORS, Executor, PUBLISHED, unchecked},
    snapshot::{RBAC, Snapshot},
};

/// An Executor that is still being checked after this long may not go on showing an allow that is
/// in doubt.
const DOUBT_AFTER: Duration = Duration::from_secs(1);

pub fn can_start(snapshot: &Snapshot) -> bool {
    !snapshot.is_syncing(&RBAC) && !snapshot.is_syncing(&[EXECUTORS.kind()])
}

/// Whether local RBAC gives other counts than those that are published.
pub fn is_contradicted(snapshot: &Snapshot, key: &Key) -> bool {
    let summary = snapshot
        .get(&PUBLISHED, key)
        .and_then(|published| published.summary.as_ref());
    match (snapshot.get(&EXECUTORS, key), summary) {
        (Some(executor), Some(summary)) => executor.contradicts(snapshot, summary),
        _ => false,
    }
}

impl Controller {
    pub(super) async fn reconcile_executor(&self, key: &Key, lane: Lane) -> Result<()> {
        let work = Work::Executor(key.clone());
        let snapshot = self.live().until(can_start).await;
        let (Some(executor), Some(stored)) = (
            snapshot.shared(&EXECUTORS, key),
            snapshot.shared(&PUBLISHED, key),
        ) else {
            self.shared.state.lock().read_sets.remove(&work);
            return Ok(());
        };
        let gaps = snapshot.unlisted(&RBAC);
        drop(snapshot);
        if executor.requirements.is_ok() && !gaps.is_empty() {
            // Without RBAC events an answer could go stale unnoticed.
            self.shared.state.lock().read_sets.remove(&work);
            let status = unchecked("InputsIncomplete", &join(&gaps, "; "));
            return self
                .publish_executor(&work, &stored.published, status)
                .await;
        }

        let (status, read_set) = self.check(&work, &executor, lane).await?;
        if !self.record_reads(&work, read_set, can_start) {
            return Ok(());
        }
        let latest = self.live().snapshot();
        let is_current =
            latest.get(&EXECUTORS, key) == Some(&*executor) && latest.unlisted(&RBAC) == gaps;
        match latest.get(&PUBLISHED, key) {
            Some(stored) if is_current => {
                self.publish_executor(&work, &stored.published, status)
                    .await
            }
            _ => {
                self.queues.add(work, Priority::Urgent);
                Ok(())
            }
        }
    }

    async fn check(
        &self,
        work: &Work,
        executor: &Executor,
        lane: Lane,
    ) -> Result<(ExecutorStatus, ReadSet)> {
        let mut checking = pin!(self.shared.cache.evaluate(
            lane,
            || self.live().snapshot(),
            |snapshot, oracle| executor.check(snapshot, &**oracle)
        ));
        loop {
            if let Ok((status, mut read_set)) = timeout(DOUBT_AFTER, &mut checking).await {
                read_set.reads_roles = executor.hands_out_rights();
                return Ok((status, read_set));
            }
            self.withdraw_if_in_doubt(work).await?;
        }
    }

    async fn withdraw_if_in_doubt(&self, work: &Work) -> Result<()> {
        let key = work.key();
        let Some(snapshot) = self.live().current().filter(|snapshot| can_start(snapshot)) else {
            return Ok(());
        };
        let Some(stored) = snapshot.get(&PUBLISHED, &key) else {
            return Ok(());
        };
        let says_yes = stored.published.condition(AUTHORIZED).map(truth_of) == Some(Truth::Yes);
        if says_yes && (stored.summary.is_none() || is_contradicted(&snapshot, &key)) {
            let status = unchecked(
                "Rechecking",
                "RBAC or the spec has changed, and the checks are being made again",
            );
            self.publish_executor(work, &stored.published, status)
                .await?;
        }
        Ok(())
    }

    async fn publish_executor(
        &self,
        work: &Work,
        published: &Published,
        mut status: ExecutorStatus,
    ) -> Result<()> {
        status.cap();
        if self
            .shared
            .writer
            .write_status(work, published, &mut status)
            .await?
            && let Some(authorized) = changed_condition(published, &status.conditions, AUTHORIZED)
        {
            let (level, reason) = match truth_of(authorized) {
                Truth::Yes => (EventType::Normal, "Authorized"),
                Truth::No => (EventType::Warning, "Denied"),
                Truth::Unknown(_) => (EventType::Warning, "AuthorizationUnknown"),
            };
            self.events.send(
                Priority::Urgent,
                work,
                published,
                event(level, reason, &authorized.message),
            );
        }
        Ok(())
    }
}
