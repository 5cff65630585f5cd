//! An audit for programs and spreadsheets.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::Heading;
use crate::{
    base::text::{escape_controls, join},
    cli::sarif,
    finding::Severity,
    report::{
        audit::{Audit, Entry, Place},
        who_can::Step,
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted: Vec<Finding<'a>>,
    not_examined: &'a [String],
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'static str,
    severity: Severity,
    object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    path: String,
    message: &'a str,
    hint: &'static str,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    cis: &'a BTreeSet<&'static str>,
    #[serde(flatten)]
    place: Option<&'a Place>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    details: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    route: &'a [Step],
}

impl<'a> Report<'a> {
    pub fn new(heading: &'a Heading, audit: &'a Audit) -> Self {
        let finding = |entry @ Entry { finding, .. }: &'a Entry| Finding {
            rule: finding.rule.id(),
            severity: finding.severity,
            object: finding.object.to_string(),
            path: finding.path.to_string(),
            message: &finding.message,
            hint: finding.rule.hint(),
            cis: &entry.cis,
            place: entry.place.as_ref(),
            details: &entry.details,
            route: &entry.route,
        };
        Self {
            heading,
            findings: audit.findings.iter().map(finding).collect(),
            accepted: audit.accepted.iter().map(finding).collect(),
            not_examined: &audit.not_examined,
        }
    }
}

pub fn sarif(heading: &Heading, audit: &Audit) -> sarif::Log {
    let result = |entry: &Entry| {
        let place = entry
            .place
            .as_ref()
            .map(|own| (own.file.as_str(), own.line));
        let mut result = sarif::result(&entry.finding, &entry.finding.object.to_string(), place);
        if !entry.cis.is_empty() || !entry.details.is_empty() {
            result.properties = json!({"cis": entry.cis, "details": entry.details});
        }
        result
    };
    let suppressed = |entry| {
        let mut result = result(entry);
        result.suppressions = json!([{"kind": "external"}]);
        result
    };
    let notification = |(level, text): (&str, String)| json!({"level": level, "message": {"text": sarif::escape(&text)}});
    let gaps = audit.gaps.iter().map(|gap| ("error", gap.to_string()));
    let left_out = audit
        .not_examined
        .iter()
        .map(|own| ("note", format!("Not examined: {own}")));
    let invocation = json!({
        "executionSuccessful": audit.gaps.is_empty(),
        "startTimeUtc": heading.time,
        "toolExecutionNotifications": Vec::from_iter(gaps.chain(left_out).map(notification)),
    });
    let results = audit
        .findings
        .iter()
        .map(result)
        .chain(audit.accepted.iter().map(suppressed));
    sarif::log(results).about(invocation, json!(heading))
}

/// What was not examined has rows too, so that even a clean report says what it is about.
pub fn csv(heading: &Heading, audit: &Audit) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        "severity",
        "rule",
        "object",
        "path",
        "message",
        "details",
        "cis",
        "file",
        "status",
        "time",
        "cluster",
        "kubernetesVersion",
        "version",
    ])?;
    let server = heading.kubernetes_version.as_deref().unwrap_or_default();
    let mut write = |cells: [&str; 9]| {
        let about = [&heading.time, &heading.cluster, server, heading.version];
        writer.write_record(cells.into_iter().chain(about).map(inert))
    };
    for (entries, status) in [(&audit.findings, "open"), (&audit.accepted, "accepted")] {
        for entry @ Entry { finding, .. } in entries {
            write([
                &finding.severity.to_string(),
                finding.rule.id(),
                &finding.object.to_string(),
                &finding.path.to_string(),
                &finding.message,
                &join(&entry.details, ". "),
                &join(&entry.cis, " "),
                &join(&entry.place, ""),
                status,
            ])?;
        }
    }
    let gaps = audit.gaps.iter().map(|gap| (gap.to_string(), "incomplete"));
    let left_out = audit
        .not_examined
        .iter()
        .map(|own| (own.clone(), "not examined"));
    for (text, status) in gaps.chain(left_out) {
        write(["", "", "", "", &text, "", "", "", status])?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet runs a cell that starts with one of these as a formula.
fn inert(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    format!("{quote}{}", escape_controls(text))
}
