//! What the leader remembers between reconciles, and the gauges that are read from it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use prometheus::proto::MetricFamily;

use super::{Queue, Work};
use crate::{
    access::ReadSet,
    base::{Key, Name},
    crd::{
        effective_policy::GuardrailResult,
        executor,
        guardrail::{self, Verdict},
    },
    finding::Severity,
    guardrail::Compiled,
    operator::metrics::{gauge, single},
    snapshot::{Kind, Snapshot},
};

#[derive(Default)]
pub struct LeaderState {
    pub(super) read_sets: HashMap<Work, ReadSet>,
    pub(super) reports: HashMap<Name, Report>,
    /// How many ManifestWorks are in each state.
    pub(super) works: BTreeMap<&'static str, usize>,
    pub(super) queues: [Arc<Queue<Key>>; 3],
}

/// The outcome of a namespace's last evaluation, in so far as others need it.
#[derive(Default)]
pub(super) struct Report {
    pub mtls: Name,
    pub findings: BTreeMap<(Name, Severity), usize>,
    /// Each guardrail that was evaluated, with the results that are not passes.
    pub guardrails: Vec<(Arc<Compiled>, Vec<GuardrailResult>)>,
}

fn count<K: Ord, const N: usize>(
    zeroes: impl IntoIterator<Item = K>,
    items: impl Iterator<Item = (K, usize)>,
    labels: impl Fn(K) -> [String; N],
) -> Vec<([String; N], f64)> {
    let mut counts: BTreeMap<K, usize> = zeroes.into_iter().map(|key| (key, 0)).collect();
    items.for_each(|(key, amount)| *counts.entry(key).or_default() += amount);
    counts.into_iter().map(|(key, amount)| (labels(key), amount as f64)).collect()
}

impl LeaderState {
    pub(super) fn record_reads(&mut self, work: Work, read_set: ReadSet) {
        match read_set.is_empty() {
            true => self.read_sets.remove(&work),
            false => self.read_sets.insert(work, read_set),
        };
    }

    pub fn gauges(&self, snapshot: &Snapshot, per_namespace: bool) -> Vec<MetricFamily> {
        let one = |label: &str| [label.to_owned()];
        let modes = self.reports.values().map(|report| (report.mtls.as_str(), 1));
        let findings = self.reports.values().flat_map(|report| &report.findings).map(|(key, &amount)| (key, amount));
        let executors = || snapshot.all::<executor::Stored>(Kind::Executor);
        let authorized = executors().map(|(_, it)| match it.summary.as_ref().and_then(|summary| summary.authorized) {
            Some(true) => ("authorized", 1),
            Some(false) => ("denied", 1),
            None => ("unknown", 1),
        });
        let guardrails = || snapshot.all::<guardrail::Stored>(Kind::Guardrail);
        let verdicts = self.reports.values().flat_map(|report| &report.guardrails).map(|(guardrail, results)| {
            ((&guardrail.name, results.iter().map(|it| it.result).min().unwrap_or(Verdict::Pass)), 1)
        });
        let no_verdicts =
            guardrails().flat_map(|(key, _)| [Verdict::Pass, Verdict::Fail, Verdict::Error].map(|it| (&key.name, it)));
        let compiled = guardrails().map(|(key, it)| (one(&key.name), f64::from(it.compiled.errors().is_empty())));
        let oldest = self.read_sets.values().flat_map(|read_set| &read_set.answers).map(|answer| answer.asked).min();
        let backlog = Kind::OURS.iter().zip(&self.queues).map(|(kind, queue)| (one(kind.name()), queue.depth() as f64));
        let mut families = vec![
            gauge(
                "namespaces",
                "Namespaces by mTLS mode.",
                ["mode"],
                count(["STRICT", "PERMISSIVE", "DISABLE", "None", "Unknown"], modes, one),
            ),
            gauge(
                "executors",
                "Executors by state.",
                ["state"],
                count(["authorized", "denied", "unknown"], authorized, one),
            ),
            gauge(
                "findings",
                "Findings by rule.",
                ["rule", "severity"],
                count([], findings, |(rule, severity)| [rule.to_string(), severity.to_string()]),
            ),
            gauge(
                "guardrail_namespaces",
                "Selected namespaces by guardrail and result.",
                ["guardrail", "result"],
                count(no_verdicts, verdicts, |(name, verdict)| {
                    [name.to_string(), format!("{verdict:?}").to_lowercase()]
                }),
            ),
            gauge("guardrail_compiled", "1 if every expression of the guardrail compiles.", ["guardrail"], compiled),
            gauge(
                "manifest_works",
                "ManifestWorks by state.",
                ["state"],
                self.works.iter().map(|(state, &amount)| (one(state), amount as f64)),
            ),
            gauge("reconcile_backlog", "Objects that wait for a reconcile or are in one.", ["kind"], backlog),
            single(
                "oldest_decision_age_seconds",
                "Age of the oldest decision behind a published status.",
                oldest.map_or(0.0, |asked| asked.elapsed().as_secs_f64()),
            ),
        ];
        if per_namespace {
            let modes = self.reports.iter().map(|(name, report)| ([name.to_string(), report.mtls.to_string()], 1.0));
            let denied = executors().filter_map(|(key, it)| Some((&key.namespace, it.summary.as_ref()?.authorized?)));
            let denied =
                count([], denied.filter(|(_, authorized)| !authorized).map(|(namespace, _)| (namespace, 1)), |it| {
                    one(it)
                });
            families.push(gauge(
                "namespace_mtls_mode",
                "1 for each namespace's mTLS mode.",
                ["namespace", "mode"],
                modes,
            ));
            families.push(gauge(
                "namespace_denied_executors",
                "Executors that lack a right, where there are any.",
                ["namespace"],
                denied,
            ));
        }
        families
    }
}
