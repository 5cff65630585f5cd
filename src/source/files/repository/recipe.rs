//! How a Kustomization or an Application has a folder rendered.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::checkout::plain;
use crate::{
    base::{
        Key, Name,
        json::{holds_something, items},
    },
    manifest::Manifest,
    policy::executor::derived::{APPLICATIONS, KUSTOMIZATIONS, argo, is_source},
};

/// The fields that both pass on to kustomize, and that can change which objects there are.
const OVERLAID: [&str; 4] = ["namePrefix", "nameSuffix", "patches", "components"];

pub struct Recipe {
    pub origin: Origin,
    /// From the top of that repository.
    pub path: String,
    /// That of objects that name none.
    pub namespace: Name,
    /// Flux refuses such an object instead.
    pub defaults_namespace: bool,
    /// The source is a stored one, which says itself what it applies.
    pub has_inventory: bool,
    /// The fields of a kustomization that is laid over the folder.
    pub overlay: Map<String, Value>,
    pub deployer: Deployer,
}

pub enum Origin {
    Url(String),
    GitRepository(Key),
}

pub enum Deployer {
    Flux {
        /// `None` if it substitutes nothing.
        variables: Option<Variables>,
    },
    ArgoCd {
        release: String,
        /// Its fields of these names.
        helm: Value,
        directory: Value,
        /// The repositories that its value files can name, as `$NAME/path`.
        references: BTreeMap<String, String>,
    },
}

pub struct Variables {
    pub literal: Value,
    /// A later one wins, and the literal ones over all.
    pub config_maps: Vec<Key>,
    pub has_secrets: bool,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn overlay(fields: &Value, namespace: &Value) -> Map<String, Value> {
    let all = OVERLAID.map(|name| (name, &fields[name])).into_iter();
    all.chain([("namespace", namespace)])
        .filter(|(_, value)| holds_something(value))
        .map(|(name, value)| (name.into(), value.clone()))
        .collect()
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
        let (spec, home) = (&source.value["spec"], &source.key.namespace);
        let reference = &spec["sourceRef"];
        let key = Key::new(
            reference["namespace"].as_str().unwrap_or(home),
            text(&reference["name"]),
        );
        if reference["kind"] != "GitRepository" {
            let kind = text(&reference["kind"]);
            return Err(format!(
                "it applies what {kind} {key} holds, which is not this repository"
            ));
        }
        let post_build = &spec["postBuild"];
        let from = items(&post_build["substituteFrom"]);
        let config_maps = from.iter().filter(|own| own["kind"] == "ConfigMap");
        let variables = post_build.is_object().then(|| Variables {
            literal: post_build["substitute"].clone(),
            config_maps: (config_maps.map(|own| Key::new(home.clone(), text(&own["name"]))))
                .collect(),
            has_secrets: from.iter().any(|own| own["kind"] == "Secret"),
        });
        Ok(Self {
            origin: Origin::GitRepository(key),
            path: spec["path"].as_str().unwrap_or(".").into(),
            namespace: home.clone(),
            defaults_namespace: false,
            has_inventory: source.value["status"]["inventory"].is_object(),
            overlay: overlay(spec, &spec["targetNamespace"]),
            deployer: Deployer::Flux { variables },
        })
    }

    fn of_argo(source: &Manifest, part: &Value, parts: &[Value]) -> Result<Self, String> {
        let url = text(&part["repoURL"]);
        if let Some(chart) = part["chart"].as_str() {
            return Err(format!(
                "it applies the chart {chart} of {}, which is not this repository",
                plain(url)
            ));
        }
        if !part["plugin"].is_null() || !part.is_object() {
            return Err("a plugin or a hydrator renders it, which inforce does not run".into());
        }
        let namespace = text(&source.value["spec"]["destination"]["namespace"]);
        let references = parts.iter().filter_map(|own| {
            Some((
                format!("${}", own["ref"].as_str()?),
                text(&own["repoURL"]).into(),
            ))
        });
        Ok(Self {
            origin: Origin::Url(url.into()),
            path: part["path"].as_str().unwrap_or(".").into(),
            namespace: if namespace.is_empty() {
                "default"
            } else {
                namespace
            }
            .into(),
            defaults_namespace: !namespace.is_empty(),
            has_inventory: source.value["status"]["resources"].is_array(),
            overlay: overlay(&part["kustomize"], &part["kustomize"]["namespace"]),
            deployer: Deployer::ArgoCd {
                release: (part["helm"]["releaseName"].as_str())
                    .unwrap_or(&source.key.name)
                    .into(),
                helm: part["helm"].clone(),
                directory: part["directory"].clone(),
                references: references.collect(),
            },
        })
    }
}
