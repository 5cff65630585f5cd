//! `explain` for people.

use super::Explained;
use crate::{
    base::{Labels, Name, show_labels, text::join},
    cli::output::{BAD, BOLD, Cell, DIM, GOOD, ODD, Page, plain, styled},
    crd::{
        effective_policy::{Admission, Mtls},
        guardrail::Verdict,
    },
    finding::Severity,
    model::istio::Mode,
    policy::{
        admission::Applicability,
        mesh::{Membership, chain::Level},
    },
    snapshot::Snapshot,
};

fn mode(mode: Mode) -> Cell {
    styled([BAD, ODD, GOOD][mode as usize], mode)
}

fn source(source: Option<&String>) -> Cell {
    plain(source.map_or("Istio's default".into(), |policy| format!("from {policy}")))
}

fn indented(text: impl std::fmt::Display) -> Cell {
    plain(format_args!("  {text}"))
}

pub fn namespace(page: &mut Page, explained: &Explained, snapshot: &Snapshot, labels: Option<&Labels>) {
    let Explained { namespace, status, chain, notes } = explained;
    let subject = labels.filter(|it| !it.is_empty()).map(|it| format!(" for {}", show_labels(it))).unwrap_or_default();
    let title = styled(BOLD, format_args!("mTLS in {namespace}{subject}: "));
    match (&status.mtls, snapshot.mesh(namespace).map(AsRef::as_ref)) {
        (Some(mtls), _) => {
            page.line([title, mode(mtls.mode), plain(", "), source(mtls.source.as_ref())]);
            tree(page, chain);
            if labels.is_none() {
                workloads(page, mtls);
            }
        }
        (None, Some(Membership::Unknown(_))) => page.line([title, styled(ODD, "could not tell")]),
        (None, Some(Membership::Undiscovered)) => {
            page.line([title, plain("none; it is outside the mesh's discoverySelectors")])
        }
        (None, _) => page.line([title, plain("none; Istio is not installed")]),
    }

    let attached =
        status.attached.iter().filter(|it| labels.is_none_or(|labels| crate::base::selects(&it.selector, labels)));
    section(page, "Attached", attached, |it| {
        let scope = match (&it.targets[..], it.selector.is_empty()) {
            ([], true) => "every workload".into(),
            ([], false) => show_labels(&it.selector),
            (targets, _) => targets.join(", "),
        };
        let action =
            format!("{}{}", it.action.as_deref().unwrap_or_default(), if it.dry_run { " (dry run)" } else { "" });
        vec![indented(&it.kind), plain(&it.policy), plain(scope), plain(action)]
    });
    section(page, "Admission", &status.admission, |it| {
        vec![indented(format_args!("{:?}", it.action)), plain(&it.kind), plain(&it.name), coverage(it)]
    });
    section(page, "Executors", &status.executors, |it| {
        let state = it
            .authorized
            .map_or(styled(ODD, "unknown"), |yes| if yes { styled(GOOD, "authorized") } else { styled(BAD, "denied") });
        let counts = format!(
            "as {}: {} allowed, {} denied, {} unknown",
            it.service_account_name, it.allowed, it.denied, it.unknown
        );
        vec![indented(&it.name), state, plain(counts)]
    });
    section(page, "Guardrails", &status.guardrails, |it| {
        let style = match it.result {
            Verdict::Fail => BAD,
            Verdict::Error => ODD,
            Verdict::Pass => GOOD,
        };
        let why = join(it.message.iter().chain(&it.bindings), "; ");
        vec![
            indented(format_args!("{}/{}", it.name, it.assertion)),
            styled(style, format_args!("{:?}", it.result)),
            plain(why),
        ]
    });
    if !status.findings.is_empty() {
        page.section("Findings");
    }
    for it in &status.findings {
        let style = match it.severity {
            Severity::Error => BAD,
            Severity::Warning => ODD,
            Severity::Info => DIM,
        };
        page.line([
            plain("  "),
            styled(style, format_args!("{}[{}]", it.severity, it.rule)),
            plain(format_args!(" {} {}", it.object, it.path)),
        ]);
        page.line([plain(format_args!("    {}", it.message))]);
    }
    notes.iter().for_each(|note| page.note(note));
}

fn section<T>(page: &mut Page, title: &str, items: impl IntoIterator<Item = T>, row: impl Fn(T) -> Vec<Cell>) {
    for (index, item) in items.into_iter().enumerate() {
        if index == 0 {
            page.section(title);
        }
        page.row(row(item));
    }
}

fn coverage(entry: &Admission) -> Cell {
    plain(entry.reason.as_ref().map_or("full".into(), |why| format!("partial: {why}")))
}

/// Each level hangs from the one that it inherits from. Ports hang side by side from the workload.
fn tree(page: &mut Page, chain: &[Level]) {
    let (mut inherited, mut depth) = (Mode::Permissive, 0);
    for (index, level) in chain.iter().enumerate() {
        let is_port = level.level.starts_with("port");
        let branch = if is_port && index + 1 < chain.len() { "├─" } else { "└─" };
        let label = plain(format_args!("{:indent$}{branch} {}", "", level.level, indent = 3 * depth));
        let why = match (&level.winner, level.sets) {
            (Some(winner), Some(_)) => plain(format_args!("set by {winner}")),
            (Some(winner), None) => plain(format_args!("inherited: {winner} wins, and sets no mode")),
            (None, _) => styled(DIM, if index == 0 { "Istio's default" } else { "inherited" }),
        };
        page.row([label, mode(level.sets.unwrap_or(inherited)), why]);
        if !is_port {
            (inherited, depth) = (level.sets.unwrap_or(inherited), depth + 1);
        }
        for loser in &level.losers {
            let stem = format!("{:indent$}{}", "", if index + 1 < chain.len() { "│" } else { "" }, indent = 3 * depth);
            page.row([plain(stem), plain(""), styled(DIM, format_args!("not {}: {}", loser.policy, loser.why))]);
        }
    }
}

fn workloads(page: &mut Page, mtls: &Mtls) {
    section(page, "Workload policies (the first that matches wins)", &mtls.workloads, |it| {
        let ports = join(it.ports.iter().map(|port| format!("port {} {}", port.port, port.mode)), ", ");
        vec![indented(&it.policy), plain(show_labels(&it.selector)), mode(it.mode), plain(ports)]
    });
}

pub fn overview(page: &mut Page, items: &[Explained]) {
    page.header(["NAMESPACE", "MTLS", "SOURCE", "WORKLOADS", "ADMISSION", "EXECUTORS", "GUARDRAILS", "FINDINGS"]);
    for Explained { namespace, status, .. } in items {
        let mtls = status.mtls.as_ref();
        page.row([
            plain(namespace),
            mtls.map_or(plain(&status.summary.mtls), |it| mode(it.mode)),
            plain(mtls.and_then(|it| it.source.as_deref()).unwrap_or("-")),
            plain(mtls.map_or(0, |it| it.workload_count)),
            plain(status.admission_count),
            plain(&status.summary.executors),
            plain(&status.summary.guardrails),
            plain(status.finding_count),
        ]);
    }
}

pub fn applicabilities(page: &mut Page, applicabilities: &[(&Name, Applicability)]) {
    for (namespace, it) in applicabilities {
        let subject = plain(format_args!("{} {} in {namespace}: ", it.kind, it.name));
        match it.why_not() {
            Some(why) => page.line([subject, styled(ODD, "does not apply"), plain(format_args!(", because {why}"))]),
            None => page.line([subject, styled(GOOD, "applies")]),
        }
        it.entries().for_each(|entry| page.row([indented(format_args!("{:?}", entry.action)), coverage(&entry)]));
    }
}
