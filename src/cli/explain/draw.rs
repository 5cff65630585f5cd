//! `explain` for people.

use std::{collections::BTreeSet, fmt::Display};

use super::traffic;
use crate::{
    base::text::join,
    cli::output::{BAD, Cell, DIM, GOOD, ODD, Page, plain, styled, verdict},
    crd::{
        effective_policy::{Admission, ExecutorSummary, FindingEntry, GuardrailResult, Webhook},
        guardrail::Verdict,
    },
    finding::Severity,
    policy::admission::kyverno::NOT_REGISTERED,
    report::explain::{Explained, PolicyEntry},
};

/// `has_istio` is false for files that show no sign of it.
pub fn namespace(page: &mut Page, explained: &Explained, has_istio: bool) {
    let status = &explained.status;
    traffic::draw(page, explained, has_istio);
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
pub fn section<const N: usize>(
    page: &mut Page,
    title: &str,
    rows: impl Iterator<Item = [Cell; N]>,
) {
    for (index, row) in rows.enumerate() {
        if index == 0 {
            page.section(title);
        }
        page.row(row);
    }
}

pub fn indented(text: impl Display) -> Cell {
    plain(format_args!("  {text}"))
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
        Verdict::Error | Verdict::Exempt => ODD,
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

pub fn overview(page: &mut Page, items: &[Explained], has_istio: bool, is_kyverno_idle: bool) {
    page.header([
        "NAMESPACE",
        "INGRESS",
        "EGRESS",
        "MTLS",
        "COVERS",
        "AUTHORIZATION",
        "ADMISSION",
        "EXECUTORS",
        "GUARDRAILS",
        "FINDINGS",
    ]);
    for Explained {
        namespace, status, ..
    } in items
    {
        let summary = &status.summary;
        let of_istio = |cell| if has_istio { cell } else { plain("-") };
        let mode = status.mtls.as_ref().map(|mtls| traffic::mode(mtls.mode));
        page.row([
            plain(namespace),
            plain(&summary.ingress),
            plain(&summary.egress),
            of_istio(mode.unwrap_or_else(|| plain(summary.mtls))),
            of_istio(plain(&summary.covers)),
            of_istio(plain(&summary.authorization)),
            plain(status.admission_count),
            plain(&summary.executors),
            plain(&summary.guardrails),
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
