//! An audit for a terminal.

use super::{Heading, summary};
use crate::{
    base::text::join,
    cli::output::{BAD, BOLD, DIM, GOOD, ODD, Page, plain, styled},
    finding::Severity,
    report::audit::{Audit, Entry},
};

/// Of each rule. The other formats have them all.
const SHOWN_FINDINGS: usize = 50;

pub fn draw(page: &mut Page, heading: &Heading, audit: &Audit) {
    page.line([styled(DIM, format_args!("Audit: {}", heading.line()))]);
    for group in audit.by_rule() {
        let Some(Entry { finding, .. }) = group.first() else {
            continue;
        };
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => ODD,
            Severity::Info => BOLD,
        };
        page.line([]);
        page.line([styled(
            style,
            format_args!("{}[{}]", finding.severity, finding.rule.id()),
        )]);
        group
            .iter()
            .take(SHOWN_FINDINGS)
            .for_each(|entry| draw_entry(page, entry));
        if let Some(rest) = group
            .len()
            .checked_sub(SHOWN_FINDINGS)
            .filter(|rest| *rest > 0)
        {
            page.line([plain(format_args!(
                "  and {rest} more, which -o html, csv or json lists"
            ))]);
        }
        page.line([styled(DIM, format_args!("  help: {}", finding.rule.hint()))]);
    }
    page.section("Not examined");
    for text in &audit.not_examined {
        page.line([styled(DIM, format_args!("  {text}"))]);
    }
    let is_clean = audit.findings.is_empty() && audit.gaps.is_empty();
    page.line([]);
    page.line([styled(if is_clean { GOOD } else { BOLD }, summary(audit))]);
}

fn draw_entry(page: &mut Page, entry: &Entry) {
    let Entry { finding, cis, .. } = entry;
    let mut asides = Vec::from_iter(entry.place.iter().map(ToString::to_string));
    if !cis.is_empty() {
        asides.push(format!("CIS {}", join(cis, ", ")));
    }
    let mut line = vec![
        styled(
            BOLD,
            format!("  {} {}", finding.object, finding.path).trim_end(),
        ),
        plain(format_args!(": {}", finding.message)),
    ];
    if !asides.is_empty() {
        line.push(styled(DIM, format_args!(" ({})", join(asides, "; "))));
    }
    page.line(line);
    for detail in &entry.details {
        page.line([styled(DIM, format_args!("    {detail}"))]);
    }
}
