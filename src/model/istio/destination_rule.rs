//! DestinationRule: only whether it has clients use other TLS than they would by themselves.

use anyhow::Result;
use serde_json::Value;

use crate::base::{Key, Labels, Name, Read, field, json::items};

#[derive(Debug, PartialEq)]
pub struct DestinationRule {
    pub host: Name,
    /// The clients that it is for, in its own namespace. Empty for all.
    pub selector: Labels,
    /// Of the whole rule, its subsets and their ports.
    pub tls: Vec<Tls>,
}

#[derive(Debug, PartialEq)]
pub struct Tls {
    /// The Service's. `None` for any.
    pub port: Option<u64>,
    /// Any other mode is plaintext, or TLS that gives no identity in the mesh.
    pub is_istio_mutual: bool,
}

fn tls_settings(object: &Value) -> impl Iterator<Item = Tls> {
    let spec = &object["spec"];
    let holders = items(&spec["subsets"]).iter().chain([spec]);
    holders
        .map(|holder| &holder["trafficPolicy"])
        .flat_map(|policy| items(&policy["portLevelSettings"]).iter().chain([policy]))
        .filter_map(|settings| {
            Some(Tls {
                port: settings["port"]["number"].as_u64(),
                is_istio_mutual: settings.get("tls")?["mode"] == "ISTIO_MUTUAL",
            })
        })
}

impl DestinationRule {
    pub fn sets_tls(object: &Value) -> bool {
        tls_settings(object).next().is_some()
    }
}

impl Read for DestinationRule {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        Ok(Self {
            host: field(object, "spec.host")?,
            selector: field(object, "spec.workloadSelector.matchLabels")?,
            tls: tls_settings(object).collect(),
        })
    }
}
