//! Reconciles one Guardrail, from the results that the namespaces have reported.

use std::time::Duration;

use anyhow::Result;
use kube::runtime::events::EventType;

use super::{Controller, Priority, Work, events::event};
use crate::{
    base::{Name, Truth},
    crd::{
        guardrail::{GuardrailStatus, SATISFIED},
        status::{changed_condition, truth_of},
    },
    guardrail::{GUARDRAILS, Guardrail, PUBLISHED, selection_inputs, status::status},
    snapshot::{Authority, NAMESPACES, Snapshot},
};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

impl Controller {
    pub(super) async fn reconcile_guardrail(&self, name: &Name) -> Result<()> {
        let work = Work::Guardrail(name.clone());
        let key = work.key();
        let snapshot = self.live().synced(&selection_inputs().kinds()).await;
        let (Some(guardrail), Some(published)) = (
            snapshot.get(&GUARDRAILS, &key),
            snapshot.get(&PUBLISHED, &key),
        ) else {
            return Ok(());
        };
        let Some(mut status) = self.sum_up(&snapshot, guardrail) else {
            // Waiting here would hold up the guardrails that read other kinds.
            self.queues
                .add_after(work, Priority::Routine, ASK_AGAIN_AFTER);
            return Ok(());
        };
        if self
            .shared
            .writer
            .write_status(&work, published, &mut status)
            .await?
            && let Some(satisfied) = changed_condition(published, &status.conditions, SATISFIED)
        {
            let (level, reason) = match truth_of(satisfied) {
                Truth::Yes => (EventType::Normal, "Satisfied"),
                Truth::No => (EventType::Warning, "Violated"),
                Truth::Unknown(_) => (EventType::Warning, "EvaluationError"),
            };
            self.events.send(
                Priority::Urgent,
                &work,
                published,
                event(level, reason, &satisfied.message),
            );
        }
        Ok(())
    }

    /// `None` while a namespace has yet to report, or while a relist could overturn a pass.
    fn sum_up(&self, snapshot: &Snapshot, guardrail: &Guardrail) -> Option<GuardrailStatus> {
        let mut gaps = snapshot.unlisted(&[NAMESPACES.kind()]);
        gaps.extend(snapshot.unlisted(&guardrail.access_inputs(Authority::Cache).kinds()));
        if snapshot.is_syncing(&guardrail.inputs(Authority::Cache).kinds()) {
            return None;
        }
        let state = self.shared.state.lock();
        let mut results = Vec::new();
        for namespace in snapshot
            .namespaces()
            .filter(|namespace| guardrail.selects(namespace))
        {
            results.push((&namespace.name, state.unmet(&namespace.name, guardrail)?));
        }
        Some(status(guardrail, &gaps, results))
    }
}
