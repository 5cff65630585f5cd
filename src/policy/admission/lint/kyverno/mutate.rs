//! Mutate rules: their patches and targets.

use serde_json::Value;

use super::{
    Findings, Node, Policy, Rule, foreach_entries, is_type, json_patch, kind_of, kinds_of,
};
use crate::{
    catalog::{Catalog, Resource},
    model::kyverno::KindPattern,
    schema::{Document, GroupVersion, Reading, Schema},
};

const PATCHES: [&str; 3] = ["patchStrategicMerge", "patchesJson6902", "foreach"];

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    if !is_type(rule, "mutate") {
        return;
    }
    let mutate = rule.get("mutate");
    let entries = foreach_entries(&mutate);
    findings.one_of(Rule::MutateBody, &mutate, &PATCHES, false);
    for entry in &entries {
        findings.one_of(Rule::MutateBody, entry, &PATCHES, true);
    }
    check_targets(findings, policy, &mutate);

    let resources = resources_of(rule, policy.catalog);
    let schemas: Vec<_> = resources
        .iter()
        .filter_map(|resource| schema_of(policy, resource))
        .collect();
    for body in entries.iter().chain([&mutate]) {
        let overlay = body.get("patchStrategicMerge");
        let patch = body.get("patchesJson6902");
        json_patch::check(findings, &patch);
        for (document, schema) in &schemas {
            document.check(findings, &overlay, schema, Reading::Patch);
            json_patch::check_against_schema(findings, &patch, document, schema);
        }
    }
}

fn check_targets(findings: &mut Findings, policy: &Policy<'_>, mutate: &Node<'_>) {
    let in_rule = mutate.value["mutateExistingOnPolicyUpdate"].as_bool();
    let in_policy = policy.spec.value["mutateExistingOnPolicyUpdate"].as_bool();
    if in_rule.or(in_policy) == Some(true) && !mutate.has("targets") {
        let message = "mutateExistingOnPolicyUpdate needs targets";
        findings.flag(Rule::MutateTargetsMissing, mutate, message);
    }
    for target in mutate.list("targets") {
        let namespace = target.get("namespace");
        if policy.is_foreign(&namespace) {
            let message = "a Policy can mutate only in its own namespace";
            findings.flag(Rule::MutateTargetNamespace, &namespace, message);
        }
    }
}

fn schema_of<'a>(policy: &Policy<'a>, resource: &Resource) -> Option<(&'a Document, &'a Schema)> {
    let schemas = policy.cluster?.schemas?;
    let document = schemas.get(&GroupVersion::of(resource)?).ok()?;
    Some((document, document.of(resource)?))
}

/// The resources whose OpenAPI schemas lint would check this policy's mutations against.
pub fn mutated_resources<'c>(policy: &Value, catalog: &'c Catalog) -> Vec<&'c Resource> {
    let rules = Node::root(policy).get("spec").list("rules");
    rules
        .filter(|rule| is_type(rule, "mutate"))
        .flat_map(|rule| resources_of(&rule, catalog))
        .collect()
}

/// What a rule mutates: its targets if it has any, and otherwise what it matches.
fn resources_of<'c>(rule: &Node<'_>, catalog: &'c Catalog) -> Vec<&'c Resource> {
    let targets = rule.get("mutate").list("targets");
    let mut kinds: Vec<_> = targets.map(|target| kind_of(&target)).collect();
    if kinds.is_empty() {
        kinds.extend(kinds_of(&rule.get("match")).map(|kind| KindPattern::from(kind.text())));
    }
    kinds
        .iter()
        .filter(|kind| !kind.is_wildcard() && kind.subresource.is_empty())
        .filter_map(|kind| kind.resources(catalog).next())
        .collect()
}
