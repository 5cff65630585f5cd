//! ValidatingWebhookConfigurations and MutatingWebhookConfigurations.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::vap::{MatchResources, Named, ResourceRule};
use crate::{
    base::{Key, Name, Read, Selector, field},
    crd::effective_policy::FailurePolicy,
};

#[derive(Debug, PartialEq)]
pub struct Configuration {
    pub webhooks: Vec<Webhook>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Webhook {
    pub name: Name,
    pub failure_policy: FailurePolicy,
    /// A webhook selects as a policy does, under other names.
    pub criteria: MatchResources,
    pub match_conditions: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    name: Name,
    failure_policy: FailurePolicy,
    namespace_selector: Selector,
    object_selector: Selector,
    rules: Vec<ResourceRule>,
    match_policy: Name,
    match_conditions: Vec<Named>,
}

impl From<Written> for Webhook {
    fn from(written: Written) -> Self {
        Self {
            name: written.name,
            failure_policy: written.failure_policy,
            criteria: MatchResources {
                namespace_selector: written.namespace_selector,
                object_selector: written.object_selector,
                resource_rules: written.rules,
                exclude_resource_rules: Vec::new(),
                match_policy: written.match_policy,
            },
            match_conditions: written.match_conditions,
        }
    }
}

impl Read for Configuration {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        Ok(Self {
            webhooks: field(object, "webhooks")?,
        })
    }
}
