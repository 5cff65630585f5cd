//! A policy without what cannot change its effect: wording, the order of sets, and defaults that are
//! written out. Two policies of one form do the same.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::{Family, Id};
use crate::{
    base::{
        json::{holds_something, items, without_nulls},
        pattern,
    },
    crd,
    model::{istio, kyverno},
};

/// Their content is the user's own, so a key named `message` there is data, and order counts.
const VERBATIM: [&str; 9] = [
    "anyPattern",
    "assert",
    "data",
    "default",
    "key",
    "parameters",
    "patchStrategicMerge",
    "pattern",
    "value",
];
const WORDING: [&str; 4] = ["caBundle", "message", "messageExpression", "reason"];
/// The lists whose items have a name that nothing refers to.
const LABELLED: [&str; 5] = [
    "assertions",
    "celPreconditions",
    "conditions",
    "matchConditions",
    "webhooks",
];
const ORDERED: [&str; 6] = [
    "context",
    "failureActionOverrides",
    "foreach",
    "generate",
    "mutations",
    "validationFailureActionOverrides",
];
/// The labels and annotations that a policy's engine reads.
const SETTINGS: [&str; 3] = [
    kyverno::AUTOGEN_ANNOTATION,
    istio::REVISION_LABEL,
    istio::DRY_RUN_ANNOTATION,
];

/// Those that decide whether a deployer applies the object at all.
pub const DELIVERY: [&str; 4] = [
    "argocd.argoproj.io/hook",
    "helm.sh/hook",
    "kustomize.toolkit.fluxcd.io/reconcile",
    "kustomize.toolkit.fluxcd.io/ssa",
];

/// What an object says, apart from its type, its metadata and its status.
pub fn body(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let said = fields
        .filter(|(name, _)| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
    Value::Object(
        said.map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
    )
}

/// `is_excepted` says that an exception names the policy, and so may name its rules.
pub fn form(id: &Id, object: &Value, is_excepted: bool) -> Value {
    let mut form = body(object);
    let metadata = &object["metadata"];
    for key in SETTINGS.into_iter().chain(DELIVERY) {
        if let Some(value) = metadata["annotations"]
            .get(key)
            .or(metadata["labels"].get(key))
        {
            form[key] = value.clone();
        }
    }
    if matches!(id.family(), Family::Recognised | Family::Installer) {
        // Policies pick such a set of addresses by its labels.
        if id.kind.ends_with("Set") || id.kind.ends_with("Group") || id.kind == "HostEndpoint" {
            form["labels"] = metadata["labels"].clone();
        }
        return without_nulls(&form).into_owned();
    }
    let spec = &object["spec"];
    let rules = items(&spec["rules"]);
    let is_kyverno = id.group == kyverno::GROUP;
    let mutates = rules.iter().any(|rule| !rule["mutate"].is_null());
    let style = Style {
        id,
        names_rules: !is_kyverno || is_excepted,
        orders_rules: is_kyverno && (mutates || spec["applyRules"] == "One"),
    };
    if is_kyverno {
        settle_actions(&mut form);
        settle_matches(&mut form);
    } else if id.kind == "NetworkPolicy"
        && spec.is_object()
        && items(&spec["policyTypes"]).is_empty()
    {
        form["spec"]["policyTypes"] = match items(&spec["egress"]) {
            [] => json!(["Ingress"]),
            _ => json!(["Ingress", "Egress"]),
        };
    }
    style.reduce("", &form)
}

/// Writes the policy's action in each rule, since Kyverno is moving it there.
fn settle_actions(form: &mut Value) {
    let Some(spec) = form.get_mut("spec").and_then(Value::as_object_mut) else {
        return;
    };
    let rules = items(spec.get("rules").unwrap_or(&Value::Null));
    let verifies_images = rules.iter().any(|rule| !rule["verifyImages"].is_null());
    if verifies_images || spec.contains_key("validationFailureActionOverrides") {
        return;
    }
    let inherited = spec.remove("validationFailureAction").unwrap_or_default();
    let rules = spec.get_mut("rules").and_then(Value::as_array_mut);
    for validate in rules
        .into_iter()
        .flatten()
        .filter_map(|rule| rule.get_mut("validate")?.as_object_mut())
    {
        let action = validate.get("failureAction").unwrap_or(&inherited);
        let enforces = action == "Enforce" || action == "enforce";
        validate.insert(
            "failureAction".into(),
            if enforces { "Enforce" } else { "Audit" }.into(),
        );
    }
}

/// Writes a rule's only filter as an `any` of one, since Kyverno has three ways to say that.
fn settle_matches(form: &mut Value) {
    let rules = form
        .pointer_mut("/spec/rules")
        .and_then(Value::as_array_mut);
    for rule in rules.into_iter().flatten() {
        for name in ["match", "exclude"] {
            let Some(block) = rule
                .get_mut(name)
                .filter(|own| own["any"].is_null() && holds_something(own))
            else {
                continue;
            };
            match items(&block["all"]) {
                [] => *block = json!({"any": [block]}),
                [only] => *block = json!({"any": [only]}),
                _ => {}
            }
        }
    }
}

/// CEL with single spaces between its words. One that may have a comment or a raw string stays.
fn respaced(expression: &str) -> String {
    static SPACE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\s+"#));
    if ["//", "'''", "\"\"\"", "\\'", "\\\""]
        .iter()
        .any(|sign| expression.contains(sign))
    {
        return expression.into();
    }
    let spaced = SPACE.replace_all(expression.trim(), |found: &Captures<'_>| {
        found.get(1).map_or(" ", |text| text.as_str()).to_owned()
    });
    spaced.into_owned()
}

struct Style<'a> {
    id: &'a Id,
    names_rules: bool,
    orders_rules: bool,
}

impl Style<'_> {
    /// `name` is that of the field that holds the value, or the list that holds it.
    fn reduce(&self, name: &str, value: &Value) -> Value {
        match value {
            // The keys of these are the user's.
            _ if ["matchLabels", "annotations"].contains(&name) => value.clone(),
            Value::Object(fields) => self.reduce_fields(name, fields).into(),
            Value::Array(list) => {
                let checks = list.iter().filter(|item| !is_vacuous(name, item));
                let reduced = checks.map(|item| self.reduce(name, item)).collect();
                if self.is_ordered(name) {
                    reduced
                } else {
                    as_set(reduced)
                }
            }
            Value::String(text) if name == "expression" => respaced(text).into(),
            scalar => scalar.clone(),
        }
    }

    fn reduce_fields(&self, parent: &str, fields: &Map<String, Value>) -> Map<String, Value> {
        let is_labelled = LABELLED.contains(&parent) || (parent == "rules" && !self.names_rules);
        let tests_membership = fields
            .get("operator")
            .and_then(Value::as_str)
            .is_some_and(|own| own.ends_with("In"));
        let mut reduced = Map::new();
        for (name, value) in fields {
            let value = match name.as_str() {
                "name" if is_labelled => continue,
                "value" if tests_membership => as_set(value.clone()),
                name if WORDING.contains(&name) => continue,
                name if VERBATIM.contains(&name) => value.clone(),
                name => self.reduce(name, value),
            };
            let is_absent = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if (!is_absent || VERBATIM.contains(&name.as_str()))
                && !self.is_default(parent, name, &value)
            {
                reduced.insert(name.clone(), value);
            }
        }
        reduced
    }

    fn is_ordered(&self, list: &str) -> bool {
        match list {
            "rules" => self.orders_rules,
            "webhooks" => self.id.kind.starts_with("Mutating"),
            list => ORDERED.contains(&list),
        }
    }

    fn is_default(&self, parent: &str, name: &str, value: &Value) -> bool {
        let is_empty = value.as_object().is_some_and(Map::is_empty);
        match name {
            // In a NetworkPolicy's peer, or an override, an empty one is not the same as none.
            "namespaceSelector" => {
                is_empty && self.id.family() == Family::Admission && !parent.ends_with("Overrides")
            }
            "podSelector" => is_empty && parent == "spec",
            "exclude" | "matchLabels" | "matchResources" | "objectSelector" | "resources" => {
                is_empty
            }
            "generate" | "mutate" | "validate" => is_empty,
            "admission" | "allowExistingViolations" | "background" | "skipBackgroundRequests" => {
                *value == true
            }
            "mutateDigest" | "required" | "useCache" | "verifyDigest" => *value == true,
            "emitWarning" => *value == false,
            "action" if self.id.group == crd::GROUP => value == "Audit",
            "action" => value == "ALLOW",
            "enforcementAction" => value == "deny",
            "failurePolicy" => value == "Fail",
            "matchPolicy" => value == "Equivalent",
            "method" => value == "GET",
            "port" => parent == "service" && *value == 443,
            "protocol" => value == "TCP",
            "reinvocationPolicy" => value == "Never",
            "scope" => value == "*",
            "signatureAlgorithm" => value == "sha256",
            "timeoutSeconds" => *value == 10,
            "validationFailureAction" => value == "Audit" || value == "audit",
            _ => false,
        }
    }
}

/// A check that always passes is no check.
fn is_vacuous(list: &str, item: &Value) -> bool {
    ["assertions", "expressions", "validations"].contains(&list)
        && item["expression"].as_str().map(str::trim) == Some("true")
}

fn as_set(mut list: Value) -> Value {
    if let Value::Array(items) = &mut list {
        items.sort_by_cached_key(Value::to_string);
        items.dedup();
    }
    list
}
