//! Validate rules: their bodies, patterns and CEL.

use serde_json::Value;

use super::{Findings, Node, Rule, foreach_entries, is_type, overlays, pod_security};
use crate::{
    policy::admission::lint::cel_policies,
    schema::{Anchor, anchor},
};

const BODIES: [&str; 8] = [
    "pattern",
    "anyPattern",
    "deny",
    "foreach",
    "podSecurity",
    "cel",
    "manifests",
    "assert",
];
const FOREACH_BODIES: [&str; 4] = ["pattern", "anyPattern", "deny", "foreach"];

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    let validate = rule.get("validate");
    // Of the entries of a foreach, Kyverno looks only at the first.
    let is_examined = |overlay: &Node<'_>| {
        let path = overlay.path().to_string();
        path.matches("foreach").count() == usize::from(path.contains("foreach[0]"))
    };
    for overlay in overlays(rule) {
        if is_examined(&overlay) {
            check_overlay_metadata(findings, &overlay);
        } else {
            findings.as_warnings(|findings| check_overlay_metadata(findings, &overlay));
        }
    }
    check_cel(findings, rule, &validate.get("cel"));
    if !is_type(rule, "validate") {
        return;
    }
    let check_body =
        |findings: &mut Findings| findings.one_of(Rule::ValidateBody, &validate, &BODIES, true);
    // An empty list is a body to Kyverno.
    match validate.value["foreach"].as_array() {
        Some(entries) if entries.is_empty() => findings.as_warnings(check_body),
        _ => check_body(findings),
    }
    let entries = foreach_entries(&validate);
    for entry in &entries {
        findings.require(Rule::ValidateBody, entry, &["list"]);
        findings.one_of(Rule::ValidateBody, entry, &FOREACH_BODIES, true);
    }
    for body in entries.iter().chain([&validate]) {
        check_patterns(findings, body);
    }
    pod_security::check(findings, &validate.get("podSecurity"));
}

fn check_patterns(findings: &mut Findings, body: &Node<'_>) {
    let alternatives = body.get("anyPattern");
    if alternatives.is_set() && !alternatives.value.is_array() {
        findings.flag(Rule::MalformedPolicy, &alternatives, "expected array");
    }
    for pattern in [body.get("pattern"), alternatives] {
        pattern.walk(&mut |key, field| check_anchor(findings, key, field));
    }
}

fn check_anchor(findings: &mut Findings, key: &str, field: &Node<'_>) {
    match anchor(key) {
        Some((Anchor::AddIfAbsent, _)) => {
            let message = "+() adds a field, so it belongs in a mutation";
            findings.flag(Rule::PatternAnchor, field, message);
        }
        Some((Anchor::Existence, _)) if field.items().next().is_none() => {
            findings.flag(Rule::PatternAnchor, field, "^() needs a list with an item");
        }
        _ => {}
    }
}

fn check_overlay_metadata(findings: &mut Findings, overlay: &Node<'_>) {
    for object in [overlay.clone(), overlay.get("spec").get("template")] {
        let [labels, annotations] =
            ["labels", "annotations"].map(|map| object.get("metadata").get(map));
        for (_, entry) in labels.fields().chain(annotations.fields()) {
            let message = match entry.value {
                Value::String(_) => continue,
                Value::Null => "Kyverno takes no null here; remove a key with patchesJson6902",
                _ => "the value must be a string",
            };
            findings.flag(Rule::MetadataValueNotString, &entry, message);
        }
    }
}

fn check_cel(findings: &mut Findings, rule: &Node<'_>, cel: &Node<'_>) {
    let preconditions = rule.get("celPreconditions");
    if !cel.is_set() {
        if preconditions.is_set() {
            let message = "celPreconditions need validate.cel";
            findings.flag(Rule::CelMisuse, &preconditions, message);
        }
        return;
    }
    if rule.has("context") {
        let message = "CEL cannot read a context; use cel.variables";
        findings.flag(Rule::CelMisuse, &rule.get("context"), message);
    }
    if cel.has("paramKind") || cel.has("paramRef") {
        check_params(findings, cel);
    }
    // Kyverno stores these without compiling them.
    findings.as_warnings(|findings| {
        cel_policies::check_conditions(findings, &preconditions, Rule::CelInvalid);
        cel_policies::check_block(findings, cel);
    });
}

fn check_params(findings: &mut Findings, cel: &Node<'_>) {
    let kind = cel.get("paramKind");
    let reference = cel.get("paramRef");
    findings.require(Rule::CelMisuse, cel, &["paramKind", "paramRef"]);
    findings.require(Rule::CelMisuse, &kind, &["apiVersion", "kind"]);
    findings.one_of(Rule::CelMisuse, &reference, &["name", "selector"], true);
    findings.require(Rule::CelMisuse, &reference, &["parameterNotFoundAction"]);
}
