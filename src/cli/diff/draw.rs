//! `diff` for people: on a terminal, and in a pull request.

use crate::{
    base::{
        Gaps,
        text::{clip, counted, escape_controls, some_of},
    },
    cli::output::{BAD, GOOD, ODD, Page, plain, styled},
    report::diff::{Category, Change},
};

/// A pull request comment holds 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
const MAX_CELL_BYTES: usize = 500;
const SHOWN_GAPS: usize = 10;
const SHOWN_PLACES: usize = 4;

pub fn table(page: &mut Page, changes: &[Change], gaps: &Gaps) {
    for section in changes.chunk_by(|a, b| a.category == b.category) {
        page.section(title(section[0].category));
        for (change, places) in grouped(section) {
            let (sign, what) = match (&change.before, &change.after) {
                (Some(before), Some(after)) => (styled(ODD, "~"), format!("{before} -> {after}")),
                (Some(before), None) => (styled(BAD, "-"), before.clone()),
                (None, after) => (styled(GOOD, "+"), after.clone().unwrap_or_default()),
            };
            page.row([sign, plain(places), plain(&change.subject), plain(what)]);
        }
    }
    page.note(summary(changes, gaps));
}

pub fn markdown(changes: &[Change], gaps: &Gaps) -> String {
    let mut page = format!("### inforce: {}\n", summary(changes, gaps));
    for gap in gaps.iter().take(SHOWN_GAPS) {
        page += &format!("\n> **Incomplete:** {}\n", code(&gap.to_string()));
    }
    for section in changes.chunk_by(|a, b| a.category == b.category) {
        let title = title(section[0].category);
        page +=
            &format!("\n#### {title}\n\n| Where | What | Before | After |\n|---|---|---|---|\n");
        for (
            Change {
                subject,
                before,
                after,
                ..
            },
            places,
        ) in grouped(section)
        {
            let cells = [
                &places,
                subject,
                before.as_deref().unwrap_or_default(),
                after.as_deref().unwrap_or_default(),
            ];
            page += &format!(
                "| {} |\n",
                cells
                    .map(|cell| code(&clip(cell, MAX_CELL_BYTES)))
                    .join(" | ")
            );
            if page.len() > MAX_MARKDOWN_BYTES {
                return page + "\n**Cut short.** Run `inforce diff` for the rest.\n";
            }
        }
    }
    page
}

/// Changes that differ only in their namespace, with those namespaces as text.
fn grouped(changes: &[Change]) -> impl Iterator<Item = (&Change, String)> {
    let groups = changes
        .chunk_by(|a, b| a.subject == b.subject && a.before == b.before && a.after == b.after);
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
        Category::Edited => "Edited policies",
        Category::Executor => "Executors",
        Category::Guardrail => "Guardrails",
        Category::Finding => "Findings",
    }
}

fn summary(changes: &[Change], gaps: &Gaps) -> String {
    let count = counted(changes.len(), "change");
    if !gaps.is_empty() {
        format!("{count} in what could be read; there may be more.")
    } else if changes.is_empty() {
        "No change in effect.".into()
    } else {
        format!("{count} in effect.")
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
