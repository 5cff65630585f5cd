//! What every kind has in common: a key, labels, and a way to be read from JSON.

use std::{collections::BTreeMap, fmt};

use anyhow::{Result, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

/// A short string that clones without allocating.
pub type Name = smol_str::SmolStr;
pub type Labels = BTreeMap<String, String>;

/// Where an object lives. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster(name: impl Into<Name>) -> Self {
        Self::new("", name)
    }

    pub fn of(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self::new(text("namespace"), text("name"))
    }

    pub fn is_cluster(&self) -> bool {
        self.namespace.is_empty()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_cluster() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// A kind that is trimmed from its JSON form, once, at the edge.
pub trait Read: Sized {
    fn read(key: &Key, object: &Value) -> Result<Self>;
}

/// Reads the field at a dotted path. An absent one gives the default; a wrong one is named in full.
pub fn field<T: DeserializeOwned + Default>(object: &Value, path: &str) -> Result<T> {
    let mut value = object;
    for step in path.split('.') {
        if !value.is_object() && !value.is_null() {
            return Err(anyhow!("{path}: its parent must be an object"));
        }
        value = &value[step];
    }
    if value.is_null() {
        return Ok(T::default());
    }
    // Tracking the path costs time, so only a failure pays for it.
    T::deserialize(value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(|error| {
        match error.path().to_string().as_str() {
            "." => anyhow!("{path}: {}", error.inner()),
            index if index.starts_with('[') => anyhow!("{path}{index}: {}", error.inner()),
            inner => anyhow!("{path}.{inner}: {}", error.inner()),
        }
    })
}

/// `apps/v1` gives `("apps", "v1")`, and `v1` gives `("", "v1")`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.rsplit_once('/').unwrap_or(("", api_version))
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

pub fn is_label_value(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    let inner = text.len() <= 63 && text.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '_' | '.'));
    text.is_empty() || (inner && text.starts_with(alphanumeric) && text.ends_with(alphanumeric))
}

/// A label or annotation key.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

fn is_dns_part(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && text.bytes().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

/// A parsed label selector. The default one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "LabelSelector")]
pub struct Selector(kube::core::Selector);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.matches(labels)
    }

    pub fn selects_all(&self) -> bool {
        self.0.selects_all()
    }
}

impl TryFrom<LabelSelector> for Selector {
    type Error = kube::core::ParseExpressionError;

    fn try_from(selector: LabelSelector) -> Result<Self, Self::Error> {
        selector.try_into().map(Self)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
