//! Findings as source snippets and as data; and the table of rules.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Result;
use serde::Serialize;

use super::Format;
use crate::{
    base::text::{counted, escape_controls, is_active, some_of},
    cli::{
        output::{self, Marked, Sorted},
        sarif,
    },
    finding::{Rule, Severity},
    report::lint::{Linted, Located},
};

/// How much of a long line is shown on either side of the place.
const CONTEXT_BYTES: usize = 100;
const SHOWN_ROOTS: usize = 4;

#[derive(Serialize)]
struct Data<'a> {
    findings: Vec<Entry<'a>>,
    checked: usize,
}

#[derive(Serialize)]
struct Entry<'a> {
    rule: &'static str,
    severity: Severity,
    object: String,
    path: String,
    message: &'a str,
    hint: &'static str,
    file: &'a str,
    line: usize,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    roots: &'a [String],
}

pub fn report(format: Format, linted: &Linted) -> Result<()> {
    match format {
        Format::Json => output::data(output::Format::Json, &data(linted))?,
        Format::Yaml => output::data(output::Format::Yaml, &data(linted))?,
        Format::Sarif => {
            let result = |own: &Located| {
                sarif::result(
                    &own.finding,
                    &own.object(),
                    Some((&own.file.name, own.line())),
                )
            };
            let log = sarif::log(linted.findings.iter().map(result));
            output::data(output::Format::Json, &Sorted(log))?;
        }
        Format::Table => {
            let snippets: String = linted
                .findings
                .iter()
                .map(|located| snippet(located) + "\n\n")
                .collect();
            let checked = counted(linted.checked, "manifest");
            let errors = counted(linted.count(Severity::Error), "error");
            let warnings = counted(linted.count(Severity::Warning), "warning");
            let rest = if linted.gaps.is_empty() {
                ""
            } else {
                ", but the check is incomplete"
            };
            output::print(&format!(
                "{snippets}{checked} checked: {errors}, {warnings}{rest}\n"
            ))?;
        }
    }
    output::incomplete(&linted.gaps);
    Ok(())
}

fn data(linted: &Linted) -> impl Serialize {
    let findings = linted.findings.iter().map(|located| Entry {
        rule: located.finding.rule.id(),
        severity: located.finding.severity,
        object: located.object(),
        path: located.finding.path.to_string(),
        message: &located.finding.message,
        hint: located.finding.rule.hint(),
        file: &located.file.name,
        line: located.line(),
        roots: &located.roots,
    });
    Marked {
        data: Sorted(Data {
            findings: findings.collect(),
            checked: linted.checked,
        }),
        complete: !linted.has_unparsed && linted.gaps.is_empty(),
        incomplete: &linted.gaps,
    }
}

fn snippet(located: &Located) -> String {
    let Located {
        finding,
        file,
        range,
        roots,
    } = located;
    let text = &file.text;
    let at = range.start.min(text.len());
    let (_, line_start) = file.line(at);
    let start = text
        .floor_char_boundary(at.saturating_sub(CONTEXT_BYTES))
        .max(line_start);
    let rest = &text[at..text.floor_char_boundary(at + CONTEXT_BYTES)];
    let rest = rest.split(['\r', '\n']).next().unwrap_or_default();
    // An item or a document has no key to point at, so the rest of its first line is marked.
    let is_item = range.is_empty() || (range.len() == 1 && rest.starts_with(['{', '[', '-']));
    let marked = if is_item {
        rest
    } else {
        &rest[..rest.floor_char_boundary(range.len())]
    };
    let [before, marked, rest] =
        [&text[start..at], marked, rest].map(|part| part.replace(is_active, " "));

    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Info => Level::INFO,
    };
    let label = escape_controls(format!("{} {}", located.object(), finding.path).trim());
    let mark = AnnotationKind::Primary
        .span(before.len()..before.len() + marked.len())
        .label(label);
    let source = Snippet::source(before + &rest)
        .line_start(located.line())
        .path(escape_controls(&file.name));
    let group = level
        .primary_title(escape_controls(&finding.message))
        .id(finding.rule.id())
        .element(source.annotation(mark))
        .elements((!roots.is_empty()).then(|| {
            let roots = escape_controls(&some_of(roots, SHOWN_ROOTS, ", "));
            Level::NOTE.message(format!("as rendered from {roots}"))
        }))
        .element(Level::HELP.message(finding.rule.hint()));
    Renderer::styled().render(&[group])
}

pub fn rules() -> String {
    let mut page = String::from(
        "# Rules\n\nEvery rule that a finding can carry, as `inforce lint --list-rules` prints them.\n",
    );
    for family in Rule::ALL.chunk_by(|a, b| a.family() == b.family()) {
        page += &format!(
            "\n## {}\n\n| Rule | Severity | Finds | Cure |\n|---|---|---|---|\n",
            family[0].family()
        );
        for rule in family {
            page += &format!(
                "| `{}` | {} | {} | {} |\n",
                rule.id(),
                rule.severity(),
                rule.summary(),
                rule.hint()
            );
        }
    }
    page
}
