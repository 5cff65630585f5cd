//! Reconciles one Executor.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use kube::runtime::events::EventType;
use tokio::time::timeout;

use super::{Controller, Priority};
use crate::{
    access::Lane,
    base::Key,
    crd::executor::{AUTHORIZED, ExecutorStatus, Stored},
    snapshot::{Kind, Snapshot},
};

pub const INPUTS: &[Kind] =
    &[Kind::Role, Kind::ClusterRole, Kind::RoleBinding, Kind::ClusterRoleBinding, Kind::Executor];
/// An Executor that is still being checked after this long may not go on showing an allow that is in doubt.
const DOUBT_AFTER: Duration = Duration::from_secs(1);

/// Whether local RBAC gives other counts than those that are published.
pub fn contradicts(snapshot: &Snapshot, stored: &Stored) -> bool {
    let (Ok(requirements), Some(published)) = (&stored.requirements, &stored.summary) else { return false };
    let local = requirements.evaluate(snapshot, &snapshot.rbac);
    (local.allowed, local.denied) != (published.allowed, published.denied)
}

impl Controller {
    pub(super) async fn reconcile_executor(&self, key: &Key, lane: Lane) -> Result<()> {
        let work = (Kind::Executor, key.clone());
        let snapshot = self.view().synced(INPUTS).await;
        let Some(stored) = snapshot.objects(Kind::Executor).get(key).and_then(|object| object.shared::<Stored>())
        else {
            self.shared.state.lock().read_sets.remove(&work);
            return Ok(());
        };
        let requirements = match (&stored.requirements, &snapshot.unlisted(Kind::RBAC)[..]) {
            (Ok(requirements), []) => requirements,
            (requirements, gaps) => {
                self.shared.state.lock().read_sets.remove(&work);
                let status = match requirements {
                    Err(cause) => ExecutorStatus::unchecked("InvalidSpec", cause),
                    // Without RBAC events an answer could go stale unnoticed.
                    Ok(_) => ExecutorStatus::unchecked("InputsIncomplete", &gaps.join("; ")),
                };
                return self.publish_executor(key, &stored, status).await;
            }
        };
        drop(snapshot);

        let mut settling = pin!(self.shared.cache.evaluate(
            lane,
            || self.view().snapshot(),
            |snapshot, oracle| requirements.evaluate(snapshot, &**oracle)
        ));
        let (status, mut read_set) = loop {
            if let Ok(settled) = timeout(DOUBT_AFTER, &mut settling).await {
                break settled;
            }
            let Some(snapshot) = self.view().current(INPUTS) else { continue };
            let shown = snapshot
                .get::<Stored>(Kind::Executor, key)
                .filter(|it| it.published.condition(AUTHORIZED).is_some_and(|it| it.status == "True"));
            if let Some(shown) = shown.filter(|it| it.summary.is_none() || contradicts(&snapshot, it)) {
                let status = ExecutorStatus::unchecked(
                    "Rechecking",
                    "RBAC or the spec has changed, and the checks are being made again",
                );
                self.publish_executor(key, shown, status).await?;
            }
        };
        read_set.reads_roles = requirements.hands_out_rights();
        if !self.record_reads(work, read_set, INPUTS) {
            return Ok(());
        }
        let snapshot = self.view().snapshot();
        match snapshot
            .get::<Stored>(Kind::Executor, key)
            .filter(|latest| latest.requirements == stored.requirements && snapshot.is_live(Kind::RBAC))
        {
            Some(latest) => self.publish_executor(key, latest, status).await,
            None => {
                self.queue(Kind::Executor).add(key.clone(), Priority::Urgent);
                Ok(())
            }
        }
    }

    async fn publish_executor(&self, key: &Key, stored: &Stored, mut status: ExecutorStatus) -> Result<()> {
        status.cap();
        if !self.shared.writer.write_status(Kind::Executor, key, &stored.published, &mut status).await? {
            return Ok(());
        }
        let before = stored.published.condition(AUTHORIZED).map(|condition| condition.status.as_str());
        let Some(now) = status.conditions.iter().find(|it| it.type_ == AUTHORIZED) else { return Ok(()) };
        let (kind, reason) = match status.authorized() {
            // Starting out authorized is no news.
            _ if before.unwrap_or("True") == now.status => return Ok(()),
            Some(true) => (EventType::Normal, "Authorized"),
            Some(false) => (EventType::Warning, "Denied"),
            None => (EventType::Warning, "AuthorizationUnknown"),
        };
        self.events.send(Priority::Urgent, Kind::Executor, key, &stored.published, kind, reason, &now.message);
        Ok(())
    }
}
