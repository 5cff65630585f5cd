//! `explain` for people.

use std::{collections::BTreeSet, fmt::Display};

use crate::{
    base::{Labels, selects, show_labels, text::join},
    cli::output::{BAD, BOLD, Cell, DIM, GOOD, ODD, Page, plain, styled, verdict},
    crd::{
        effective_policy::{
            Admission, Attached, ExecutorSummary, FindingEntry, GuardrailResult, Mode, Mtls,
            MtlsSummary, Webhook,
        },
        guardrail::Verdict,
    },
    finding::Severity,
    policy::{
        admission::kyverno::NOT_REGISTERED,
        mesh::chain::{Level, Step},
    },
    report::explain::{Explained, PolicyEntry},
};

pub fn namespace(page: &mut Page, explained: &Explained, labels: Option<&Labels>) {
    let status = &explained.status;
    mtls(page, explained, labels);
    let attaches =
        |policy: &&Attached| labels.is_none_or(|labels| selects(&policy.selector, labels));
    section(
        page,
        "Attached",
        status.attached.iter().filter(attaches).map(attached),
    );
    section(page, "Admission", status.admission.iter().map(admission));
    section(page, "Webhooks", status.webhooks.iter().map(webhook));
    section(page, "Executors", status.executors.iter().map(executor));
    section(page, "Guardrails", status.guardrails.iter().map(guardrail));
    findings(page, &status.findings);
    for note in &explained.notes {
        page.note(note);
    }
}

/// A title and its rows, if there are any.
fn section<const N: usize>(page: &mut Page, title: &str, rows: impl Iterator<Item = [Cell; N]>) {
    for (index, row) in rows.enumerate() {
        if index == 0 {
            page.section(title);
        }
        page.row(row);
    }
}

fn indented(text: impl Display) -> Cell {
    plain(format_args!("  {text}"))
}

fn mode(mode: Mode) -> Cell {
    let style = match mode {
        Mode::Disable => BAD,
        Mode::Permissive => ODD,
        Mode::Strict => GOOD,
    };
    styled(style, mode)
}

fn mtls(page: &mut Page, explained: &Explained, labels: Option<&Labels>) {
    let subject = match labels {
        Some(labels) if !labels.is_empty() => format!(" for {}", show_labels(labels)),
        _ => String::new(),
    };
    let title = styled(
        BOLD,
        format_args!("mTLS in {}{subject}: ", explained.namespace),
    );
    let Some(mtls) = &explained.status.mtls else {
        let why = if explained.status.summary.mtls == MtlsSummary::Unknown {
            styled(ODD, "could not tell")
        } else if explained.is_undiscovered {
            plain("none; it is outside the mesh's discoverySelectors")
        } else {
            plain("none; Istio is not installed")
        };
        return page.line([title, why]);
    };
    let source = match &mtls.source {
        Some(policy) => plain(format_args!(", from {policy}")),
        None => plain(", Istio's default"),
    };
    page.line([title, mode(mtls.mode), source]);
    tree(page, &explained.chain);
    if labels.is_none() {
        workloads(page, mtls);
    }
}

/// Each level hangs from the one that it inherits from. Ports hang side by side from the workload.
fn tree(page: &mut Page, chain: &[Step]) {
    let mut indent = String::new();
    for (index, step) in chain.iter().enumerate() {
        let is_port = matches!(step.level, Level::Port(_));
        let is_last = index + 1 == chain.len();
        let branch = if is_port && !is_last {
            "├─"
        } else {
            "└─"
        };
        let why = match (&step.winner, step.sets) {
            (Some(winner), Some(_)) => plain(format_args!("set by {winner}")),
            (Some(winner), None) => {
                plain(format_args!("inherited: {winner} wins, and sets no mode"))
            }
            (None, _) => styled(
                DIM,
                if index == 0 {
                    "Istio's default"
                } else {
                    "inherited"
                },
            ),
        };
        page.row([
            plain(format_args!("{indent}{branch} {}", step.level)),
            mode(step.mode),
            why,
        ]);
        if !is_port {
            indent += "   ";
        }
        for loser in &step.losers {
            let stem = plain(format_args!("{indent}{}", if is_last { "" } else { "│" }));
            page.row([
                stem,
                plain(""),
                styled(DIM, format_args!("not {}: {}", loser.policy, loser.why)),
            ]);
        }
    }
}

fn workloads(page: &mut Page, mtls: &Mtls) {
    let rows = mtls.workloads.iter().map(|workload| {
        let ports = join(
            workload
                .ports
                .iter()
                .map(|port| format!("port {} {}", port.port, port.mode)),
            ", ",
        );
        [
            indented(&workload.policy),
            plain(show_labels(&workload.selector)),
            mode(workload.mode),
            plain(ports),
        ]
    });
    section(
        page,
        "Workload policies (the first that matches wins)",
        rows,
    );
}

fn attached(entry: &Attached) -> [Cell; 4] {
    let scope = if !entry.targets.is_empty() {
        entry.targets.join(", ")
    } else if !entry.selector.is_empty() {
        show_labels(&entry.selector)
    } else {
        "every workload".into()
    };
    let action = entry.action.as_deref().unwrap_or_default();
    let dry_run = if entry.dry_run { " (dry run)" } else { "" };
    [
        indented(&entry.kind),
        plain(&entry.policy),
        plain(scope),
        plain(format_args!("{action}{dry_run}")),
    ]
}

fn admission(entry: &Admission) -> [Cell; 4] {
    [
        indented(entry.action),
        plain(&entry.kind),
        plain(&entry.name),
        coverage(entry.reason.as_deref()),
    ]
}

fn webhook(entry: &Webhook) -> [Cell; 4] {
    [
        indented(entry.kind.trim_end_matches("WebhookConfiguration")),
        plain(format_args!("{}/{}", entry.configuration, entry.name)),
        plain(format_args!("failurePolicy {}", entry.failure_policy)),
        coverage(entry.reason.as_deref()),
    ]
}

fn coverage(why_partial: Option<&str>) -> Cell {
    match why_partial {
        Some(why) => plain(format_args!("partial: {why}")),
        None => plain("full"),
    }
}

fn executor(summary: &ExecutorSummary) -> [Cell; 3] {
    let ExecutorSummary {
        name,
        service_account_name,
        authorized,
        allowed,
        denied,
        unknown,
    } = summary;
    let counts =
        format!("as {service_account_name}: {allowed} allowed, {denied} denied, {unknown} unknown");
    [
        indented(name),
        verdict(*authorized, "authorized", "denied"),
        plain(counts),
    ]
}

fn guardrail(entry: &GuardrailResult) -> [Cell; 3] {
    let style = match entry.result {
        Verdict::Fail => BAD,
        Verdict::Error => ODD,
        Verdict::Pass => GOOD,
    };
    let why = join(entry.message.iter().chain(&entry.bindings), "; ");
    [
        indented(format_args!("{}/{}", entry.name, entry.assertion)),
        styled(style, entry.result),
        plain(why),
    ]
}

fn findings(page: &mut Page, findings: &[FindingEntry]) {
    if !findings.is_empty() {
        page.section("Findings");
    }
    for FindingEntry {
        severity,
        rule,
        object,
        path,
        message,
    } in findings
    {
        let style = match severity {
            Severity::Error => BAD,
            Severity::Warning => ODD,
            Severity::Info => DIM,
        };
        let label = styled(style, format_args!("{severity}[{rule}]"));
        page.line([plain("  "), label, plain(format_args!(" {object} {path}"))]);
        page.line([plain(format_args!("    {message}"))]);
    }
}

pub fn overview(page: &mut Page, items: &[Explained], is_kyverno_idle: bool) {
    page.header([
        "NAMESPACE",
        "MTLS",
        "SOURCE",
        "WORKLOADS",
        "ADMISSION",
        "EXECUTORS",
        "GUARDRAILS",
        "FINDINGS",
    ]);
    for Explained {
        namespace, status, ..
    } in items
    {
        let mtls = status.mtls.as_ref();
        page.row([
            plain(namespace),
            mtls.map_or(plain(status.summary.mtls), |mtls| mode(mtls.mode)),
            plain(mtls.and_then(|mtls| mtls.source.as_deref()).unwrap_or("-")),
            plain(mtls.map_or(0, |mtls| mtls.workload_count)),
            plain(status.admission_count),
            plain(&status.summary.executors),
            plain(&status.summary.guardrails),
            plain(status.finding_count),
        ]);
    }
    if is_kyverno_idle {
        page.note(format_args!(
            "{NOT_REGISTERED}, so none of its policies is enforced."
        ));
    }
}

pub fn policies(page: &mut Page, policies: &[PolicyEntry], notes: &BTreeSet<String>) {
    for PolicyEntry {
        namespace,
        kind,
        name,
        reason,
        admission,
        ..
    } in policies
    {
        let subject = plain(format_args!("{kind} {name} in {namespace}: "));
        match reason {
            Some(why) => page.line([
                subject,
                styled(ODD, "does not apply"),
                plain(format_args!(", because {why}")),
            ]),
            None => page.line([subject, styled(GOOD, "applies")]),
        }
        for entry in admission {
            page.row([indented(entry.action), coverage(entry.reason.as_deref())]);
        }
    }
    for note in notes {
        page.note(note);
    }
}
