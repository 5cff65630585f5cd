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
    if let (true, Err(error)) = (selector.is_set(), Selector::deserialize(selector.value)) {
        findings.flag(Rule::SelectorInvalid, &selector, error.to_string());
    }
    findings.flag_if(
        spec.value["assertions"] == json!([]),
        Rule::PolicySchema,
        &spec.get("assertions"),
        "give at least one assertion",
    );
    for list in ["variables", "assertions"] {
        let mut names = HashSet::new();
        for item in spec.list(list) {
            findings.flag_if(
                !names.insert(item.text_of("name")),
                Rule::PolicySchema,
                &item.get("name"),
                "this name is taken",
            );
        }
    }
    let assertions = spec.list("assertions").map(|assertion| assertion.get("expression"));
    compile_all(findings, NAMES, &spec.get("variables"), assertions, Some(Rule::CelInvalid));
}
