//! `diff` for people: on a terminal, and in a pull request.

use crate::{
    base::{
        Gaps,
        text::{clip, counted, escape_controls, join, some_of},
    },
    cli::output::{BAD, Cell, DIM, GOOD, ODD, Page, plain, styled},
    report::diff::{Category, Change, Diff, Risk},
};

/// A pull request comment holds 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
const MAX_CELL_BYTES: usize = 500;
const MAX_SENTENCE_BYTES: usize = 1500;
const SHOWN_GAPS: usize = 10;
const SHOWN_PLACES: usize = 4;

pub fn table(page: &mut Page, diff: &Diff, gaps: &Gaps, with_details: bool) {
    for cause in &diff.causes {
        page.row([marked(cause.risk), plain(&cause.summary)]);
    }
    for section in sections(diff).filter(|_| with_details) {
        page.section(title(section[0].category));
        for (change, places) in grouped(section) {
            let (sign, what) = match (&change.before, &change.after) {
                (Some(before), Some(after)) => ("~", format!("{before} -> {after}")),
                (Some(before), None) => ("-", before.clone()),
                (None, after) => ("+", after.clone().unwrap_or_default()),
            };
            page.row([
                marked(change.risk),
                plain(sign),
                plain(places),
                plain(&change.subject),
                plain(what),
            ]);
        }
    }
    page.note(summary(diff, gaps));
}

fn marked(risk: Risk) -> Cell {
    let style = match risk {
        Risk::Weakens | Risk::Breaks => BAD,
        Risk::Unknown => ODD,
        Risk::Tightens => GOOD,
        Risk::Neutral => DIM,
    };
    styled(style, risk)
}

pub fn markdown(diff: &Diff, gaps: &Gaps) -> String {
    let mut page = format!("### inforce: {}\n\n", summary(diff, gaps));
    for gap in gaps.iter().take(SHOWN_GAPS) {
        page += &format!(
            "> **Incomplete:** {}\n\n",
            code(&clip(&gap.to_string(), MAX_CELL_BYTES))
        );
    }
    let sentences = diff.causes.iter().map(|cause| {
        format!(
            "- **{}** {}\n",
            cause.risk,
            code(&clip(&cause.summary, MAX_SENTENCE_BYTES))
        )
    });
    if !fill(&mut page, sentences) || diff.changes.is_empty() {
        return page;
    }
    page += &format!(
        "\n<details><summary>{}</summary>\n",
        counted(diff.changes.len(), "effect")
    );
    let tables = sections(diff).flat_map(|section| {
        let title = title(section[0].category);
        let head = format!(
            "\n#### {title}\n\n| Risk | Where | What | Before | After |\n|---|---|---|---|---|\n"
        );
        let rows = grouped(section).map(|(change, places)| {
            let [before, after] =
                [&change.before, &change.after].map(|own| own.as_deref().unwrap_or_default());
            let cells = [&places, &change.subject, before, after]
                .map(|cell| code(&clip(cell, MAX_CELL_BYTES)));
            format!("| {} | {} |\n", change.risk, cells.join(" | "))
        });
        [head].into_iter().chain(rows)
    });
    fill(&mut page, tables);
    page + "\n</details>\n"
}

/// Returns whether all of the lines had room.
fn fill(page: &mut String, lines: impl Iterator<Item = String>) -> bool {
    for line in lines {
        if page.len() + line.len() > MAX_MARKDOWN_BYTES {
            *page += "\n**Cut short.** Run `inforce diff --details` for the rest.\n";
            return false;
        }
        *page += &line;
    }
    true
}

fn sections(diff: &Diff) -> impl Iterator<Item = &[Change]> {
    diff.changes.chunk_by(|a, b| a.category == b.category)
}

/// Changes that differ only in their namespace, with those namespaces as text.
fn grouped(changes: &[Change]) -> impl Iterator<Item = (&Change, String)> {
    let groups = changes.chunk_by(|a, b| {
        a.subject == b.subject && a.before == b.before && a.after == b.after && a.risk == b.risk
    });
    groups.map(|group| {
        (
            &group[0],
            some_of(group.iter().map(place), SHOWN_PLACES, ", "),
        )
    })
}

fn place(change: &Change) -> &str {
    if change.namespace.is_empty() {
        "cluster-wide"
    } else {
        &change.namespace
    }
}

fn title(category: Category) -> &'static str {
    match category {
        Category::Mtls => "mTLS",
        Category::Attached => "Attached policies",
        Category::Rights => "Rights",
        Category::Admission => "Admission",
        Category::Edited => "Edited",
        Category::Policy => "Other policies",
        Category::Namespace => "Namespaces",
        Category::Workload => "Workloads",
        Category::Connection => "Connections",
        Category::Executor => "Executors",
        Category::Guardrail => "Guardrails",
        Category::Finding => "Findings",
    }
}

fn summary(diff: &Diff, gaps: &Gaps) -> String {
    let count = counted(diff.causes.len(), "change");
    let by_risk = diff.causes.chunk_by(|a, b| a.risk == b.risk);
    let risks = by_risk.map(|same| match (same.len(), same[0].risk.to_string()) {
        (1, risk) => format!("1 {risk}"),
        (count, risk) => format!("{count} {}", risk.trim_end_matches('s')),
    });
    let verdict = if !gaps.is_empty() {
        format!("{count} in what could be read; there may be more.")
    } else if diff.causes.is_empty() {
        "No change in effect.".into()
    } else {
        format!("{count} in effect: {}.", join(risks, ", "))
    };
    match diff.unrelated {
        0 => verdict,
        count => format!(
            "{verdict} {} with no bearing on policy.",
            counted(count, "other edit")
        ),
    }
}

/// Text in a code span, where nothing is markup, a mention or a link.
fn code(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!(
        "` {} `",
        escape_controls(text)
            .replace('`', "'")
            .replace('\\', "⧵")
            .replace('|', "¦")
    )
}
