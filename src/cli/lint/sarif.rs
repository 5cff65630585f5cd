//! Findings as SARIF, for code scanning.
//!
//! <https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html>

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::{
    finding::{Rule, Severity},
    report::lint::Located,
};

const IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

#[derive(Serialize)]
pub struct Log {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run; 1],
}

#[derive(Serialize)]
struct Run {
    tool: Tool,
    results: Vec<SarifResult>,
}

#[derive(Serialize)]
struct Tool {
    driver: Driver,
}

#[derive(Serialize)]
struct Driver {
    name: &'static str,
    version: &'static str,
    rules: Vec<ReportingDescriptor>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReportingDescriptor {
    id: &'static str,
    short_description: Message,
    help: Message,
    default_configuration: Configuration,
}

#[derive(Serialize)]
struct Configuration {
    level: &'static str,
}

#[derive(Serialize)]
struct Message {
    text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SarifResult {
    rule_id: &'static str,
    level: &'static str,
    message: Message,
    locations: [Location; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    physical_location: PhysicalLocation,
    logical_locations: [LogicalLocation; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: ArtifactLocation,
    region: Region,
}

#[derive(Serialize)]
struct ArtifactLocation {
    uri: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    start_line: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LogicalLocation {
    fully_qualified_name: String,
}

pub fn log(findings: &[Located]) -> Log {
    let rules = Rule::ALL.iter().map(|rule| ReportingDescriptor {
        id: rule.id(),
        short_description: Message {
            text: rule.summary().into(),
        },
        help: Message {
            text: rule.hint().into(),
        },
        default_configuration: Configuration {
            level: level(rule.severity()),
        },
    });
    let driver = Driver {
        name: "inforce",
        version: env!("CARGO_PKG_VERSION"),
        rules: rules.collect(),
    };
    let run = Run {
        tool: Tool { driver },
        results: findings.iter().map(result).collect(),
    };
    Log {
        schema: "https://json.schemastore.org/sarif-2.1.0.json",
        version: "2.1.0",
        runs: [run],
    }
}

fn result(located: &Located) -> SarifResult {
    let finding = &located.finding;
    let uri = utf8_percent_encode(located.file.name.trim_start_matches("./"), IN_URI).to_string();
    let physical_location = PhysicalLocation {
        artifact_location: ArtifactLocation { uri },
        region: Region {
            start_line: located.line(),
        },
    };
    let fully_qualified_name = format!("{} {}", located.object(), finding.path)
        .trim()
        .into();
    SarifResult {
        rule_id: finding.rule.id(),
        level: level(finding.severity),
        message: Message {
            text: escape(&finding.message),
        },
        locations: [Location {
            physical_location,
            logical_locations: [LogicalLocation {
                fully_qualified_name,
            }],
        }],
    }
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Info => "note",
    }
}

/// In a message, brackets make a link and braces a placeholder.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}
