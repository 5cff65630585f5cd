//! How Kyverno itself is set up: its ConfigMap, and the flags of its admission controller.

use anyhow::{Context, Result};
use serde_json::Value;

use super::KindPattern;
use crate::base::{Key, Name, Read, Selector, field, json::holds_something};

/// Kyverno's ConfigMap.
#[derive(Debug, Default, PartialEq)]
pub struct Config {
    pub namespace_selector: Selector,
    pub filters: Vec<ResourceFilter>,
    /// The first setting that exempts some requests.
    pub exempts_requests: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub struct ResourceFilter {
    pub kind: KindPattern,
    pub namespace: Name,
    pub name: Name,
}

impl Read for Config {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let text = |key: &str| object["data"][key].as_str().unwrap_or_default().trim();
        let webhooks = crate::yaml::parse_embedded(text("webhooks")).context("data.webhooks")?;
        // Older charts wrote a list of one.
        let webhook = webhooks.as_array().map_or(&webhooks, |list| list.first().unwrap_or(&Value::Null));
        let filters = text("resourceFilters").split('[').filter_map(|rest| {
            let mut parts = rest.split_once(']')?.0.split(',').map(str::trim);
            let (kind, mut glob) = (parts.next()?.into(), || Name::new(parts.next().unwrap_or_default()));
            Some(ResourceFilter { kind, namespace: glob(), name: glob() })
        });
        // Every install exempts the nodes, which would make every policy partial and the word useless.
        let exempts = |key: &&str| !matches!(text(key), "" | "[]" | "system:nodes");
        let by_request =
            ["excludeUsernames", "excludeGroups", "excludeRoles", "excludeClusterRoles", "matchConditions"];
        let object_selector = holds_something(&webhook["objectSelector"]).then_some("webhooks.objectSelector");
        Ok(Self {
            namespace_selector: field(webhook, "namespaceSelector").context("data.webhooks")?,
            filters: filters.collect(),
            exempts_requests: by_request.into_iter().find(exempts).or(object_selector),
        })
    }
}

/// The flags of Kyverno's admission controller.
#[derive(Debug, PartialEq)]
pub struct Controller {
    /// Where exceptions count: `*` for anywhere, `None` if they are switched off.
    pub exception_namespace: Option<Name>,
    pub service_account: Option<Name>,
    pub background_user: Option<Name>,
    pub reports_user: Option<Name>,
}

impl Read for Controller {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let pod = &object["spec"]["template"]["spec"];
        let containers = pod["containers"].as_array().into_iter().flatten();
        let args: Vec<&str> = containers
            .filter_map(|container| container["args"].as_array())
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        let flag = |wanted: &str| {
            let mut flags = args.iter().rev().map(|arg| arg.split_once('=').unwrap_or((arg, "true")));
            flags.find(|(name, _)| name.trim_start_matches('-') == wanted).map(|(_, value)| Name::new(value))
        };
        Ok(Self {
            exception_namespace: flag("exceptionNamespace")
                .filter(|_| flag("enablePolicyException").is_some_and(|on| on == "true")),
            service_account: pod["serviceAccountName"].as_str().map(Name::new),
            background_user: flag("backgroundServiceAccountName"),
            reports_user: flag("reportsServiceAccountName"),
        })
    }
}
