//! Context entries.

use super::{Findings, Node, Rule, has_variable, scopes, substitution::parse_jmespath};
use crate::finding::Severity;

const RESERVED: [&str; 6] = [
    "images",
    "request",
    "serviceAccountName",
    "serviceAccountNamespace",
    "element",
    "elementIndex",
];
const SOURCES: [&str; 5] = [
    "configMap",
    "apiCall",
    "variable",
    "imageRegistry",
    "globalReference",
];

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    for (depth, scope) in scopes(rule).iter().enumerate() {
        for entry in scope.list("context") {
            check_name(findings, &entry.get("name"));
            findings.one_of(Rule::ContextSource, &entry, &SOURCES, true);
            for (kind, source) in entry
                .fields()
                .filter(|(kind, own)| SOURCES.contains(kind) && own.is_set())
            {
                check_required(findings, kind, &source);
                // Kyverno looks inside the rule's own entries only.
                match depth {
                    0 => check_content(findings, kind, &source),
                    _ => findings.as_warnings(|findings| check_content(findings, kind, &source)),
                }
            }
        }
    }
}

fn check_name(findings: &mut Findings, name: &Node<'_>) {
    if !name.is_set() {
        findings.flag(Rule::ContextName, name, "a context entry needs a name");
    }
    let first = name.text().split('.').next().unwrap_or_default();
    if RESERVED.contains(&first) {
        findings.flag(Rule::ContextName, name, format!("{first} is reserved"));
    }
}

fn check_required(findings: &mut Findings, kind: &str, source: &Node<'_>) {
    match kind {
        "configMap" => findings.require(Rule::ContextConfigmap, source, &["name", "namespace"]),
        "imageRegistry" => findings.require(Rule::ContextSource, source, &["reference"]),
        "globalReference" => findings.require(Rule::ContextSource, source, &["name"]),
        _ if source.has("service") => {
            findings.require(Rule::ContextSource, &source.get("service"), &["url"])
        }
        _ => {}
    }
}

fn check_content(findings: &mut Findings, kind: &str, source: &Node<'_>) {
    match kind {
        "apiCall" if source.has("urlPath") || source.has("service") => {
            findings.one_of(Rule::ContextSource, source, &["urlPath", "service"], true)
        }
        "apiCall" => findings.flag_as(
            Severity::Warning,
            Rule::ContextSource,
            source,
            "needs urlPath or service",
        ),
        "variable" => check_variable(findings, source),
        _ => {}
    }
    check_jmespath(findings, &source.get("jmesPath"));
}

fn check_variable(findings: &mut Findings, variable: &Node<'_>) {
    if variable.has("jmesPath") {
        return;
    }
    if variable.value["value"].is_null() {
        findings.flag(Rule::ContextSource, variable, "needs value or jmesPath");
    }
    if !variable.value["default"].is_null() {
        findings.flag(Rule::ContextSource, variable, "default goes with jmesPath");
    }
}

fn check_jmespath(findings: &mut Findings, path: &Node<'_>) {
    if path.is_set()
        && !has_variable(path.text())
        && let Err(why) = parse_jmespath(path.text())
    {
        let message = format!("this is not JMESPath: {why}");
        findings.flag(Rule::ContextSource, path, message);
    }
}
