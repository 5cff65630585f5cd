//! Checks a value against a schema: one from OpenAPI, from a CRD, or from a terse table.

mod anchor;
mod cel_type;
mod check;
mod custom;
mod metadata;
mod schemas;
mod shape;
mod table;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{base::Name, catalog::Resource};

pub use anchor::{Anchor, anchor};
pub use cel_type::resource_type;
pub use check::{Reading, check_top_level};
pub use custom::Definition;
pub use metadata::{Naming, check_labels, check_metadata, check_selector, is_path_segment};
pub use schemas::{GroupVersion, Schemas};
pub use shape::Shape;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    r#type: Name,
    format: Name,
    default: Option<Value>,
    /// For a list that an apply merges: the field that tells its items apart, or empty for scalars.
    #[serde(skip)]
    merge_key: Option<Name>,
    properties: BTreeMap<Name, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<Additional>,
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
    Schema(Box<Schema>),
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

impl Document {
    pub fn named(&self, name: &str) -> Option<&Schema> {
        self.components.schemas.get(name)
    }

    pub fn of(&self, resource: &Resource) -> Option<&Schema> {
        let is_its_tag = |tag: &KindTag| tag.group == resource.group && tag.kind == resource.kind;
        self.components
            .schemas
            .values()
            .find(|schema| schema.kinds.iter().any(is_its_tag))
    }
}
