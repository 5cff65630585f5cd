//! `patchesJson6902`: a JSON patch, written as YAML text that may hold variables.

use serde_json::{Value, json};

use super::{Findings, Node, Rule, substitution::blank_variables};
use crate::{
    schema::{Document, Reading, Schema},
    yaml::{Step, parse_embedded},
};

/// Stands in for each variable, since YAML would read `{{ }}` as a mapping.
const VARIABLE: &str = "$variable";
const MAX_PATH_STEPS: usize = 32;

/// The patch's operations, with [`VARIABLE`] in the place of each variable.
pub fn operations(patch: &Node<'_>) -> Result<Vec<Value>, String> {
    // `value: null` is a value, but the checks take a null field for a missing one.
    let text = patch.text().replace("null", "nil");
    let text = blank_variables(&text, VARIABLE);
    match parse_embedded(&text).map_err(|error| error.to_string())? {
        Value::Array(operations) => Ok(operations),
        Value::Null => Ok(Vec::new()),
        // The whole patch is computed.
        Value::String(text) if text == VARIABLE => Ok(Vec::new()),
        _ => Err("expected a list of operations".into()),
    }
}

pub fn check(findings: &mut Findings, patch: &Node<'_>) {
    match operations(patch) {
        Ok(operations) => {
            for (index, operation) in operations.iter().enumerate() {
                check_operation(findings, patch, index, operation);
            }
        }
        Err(why) => {
            let message = format!("the patch does not parse: {why}");
            findings.flag(Rule::JsonPatchInvalid, patch, message);
        }
    }
}

fn check_operation(findings: &mut Findings, patch: &Node<'_>, index: usize, operation: &Value) {
    let path = operation["path"].as_str().unwrap_or_default();
    if let Some(lacking) = lacking(operation) {
        let message = format!("operation {index} needs {lacking}");
        findings.flag(Rule::JsonPatchInvalid, patch, message);
    }
    if !path.starts_with('/') && !path.starts_with(VARIABLE) {
        let message = format!("operation {index} needs a path that starts with /");
        findings.flag(Rule::JsonPatchInvalid, patch, message);
    }
    // A foreach needs `{{elementIndex}}` in its paths, so Kyverno allows variables there.
    if path.contains(VARIABLE) && !is_in_foreach(patch) {
        let message = format!("operation {index} has a variable in its path");
        findings.flag(Rule::VariableForbiddenHere, patch, message);
    }
}

/// What an operation needs and does not have, apart from its path.
fn lacking(operation: &Value) -> Option<&'static str> {
    match operation["op"].as_str().unwrap_or_default() {
        "add" | "replace" | "test" if operation["value"].is_null() => Some("a value"),
        "move" | "copy" if operation["from"].is_null() => Some("from"),
        "add" | "remove" | "replace" | "move" | "copy" | "test" => None,
        _ => Some("an op of add, remove, replace, move, copy or test"),
    }
}

fn is_in_foreach(node: &Node<'_>) -> bool {
    node.path().0.contains(&Step::Field("foreach".into()))
}

/// Checks what each operation adds as if it were an overlay, and reports at the patch.
pub fn check_against_schema(
    findings: &mut Findings,
    patch: &Node<'_>,
    document: &Document,
    schema: &Schema,
) {
    for operation in operations(patch).unwrap_or_default() {
        let overlay = as_overlay(&operation);
        let mut in_overlay = Findings::default();
        document.check(
            &mut in_overlay,
            &Node::root(&overlay),
            schema,
            Reading::Patch,
        );
        for finding in in_overlay.finish() {
            let message = format!("{}: {}", finding.path, finding.message);
            findings.flag(Rule::MutationSchema, patch, message);
        }
    }
}

/// The operation's value, nested at its path: `/a/0/b` gives `{a: [{b: value}]}`.
fn as_overlay(operation: &Value) -> Value {
    let path = operation["path"].as_str().unwrap_or_default();
    let steps: Vec<&str> = path.split('/').skip(1).take(MAX_PATH_STEPS).collect();
    let mut overlay = operation["value"].clone();
    for step in steps.into_iter().rev() {
        overlay = if step.contains(VARIABLE) {
            // A computed step may lead anywhere, so nothing below it can be checked.
            Value::Null
        } else if step == "-" || step.parse::<u32>().is_ok() {
            Value::Array(vec![overlay])
        } else {
            json!({step: overlay})
        };
    }
    overlay
}
