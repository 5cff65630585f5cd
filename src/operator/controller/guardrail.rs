//! Reconciles one Guardrail, from the results that the namespaces have reported.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;

use super::{Controller, Priority, Work, events::event, withdraw, writer::Written};
use crate::{
    base::{Name, SyncState, Truth, aside},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{GuardrailStatus, SATISFIED, Verdict},
        status::{Published, changed_condition, truth_of},
    },
    guardrail::{GUARDRAILS, Guardrail, PUBLISHED, selection_inputs, status::status},
    snapshot::{Authority, NAMESPACES, Snapshot},
};

/// Results are gathered for this long before a Guardrail's status is written, since they come in
/// waves.
const GATHER_FOR: Duration = Duration::from_millis(100);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

fn can_start(snapshot: &Snapshot) -> bool {
    let is_fetched = |&kind| *snapshot.state(kind) != SyncState::NotFetched;
    selection_inputs().kinds().iter().all(is_fetched)
}

/// What stands in for a namespace's results while they are being worked out.
fn outstanding(guardrail: &Guardrail) -> Vec<GuardrailResult> {
    let assertions = guardrail.assertions().iter();
    let results = assertions.map(|assertion| GuardrailResult {
        result: Verdict::Error,
        name: guardrail.name.clone(),
        assertion: assertion.name.clone(),
        message: Some(withdraw::MESSAGE.into()),
        bindings: Vec::new(),
    });
    results.collect()
}

impl Controller {
    pub(super) fn sum_up_soon(&self, guardrail: &Name) {
        let work = Work::Guardrail(guardrail.clone());
        self.queues.add_after(work, Priority::Urgent, GATHER_FOR);
    }
    pub(super) async fn reconcile_guardrail(&self, name: &Name) -> Result<()> {
        let work = Work::Guardrail(name.clone());
        let key = work.key();
        self.live().until(can_start).await;
        let snapshot = aside(|| self.latest());
        let (Some(guardrail), Some(published)) = (
            snapshot.get(&GUARDRAILS, &key),
            snapshot.get(&PUBLISHED, &key),
        ) else {
            return Ok(());
        };
        let now = Timestamp::now();
        let lasts = guardrail
            .next_expiry(now)
            .map(|expiry| expiry.duration_since(now));
        if let Some(lasts) = lasts {
            self.queues
                .add_after(work.clone(), Priority::Urgent, lasts.unsigned_abs());
        }
        let Some(mut status) = aside(|| self.sum_up(&work, &snapshot, guardrail, published, now))
        else {
            return Ok(());
        };
        let writer = &self.shared.writer;
        if writer.write_status(&work, published, &mut status).await? == Written::Done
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

    /// While a namespace has yet to report, or a relist could overturn a pass, there is a status
    /// only if it has to take back a yes.
    fn sum_up(
        &self,
        work: &Work,
        snapshot: &Snapshot,
        guardrail: &Guardrail,
        published: &Published,
        now: Timestamp,
    ) -> Option<GuardrailStatus> {
        let mut gaps = snapshot.unlisted(&[NAMESPACES.kind()]);
        gaps.extend(snapshot.unlisted(&guardrail.access_inputs(Authority::Cache).kinds()));
        let kinds = guardrail
            .inputs(Authority::Cache)
            .and(selection_inputs())
            .kinds();
        let mut is_complete = !snapshot.is_syncing(&kinds);
        let mut is_unmet = false;
        let outstanding = outstanding(guardrail);
        let rests_on_rbac = guardrail.rests_on_rbac();

        let state = self.shared.state.lock();
        let mut results = Vec::new();
        for namespace in snapshot.namespaces().filter(|own| guardrail.selects(own)) {
            let name = &namespace.name;
            let is_withdrawn =
                rests_on_rbac && state.doubts.has_lapsed(&Work::Namespace(name.clone()));
            let report = state.report(name, guardrail);
            let unmet = report.map_or(&[][..], |report| &report.unmet);
            is_complete &= report.is_some_and(|report| !report.is_assumed);
            let is_met = unmet.iter().all(|own| own.result.is_met());
            is_unmet |= is_withdrawn || !is_met;
            let is_outstanding = is_met && (is_withdrawn || report.is_none());
            results.push((
                name,
                if is_outstanding {
                    &outstanding[..]
                } else {
                    unmet
                },
            ));
        }
        if !is_complete {
            // Waiting here would hold up the guardrails that read other kinds.
            self.queues
                .add_after(work.clone(), Priority::Routine, ASK_AGAIN_AFTER);
        }
        (is_complete || (is_unmet && published.is_true(SATISFIED)))
            .then(|| status(guardrail, &gaps, now, results))
    }
}
