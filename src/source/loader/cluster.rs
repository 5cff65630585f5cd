//! Single reads from an API server, with the rights of whoever runs the command.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::Request;
use kube::Client;
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    access::{self, Asking, Cache},
    base::{Gap, Key, SyncState},
    catalog::{Catalog, Resource},
    kube_io::{Collection, Failure, discovery::Discovery, whoami},
    login::Login,
    metrics::Registry,
    rbac::{Identity, SharedOracle},
    snapshot::{Entry, Kind, NAMESPACES, Scope, Snapshot},
    source::{kinds, openapi::OpenApi},
};

const DEADLINE: Duration = Duration::from_secs(15);
/// How long a request waits for a server that asks it to. It is within every read's deadline.
const PATIENCE: Duration = Duration::from_secs(8);

pub struct Cluster {
    client: Client,
    /// For messages.
    pub address: String,
}

impl Cluster {
    pub fn new(login: &Login) -> Self {
        Self {
            client: login.client(PATIENCE),
            address: login.to_string(),
        }
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        let mut discovery = Discovery::new(self.client.clone());
        discovery
            .poll()
            .await
            .with_context(|| format!("cannot use the cluster at {}", self.address))?;
        discovery.catalog()
    }

    /// A part of a table, and how its fetch went.
    pub async fn fetch(
        &self,
        snapshot: &Snapshot,
        kind: Kind,
        scope: &Scope,
    ) -> (Vec<Entry>, SyncState) {
        let namespace = match scope {
            Scope::Namespace(name) => Some(name.as_str()),
            Scope::All | Scope::Cluster => None,
        };
        let target = kinds::target(kind, &snapshot.settings, namespace);
        let Some(collection) = target.served_by(&snapshot.catalog) else {
            return (Vec::new(), target.unserved_state(&snapshot.catalog));
        };
        match namespace {
            Some(name) if kind == NAMESPACES.kind() => {
                self.fetch_namespace(collection.resource, Key::cluster(name))
                    .await
            }
            _ => self.fetch_all(kind, &collection).await,
        }
    }

    async fn fetch_all(&self, kind: Kind, collection: &Collection) -> (Vec<Entry>, SyncState) {
        let mut entries = Vec::new();
        let listed = collection
            .list(&self.client, |key, mut object| {
                entries.push(kind.read(&key, &mut object))
            })
            .await;
        match listed {
            Ok(_) => (entries, SyncState::Live),
            Err(failure) => (entries, collection.state_after(&failure, "list")),
        }
    }

    /// A tenant can often get their own Namespace but not list it, and the operator only list it.
    async fn fetch_namespace(&self, resource: Resource, key: Key) -> (Vec<Entry>, SyncState) {
        let kind = NAMESPACES.kind();
        let gap = match self.get(&resource, None, &key).await {
            Ok(found) => {
                let entry = found.map(|mut object| kind.read(&key, &mut object));
                return (Vec::from_iter(entry), SyncState::Live);
            }
            Err(gap) => gap,
        };
        match self.fetch_all(kind, &Collection::new(resource, key)).await {
            listed @ (_, SyncState::Live) => listed,
            _ => (Vec::new(), SyncState::Failed(gap)),
        }
    }

    pub async fn get(
        &self,
        resource: &Resource,
        version: Option<&str>,
        key: &Key,
    ) -> Result<Option<Value>, Gap> {
        let failure = match self.request(resource.object_url(version, key)).await {
            Ok(object) => return Ok(Some(object)),
            Err(failure) => failure,
        };
        let action = resource.action("get", "", key);
        match failure.code() {
            Some(404) => Ok(None),
            Some(403) => Err(Gap::new(format_args!("missing the right to {action}"))),
            _ => Err(Gap::new(format_args!("could not {action}: {failure}"))),
        }
    }

    async fn request(&self, url: String) -> Result<Value, Failure> {
        let request = Request::get(url)
            .body(Vec::new())
            .map_err(Failure::unreachable)?;
        Ok(timeout(DEADLINE, self.client.request(request))
            .await
            .map_err(Failure::unreachable)??)
    }

    pub async fn list(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>, Gap> {
        self.list_all(&Collection::new(resource.clone(), Key::new(namespace, "")))
            .await
    }

    /// An empty name in the filter means every object.
    pub async fn list_metadata(&self, resource: &Resource, filter: Key) -> Result<Vec<Value>, Gap> {
        let mut collection = Collection::new(resource.clone(), filter);
        collection.only_metadata = true;
        self.list_all(&collection).await
    }

    async fn list_all(&self, collection: &Collection) -> Result<Vec<Value>, Gap> {
        let resource = &collection.resource;
        let mut objects = Vec::new();
        let listed = collection
            .list(&self.client, |_, mut object| {
                // A list of a built-in kind states it only once.
                if let Some(fields) = object.as_object_mut() {
                    fields.insert("apiVersion".into(), resource.api_version().into());
                    fields.insert("kind".into(), resource.kind.as_str().into());
                }
                objects.push(object);
            })
            .await;
        listed.map_err(|failure| {
            Gap::new(format_args!(
                "could not list {}: {failure}",
                resource.plural
            ))
        })?;
        Ok(objects)
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn version(&self) -> Option<String> {
        let version = self.request("/version".into()).await.ok()?;
        version["gitVersion"].as_str().map(String::from)
    }

    /// The N of its version 1.N.
    pub async fn minor_version(&self) -> Option<u32> {
        let version = self.request("/version".into()).await.ok()?;
        let minor = version["emulationMinor"]
            .as_str()
            .or(version["minor"].as_str())?;
        minor.trim_end_matches('+').parse().ok()
    }

    pub fn openapi(&self) -> OpenApi {
        OpenApi::new(self.client.clone())
    }

    pub async fn whoami(&self) -> Result<Identity> {
        whoami(&self.client).await
    }

    pub async fn evaluate<T>(
        &self,
        snapshot: &Snapshot,
        own: Option<Identity>,
        logic: impl Fn(&SharedOracle) -> T,
    ) -> Result<T> {
        let server = access::Server::new(self.client.clone(), Asking::AsUser { own });
        // No watch feeds this cache, so it asks every question, once.
        let cache = Cache::new(
            server,
            Arc::default(),
            access::Options::default(),
            &Registry::default(),
        )?;
        Ok(cache.evaluate(&snapshot.rbac, logic).await)
    }
}
