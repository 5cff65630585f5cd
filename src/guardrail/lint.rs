//! What is wrong with a Guardrail's manifest.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::json;

use super::NAMES;
use crate::{
    base::Selector,
    cel::lint::compile_all,
    finding::{Findings, Node, Rule},
};

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    let selector = spec.get("namespaceSelector");
    if selector.is_set()
        && let Err(error) = Selector::deserialize(selector.value)
    {
        findings.flag(Rule::SelectorInvalid, &selector, error.to_string());
    }
    let variables = spec.get("variables");
    let assertions = spec.get("assertions");
    if *assertions.value == json!([]) {
        let message = "give at least one assertion";
        findings.flag(Rule::PolicySchema, &assertions, message);
    }
    check_unique_names(findings, &variables);
    check_unique_names(findings, &assertions);
    let expressions = assertions
        .items()
        .map(|assertion| assertion.get("expression"));
    compile_all(
        findings,
        NAMES,
        &variables,
        expressions,
        Some(Rule::CelInvalid),
    );
}

fn check_unique_names(findings: &mut Findings, list: &Node<'_>) {
    let mut taken = HashSet::new();
    for item in list.items() {
        let name = item.get("name");
        if !taken.insert(name.text()) {
            findings.flag(Rule::PolicySchema, &name, "this name is taken");
        }
    }
}
