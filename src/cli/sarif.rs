//! Findings as SARIF, for code scanning.
//!
//! <https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html>

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

use crate::finding::{Finding, Rule, Severity};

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    invocations: Vec<Value>,
    #[serde(skip_serializing_if = "Value::is_null")]
    properties: Value,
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
pub struct SarifResult {
    rule_id: &'static str,
    level: &'static str,
    message: Message,
    locations: [Location; 1],
    #[serde(skip_serializing_if = "Value::is_null")]
    pub properties: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub suppressions: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    #[serde(skip_serializing_if = "Option::is_none")]
    physical_location: Option<PhysicalLocation>,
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

impl Log {
    /// Adds what is known of the run as a whole.
    pub fn about(mut self, invocation: Value, properties: Value) -> Self {
        let [run] = &mut self.runs;
        (run.invocations, run.properties) = (vec![invocation], properties);
        self
    }
}

pub fn log(results: impl IntoIterator<Item = SarifResult>) -> Log {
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
        results: results.into_iter().collect(),
        invocations: Vec::new(),
        properties: Value::Null,
    };
    Log {
        schema: "https://json.schemastore.org/sarif-2.1.0.json",
        version: "2.1.0",
        runs: [run],
    }
}

/// `place` is the file and the line, unless the object is a cluster's.
pub fn result(finding: &Finding, object: &str, place: Option<(&str, usize)>) -> SarifResult {
    let physical_location = place.map(|(file, start_line)| PhysicalLocation {
        artifact_location: ArtifactLocation {
            uri: utf8_percent_encode(file.trim_start_matches("./"), IN_URI).to_string(),
        },
        region: Region { start_line },
    });
    let fully_qualified_name = format!("{object} {}", finding.path).trim().into();
    SarifResult {
        properties: Value::Null,
        suppressions: Value::Null,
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
pub fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}
