//! Mutate rules: their patches and targets.

use serde_json::Value;

use super::{Findings, Node, Policy, Rule, foreach_entries, is_type, kinds_of, substitution::blank_variables};
use crate::{
    catalog::{Catalog, Resource},
    model::kyverno::KindPattern,
    schema::Reading,
};

const PATCHES: [&str; 3] = ["patchStrategicMerge", "patchesJson6902", "foreach"];

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let mutate = rule.get("mutate");
    if !is_type(rule, "mutate") {
        return;
    }
    findings.one_of(Rule::MutateBody, &mutate, &PATCHES, false);
    let entries = foreach_entries(&mutate);
    entries.iter().for_each(|entry| findings.one_of(Rule::MutateBody, entry, &PATCHES, true));
    let on_update =
        [&mutate, &policy.spec].iter().find_map(|block| block.value["mutateExistingOnPolicyUpdate"].as_bool());
    findings.flag_if(
        on_update == Some(true) && !mutate.has("targets"),
        Rule::MutateTargetsMissing,
        &mutate,
        "mutateExistingOnPolicyUpdate needs targets",
    );
    for namespace in mutate.list("targets").map(|target| target.get("namespace")) {
        let foreign = policy.is_foreign(&namespace);
        findings.flag_if(
            foreign,
            Rule::MutateTargetNamespace,
            &namespace,
            "a Policy can mutate only in its own namespace",
        );
    }

    let documents = policy.cluster.and_then(|cluster| cluster.schemas);
    let schemas = targets(rule, policy.catalog).into_iter().filter_map(|resource| {
        let document = documents?.get(&crate::schema::GroupVersion::of(resource)?).ok()?;
        Some((document, document.of(resource)?))
    });
    let schemas: Vec<_> = schemas.collect();
    for body in entries.iter().chain([&mutate]) {
        check_json_patch(findings, &body.get("patchesJson6902"));
        for (document, schema) in &schemas {
            document.check(findings, &body.get("patchStrategicMerge"), schema, Reading::Patch);
            check_patched_fields(findings, &body.get("patchesJson6902"), document, schema);
        }
    }
}

/// The resources whose OpenAPI schemas lint would check this policy's mutations against.
pub fn mutated_resources<'c>(policy: &Value, catalog: &'c Catalog) -> Vec<&'c Resource> {
    let rules = Node::root(policy).get("spec").list("rules");
    rules.filter(|rule| is_type(rule, "mutate")).flat_map(|rule| targets(&rule, catalog)).collect()
}

fn targets<'c>(rule: &Node<'_>, catalog: &'c Catalog) -> Vec<&'c Resource> {
    let existing = rule
        .get("mutate")
        .list("targets")
        .map(|target| KindPattern::of_target(target.text_of("apiVersion"), target.text_of("kind")));
    let mut kinds: Vec<_> = existing.collect();
    if kinds.is_empty() {
        kinds.extend(kinds_of(&rule.get("match")).map(|kind| KindPattern::from(kind.text())));
    }
    let plain = kinds.iter().filter(|kind| !kind.is_wildcard() && kind.subresource.is_empty());
    plain.filter_map(|kind| kind.resources(catalog).next()).collect()
}

/// The operations, with each variable blanked to a marker.
pub fn json_patch(node: &Node<'_>) -> Result<Vec<Value>, String> {
    let text = blank_variables(&node.text().replace("null", "nil"), VARIABLE);
    match crate::yaml::parse_embedded(&text).map_err(|error| error.to_string())? {
        Value::Array(operations) => Ok(operations),
        Value::Null => Ok(Vec::new()),
        // The whole patch is computed.
        Value::String(text) if text == VARIABLE => Ok(Vec::new()),
        _ => Err("expected a list of operations".into()),
    }
}

const VARIABLE: &str = "$variable";

fn check_json_patch(findings: &mut Findings, node: &Node<'_>) {
    let operations = json_patch(node).unwrap_or_else(|why| {
        findings.flag(Rule::JsonPatchInvalid, node, format!("the patch does not parse: {why}"));
        Vec::new()
    });
    for (index, operation) in operations.iter().enumerate() {
        let (op, path) = (operation["op"].as_str().unwrap_or_default(), operation["path"].as_str().unwrap_or_default());
        let mut flag = |wrong: bool, rule: Rule, why: &str| {
            findings.flag_if(wrong, rule, node, &format!("operation {index} {why}"))
        };
        let known = matches!(op, "add" | "remove" | "replace" | "move" | "copy" | "test");
        flag(!known, Rule::JsonPatchInvalid, "needs an op of add, remove, replace, move, copy or test");
        flag(
            matches!(op, "add" | "replace" | "test") && operation["value"].is_null(),
            Rule::JsonPatchInvalid,
            "needs a value",
        );
        flag(matches!(op, "move" | "copy") && operation["from"].is_null(), Rule::JsonPatchInvalid, "needs from");
        flag(
            !path.starts_with('/') && !path.starts_with(VARIABLE),
            Rule::JsonPatchInvalid,
            "needs a path that starts with /",
        );
        // A foreach needs `{{elementIndex}}` in its paths, and is allowed it.
        let in_foreach = node.path().0.iter().any(|step| *step == crate::yaml::Step::Field("foreach".into()));
        flag(path.contains(VARIABLE) && !in_foreach, Rule::VariableForbiddenHere, "has a variable in its path");
    }
}

/// Checks what each operation adds as if it were an overlay, and reports at the patch.
fn check_patched_fields(
    findings: &mut Findings,
    node: &Node<'_>,
    document: &crate::schema::Document,
    schema: &crate::schema::Schema,
) {
    for operation in json_patch(node).unwrap_or_default() {
        let steps = operation["path"].as_str().unwrap_or_default().split('/').skip(1).take(32).collect::<Vec<_>>();
        let nest = |inner: Value, step: &&str| match *step {
            _ if step.contains(VARIABLE) => Value::Null,
            index if index == "-" || index.parse::<u32>().is_ok() => Value::Array(vec![inner]),
            field => serde_json::json!({field: inner}),
        };
        let mut found = Findings::default();
        document.check(
            &mut found,
            &Node::root(&steps.iter().rev().fold(operation["value"].clone(), nest)),
            schema,
            Reading::Patch,
        );
        for issue in found.finish() {
            findings.flag(Rule::MutationSchema, node, format!("{}: {}", issue.path, issue.message));
        }
    }
}
