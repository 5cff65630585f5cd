//! A place in a schema, from which the fields and items below it are reached.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::{Components, Document, Reading, Schema};
use crate::{
    base::split_api_version,
    catalog::Resource,
    finding::{Findings, Node},
};

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    document: &'a Document,
    /// As its parent has it, with what holds only there.
    declared: &'a Schema,
    /// The same, or what that refers to.
    schema: &'a Schema,
    name: &'a str,
}

impl Shape<'static> {
    /// Of one of the kinds that Kubernetes 1.34 serves.
    pub fn built_in(api_version: &str, kind: &str) -> Option<Self> {
        static BUILT_IN: LazyLock<Document> =
            LazyLock::new(|| Document::from_table(include_str!("built_in.txt")));
        let package = match split_api_version(api_version) {
            ("", version) => format!("core.{version}"),
            (group, version) if group.ends_with(".k8s.io") || !group.contains('.') => {
                format!("{}.{version}", group.split('.').next()?)
            }
            _ => return None,
        };
        BUILT_IN.shape_named(&format!("{package}.{kind}"))
    }

    pub fn metadata() -> Option<Self> {
        Self::built_in("meta/v1", "ObjectMeta")
    }
}

impl Document {
    pub fn shape_named(&self, name: &str) -> Option<Shape<'_>> {
        let (name, schema) = self.components.schemas.get_key_value(name)?;
        Some(Shape {
            name,
            ..self.shape(schema)
        })
    }

    /// Of a kind in a cluster's OpenAPI.
    pub fn shape_of(&self, resource: &Resource) -> Option<Shape<'_>> {
        let schema = self.of(resource)?;
        let (name, _) = self
            .components
            .schemas
            .iter()
            .find(|(_, own)| std::ptr::eq(*own, schema))?;
        self.shape_named(name)
    }

    /// One that holds only this schema, which refers to no other.
    pub fn of_one(name: &str, schema: &Value) -> Self {
        let schema = Schema::deserialize(schema).ok();
        let schemas = schema.map(|own| (name.into(), own)).into_iter().collect();
        Self {
            components: Components { schemas },
        }
    }

    fn shape<'a>(&'a self, declared: &'a Schema) -> Shape<'a> {
        Shape {
            document: self,
            declared,
            schema: self.resolve(declared),
            name: declared.referent(),
        }
    }
}

impl<'a> Shape<'a> {
    /// The name of its type, such as `PodSpec`. Empty if it has none.
    pub fn name(self) -> &'a str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub(super) fn schema(self) -> &'a Schema {
        self.schema
    }

    /// A named field, or any value of a map.
    pub fn field(self, name: &str) -> Option<Self> {
        Some(self.document.shape(self.schema.of_field(name)?))
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.schema.properties.iter();
        fields.map(move |(name, schema)| (name.as_str(), self.document.shape(schema)))
    }

    pub fn item(self) -> Option<Self> {
        Some(self.document.shape(self.schema.items.as_deref()?))
    }

    pub fn is_map(self) -> bool {
        self.schema.additional_properties.is_some()
    }

    pub fn is_quantity(self) -> bool {
        self.schema.format == "quantity"
    }

    pub fn default(self) -> Option<&'a Value> {
        self.declared.default.as_ref()
    }

    pub fn merge_key(self) -> Option<&'a str> {
        self.declared.merge_key.as_deref()
    }

    pub fn check(self, findings: &mut Findings, node: &Node<'_>) {
        self.document
            .check(findings, node, self.schema, Reading::Object);
    }
}
