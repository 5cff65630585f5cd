//! One resource: its names, its URLs, and how a request for it is authorized.

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{
        Key, Name, field,
        json::{group_and_kind, items},
    },
    rbac::Action,
};

const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub group: Name,
    /// The preferred one first. Empty when they are not known.
    pub versions: Vec<Name>,
    pub kind: Name,
    pub plural: Name,
    pub singular: Name,
    pub short_names: Vec<Name>,
    pub namespaced: bool,
    pub subresources: Vec<Name>,
}

pub fn is_definition(object: &Value) -> bool {
    group_and_kind(object) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

impl Resource {
    /// The resource that the object defines, if it is a sound CustomResourceDefinition.
    pub fn defined_by(object: &Value) -> Option<Self> {
        if is_definition(object) {
            Self::read_definition(object).ok()
        } else {
            None
        }
    }

    fn read_definition(definition: &Value) -> Result<Self> {
        let versions = items(&definition["spec"]["versions"]);
        let served = versions.iter().filter(|version| version["served"] != false);
        let subresources = versions
            .iter()
            .filter_map(|version| version["subresources"].as_object())
            .flatten();
        Ok(Self {
            group: field(definition, "spec.group")?,
            versions: served
                .filter_map(|version| version["name"].as_str())
                .map(Name::new)
                .collect(),
            namespaced: field::<Name>(definition, "spec.scope")? != "Cluster",
            subresources: subresources.map(|(name, _)| Name::new(name)).collect(),
            ..field(definition, "spec.names")?
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        let long = [&self.kind, &self.plural, &self.singular];
        long.into_iter().chain(&self.short_names)
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions.is_empty() || self.versions.iter().any(|served| served == version)
    }

    /// That of its preferred version.
    pub fn api_version(&self) -> String {
        let version = self.versions.first().map_or("v1", Name::as_str);
        match self.group.as_str() {
            "" => version.into(),
            group => format!("{group}/{version}"),
        }
    }

    pub fn is_namespaces(&self) -> bool {
        self.group.is_empty() && self.plural == "namespaces"
    }

    /// The attributes that the API server authorizes for a real request.
    pub fn action(&self, verb: &str, subresource: &str, key: &Key) -> Action {
        // A POST goes to the collection, so it has no name for resourceNames to match.
        let name = if verb == "create" && subresource.is_empty() {
            ""
        } else {
            key.name.as_str()
        };
        let namespace = if self.namespaced {
            key.namespace.as_str()
        } else if self.is_namespaces() {
            // The URL of a Namespace reads as a request inside it.
            name
        } else {
            ""
        };
        Action::resource(verb, &self.group, &self.plural)
            .subresource(subresource)
            .namespace(namespace)
            .name(name)
    }

    /// The URL of the collection, in one namespace or in all.
    pub fn url(&self, version: Option<&str>, namespace: &str) -> String {
        let version = version
            .or(self.versions.first().map(Name::as_str))
            .unwrap_or("v1");
        let root = group_version_path(&self.group, version);
        if self.namespaced && !namespace.is_empty() {
            format!(
                "{root}/namespaces/{}/{}",
                utf8_percent_encode(namespace, IN_SEGMENT),
                self.plural
            )
        } else {
            format!("{root}/{}", self.plural)
        }
    }

    pub fn object_url(&self, version: Option<&str>, key: &Key) -> String {
        format!(
            "{}/{}",
            self.url(version, &key.namespace),
            utf8_percent_encode(&key.name, IN_SEGMENT)
        )
    }
}

/// `/api/v1` or `/apis/apps/v1`.
pub fn group_version_path(group: &str, version: &str) -> String {
    let version = utf8_percent_encode(version, IN_SEGMENT);
    if group.is_empty() {
        format!("/api/{version}")
    } else {
        format!("/apis/{group}/{version}")
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Catalog, *};

    #[test]
    fn actions_are_those_of_real_requests() {
        let catalog = Catalog::built_in();
        let action = |verb, resource| {
            catalog
                .resolve(resource)
                .unwrap()
                .action(verb, "", &Key::new("shop", "x"))
                .to_string()
        };
        assert_eq!(action("create", "pods"), "create pods in shop");
        assert_eq!(action("get", "nodes"), "get nodes named x cluster-wide");
        assert_eq!(action("get", "ns"), "get namespaces named x in x");
        assert_eq!(action("create", "ns"), "create namespaces cluster-wide");
    }
}
