//! `preflight` for people.

use std::collections::BTreeSet;

use crate::{
    base::{Gap, Key, Truth},
    cli::output::{DIM, Page, plain, styled, verdict},
    crd::effective_policy::Action,
    policy::admission::{Failure, Verdict},
    rbac::Identity,
    report::preflight::{Outcome, Preflight},
};

pub fn result(page: &mut Page, who: &Identity, result: &Preflight<'_>) {
    for outcome in &result.objects {
        object(page, outcome);
    }
    let is_stored = |own: &Outcome| own.is_stored() == Truth::Yes;
    let fate = match result.allowed {
        Truth::Yes if result.objects.iter().any(|own| !own.untried.is_empty()) => {
            "would go through, but whether its pods would start is not known"
        }
        Truth::Yes => "would go through",
        Truth::No if result.objects.iter().all(is_stored) => {
            "would be stored, but its pods would be refused"
        }
        Truth::No => "would not go through",
        Truth::Unknown(_) => "may or may not go through",
    };
    page.section(format_args!("As {}, this {fate}.", who.subject()));
    let mut notes = Vec::new();
    match &result.why_no_dry_run {
        Some(why) => notes.push(format!("There was no dry run, since {why}.")),
        None if result.dry_run => notes.push("The API server was asked, by dry runs.".into()),
        None => {}
    }
    if !result.not_evaluated.is_empty() {
        notes.push(format!(
            "Not evaluated: {}.",
            result.not_evaluated.join("; ")
        ));
    }
    if result
        .objects
        .iter()
        .any(|own| !own.access.missing.is_empty())
    {
        notes.push("--fix=access prints the RBAC for the missing access.".into());
    }
    for note in notes {
        page.line([styled(DIM, note)]);
    }
}

fn object(page: &mut Page, outcome: &Outcome) {
    let operation = match outcome.operation {
        _ if outcome.unchanged => "leave unchanged".into(),
        operation => operation.unwrap_or("write").to_lowercase(),
    };
    let key = Key::new(outcome.namespace.clone(), outcome.name.clone());
    page.line([
        verdict(outcome.allowed.known(), "ok", "refused"),
        plain(format_args!(": {operation} {} {key}", outcome.kind)),
    ]);
    for action in &outcome.access.missing {
        page.detail("access", format_args!("may not {action}"));
    }
    for why in &outcome.escalation.missing {
        page.detail("escalation", why);
    }
    for error in &outcome.errors {
        lines(page, "error", &error.message);
    }
    failures(page, "admission", &outcome.admission);
    outcome
        .pods
        .iter()
        .for_each(|pods| failures(page, "pods", pods));
    if !outcome.untried.is_empty() && outcome.allowed != Truth::No {
        page.detail(
            "pods",
            "not checked in full, since no dry run could try them",
        );
    }
    // The server warns of a template whose pods it will refuse, and of each pod again.
    let has_refused_pods = outcome
        .pods
        .as_ref()
        .is_some_and(|own| own.denials().any(|own| !own.checks.is_empty()));
    let verdicts = [&outcome.admission].into_iter().chain(&outcome.pods);
    let mut said: BTreeSet<String> = outcome
        .errors
        .iter()
        .map(|own| own.message.clone())
        .collect();
    for warning in verdicts.flat_map(|own| &own.warnings) {
        let is_told = has_refused_pods && warning.starts_with("would violate PodSecurity");
        if !is_told && said.insert(warning.clone()) {
            page.detail("warning", warning);
        }
    }
    if outcome.dry_run != Some(false) {
        let doubts = doubts(outcome).into_iter();
        doubts
            .filter(|own| said.insert(own.clone()))
            .for_each(|doubt| page.detail("unknown", doubt));
    }
    if let Some(why) = outcome
        .why_no_dry_run
        .as_ref()
        .filter(|own| !said.contains(&own.to_string()))
    {
        page.detail("no dry run", why);
    }
}

fn failures(page: &mut Page, label: &str, verdict: &Verdict) {
    for Failure {
        kind,
        policy,
        binding,
        action,
        message,
        ..
    } in &verdict.failures
    {
        let text = match (*kind, binding.as_str()) {
            ("ValidatingAdmissionPolicy", "") => format!("{message} (policy {policy})"),
            (_, "") => message.clone(),
            _ => format!("{message} (policy {policy}, binding {binding})"),
        };
        match action {
            Action::Deny => lines(page, label, &text),
            Action::Audit => page.detail("audit", text),
            _ => {}
        }
    }
}

fn doubts(outcome: &Outcome) -> Vec<String> {
    let of_rights = outcome
        .access
        .unknown
        .iter()
        .chain(&outcome.escalation.unknown);
    let own: Vec<&Gap> = of_rights
        .chain(&outcome.unknown)
        .chain(outcome.admission.unknown())
        .collect();
    let of_pods = outcome
        .pods
        .iter()
        .flat_map(Verdict::unknown)
        .filter(|gap| !own.contains(gap) && !outcome.untried.contains(gap));
    let of_pods = of_pods.map(|gap| format!("its pods: {gap}"));
    own.iter().map(ToString::to_string).chain(of_pods).collect()
}

/// A webhook's message often has several.
fn lines(page: &mut Page, label: &str, text: &str) {
    for (index, line) in text
        .lines()
        .filter(|own| !own.trim().is_empty())
        .enumerate()
    {
        page.detail(if index == 0 { label } else { "" }, line);
    }
}
