//! Which folders a Kustomization or an Application applies.

use std::collections::BTreeMap;

use serde_json::Value;

use super::checkout::plain;
use crate::{
    base::{Key, Name, json::items},
    manifest::Manifest,
    policy::executor::derived::{APPLICATIONS, KUSTOMIZATIONS, argo, is_source},
};

pub struct Recipe {
    pub origin: Origin,
    /// From the top of that repository.
    pub path: String,
    pub source: Key,
    /// The source is a stored one, which says itself what it applies.
    pub has_inventory: bool,
    pub deployer: Deployer,
}

pub enum Origin {
    Url(String),
    GitRepository(Key),
}

pub enum Deployer {
    Flux {
        spec: Value,
    },
    ArgoCd {
        /// One of the Application's `sources`.
        part: Value,
        destination: Name,
        /// The repositories that its value files can name, as `$NAME/path`.
        references: BTreeMap<String, String>,
    },
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Recipe {
    /// One for each folder that the object applies to this cluster, or why a part is in no folder.
    pub fn all_of(source: &Manifest) -> Vec<Result<Self, String>> {
        let spec = &source.value["spec"];
        if !is_source(source) {
            Vec::new()
        } else if source.kind() == KUSTOMIZATIONS.kind().name() && spec["kubeConfig"].is_null() {
            vec![Self::of_flux(source)]
        } else if source.kind() == APPLICATIONS.kind().name()
            && argo::remote_cluster(&source.value).is_none()
        {
            let parts = match items(&spec["sources"]) {
                [] => std::slice::from_ref(&spec["source"]),
                several => several,
            };
            let applies = |part: &&Value| part["ref"].is_null() || !part["path"].is_null();
            let applied = parts.iter().filter(applies);
            applied
                .map(|part| Self::of_argo(source, part, parts))
                .collect()
        } else {
            Vec::new()
        }
    }

    fn of_flux(source: &Manifest) -> Result<Self, String> {
        let spec = &source.value["spec"];
        let reference = &spec["sourceRef"];
        let key = Key::new(
            reference["namespace"]
                .as_str()
                .unwrap_or(&source.key.namespace),
            text(&reference["name"]),
        );
        if reference["kind"] != "GitRepository" {
            let kind = text(&reference["kind"]);
            return Err(format!(
                "it applies what {kind} {key} holds, which is not this repository"
            ));
        }
        Ok(Self {
            origin: Origin::GitRepository(key),
            path: spec["path"].as_str().unwrap_or(".").into(),
            source: source.key.clone(),
            has_inventory: source.value["status"]["inventory"].is_object(),
            deployer: Deployer::Flux { spec: spec.clone() },
        })
    }

    fn of_argo(source: &Manifest, part: &Value, parts: &[Value]) -> Result<Self, String> {
        let url = text(&part["repoURL"]);
        if let Some(chart) = part["chart"].as_str() {
            let url = plain(url);
            return Err(format!(
                "it applies the chart {chart} of {url}, which is not this repository"
            ));
        }
        if !part["plugin"].is_null() || !part.is_object() {
            return Err("a plugin or a hydrator renders it, which inforce does not run".into());
        }
        let references = parts.iter().filter_map(|own| {
            Some((
                format!("${}", own["ref"].as_str()?),
                text(&own["repoURL"]).into(),
            ))
        });
        Ok(Self {
            origin: Origin::Url(url.into()),
            path: part["path"].as_str().unwrap_or(".").into(),
            source: source.key.clone(),
            has_inventory: source.value["status"]["resources"].is_array(),
            deployer: Deployer::ArgoCd {
                part: part.clone(),
                destination: text(&source.value["spec"]["destination"]["namespace"]).into(),
                references: references.collect(),
            },
        })
    }

    /// That of objects that name none. Flux refuses such an object.
    pub fn default_namespace(&self) -> Option<&Name> {
        match &self.deployer {
            Deployer::ArgoCd { destination, .. } if !destination.is_empty() => Some(destination),
            Deployer::ArgoCd { .. } | Deployer::Flux { .. } => None,
        }
    }
}
