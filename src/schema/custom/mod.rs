//! What the API server refuses in a custom resource, by the schema of its CRD.
//!
//! <https://kubernetes.io/docs/tasks/extend-kubernetes/custom-resources/custom-resource-definitions/#validation>

mod limits;
mod rules;

use serde_json::Value;

use super::Document;
use crate::{
    base::{
        json::items,
        text::{did_you_mean, join},
    },
    finding::{Findings, Node, Path, Rule},
    yaml::Step,
};

/// What every resource has, whatever its schema says.
const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// The `openAPIV3Schema` of one version of a kind.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    schema: &'a Value,
    /// A write then leaves the status alone.
    has_status_subresource: bool,
}

impl<'a> Definition<'a> {
    /// `None` if the CRD does not serve the version.
    pub fn in_crd(crd: &'a Value, version: &str) -> Option<Self> {
        let mut versions = items(&crd["spec"]["versions"]).iter();
        let served = versions.find(|own| own["name"] == version && own["served"] != false)?;
        Some(Self {
            schema: served["schema"].get("openAPIV3Schema")?,
            has_status_subresource: served["subresources"].get("status").is_some(),
        })
    }

    /// As a cluster's OpenAPI publishes it.
    pub fn published(schema: &'a Value, has_status_subresource: bool) -> Self {
        Self {
            schema,
            has_status_subresource,
        }
    }

    /// With the schema under this name.
    pub fn to_document(self, name: &str) -> Document {
        Document::of_one(name, self.schema)
    }

    pub fn has_status_subresource(self) -> bool {
        self.has_status_subresource
    }

    pub fn fill_defaults(self, object: &mut Value) {
        fill_defaults(object, self.schema);
    }

    pub fn check(self, findings: &mut Findings, manifest: &Value) {
        check_names(findings, &Node::root(manifest), self.schema, true);
        let mut stored = manifest.clone();
        if self.has_status_subresource
            && let Some(fields) = stored.as_object_mut()
        {
            fields.remove("status");
        }
        fill_defaults(&mut stored, self.schema);
        let root = Node::root(&stored);
        let before = findings.len();
        check_value(findings, &root, self.schema);
        // As on the server, rules run only on an object of the right shape.
        if findings.len() == before {
            rules::check(findings, &root, self.schema);
        }
    }

    /// Whether the schema names the field, and does not merely let it through.
    pub fn declares(self, path: &Path) -> bool {
        let found = path
            .0
            .iter()
            .try_fold(self.schema, |schema, step| match step {
                Step::Field(name) => of_field(schema, name),
                Step::Index(_) => schema.get("items"),
            });
        found.is_some()
    }
}

fn of_field<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let any_other = || {
        schema
            .get("additionalProperties")
            .filter(|own| own.is_object())
    };
    schema["properties"].get(name).or_else(any_other)
}

/// The fields and items that have a schema of their own, each with it.
fn children<'n, 's>(node: &Node<'n>, schema: &'s Value) -> Vec<(Node<'n>, &'s Value)> {
    let fields = node
        .fields()
        .filter_map(|(name, field)| Some((field, of_field(schema, name)?)));
    let items = node
        .items()
        .filter_map(|item| Some((item, schema.get("items")?)));
    fields.chain(items).collect()
}

/// Flags the fields that the server would prune, which kubectl has it refuse instead.
fn check_names(findings: &mut Findings, node: &Node<'_>, schema: &Value, is_root: bool) {
    let is_resource = is_root || schema["x-kubernetes-embedded-resource"] == true;
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true
        || schema["additionalProperties"] == true;
    for (name, field) in node.fields() {
        if is_resource && RESOURCE_FIELDS.contains(&name) {
            continue;
        }
        if let Some(schema) = of_field(schema, name) {
            check_names(findings, &field, schema, false);
        } else if !is_open && schema["type"] == "object" {
            let known = Node::root(&schema["properties"])
                .fields()
                .map(|(name, _)| name);
            let message = format!("unknown field {name}{}", did_you_mean(name, known));
            findings.flag(Rule::UnknownField, &field, message);
        }
    }
    // An open list keeps the unknown fields of its items too.
    if !is_open && let Some(schema) = schema.get("items") {
        for item in node.items() {
            check_names(findings, &item, schema, false);
        }
    }
}

/// Drops each null that is not allowed, and sets the default of what is then absent.
fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| {
                !field.is_null() || of_field(schema, name).is_none_or(|own| own["nullable"] == true)
            });
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                if let Some(schema) = of_field(schema, name) {
                    fill_defaults(field, schema);
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                fill_defaults(item, &schema["items"]);
            }
        }
        _ => {}
    }
}

fn check_value(findings: &mut Findings, node: &Node<'_>, schema: &Value) {
    if node.value.is_null() && schema["nullable"] == true {
        return;
    }
    if let Some(message) = type_mismatch(node.value, schema) {
        findings.flag(Rule::MalformedPolicy, node, message);
        return;
    }
    for message in limits::broken(node.value, schema) {
        findings.flag(Rule::PolicySchema, node, message);
    }
    limits::check_unique(findings, node, schema);
    check_alternatives(findings, node, schema);
    for (child, schema) in children(node, schema) {
        // Published, it refers to another schema. Metadata has a check of its own.
        if schema
            .get("allOf")
            .is_none_or(|all| all[0].get("$ref").is_none())
        {
            check_value(findings, &child, schema);
        }
    }
}

fn type_mismatch(value: &Value, schema: &Value) -> Option<String> {
    let found = super::check::type_of(value, schema["type"] == "number");
    if schema["x-kubernetes-int-or-string"] == true {
        return (!matches!(found, "integer" | "string"))
            .then(|| format!("expected integer or string, found {found}"));
    }
    let expected = schema["type"].as_str()?;
    (expected != found).then(|| format!("expected {expected}, found {found}"))
}

fn check_alternatives(findings: &mut Findings, node: &Node<'_>, schema: &Value) {
    let fits = |schema: &&Value| {
        let mut trial = Findings::default();
        check_value(&mut trial, node, schema);
        trial.len() == 0
    };
    for part in items(&schema["allOf"]) {
        check_value(findings, node, part);
    }
    let [any_of, one_of] = ["anyOf", "oneOf"].map(|keyword| items(&schema[keyword]));
    if !any_of.is_empty() && !any_of.iter().any(|own| fits(&own)) {
        findings.flag(Rule::PolicySchema, node, must_fit("at least one", any_of));
    }
    if !one_of.is_empty() && one_of.iter().filter(fits).count() != 1 {
        findings.flag(Rule::PolicySchema, node, must_fit("exactly one", one_of));
    }
    if let Some(forbidden) = schema.get("not").filter(fits) {
        let message = match required_by(forbidden) {
            fields if fields.is_empty() => "has a form that its schema rules out".into(),
            fields => format!("may not have {fields}"),
        };
        findings.flag(Rule::PolicySchema, node, message);
    }
}

/// Alternatives mostly differ in the fields that they require, so those name them.
fn must_fit(how_many: &str, alternatives: &[Value]) -> String {
    let named: Vec<String> = alternatives.iter().map(required_by).collect();
    if named.iter().any(String::is_empty) {
        format!(
            "must fit {how_many} of the {} forms in its schema",
            named.len()
        )
    } else {
        format!("needs {how_many} of {}", named.join(", "))
    }
}

fn required_by(schema: &Value) -> String {
    join(
        items(&schema["required"]).iter().filter_map(Value::as_str),
        " and ",
    )
}
