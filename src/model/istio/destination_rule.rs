//! DestinationRule: only whether it has clients use other TLS than they would by themselves.

use anyhow::Result;
use serde_json::Value;

use crate::base::{Key, Name, Read, field, json::items};

#[derive(Debug, PartialEq)]
pub struct DestinationRule {
    pub host: Name,
    /// Somewhere it asks for Istio's mutual TLS.
    pub has_mutual: bool,
    /// Somewhere it asks for plaintext, or for TLS that gives no identity in the mesh.
    pub has_other: bool,
}

/// Of the whole rule, its subsets and their ports.
fn tls_settings(object: &Value) -> impl Iterator<Item = &Value> {
    let spec = &object["spec"];
    let holders = items(&spec["subsets"]).iter().chain([spec]);
    holders
        .map(|holder| &holder["trafficPolicy"])
        .flat_map(|policy| items(&policy["portLevelSettings"]).iter().chain([policy]))
        .filter_map(|settings| settings.get("tls"))
}

impl DestinationRule {
    pub fn sets_tls(object: &Value) -> bool {
        tls_settings(object).next().is_some()
    }
}

impl Read for DestinationRule {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let is_mutual = |tls: &Value| tls["mode"] == "ISTIO_MUTUAL";
        Ok(Self {
            host: field(object, "spec.host")?,
            has_mutual: tls_settings(object).any(is_mutual),
            has_other: !tls_settings(object).all(is_mutual),
        })
    }
}
