//! How Istio is set up: its mesh configuration, and the injector of each revision and tag.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::base::{Key, Name, Read, Selector, field};

/// The YAML under the key `mesh` of Istio's ConfigMap. It is protobuf's JSON, which has two
/// spellings for each field.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MeshConfig {
    #[serde(alias = "root_namespace")]
    pub root_namespace: Name,
    #[serde(alias = "discovery_selectors")]
    pub discovery_selectors: Vec<Selector>,
}

impl Read for MeshConfig {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let text: String = field(object, "data.mesh")?;
        let mut mesh = crate::yaml::parse_embedded(&text).context("data.mesh")?;
        crate::base::json::drop_nulls(&mut mesh);
        field(&serde_json::json!({"data": {"mesh": mesh}}), "data.mesh")
    }
}

/// A MutatingWebhookConfiguration that injects the sidecars of one revision.
#[derive(Debug, PartialEq)]
pub struct Injector {
    pub revision: Name,
    /// Another name for the revision, by which namespaces and pods may ask for it.
    pub tag: Option<Name>,
}

impl Injector {
    pub fn is_one(object: &Value) -> bool {
        super::revision(object).is_some()
    }
}

impl Read for Injector {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let tag = object["metadata"]["labels"]["istio.io/tag"].as_str();
        Ok(Self {
            revision: super::revision(object).unwrap_or_default(),
            tag: tag.map(Name::new),
        })
    }
}
