//! The gauges of results. They are read at scrape time, and only the leader has any.

use std::sync::Arc;

use super::{LeaderState, Queue, Shared, Work};
use crate::{
    crd::{
        effective_policy::{Mode, MtlsSummary},
        guardrail::Verdict,
    },
    guardrail::{self, status::worst},
    metrics::{Result, Sample},
    policy::executor::{PUBLISHED, derived::MANIFEST_WORKS},
    snapshot::{Kind, Snapshot},
};

type Reader<const N: usize> = fn(&LeaderState, &Snapshot) -> Vec<Sample<N>>;

pub fn register_gauges(shared: &Shared, per_namespace: bool) -> Result<()> {
    let registry = &shared.metrics.registry;
    let writer = shared.writer.clone();
    registry.gauge("leader", "1 if this replica writes statuses.", move || {
        writer.leads().into()
    })?;
    if let Some(hub) = shared.hub.clone() {
        let is_live = move || hub.live.snapshot().is_live(&[MANIFEST_WORKS.kind()]).into();
        registry.gauge(
            "hub_watch_live",
            "1 while ManifestWorks are watched on the hub.",
            is_live,
        )?;
    }

    register(
        shared,
        "namespaces",
        "Namespaces by mTLS mode.",
        ["mode"],
        namespaces,
    )?;
    register(
        shared,
        "executors",
        "Executors by state.",
        ["state"],
        executors,
    )?;
    register(
        shared,
        "findings",
        "Findings by rule.",
        ["rule", "severity"],
        findings,
    )?;
    let help = "Selected namespaces by guardrail and result.";
    register(
        shared,
        "guardrail_namespaces",
        help,
        ["guardrail", "result"],
        guardrail_namespaces,
    )?;
    let help = "1 if every expression of the guardrail compiles.";
    register(
        shared,
        "guardrail_compiled",
        help,
        ["guardrail"],
        guardrail_compiled,
    )?;
    let help = "1 for each guardrail's action.";
    register(
        shared,
        "guardrail_action",
        help,
        ["guardrail", "action"],
        guardrail_actions,
    )?;
    register(
        shared,
        "manifest_works",
        "ManifestWorks by state.",
        ["state"],
        manifest_works,
    )?;
    let help = "Sources whose Executor could not be derived, or brought up to date.";
    register(shared, "underived_sources", help, [], |state, _| {
        vec![([], state.underived as f64)]
    })?;
    let help = "Objects that wait for a reconcile or are in one.";
    register(shared, "reconcile_backlog", help, ["kind"], backlog)?;
    let help = "Age of the oldest decision behind a published status.";
    register(
        shared,
        "oldest_decision_age_seconds",
        help,
        [],
        oldest_decision,
    )?;
    if per_namespace {
        let help = "1 for each namespace's mTLS mode.";
        register(
            shared,
            "namespace_mtls_mode",
            help,
            ["namespace", "mode"],
            namespace_modes,
        )?;
        let help = "Executors that lack a right, where there are any.";
        register(
            shared,
            "namespace_denied_executors",
            help,
            ["namespace"],
            denied_executors,
        )?;
    }
    Ok(())
}

fn register<const N: usize>(
    shared: &Shared,
    name: &str,
    help: &str,
    labels: [&'static str; N],
    read: Reader<N>,
) -> Result<()> {
    let Shared {
        writer,
        state,
        live,
        metrics,
        ..
    } = shared.clone();
    metrics.registry.gauges(name, help, labels, move || {
        if writer.leads() {
            read(&state.lock(), &live.snapshot())
        } else {
            Vec::new()
        }
    })
}

fn namespaces(state: &LeaderState, _: &Snapshot) -> Vec<Sample<1>> {
    let modes = [Mode::Strict, Mode::Permissive, Mode::Disable].map(MtlsSummary::Mode);
    let all = modes
        .into_iter()
        .chain([MtlsSummary::None, MtlsSummary::Unknown]);
    let count = |mode| {
        state
            .reports
            .values()
            .filter(|report| report.mtls == mode)
            .count()
    };
    all.map(|mode| ([mode.to_string()], count(mode) as f64))
        .collect()
}

fn namespace_modes(state: &LeaderState, _: &Snapshot) -> Vec<Sample<2>> {
    state
        .reports
        .iter()
        .map(|(name, report)| ([name.to_string(), report.mtls.to_string()], 1.0))
        .collect()
}

fn executors(_: &LeaderState, snapshot: &Snapshot) -> Vec<Sample<1>> {
    let count = |answer| {
        snapshot
            .all(&PUBLISHED)
            .filter(|(_, executor)| executor.authorized() == answer)
            .count()
    };
    let states = [
        ("authorized", Some(true)),
        ("denied", Some(false)),
        ("unknown", None),
    ];
    states
        .map(|(state, answer)| ([state.into()], count(answer) as f64))
        .into()
}

fn denied_executors(_: &LeaderState, snapshot: &Snapshot) -> Vec<Sample<1>> {
    let denied = snapshot
        .all(&PUBLISHED)
        .filter(|(_, executor)| executor.authorized() == Some(false));
    denied
        .map(|(key, _)| ([key.namespace.to_string()], 1.0))
        .collect()
}

fn findings(state: &LeaderState, _: &Snapshot) -> Vec<Sample<2>> {
    let counts = state.reports.values().flat_map(|report| &report.findings);
    counts
        .map(|((rule, severity), &count)| ([rule.to_string(), severity.to_string()], count as f64))
        .collect()
}

fn guardrail_namespaces(state: &LeaderState, snapshot: &Snapshot) -> Vec<Sample<2>> {
    let mut counts = std::collections::BTreeMap::new();
    for guardrail in guardrail::all(snapshot) {
        counts.extend(
            [
                Verdict::Pass,
                Verdict::Exempt,
                Verdict::Fail,
                Verdict::Error,
            ]
            .map(|verdict| ((&guardrail.name, verdict), 0.0)),
        );
    }
    for report in state.reports.values().flat_map(|report| &report.guardrails) {
        *counts
            .entry((&report.guardrail.name, worst(&report.unmet)))
            .or_default() += 1.0;
    }
    let samples = counts.into_iter();
    samples
        .map(|((name, verdict), count)| {
            (
                [name.to_string(), verdict.to_string().to_lowercase()],
                count,
            )
        })
        .collect()
}

fn guardrail_compiled(_: &LeaderState, snapshot: &Snapshot) -> Vec<Sample<1>> {
    let guardrails = guardrail::all(snapshot);
    guardrails
        .map(|guardrail| {
            (
                [guardrail.name.to_string()],
                guardrail.errors().is_empty().into(),
            )
        })
        .collect()
}

fn guardrail_actions(_: &LeaderState, snapshot: &Snapshot) -> Vec<Sample<2>> {
    guardrail::all(snapshot)
        .map(|guardrail| {
            (
                [
                    guardrail.name.to_string(),
                    format!("{:?}", guardrail.spec.action),
                ],
                1.0,
            )
        })
        .collect()
}

fn manifest_works(state: &LeaderState, _: &Snapshot) -> Vec<Sample<1>> {
    state
        .manifest_works
        .iter()
        .map(|(state, &count)| ([state.label().into()], count as f64))
        .collect()
}

fn backlog(state: &LeaderState, _: &Snapshot) -> Vec<Sample<1>> {
    let queues = &state.queues;
    let sample = |(kind, queue): (Kind, &Arc<Queue<Work>>)| {
        let unexamined = queues.examinations.count(|work| work.kind() == kind);
        (
            [kind.name().into()],
            (queue.count(|_| true) + unexamined) as f64,
        )
    };
    queues.by_kind().map(sample).into()
}

fn oldest_decision(state: &LeaderState, _: &Snapshot) -> Vec<Sample<0>> {
    let oldest = state.readers.answers().map(|answer| answer.asked).min();
    vec![(
        [],
        oldest.map_or(0.0, |asked| asked.elapsed().as_secs_f64()),
    )]
}
