//! Reconciles one namespace's EffectivePolicy, and with it the guardrails that select the namespace.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use tokio::task::block_in_place;

use super::{Controller, Priority, state::Report};
use crate::{
    access::Lane,
    base::{Key, Name},
    crd::{
        effective_policy::{EffectivePolicyStatus, Stored, Summary},
        guardrail::Verdict,
        status::Published,
    },
    effective::{self, Facts},
    guardrail,
    model::istio::Mode,
    policy::admission,
    snapshot::{Kind, Snapshot},
    source::openapi,
};

/// Results are gathered for this long before a Guardrail's status is written, since they come in waves.
const TALLY_DELAY: Duration = Duration::from_millis(100);

impl Controller {
    pub(super) async fn reconcile_namespace(&self, key: &Key, lane: Lane) -> Result<()> {
        let (name, work) = (&key.namespace, (Kind::EffectivePolicy, key.clone()));
        let snapshot = self.view().synced(Kind::WATCHED).await;
        let policies = effective::linted(&snapshot, name).map(|(_, policy)| policy);
        let wanted = admission::lint::wanted_schemas(policies, &snapshot.catalog);
        let schemas = self.openapi.fetch(wanted).await;
        drop(snapshot);

        let now = Timestamp::now();
        let evaluate = |snapshot: &Snapshot, oracle: &_| {
            if let gaps @ [_, ..] = &snapshot.unlisted(&[Kind::Namespace])[..] {
                return Some((EffectivePolicyStatus::unknown(gaps), Vec::new(), None));
            }
            let namespace = snapshot.namespace(name).filter(|namespace| !namespace.terminating)?;
            let status = || {
                Facts::new(snapshot, namespace, oracle, now).with_schemas(&schemas).with_published_executors().status()
            };
            let guardrails: Vec<_> = guardrail::selecting(snapshot, namespace).cloned().collect();
            // Users' expressions may run for a while, which must not keep a thread from the watches.
            let status = if guardrails.is_empty() { status() } else { block_in_place(status) };
            Some((status, guardrails, admission::next_expiry(snapshot, now)))
        };
        let (evaluated, read_set) = self.shared.cache.evaluate(lane, || self.view().snapshot(), evaluate).await;
        if !self.record_reads(work, read_set, Kind::WATCHED) {
            return Ok(());
        }
        let Some((mut status, guardrails, expiry)) = evaluated else {
            self.report(name, None);
            return Ok(());
        };

        let until_expiry = expiry.and_then(|at| Duration::try_from(at.duration_since(now)).ok());
        let until_schemas =
            [(schemas.gaps().next().is_some(), super::LAST_RETRY), (!schemas.0.is_empty(), openapi::LIFETIME)];
        if let Some(wait) =
            until_schemas.into_iter().filter_map(|(due, wait)| due.then_some(wait)).chain(until_expiry).min()
        {
            self.queue(Kind::EffectivePolicy).add_at(
                key.clone(),
                Priority::Routine,
                Instant::now() + wait.min(Duration::from_secs(3600)),
            );
        }

        let mut report = Report { mtls: status.summary.mtls.clone(), ..Report::default() };
        status.findings.iter().for_each(|it| *report.findings.entry((it.rule.clone(), it.severity)).or_default() += 1);
        for guardrail in guardrails {
            let unmet = status.guardrails.iter().filter(|it| it.name == guardrail.name && it.result != Verdict::Pass);
            report.guardrails.push((guardrail.clone(), unmet.cloned().collect()));
        }
        self.report(name, Some(report));

        status.cap();
        let snapshot = self.view().snapshot();
        let Some(stored) =
            snapshot.objects(Kind::EffectivePolicy).get(key).and_then(|object| object.shared::<Stored>())
        else {
            // Its arrival through the watch brings us back to write the status.
            let served = snapshot.is_live(&[Kind::EffectivePolicy, Kind::Namespace]);
            return if served { self.shared.writer.create_effective_policy(key).await } else { Ok(()) };
        };
        drop(snapshot);
        let written =
            self.shared.writer.write_status(Kind::EffectivePolicy, key, &stored.published, &mut status).await?;
        if let Some(before) = stored.summary.as_ref().filter(|_| written) {
            self.announce(key, &stored.published, before, &status);
        }
        Ok(())
    }

    fn report(&self, namespace: &Name, report: Option<Report>) {
        let new = report.as_ref().map(|report| report.guardrails.clone()).unwrap_or_default();
        let mut state = self.shared.state.lock();
        let old = match report {
            Some(report) => state.reports.insert(namespace.clone(), report),
            None => state.reports.remove(namespace),
        };
        let old = old.map(|report| report.guardrails).unwrap_or_default();
        for (guardrail, _) in old.iter().chain(&new).filter(|it| !old.contains(it) || !new.contains(it)) {
            self.queue(Kind::Guardrail).add_at(
                Key::cluster(guardrail.name.clone()),
                Priority::Urgent,
                Instant::now() + TALLY_DELAY,
            );
        }
    }

    fn announce(&self, key: &Key, published: &Published, before: &Summary, status: &EffectivePolicyStatus) {
        let send = |kind, reason, note: &str| {
            self.events.send(Priority::Routine, Kind::EffectivePolicy, key, published, kind, reason, note)
        };
        let (old, new) = (&before.mtls, &status.summary.mtls);
        if old != new {
            let mode = |text: &Name| serde_json::from_value::<Mode>(text.as_str().into()).ok();
            // Leaving the mesh's reach weakens a namespace too; losing sight of it does not.
            let weakened = mode(new) < mode(old) && new != "Unknown";
            self.shared.metrics.weakened.inc_by(weakened.into());
            let source =
                status.mtls.as_ref().and_then(|mtls| mtls.source.as_ref()).map(|source| format!(", set by {source}"));
            let note = format!("mTLS went from {old} to {new}{}", source.unwrap_or_default());
            if weakened {
                send(EventType::Warning, "MtlsWeakened", &note)
            } else {
                send(EventType::Normal, "MtlsChanged", &note)
            }
        }
        let unmet = status.guardrails.first().filter(|first| first.result != Verdict::Pass);
        match (before.guardrails.split_once('/').is_some_and(|(passed, all)| passed != all), unmet) {
            (false, Some(it)) => {
                let note = format!("{}/{}: {}", it.name, it.assertion, it.message.as_deref().unwrap_or_default());
                send(EventType::Warning, "GuardrailUnmet", &note);
            }
            (true, None) => send(EventType::Normal, "GuardrailsMet", "every assertion passes"),
            _ => {}
        }
    }
}
