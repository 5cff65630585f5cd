//! Findings as source snippets, as data and as SARIF; and the table of rules.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Format, Located};
use crate::{
    base::text::{counted, escape_controls, is_active},
    cli::output::{self, Marked},
    finding::{Rule, Severity},
};

/// How much of a long line is shown on either side of the place.
const CONTEXT_BYTES: usize = 100;
const IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn report(format: Format, findings: &[Located], checked: usize, gaps: &[String], all_read: bool) -> Result<()> {
    let data = || {
        let data = json!({"findings": findings.iter().map(Located::to_json).collect::<Vec<_>>(), "checked": checked});
        Marked { data, complete: all_read && gaps.is_empty(), incomplete: gaps }
    };
    match format {
        Format::Json => output::data(output::Format::Json, &data())?,
        Format::Yaml => output::data(output::Format::Yaml, &data())?,
        Format::Sarif => output::data(output::Format::Json, &sarif(findings))?,
        Format::Table => {
            let count = |severity| findings.iter().filter(|it| it.issue.severity == severity).count();
            let (errors, warnings) =
                (counted(count(Severity::Error), "error"), counted(count(Severity::Warning), "warning"));
            let snippets: String = findings.iter().map(|it| it.snippet() + "\n\n").collect();
            output::print(&format!("{snippets}{} checked: {errors}, {warnings}\n", counted(checked, "manifest")))?;
        }
    }
    gaps.iter().for_each(|gap| output::complain("incomplete", gap));
    Ok(())
}

impl Located {
    fn line(&self) -> usize {
        self.file.line(self.range.start).0
    }

    fn to_json(&self) -> Value {
        let issue = &self.issue;
        json!({
            "rule": issue.rule.id(), "severity": issue.severity, "path": issue.path.to_string(), "message": issue.message,
            "file": self.file.name, "line": self.line(), "object": self.object, "hint": issue.rule.hint(),
        })
    }

    fn snippet(&self) -> String {
        let (text, at) = (&self.file.text, self.range.start.min(self.file.text.len()));
        let start = text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES)).max(self.file.line(at).1);
        let rest = &text[at..text.floor_char_boundary(at + CONTEXT_BYTES)];
        let rest = rest.split(['\r', '\n']).next().unwrap_or_default();
        let shown = |text: &str| text.replace(is_active, " ");
        // An item or a document has no key to point at, so the rest of its first line is marked.
        let marked = if self.range.len() > 1 { &rest[..rest.floor_char_boundary(self.range.len())] } else { rest };
        let (before, source) = (shown(&text[start..at]), shown(&text[start..at]) + &shown(rest));
        let level = match self.issue.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Info => Level::INFO,
        };
        let label = escape_controls(format!("{} {}", self.object, self.issue.path).trim());
        let mark = AnnotationKind::Primary.span(before.len()..before.len() + shown(marked).len()).label(label);
        let group = level
            .primary_title(escape_controls(&self.issue.message))
            .id(self.issue.rule.id())
            .element(
                Snippet::source(source).line_start(self.line()).path(escape_controls(&self.file.name)).annotation(mark),
            )
            .element(Level::HELP.message(self.issue.rule.hint()));
        Renderer::styled().render(&[group])
    }
}

fn sarif(findings: &[Located]) -> Value {
    let level = |severity: Severity| if severity == Severity::Info { "note".into() } else { severity.to_string() };
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.id(), "shortDescription": {"text": rule.summary()}, "help": {"text": rule.hint()},
            "defaultConfiguration": {"level": level(rule.severity())},
        })
    });
    let results = findings.iter().map(|it| {
        let uri = utf8_percent_encode(it.file.name.trim_start_matches("./"), IN_URI).to_string();
        // In a SARIF message, brackets make a link and braces a placeholder.
        let text = it
            .issue
            .message
            .replace('\\', "\\\\")
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace('{', "{{")
            .replace('}', "}}");
        json!({
            "ruleId": it.issue.rule.id(), "level": level(it.issue.severity), "message": {"text": text},
            "locations": [{
                "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": it.line()}},
                "logicalLocations": [{"fullyQualifiedName": format!("{} {}", it.object, it.issue.path).trim()}],
            }],
        })
    });
    let driver = json!({"name": "inforce", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Vec<_>>()});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results.collect::<Vec<_>>()}],
    })
}

pub fn rules() -> String {
    let mut page =
        String::from("# Rules\n\nEvery rule that a finding can carry, as `inforce lint --list-rules` prints them.\n");
    for family in Rule::ALL.chunk_by(|a, b| a.family() == b.family()) {
        page += &format!("\n## {}\n\n| Rule | Severity | Finds | Cure |\n|---|---|---|---|\n", family[0].family());
        page.extend(
            family
                .iter()
                .map(|it| format!("| `{}` | {} | {} | {} |\n", it.id(), it.severity(), it.summary(), it.hint())),
        );
    }
    page
}
