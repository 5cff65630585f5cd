//! Checks a value against a schema: one from OpenAPI, from our CRDs, or from a terse table.

mod schemas;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{
        Name,
        text::{join, nearest},
    },
    catalog::Resource,
    finding::{Findings, Node, Rule},
};

pub use schemas::{GroupVersion, Schemas};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    r#type: Name,
    properties: BTreeMap<Name, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<Box<Additional>>,
    required: Vec<Name>,
    r#enum: Vec<Value>,
    #[serde(rename = "$ref")]
    reference: Name,
    all_of: Vec<Schema>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    open: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<KindTag>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Additional {
    Schema(Schema),
    Any(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct KindTag {
    group: Name,
    kind: Name,
}

/// Named schemas that may refer to each other.
#[derive(Default, Deserialize)]
pub struct Document {
    components: Components,
}

#[derive(Default, Deserialize)]
struct Components {
    schemas: BTreeMap<Name, Schema>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Object,
    /// A Kyverno overlay: partial, with anchors in its keys and variables in its values.
    Patch,
}

impl Document {
    /// Each line is `Name = field:type field!:type`, where `!` marks a required field. A type is `text` (the default),
    /// `bool`, `int`, `any`, `[type]`, `{type}`, a name, or `a|b` for a choice. `+Name` takes in that name's fields.
    pub fn from_table(table: &'static str) -> Self {
        let rows: BTreeMap<&str, &str> = table.lines().filter_map(|line| line.trim().split_once(" = ")).collect();
        let object = |fields: &'static str| {
            let own = fields
                .split(' ')
                .flat_map(|field| field.strip_prefix('+').and_then(|name| rows.get(name)).unwrap_or(&field).split(' '));
            let mut schema = Schema { r#type: "object".into(), ..Schema::default() };
            for (name, kind) in own.map(|field| field.split_once(':').unwrap_or((field, "text"))) {
                schema.required.extend(name.strip_suffix('!').map(Name::new));
                schema.properties.insert(name.trim_end_matches('!').into(), Schema::terse(kind));
            }
            schema
        };
        Self {
            components: Components {
                schemas: rows.iter().map(|(name, fields)| (Name::new(name), object(fields))).collect(),
            },
        }
    }

    pub fn named(&self, name: &str) -> Option<&Schema> {
        self.components.schemas.get(name)
    }

    pub fn of(&self, resource: &Resource) -> Option<&Schema> {
        self.components
            .schemas
            .values()
            .find(|schema| schema.kinds.iter().any(|tag| tag.group == resource.group && tag.kind == resource.kind))
    }

    pub fn check(&self, findings: &mut Findings, node: &Node<'_>, schema: &Schema, reading: Reading) {
        let reference = schema.all_of.first().map_or(&schema.reference, |only| &only.reference);
        let schema = reference.rsplit('/').next().and_then(|name| self.named(name)).unwrap_or(schema);
        let rule = |rule: Rule| if reading == Reading::Patch { Rule::MutationSchema } else { rule };
        let found = match node.value {
            Value::Null => return,
            Value::String(text) if reading == Reading::Patch && text.contains(['{', '$', '*', '?']) => return,
            Value::String(_) => "string",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() || schema.r#type == "number" => "number",
            Value::Number(_) => "integer",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        if !schema.r#type.is_empty() && schema.r#type != found {
            return findings.flag(
                rule(Rule::MalformedPolicy),
                node,
                format!("expected {}, found {found}", schema.r#type),
            );
        }
        if !schema.r#enum.is_empty() && !schema.r#enum.contains(node.value) {
            let choices = schema.r#enum.iter().filter_map(Value::as_str);
            findings.flag(
                rule(Rule::PolicySchema),
                node,
                format!("{} is not one of {}", node.value, join(choices, ", ")),
            );
        }
        for name in
            schema.required.iter().filter(|name| reading == Reading::Object && node.value[name.as_str()].is_null())
        {
            findings.flag(Rule::PolicySchema, node, format!("{name} is required"));
        }
        if let Some(items) = &schema.items {
            node.items().for_each(|item| self.check(findings, &item, items, reading));
        }
        for (key, child) in node.fields() {
            let name = match (reading, anchor(key)) {
                (Reading::Patch, Some(('+', name))) => name,
                // Other anchors are conditions, which set nothing.
                (Reading::Patch, Some(_)) => continue,
                (Reading::Patch, None) if key.contains(['$', '{']) => continue,
                _ => key,
            };
            match (schema.properties.get(name), schema.additional_properties.as_deref()) {
                (Some(schema), _) | (_, Some(Additional::Schema(schema))) => {
                    self.check(findings, &child, schema, reading)
                }
                (None, None) if !schema.open && !schema.properties.is_empty() => {
                    let guess = nearest(name, schema.properties.keys().map(Name::as_str));
                    let guess = guess.map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
                    findings.flag(rule(Rule::UnknownField), &child, format!("unknown field {name}{guess}"));
                }
                _ => {}
            }
        }
    }

    pub fn check_as(&self, findings: &mut Findings, node: &Node<'_>, name: &str) {
        if let Some(schema) = self.named(name) {
            self.check(findings, node, schema, Reading::Object);
        }
    }
}

impl Schema {
    fn terse(kind: &str) -> Self {
        let typed = |name: &str| Self { r#type: name.into(), ..Self::default() };
        let inner = || Self::terse(&kind[1..kind.len() - 1]);
        match kind {
            "any" => Self::default(),
            "text" => typed("string"),
            "bool" => typed("boolean"),
            "int" => typed("integer"),
            _ if kind.starts_with('[') => Self { items: Some(Box::new(inner())), ..typed("array") },
            _ if kind.starts_with('{') => {
                Self { additional_properties: Some(Box::new(Additional::Schema(inner()))), ..typed("object") }
            }
            _ if kind.contains('|') => Self { r#enum: kind.split('|').map(Value::from).collect(), ..typed("string") },
            _ => Self { reference: kind.into(), ..Self::default() },
        }
    }
}

/// A Kyverno anchor's modifier and key: `+(name)` gives `('+', "name")`, and `(name)` gives `('(', "name")`.
pub fn anchor(key: &str) -> Option<(char, &str)> {
    let (modifier, name) = key.trim().strip_suffix(')')?.split_once('(')?;
    matches!(modifier, "" | "+" | "^" | "=" | "X" | "<").then(|| (modifier.chars().next().unwrap_or('('), name))
}

/// Flags what is beside `apiVersion`, `kind`, `metadata`, `spec` and `status`.
pub fn check_top_level(findings: &mut Findings, root: &Node<'_>) {
    static ROOT: std::sync::LazyLock<Document> =
        std::sync::LazyLock::new(|| Document::from_table("Root = apiVersion kind metadata:any spec:any status:any"));
    ROOT.check_as(findings, root, "Root");
}
