//! Builds an aggregated document from legacy discovery, which is all that some proxies serve.

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Request;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource, APIResourceList};
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::DEADLINE;
use crate::kube_io::Failure;

const CONCURRENT_READS: usize = 16;

/// What `/api` or `/apis` answers.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Index {
    Groups { groups: Vec<APIGroup> },
    Core { versions: Vec<String> },
}

impl Index {
    /// The names of each group and of its versions, the preferred one first.
    fn into_groups(self) -> Vec<(String, Vec<String>)> {
        let versions = |group: APIGroup| {
            let mut all = group.versions;
            all.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
            (group.name, all.into_iter().map(|one| one.version).collect())
        };
        match self {
            Self::Groups { groups } => groups.into_iter().map(versions).collect(),
            Self::Core { versions } => vec![(String::new(), versions)],
        }
    }
}

pub async fn aggregate(client: &Client, index: Index) -> Result<Bytes> {
    let groups = stream::iter(index.into_groups())
        .map(|(name, versions)| group(client.clone(), name, versions));
    let items: Vec<Value> = groups.buffered(CONCURRENT_READS).try_collect().await?;
    let list = json!({"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items});
    Ok(serde_json::to_vec(&list)?.into())
}

async fn group(client: Client, name: String, versions: Vec<String>) -> Result<Value> {
    let mut served = Vec::new();
    for version in versions {
        // An aggregated API that is down is common, and must not hide the rest.
        let (listed, freshness) = match resources(&client, &name, &version).await {
            Ok(listed) => (listed, "Current"),
            Err(error) if name.is_empty() => {
                return Err(error.context("discovery of the core group failed"));
            }
            Err(_) => (Vec::new(), "Stale"),
        };
        let whole = listed
            .iter()
            .filter(|resource| !resource.name.contains('/'));
        let resources: Vec<_> = whole.map(|resource| describe(resource, &listed)).collect();
        served.push(json!({"version": version, "resources": resources, "freshness": freshness}));
    }
    Ok(json!({"metadata": {"name": name}, "versions": served}))
}

async fn resources(client: &Client, group: &str, version: &str) -> Result<Vec<APIResource>> {
    let path = match group {
        "" => format!("/api/{version}"),
        _ => format!("/apis/{group}/{version}"),
    };
    let request = client.request::<APIResourceList>(Request::get(path).body(Vec::new())?);
    Ok(timeout(DEADLINE / 2, request)
        .await
        .context("no answer")?
        .map_err(Failure::from)?
        .resources)
}

fn describe(resource: &APIResource, all: &[APIResource]) -> Value {
    let subresource = |other: &APIResource| {
        let name = other.name.strip_prefix(&resource.name)?.strip_prefix('/')?;
        Some(
            json!({"subresource": name, "responseKind": {"kind": other.kind}, "verbs": other.verbs}),
        )
    };
    json!({
        "resource": resource.name,
        "responseKind": {"kind": resource.kind},
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": resource.singular_name,
        "shortNames": resource.short_names.as_deref().unwrap_or_default(),
        "verbs": resource.verbs,
        "subresources": Vec::from_iter(all.iter().filter_map(subresource)),
    })
}
