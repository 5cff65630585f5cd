//! Istio's security policies and mesh configuration.

mod attachment;
pub mod authorization;
mod config;
mod destination_rule;
mod request_authentication;
pub mod validate;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

pub use attachment::Attachment;
pub use authorization::AuthorizationPolicy;
pub use config::{Injector, MeshConfig, Normalization};
pub use destination_rule::DestinationRule;
pub use request_authentication::{JwtRule, RequestAuthentication};

use super::core::Created;
use crate::{
    base::{Key, Labels, Name, Read, field},
    crd::effective_policy::Mode,
};

pub const GROUP: &str = "security.istio.io";
pub const NETWORKING_GROUP: &str = "networking.istio.io";
pub const REVISION_LABEL: &str = "istio.io/rev";
pub const WAYPOINT_LABEL: &str = "istio.io/use-waypoint";
pub const WAYPOINT_NAMESPACE_LABEL: &str = "istio.io/use-waypoint-namespace";
pub const DRY_RUN_ANNOTATION: &str = "istio.io/dry-run";

/// A policy. A mode of `None` is unset, and inherits.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerAuthentication {
    pub key: Key,
    pub created: Created,
    pub revision: Option<Name>,
    pub selector: Labels,
    /// `selector: {}`, which ambient mode does not take for an absent selector.
    pub blank_selector: bool,
    pub mode: Option<Mode>,
    pub ports: BTreeMap<u16, Option<Mode>>,
}

impl Read for PeerAuthentication {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        validate::ensure_valid(object)?;
        let mode = |mtls: &Value| Mode::deserialize(&mtls["mode"]).ok();
        let spec = &object["spec"];
        let ports = spec["portLevelMtls"].as_object().into_iter().flatten();
        let selector: Labels = field(object, "spec.selector.matchLabels")?;

        Ok(Self {
            key: key.clone(),
            created: Created::of(object)?,
            revision: revision(object),
            blank_selector: selector.is_empty() && spec["selector"].is_object(),
            selector,
            mode: mode(&spec["mtls"]),
            ports: ports
                .map(|(port, mtls)| Ok((port.parse()?, mode(mtls))))
                .collect::<Result<_>>()?,
        })
    }

    fn write_over(&mut self, stored: Option<&Self>) {
        self.created = Created::on_write(stored.map(|stored| stored.created));
    }
}

fn revision(object: &Value) -> Option<Name> {
    object["metadata"]["labels"][REVISION_LABEL]
        .as_str()
        .map(Name::from)
}

/// Istio reads the annotation's value as Go reads a bool.
pub fn is_dry_run(annotation: &Value) -> bool {
    matches!(
        annotation.as_str(),
        Some("true" | "True" | "TRUE" | "t" | "T" | "1")
    )
}
