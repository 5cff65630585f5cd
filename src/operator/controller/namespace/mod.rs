//! Reconciles one namespace's EffectivePolicy, and with it the guardrails that select the
//! namespace.

mod evaluation;
mod news;

use std::time::Duration;

use self::evaluation::{Evaluation, evaluate};
use super::{
    Controller, Priority, Work,
    doubts::Ground,
    queue::LONGEST_RETRY,
    state::Report,
    turn::{Edition, Evaluated, Turn},
    verify::are_authorized,
    writer::Written,
};
use crate::{
    base::{Name, SyncState, aside},
    crd::{effective_policy::EffectivePolicyStatus, status::Condition},
    effective::{EFFECTIVE_POLICIES, PublishedPolicy},
    policy::{Context, admission::kyverno, executor::PUBLISHED},
    report::status,
    schema::Schemas,
    snapshot::{Authority, NAMESPACES, RBAC, Snapshot},
    source::openapi,
};
use anyhow::Result;
use k8s_openapi::jiff::Timestamp;

/// An input that is listed again has its last objects to go on. RBAC is the exception: no answer is
/// trusted then.
fn can_start(snapshot: &Snapshot) -> bool {
    let is_fetched = |&kind| *snapshot.state(kind) != SyncState::NotFetched;
    status::kinds(Authority::Cache).iter().all(is_fetched)
        && !snapshot.is_syncing(&RBAC)
        && !snapshot.is_syncing(&[EFFECTIVE_POLICIES.kind()])
}

/// Whether each Executor that the status calls authorized still is.
fn bears_out(snapshot: &Snapshot, namespace: &Name, status: &EffectivePolicyStatus) -> bool {
    let executors = status.executors.iter();
    let authorized = executors.filter(|own| own.authorized == Some(true));
    are_authorized(snapshot, namespace, authorized.map(|own| &own.name))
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
    pub(super) async fn reconcile_namespace(&self, name: &Name, priority: Priority) -> Result<()> {
        let work = Work::Namespace(name.clone());
        let snapshot = self.live().until(can_start).await;
        let wanted = aside(move || kyverno::wanted_schemas(&snapshot, name));
        let schemas = self.openapi.fetch(wanted.iter().cloned()).await;
        let now = Timestamp::now();
        let turn = Turn {
            work: &work,
            priority,
            edition: Edition::default(),
            can_start,
        };
        let evaluating = self.take_turn(turn, |snapshot, oracle| {
            let context = Context {
                snapshot: &self.without_lapsed(snapshot, name),
                oracle,
                authority: Authority::Cache,
                schemas: Some(&schemas),
                now,
            };
            let has_schemas = kyverno::wanted_schemas(snapshot, name).is_subset(&wanted);
            has_schemas.then(|| evaluate(context, name))
        });
        let Some(Evaluated {
            result,
            latest,
            as_of,
        }) = evaluating.await
        else {
            return Ok(());
        };
        let latest = self.without_lapsed(&latest, name);
        match result {
            Some(None) => {
                self.set_report(name, None);
                // Nothing keeps it true any more, and deleting a namespace can take long.
                let stored = latest.get(&EFFECTIVE_POLICIES, &work.key());
                if stored.is_some_and(PublishedPolicy::says_yes) {
                    self.doubt(&work, Ground::Contradicted);
                    return Ok(());
                }
            }
            Some(Some(evaluation)) if bears_out(&latest, name, &evaluation.status) => {
                let Evaluation {
                    status,
                    report,
                    ready_meanwhile,
                    expires,
                } = evaluation;
                self.set_report(name, Some(report));
                if let Some(lifetime) = lifetime(expires, &schemas, now) {
                    self.queues
                        .add_after(work.clone(), Priority::Routine, lifetime);
                }
                let publishing = self.publish_namespace(&work, latest, status, ready_meanwhile);
                let written = publishing.await;
                if !matches!(written, Ok(Written::Done | Written::NotNeeded)) {
                    self.verify(&work);
                    return written.map(drop);
                }
            }
            Some(Some(_)) | None => {
                self.queues.add(work, Priority::Urgent);
                return Ok(());
            }
        }
        self.clear_all_doubts(&work, as_of);
        Ok(())
    }

    /// A copy in which those Executors of the namespace have no status whose yes is being withdrawn.
    fn without_lapsed(&self, snapshot: &Snapshot, namespace: &str) -> Snapshot {
        let mut copy = snapshot.clone();
        let doubts = &self.shared.state.lock().doubts;
        for (key, executor) in snapshot.within(&PUBLISHED, namespace) {
            if executor.says_yes() && doubts.has_lapsed(&Work::Executor(key.clone())) {
                copy.remove(PUBLISHED.kind(), key);
            }
        }
        copy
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
            self.sum_up_soon(&changed.guardrail.name);
        }
    }

    async fn publish_namespace(
        &self,
        work: &Work,
        snapshot: Snapshot,
        mut status: EffectivePolicyStatus,
        ready_meanwhile: Option<Condition>,
    ) -> Result<Written> {
        let Some(stored) = snapshot.shared(&EFFECTIVE_POLICIES, &work.key()) else {
            if snapshot.is_live(&[EFFECTIVE_POLICIES.kind(), NAMESPACES.kind()]) {
                // Its arrival through the watch brings us back to write the status.
                self.shared
                    .writer
                    .create_effective_policy(&work.key())
                    .await?;
            }
            return Ok(Written::NotNeeded);
        };
        drop(snapshot);
        status.cap();
        if let Some(ready) = ready_meanwhile {
            // A relist alone is no reason to write to every namespace. Its end brings us back.
            stored.published.stamp(&mut status, Timestamp::now());
            if stored.published.shows(&status) {
                return Ok(Written::NotNeeded);
            }
            status.conditions = vec![ready];
        }
        let writer = &self.shared.writer;
        let written = writer
            .write_status(work, &stored.published, &mut status)
            .await?;
        if written == Written::Done {
            self.announce(work, &stored, &status);
        }
        Ok(written)
    }

    fn announce(&self, work: &Work, before: &PublishedPolicy, status: &EffectivePolicyStatus) {
        for event in news::between(before, status) {
            if event.reason == news::WEAKENED {
                self.shared.metrics.weakened.inc();
            }
            self.events
                .send(Priority::Routine, work, &before.published, event);
        }
    }
}
