//! How Istio is set up: its mesh configuration, and the injector of each revision and tag.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::{Key, Name, Read, Selector, field, json::drop_nulls};

/// The YAML under the key `mesh` of Istio's ConfigMap. It is protobuf's JSON, which has two
/// spellings for each field.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MeshConfig {
    #[serde(alias = "root_namespace")]
    pub root_namespace: Name,
    #[serde(alias = "discovery_selectors")]
    pub discovery_selectors: Vec<Selector>,
    #[serde(alias = "trust_domain")]
    trust_domain: Name,
    #[serde(alias = "trust_domain_aliases")]
    pub trust_domain_aliases: Vec<Name>,
    #[serde(alias = "path_normalization")]
    path_normalization: PathNormalization,
    #[serde(alias = "extension_providers")]
    extension_providers: Vec<Provider>,
    #[serde(alias = "enable_auto_mtls")]
    enable_auto_mtls: Option<bool>,
    #[serde(alias = "outbound_traffic_policy")]
    outbound_traffic_policy: OutboundTrafficPolicy,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PathNormalization {
    normalization: Normalization,
}

/// Each does all that those before it do.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Normalization {
    None,
    #[default]
    #[serde(alias = "DEFAULT")]
    Base,
    MergeSlashes,
    DecodeAndMergeSlashes,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Provider {
    name: Name,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct OutboundTrafficPolicy {
    mode: Value,
}

impl MeshConfig {
    pub const DEFAULT_TRUST_DOMAIN: &str = "cluster.local";

    pub fn trust_domain(&self) -> &str {
        match self.trust_domain.as_str() {
            "" => Self::DEFAULT_TRUST_DOMAIN,
            own => own,
        }
    }

    pub fn normalization(&self) -> Normalization {
        self.path_normalization.normalization
    }

    pub fn has_provider(&self, name: &str) -> bool {
        self.extension_providers.iter().any(|own| own.name == name)
    }

    /// Whether a sidecar uses mTLS towards another with no DestinationRule to say so.
    pub fn has_auto_mtls(&self) -> bool {
        self.enable_auto_mtls != Some(false)
    }

    /// Whether a sidecar reaches only the addresses that a ServiceEntry names.
    pub fn is_registry_only(&self) -> bool {
        self.outbound_traffic_policy.mode == "REGISTRY_ONLY"
    }
}

impl Read for MeshConfig {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let text: String = field(object, "data.mesh")?;
        let mut mesh = crate::yaml::parse_embedded(&text).context("data.mesh")?;
        drop_nulls(&mut mesh);
        // So that an error names the whole path.
        field(&json!({"data": {"mesh": mesh}}), "data.mesh")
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
