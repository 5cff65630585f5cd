//! Flags each place where a value departs from its schema.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Additional, Anchor, Document, Schema, anchor};
use crate::{
    base::{
        Name,
        text::{did_you_mean, join},
    },
    finding::{Findings, Node, Rule},
    quantity::{self, NotHeld, Quantity},
};

/// What the checked value is.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Object,
    /// A Kyverno overlay: partial, with anchors in its keys and variables in its values.
    Patch,
}

impl Reading {
    /// Every fault in a patch is reported under one rule.
    fn rule(self, for_object: Rule) -> Rule {
        match self {
            Self::Object => for_object,
            Self::Patch => Rule::MutationSchema,
        }
    }

    /// Whether the value is a variable or a wildcard, which may stand for a value of any type.
    fn is_placeholder(self, value: &Value) -> bool {
        self == Self::Patch
            && value
                .as_str()
                .is_some_and(|text| text.contains(['{', '$', '*', '?']))
    }

    /// The field that a key sets, if it sets one that we can name.
    fn field_set_by(self, key: &str) -> Option<&str> {
        if self == Self::Object {
            return Some(key);
        }
        match anchor(key) {
            Some((Anchor::AddIfAbsent, name)) => Some(name),
            // Other anchors are conditions, which set nothing.
            Some(_) => None,
            // The key is computed.
            None if key.contains(['$', '{']) => None,
            None => Some(key),
        }
    }
}

impl Document {
    pub fn check_as(&self, findings: &mut Findings, node: &Node<'_>, name: &str) {
        if let Some(schema) = self.named(name) {
            self.check(findings, node, schema, Reading::Object);
        }
    }

    pub fn check(
        &self,
        findings: &mut Findings,
        node: &Node<'_>,
        schema: &Schema,
        reading: Reading,
    ) {
        if node.value.is_null() || reading.is_placeholder(node.value) {
            return;
        }
        let schema = self.resolve(schema);
        let found = type_of(node.value, schema.r#type == "number");
        if !schema.r#type.is_empty() && schema.r#type != found {
            let message = format!("expected {}, found {found}", schema.r#type);
            findings.flag(reading.rule(Rule::MalformedPolicy), node, message);
            return;
        }
        if !schema.r#enum.is_empty() && !schema.r#enum.contains(node.value) {
            let choices = join(schema.r#enum.iter().filter_map(Value::as_str), ", ");
            let message = format!("{} is not one of {choices}", node.value);
            findings.flag(reading.rule(Rule::PolicySchema), node, message);
        }
        if reading == Reading::Object {
            if let Some(why) = schema.why_misspelt(node.value) {
                findings.flag(Rule::MalformedPolicy, node, why);
            }
            for name in &schema.required {
                if node.value[name.as_str()].is_null() {
                    findings.flag(Rule::PolicySchema, node, format!("{name} is required"));
                }
            }
        }
        if let Some(item_schema) = &schema.items {
            for item in node.items() {
                self.check(findings, &item, item_schema, reading);
            }
        }
        self.check_fields(findings, node, schema, reading);
    }

    fn check_fields(
        &self,
        findings: &mut Findings,
        node: &Node<'_>,
        schema: &Schema,
        reading: Reading,
    ) {
        for (key, field) in node.fields() {
            let Some(name) = reading.field_set_by(key) else {
                continue;
            };
            if let Some(field_schema) = schema.of_field(name) {
                self.check(findings, &field, field_schema, reading);
            } else if schema.lists_every_field() {
                let guess = did_you_mean(name, schema.properties.keys().map(Name::as_str));
                let message = format!("unknown field {name}{guess}");
                findings.flag(reading.rule(Rule::UnknownField), &field, message);
            }
        }
    }

    pub(super) fn resolve<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        self.named(schema.referent()).unwrap_or(schema)
    }
}

impl Schema {
    /// The name in its `$ref`, which Kubernetes wraps in an `allOf` of one when the field has a
    /// description of its own.
    pub(super) fn referent(&self) -> &str {
        let reference = &self.all_of.first().unwrap_or(self).reference;
        reference.rsplit('/').next().unwrap_or_default()
    }

    /// The message does not repeat the value, which may be a Secret's.
    fn why_misspelt(&self, value: &Value) -> Option<&'static str> {
        let is_malformed = |text: String| text.parse::<Quantity>() == Err(NotHeld::Malformed);
        let is_base64 = |text: &str| {
            BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .is_ok()
        };
        match self.format.as_str() {
            "quantity" if quantity::text_of(value).is_none_or(is_malformed) => {
                Some("expected a quantity, such as 500m or 1Gi")
            }
            "byte" if !value.as_str().is_some_and(is_base64) => Some("expected base64"),
            _ => None,
        }
    }

    pub(super) fn of_field(&self, name: &str) -> Option<&Self> {
        self.properties
            .get(name)
            .or(match &self.additional_properties {
                Some(Additional::Schema(schema)) => Some(schema),
                _ => None,
            })
    }

    pub(super) fn lists_every_field(&self) -> bool {
        !self.open && !self.properties.is_empty() && self.additional_properties.is_none()
    }
}

/// OpenAPI's name for the value's type. An integer is a number too, where the schema wants one.
pub(super) fn type_of(value: &Value, wants_number: bool) -> &'static str {
    match value {
        Value::Null => "null",
        Value::String(_) => "string",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() || wants_number => "number",
        Value::Number(_) => "integer",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Flags what is beside `apiVersion`, `kind`, `metadata`, `spec` and `status`.
pub fn check_top_level(findings: &mut Findings, root: &Node<'_>) {
    static ROOT: LazyLock<Document> = LazyLock::new(|| {
        Document::from_table("Root = apiVersion kind metadata:any spec:any status:any")
    });
    ROOT.check_as(findings, root, "Root");
}
