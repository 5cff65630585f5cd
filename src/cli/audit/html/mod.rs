//! An audit as one page, which has no script and fetches nothing.

mod diagram;

use std::fmt::Display;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Heading, summary};
use crate::{
    base::{
        Gap,
        text::{counted, escape_controls},
    },
    report::{
        audit::{Audit, CONTROLS, Entry},
        reach::Connections,
        who_can::Step,
    },
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// A longer list starts folded, and a browser then does not lay it out.
const OPEN_UP_TO: usize = 30;
/// Every route is also told in words, with its finding.
const DRAWN_ROUTES: usize = 200;

/// maud escapes the markup, and this what could reorder or hide the text around it.
fn text(value: impl Display) -> String {
    escape_controls(&value.to_string())
}

pub fn page(heading: &Heading, audit: &Audit, connections: &Result<Connections, Gap>) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Audit of " (text(&heading.cluster)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                (header(heading, audit))
                main {
                    (findings(audit))
                    (routes(audit))
                    (controls(audit))
                    h2 #connections { "Connections" }
                    @match connections {
                        Ok(connections) => (diagram::all(connections)),
                        Err(gap) => p.warning { "They could not be drawn: " (text(gap)) },
                    }
                    (not_examined(audit))
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn header(heading: &Heading, audit: &Audit) -> Markup {
    let worst = audit
        .findings
        .first()
        .map(|own| own.finding.severity.to_string());
    let clean = if audit.gaps.is_empty() {
        "clean"
    } else {
        "warning"
    };
    html! {
        header {
            h1 { "Audit of " (text(&heading.cluster)) }
            p.verdict.(worst.as_deref().unwrap_or(clean)) { (summary(audit)) }
            dl {
                dt { "Time" } dd { (heading.time) }
                @if let Some(version) = &heading.kubernetes_version {
                    dt { "Kubernetes" } dd { (text(version)) }
                }
                dt { "Namespaces" } dd { (heading.namespaces) }
                dt { "inforce" } dd { (heading.version) }
            }
            nav {
                a href="#findings" { "Findings" }
                a href="#routes" { "Routes" }
                a href="#cis" { "CIS controls" }
                a href="#connections" { "Connections" }
                a href="#not-examined" { "Not examined" }
            }
        }
    }
}

fn findings(audit: &Audit) -> Markup {
    html! {
        h2 #findings { "Findings" }
        @if audit.findings.is_empty() { p { "There are none." } }
        @for group in audit.by_rule() {
            @if let Some(Entry { finding, .. }) = group.first() {
                details open[group.len() <= OPEN_UP_TO] {
                    summary {
                        span.badge.(finding.severity) { (finding.severity) }
                        code { (finding.rule.id()) }
                        span.aside { (counted(group.len(), "finding")) }
                    }
                    p.aside { (with_code(finding.rule.summary())) " " (with_code(finding.rule.hint())) }
                    (list(group))
                }
            }
        }
        @if !audit.accepted.is_empty() {
            details {
                summary {
                    span.badge.info { "accepted" } "in the baseline"
                    span.aside { (counted(audit.accepted.len(), "finding")) }
                }
                (list(&audit.accepted))
            }
        }
    }
}

/// Our own text has code between backticks.
fn with_code(text: &'static str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}

fn list(entries: &[Entry]) -> Markup {
    html! {
        ul.findings {
            @for entry @ Entry { finding, .. } in entries {
                li {
                    code { (text(&finding.object)) " " (text(&finding.path)) }
                    @if let Some(place) = &entry.place { span.aside { (text(place)) } }
                    @for control in &entry.cis { span.tag { "CIS " (control) } }
                    p { (text(&finding.message)) }
                    @for detail in &entry.details { p.aside { (text(detail)) } }
                }
            }
        }
    }
}

fn routes(audit: &Audit) -> Markup {
    let entries = audit.findings.iter().chain(&audit.accepted);
    let routes = Vec::from_iter(entries.map(|own| &own.route).filter(|own| !own.is_empty()));
    html! {
        h2 #routes { "Routes to cluster-admin" }
        @if routes.is_empty() { p { "None was found but those of Kubernetes itself." } }
        @if routes.len() > DRAWN_ROUTES {
            p { "The first " (DRAWN_ROUTES) " of " (routes.len()) " are drawn. The findings have them all." }
        }
        @if !routes.is_empty() {
            details open[routes.len() <= OPEN_UP_TO] {
                summary { (counted(routes.len().min(DRAWN_ROUTES), "route")) }
                @for steps in routes.iter().take(DRAWN_ROUTES) { (route(steps)) }
            }
        }
    }
}

fn route(steps: &[Step]) -> Markup {
    html! {
        div.route {
            @for by_one in steps.chunk_by(|one, other| one.subject == other.subject) {
                @if let Some(first) = by_one.first() { div.subject { (text(&first.subject)) } }
                div.step {
                    @for step in by_one {
                        b { (text(&step.right)) }
                        @if let Some(binding) = &step.binding { code { (text(binding)) } }
                        @if !step.then.is_empty() { span.aside { (text(&step.then)) } }
                    }
                }
            }
            div.subject.goal { "cluster-admin" }
        }
    }
}

fn controls(audit: &Audit) -> Markup {
    let count = |control| {
        audit
            .findings
            .iter()
            .filter(|own| own.cis.contains(control))
            .count()
    };
    html! {
        h2 #cis { "CIS Kubernetes Benchmark 1.10, section 5.1" }
        p.aside { "A control with no finding is not thereby met: see what was not examined." }
        table {
            tr { th { "Control" } th { "Is about" } th { "Findings" } }
            @for (control, about) in CONTROLS {
                tr { td { (control) } td { (about) } td { (count(control)) } }
            }
        }
    }
}

fn not_examined(audit: &Audit) -> Markup {
    html! {
        h2 #not-examined { "Not examined" }
        ul {
            @for gap in &audit.gaps { li { span.badge.warning { "incomplete" } (text(gap)) } }
            @for left_out in &audit.not_examined { li { (text(left_out)) } }
        }
    }
}
