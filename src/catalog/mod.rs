//! The kinds that a cluster serves, and the names that people call them by.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{Key, Name, field, split_api_version, text::nearest},
    rbac::Action,
    snapshot::Kind,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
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

impl Resource {
    /// The resource that a CustomResourceDefinition defines.
    pub fn defined_by(definition: &Value) -> Result<Self> {
        let versions = definition["spec"]["versions"].as_array().map(Vec::as_slice).unwrap_or_default();
        let served = versions.iter().filter(|version| version["served"] != false);
        let subresources = versions.iter().filter_map(|version| version["subresources"].as_object()).flatten();
        Ok(Self {
            group: field(definition, "spec.group")?,
            versions: served.filter_map(|version| version["name"].as_str()).map(Name::new).collect(),
            namespaced: field::<Name>(definition, "spec.scope")? != "Cluster",
            subresources: subresources.map(|(name, _)| Name::new(name)).collect(),
            ..field(definition, "spec.names")?
        })
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions.is_empty() || self.versions.iter().any(|served| served == version)
    }

    pub fn is_namespaces(&self) -> bool {
        self.group.is_empty() && self.plural == "namespaces"
    }

    /// The attributes that the API server authorizes for a real request.
    pub fn action(&self, verb: &str, subresource: &str, key: &Key) -> Action {
        // A POST goes to the collection, so it has no name for resourceNames to match.
        let name = if verb == "create" && subresource.is_empty() { "" } else { key.name.as_str() };
        let namespace = match self.namespaced {
            true => key.namespace.as_str(),
            // The URL of a Namespace reads as a request inside it.
            false if self.is_namespaces() => name,
            false => "",
        };
        Action::resource(verb, &self.group, &self.plural).subresource(subresource).namespace(namespace).name(name)
    }

    /// The URL of the collection, in one namespace or in all.
    pub fn url(&self, version: Option<&str>, namespace: &str) -> String {
        let version = version.or(self.versions.first().map(Name::as_str)).unwrap_or("v1");
        let root = if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", self.group) };
        match namespace {
            namespace if self.namespaced && !namespace.is_empty() => {
                format!("{root}/{}/namespaces/{}/{}", segment(version), segment(namespace), self.plural)
            }
            _ => format!("{root}/{}/{}", segment(version), self.plural),
        }
    }

    pub fn object_url(&self, version: Option<&str>, key: &Key) -> String {
        format!("{}/{}", self.url(version, &key.namespace), segment(&key.name))
    }

    fn answers_to(&self, name: &str) -> bool {
        [&self.plural, &self.singular, &self.kind].into_iter().any(|known| known.eq_ignore_ascii_case(name))
    }
}

fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, &const { percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.') })
        .to_string()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// In the server's order of preference.
    pub resources: Vec<Resource>,
    /// Groups whose own API server did not answer, so that their kinds are not known to be absent.
    pub stale_groups: Vec<Name>,
    /// The aggregated documents at `/api` and `/apis`. `None` if the catalog is not a cluster's.
    pub documents: Option<[Bytes; 2]>,
}

impl Catalog {
    /// Kubernetes' own kinds, and the kinds that we read.
    pub fn built_in() -> Arc<Self> {
        static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
            let rows = include_str!("built_in.jsonl").lines();
            let mut resources: Vec<Resource> = rows.filter_map(|row| serde_json::from_str(row).ok()).collect();
            for &kind in Kind::ALL {
                if !resources.iter().any(|it| it.group == kind.group() && it.kind == kind.name()) {
                    resources.push(Resource {
                        group: kind.group().into(),
                        kind: kind.name().into(),
                        plural: kind.plural().into(),
                        namespaced: kind.is_namespaced(),
                        subresources: vec!["status".into()],
                        ..Resource::default()
                    });
                }
            }
            Arc::new(Catalog { resources, ..Catalog::default() })
        });
        CATALOG.clone()
    }

    /// The catalog as it will be once these resources are defined.
    pub fn with(self: &Arc<Self>, defined: impl IntoIterator<Item = Resource>) -> Arc<Self> {
        let mut catalog = self.clone();
        for resource in defined {
            let resources = &mut Arc::make_mut(&mut catalog).resources;
            match resources.iter_mut().find(|it| it.group == resource.group && it.plural == resource.plural) {
                // A definition never displaces what is served: it might claim a built-in group.
                Some(known) if known.versions.is_empty() => {}
                Some(known) => known.versions.extend(resource.versions),
                None => resources.push(resource),
            }
        }
        catalog
    }

    pub fn is_live(&self) -> bool {
        self.documents.is_some()
    }

    pub fn by_kind(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources.iter().find(|it| it.kind == kind && it.group == group)
    }

    pub fn by_plural(&self, group: &str, plural: &str) -> Option<&Resource> {
        self.resources.iter().find(|it| it.plural == plural && it.group == group)
    }

    /// Where a kind of ours is served, if it is and matters on this cluster.
    pub fn serving(&self, kind: Kind) -> Option<&Resource> {
        let product = kind.accompanies();
        let matters = product.is_empty() || self.resources.iter().any(|it| product.contains(&it.group.as_str()));
        self.by_plural(kind.group(), kind.plural()).filter(|_| matters)
    }

    /// The resource of a manifest.
    pub fn of_manifest(&self, api_version: &str, kind: &str) -> Result<&Resource> {
        let (group, version) = split_api_version(api_version);
        let resource = self.by_kind(group, kind).filter(|it| it.serves(version));
        resource.ok_or_else(|| self.unknown(&format!("{api_version}/{kind}"), group, kind))
    }

    /// Resolves a kind, plural, singular or short name, alone, as `name.group`, `name.version.group`,
    /// `version/Kind` or `group/version/Kind`. As in kubectl, the first group that has a bare name wins.
    pub fn resolve(&self, text: &str) -> Result<&Resource> {
        if let Some((api_version, kind)) = text.rsplit_once('/') {
            return self.of_manifest(api_version, kind).or_else(|error| self.by_kind(api_version, kind).ok_or(error));
        }
        let (name, qualifier) = text.split_once('.').map_or((text, None), |(name, rest)| (name, Some(rest)));
        let in_group = |it: &&Resource| {
            qualifier.is_none_or(|qualifier| {
                let versioned =
                    qualifier.split_once('.').is_some_and(|(version, group)| it.group == group && it.serves(version));
                it.group == qualifier || versioned
            })
        };
        let candidates = || self.resources.iter().filter(in_group);
        let found = candidates().find(|it| it.answers_to(name));
        let found = found.or_else(|| candidates().find(|it| it.short_names.iter().any(|short| short == name)));
        found.ok_or_else(|| self.unknown(text, qualifier.unwrap_or_default(), name))
    }

    fn unknown(&self, text: &str, group: &str, name: &str) -> anyhow::Error {
        if self.stale_groups.iter().any(|stale| stale == group) {
            return anyhow!("{text} could not be looked up: the API server of {group} is not answering");
        }
        if let Some(other) = self.by_kind(group, name) {
            return anyhow!("{text} is not served; its versions are {}", other.versions.join(", "));
        }
        let known = self.resources.iter().flat_map(|it| [it.plural.as_str(), it.kind.as_str()]);
        let guess = nearest(name, known).filter(|guess| !guess.eq_ignore_ascii_case(name));
        let guess = guess.map(|guess| format!("; did you mean {guess}?")).unwrap_or_default();
        match self.is_live() {
            true => anyhow!("the cluster does not serve {text}{guess}"),
            false => anyhow!("{text} is not built in, and no CRD among the files defines it{guess}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_resolves() {
        let catalog = Catalog::built_in();
        for text in
            ["deploy", "Deployment", "deployments.apps", "deployment.v1.apps", "apps/v1/Deployment", "apps/Deployment"]
        {
            assert_eq!(catalog.resolve(text).unwrap().plural, "deployments", "{text}");
        }
        assert_eq!(catalog.resolve("events").unwrap().group, "");
        assert_eq!(catalog.resolve("v1/Pod").unwrap().plural, "pods");
        assert!(catalog.resolve("apps/v9/Deployment").is_err());
        assert!(catalog.resolve("secrest").unwrap_err().to_string().ends_with("did you mean Secret?"));
    }

    #[test]
    fn actions_are_those_of_real_requests() {
        let catalog = Catalog::built_in();
        let action =
            |verb, resource| catalog.resolve(resource).unwrap().action(verb, "", &Key::new("shop", "x")).to_string();
        assert_eq!(action("create", "pods"), "create pods in shop");
        assert_eq!(action("get", "nodes"), "get nodes named x cluster-wide");
        assert_eq!(action("get", "ns"), "get namespaces named x in x");
        assert_eq!(action("create", "ns"), "create namespaces cluster-wide");
    }
}
