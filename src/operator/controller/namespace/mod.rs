//! Reconciles one namespace's EffectivePolicy, and with it the guardrails that select the
//! namespace.

mod evaluation;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use tokio::task::block_in_place;

use self::evaluation::{Evaluation, evaluate};
use super::{Controller, Priority, Work, events::event, queue::LONGEST_RETRY, state::Report};
use crate::{
    access::Lane,
    base::{Name, SyncState},
    crd::{
        effective_policy::{EffectivePolicyStatus, MtlsSummary},
        guardrail::Verdict,
        status::Condition,
    },
    effective::{EFFECTIVE_POLICIES, PublishedPolicy},
    guardrail,
    policy::{Context, admission::kyverno},
    report::status,
    schema::Schemas,
    snapshot::{Authority, NAMESPACES, RBAC, Snapshot},
    source::openapi,
};

/// Results are gathered for this long before a Guardrail's status is written, since they come in
/// waves.
const GATHER_FOR: Duration = Duration::from_millis(100);

/// An input that is listed again has its last objects to go on. RBAC is the exception: no answer is
/// trusted then.
fn can_start(snapshot: &Snapshot) -> bool {
    let is_fetched = |&kind| *snapshot.state(kind) != SyncState::NotFetched;
    status::kinds(Authority::Cache).iter().all(is_fetched)
        && !snapshot.is_syncing(&RBAC)
        && !snapshot.is_syncing(&[EFFECTIVE_POLICIES.kind()])
}

/// Users' expressions may run for a while, which must not keep a thread from the watches.
fn evaluate_aside(context: Context<'_>, name: &str) -> Option<Evaluation> {
    let snapshot = context.snapshot;
    match snapshot
        .namespace(name)
        .and_then(|namespace| guardrail::selecting(snapshot, namespace).next())
    {
        Some(_) => block_in_place(|| evaluate(context, name)),
        None => evaluate(context, name),
    }
}

/// How long a status holds if nothing happens.
fn lifetime(expires: Option<Timestamp>, schemas: &Schemas, now: Timestamp) -> Option<Duration> {
    let of_schemas = if schemas.gaps().next().is_some() {
        Some(LONGEST_RETRY)
    } else {
        (!schemas.0.is_empty()).then_some(openapi::LIFETIME)
    };
    let of_exceptions = expires.and_then(|at| Duration::try_from(at.duration_since(now)).ok());
    of_schemas.into_iter().chain(of_exceptions).min()
}

impl Controller {
    pub(super) async fn reconcile_namespace(&self, name: &Name, lane: Lane) -> Result<()> {
        let work = Work::Namespace(name.clone());
        let wanted = kyverno::wanted_schemas(&*self.live().until(can_start).await, name);
        let schemas = self.openapi.fetch(wanted.iter().cloned()).await;
        let now = Timestamp::now();
        let evaluating = self.shared.cache.evaluate(
            lane,
            || self.live().snapshot(),
            |snapshot, oracle| {
                evaluate_aside(
                    Context {
                        snapshot,
                        oracle,
                        authority: Authority::Cache,
                        schemas: Some(&schemas),
                        now,
                    },
                    name,
                )
            },
        );
        let (evaluation, read_set) = evaluating.await;
        if !self.record_reads(&work, read_set, can_start) {
            return Ok(());
        }
        if !kyverno::wanted_schemas(&self.live().snapshot(), name).is_subset(&wanted) {
            self.queues.add(work, Priority::Urgent);
            return Ok(());
        }
        let Some(Evaluation {
            status,
            report,
            ready_meanwhile,
            expires,
        }) = evaluation
        else {
            self.set_report(name, None);
            return Ok(());
        };
        self.set_report(name, Some(report));
        if let Some(lifetime) = lifetime(expires, &schemas, now) {
            self.queues
                .add_after(work.clone(), Priority::Routine, lifetime);
        }
        self.publish_namespace(&work, status, ready_meanwhile).await
    }

    fn set_report(&self, namespace: &Name, report: Option<Report>) {
        let new = report
            .as_ref()
            .map(|report| report.guardrails.clone())
            .unwrap_or_default();
        let mut state = self.shared.state.lock();
        let old = match report {
            Some(report) => state.reports.insert(namespace.clone(), report),
            None => state.reports.remove(namespace),
        };
        let old = old.map(|report| report.guardrails).unwrap_or_default();
        for changed in old
            .iter()
            .chain(&new)
            .filter(|report| !old.contains(report) || !new.contains(report))
        {
            self.queues.add_after(
                Work::Guardrail(changed.guardrail.name.clone()),
                Priority::Urgent,
                GATHER_FOR,
            );
        }
    }

    async fn publish_namespace(
        &self,
        work: &Work,
        mut status: EffectivePolicyStatus,
        ready_meanwhile: Option<Condition>,
    ) -> Result<()> {
        let snapshot = self.live().snapshot();
        let Some(stored) = snapshot.shared(&EFFECTIVE_POLICIES, &work.key()) else {
            if snapshot.is_live(&[EFFECTIVE_POLICIES.kind(), NAMESPACES.kind()]) {
                // Its arrival through the watch brings us back to write the status.
                self.shared
                    .writer
                    .create_effective_policy(&work.key())
                    .await?;
            }
            return Ok(());
        };
        drop(snapshot);
        status.cap();
        if let Some(ready) = ready_meanwhile {
            // A relist alone is no reason to write to every namespace. Its end brings us back.
            stored.published.stamp(&mut status, Timestamp::now());
            if stored.published.shows(&status) {
                return Ok(());
            }
            status.conditions = vec![ready];
        }
        if self
            .shared
            .writer
            .write_status(work, &stored.published, &mut status)
            .await?
        {
            self.announce(work, &stored, &status);
        }
        Ok(())
    }

    fn announce(&self, work: &Work, before: &PublishedPolicy, status: &EffectivePolicyStatus) {
        // A first status is no news.
        let Some(old) = before.mtls else { return };
        let mut events = Vec::new();
        let new = status.summary.mtls;
        if old != new {
            let source = status.mtls.as_ref().and_then(|mtls| mtls.source.as_ref());
            let source = source
                .map(|source| format!(", set by {source}"))
                .unwrap_or_default();
            let note = format!("mTLS went from {old} to {new}{source}");
            // Leaving the mesh weakens a namespace as a lower mode does. Losing sight of it changes
            // nothing there.
            if new < old && new != MtlsSummary::Unknown {
                self.shared.metrics.weakened.inc();
                events.push(event(EventType::Warning, "MtlsWeakened", &note));
            } else {
                events.push(event(EventType::Normal, "MtlsChanged", &note));
            }
        }
        match status
            .guardrails
            .first()
            .filter(|worst| worst.result != Verdict::Pass)
        {
            Some(unmet) if !before.has_unmet_guardrails => {
                let why = unmet.message.as_deref().unwrap_or_default();
                let note = format!("{}/{}: {why}", unmet.name, unmet.assertion);
                events.push(event(EventType::Warning, "GuardrailUnmet", &note));
            }
            None if before.has_unmet_guardrails => {
                events.push(event(
                    EventType::Normal,
                    "GuardrailsMet",
                    "every assertion passes",
                ));
            }
            _ => {}
        }
        for event in events {
            self.events
                .send(Priority::Routine, work, &before.published, event);
        }
    }
}
