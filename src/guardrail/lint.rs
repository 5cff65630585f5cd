//! What is wrong with a Guardrail's manifest.

use serde::Deserialize;

use super::{NAMES, exemption, types};
use crate::{
    base::Selector,
    catalog::Catalog,
    cel::lint::{Compiler, Engine},
    crd::guardrail::GuardrailSpec,
    finding::{Findings, Node, Rule},
};

pub fn check(findings: &mut Findings, root: &Node<'_>, catalog: &Catalog) {
    let spec = root.get("spec");
    let selector = spec.get("namespaceSelector");
    if selector.is_set()
        && let Err(error) = Selector::deserialize(selector.value)
    {
        findings.flag(Rule::SelectorInvalid, &selector, error.to_string());
    }
    let compiler = Compiler::new(Engine::Inforce, NAMES, types::environment(catalog))
        .with_variables(findings, &spec.get("variables"));
    for assertion in spec.list("assertions") {
        compiler.check(findings, &assertion.get("expression"), &["bool"]);
    }
    let exemptions = Vec::from_iter(spec.list("exemptions"));
    for (index, field, why) in GuardrailSpec::deserialize(spec.value)
        .iter()
        .flat_map(exemption::mistakes)
    {
        if let Some(exemption) = exemptions.get(index) {
            findings.flag(Rule::PolicySchema, &exemption.get(field), why);
        }
    }
}
