//! How Kyverno itself is set up: its ConfigMap, and the flags of its admission controller.

use anyhow::{Context, Result};
use serde_json::Value;

use super::KindPattern;
use crate::{
    base::{
        Key, Name, Read, Selector, field,
        json::{holds_something, items},
    },
    yaml::parse_embedded,
};

/// The keys of the ConfigMap that exempt requests by their sender or their content.
const EXEMPTING_KEYS: [&str; 5] = [
    "excludeUsernames",
    "excludeGroups",
    "excludeRoles",
    "excludeClusterRoles",
    "matchConditions",
];

/// How Go's flags spell it.
const GO_TRUE: [&str; 6] = ["1", "t", "T", "true", "True", "TRUE"];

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

impl ResourceFilter {
    /// Reads `[kind,namespace,name][kind,namespace,name]`. A part that is left out is empty, and as
    /// in Kyverno none is trimmed.
    fn parse_all(text: &str) -> Vec<Self> {
        let mut filters = Vec::new();
        for (inside, _) in text.split('[').filter_map(|rest| rest.split_once(']')) {
            let mut parts = inside.split(',');
            filters.push(Self {
                kind: parts.next().unwrap_or_default().into(),
                namespace: parts.next().unwrap_or_default().into(),
                name: parts.next().unwrap_or_default().into(),
            });
        }
        filters
    }
}

impl Read for Config {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let webhooks = parse_embedded(setting(object, "webhooks")).context("data.webhooks")?;
        let webhook = match &webhooks {
            // Older charts wrote a list of one.
            Value::Array(list) => list.first().unwrap_or(&Value::Null),
            single => single,
        };
        Ok(Self {
            namespace_selector: field(webhook, "namespaceSelector").context("data.webhooks")?,
            filters: ResourceFilter::parse_all(setting(object, "resourceFilters")),
            exempts_requests: first_exempting_setting(object, webhook),
        })
    }
}

fn setting<'a>(config_map: &'a Value, key: &str) -> &'a str {
    config_map["data"][key].as_str().unwrap_or_default().trim()
}

fn first_exempting_setting(config_map: &Value, webhook: &Value) -> Option<&'static str> {
    for key in EXEMPTING_KEYS {
        // Every install exempts the nodes. If that counted, every policy would be partial and the
        // word useless.
        if !matches!(setting(config_map, key), "" | "[]" | "system:nodes") {
            return Some(key);
        }
    }
    if holds_something(&webhook["objectSelector"]) {
        return Some("webhooks.objectSelector");
    }
    None
}

/// The flags of Kyverno's admission controller.
#[derive(Debug, PartialEq)]
pub struct Controller {
    /// Where exceptions count: `*` for anywhere, empty if no flag says, and `None` if they are
    /// switched off.
    pub exception_namespace: Option<Name>,
    pub config_map: Option<Name>,
    pub service_account: Option<Name>,
    pub background_user: Option<Name>,
    pub reports_user: Option<Name>,
}

impl Read for Controller {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let pod = &object["spec"]["template"]["spec"];
        let exceptions_on = flag(pod, "enablePolicyException")
            .is_some_and(|(value, _)| value.is_none_or(|value| GO_TRUE.contains(&value)));
        let text = |name| {
            flag(pod, name)
                .and_then(|(own, next)| own.or(next))
                .map(Name::new)
        };
        Ok(Self {
            exception_namespace: exceptions_on
                .then(|| text("exceptionNamespace").unwrap_or_default()),
            config_map: variable(pod, "INIT_CONFIG").map(Name::new),
            service_account: pod["serviceAccountName"].as_str().map(Name::new),
            background_user: text("backgroundServiceAccountName"),
            reports_user: text("reportsServiceAccountName"),
        })
    }
}

fn variable<'a>(pod: &'a Value, name: &str) -> Option<&'a str> {
    let mut variables = items(&pod["containers"])
        .iter()
        .flat_map(|container| items(&container["env"]));
    variables.rfind(|own| own["name"] == name)?["value"]
        .as_str()
        .filter(|own| !own.is_empty())
}

/// Of the flag's last use in any container, what follows its `=`, and the next argument.
fn flag<'a>(pod: &'a Value, wanted: &str) -> Option<(Option<&'a str>, Option<&'a str>)> {
    let args = items(&pod["containers"])
        .iter()
        .flat_map(|container| items(&container["args"]));
    let mut next = None;
    for arg in args.filter_map(Value::as_str).rev() {
        let (name, value) = arg.split_once('=').unzip();
        if name.unwrap_or(arg).trim_start_matches('-') == wanted {
            return Some((value, next));
        }
        next = Some(arg);
    }
    None
}
