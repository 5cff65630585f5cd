//! Single reads from an API server, with the rights of whoever runs the command.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::Request;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, Config, api::PostParams};
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    access::{self, Asking, Cache},
    base::{Gap, Key, SyncState},
    catalog::{Catalog, Resource},
    kube_io::{self, Collection, Failure, discovery::Discovery},
    metrics::Registry,
    rbac::{Identity, SharedOracle},
    schema::{GroupVersion, Schemas},
    snapshot::{Entry, Kind, NAMESPACES, Scope, Snapshot},
    source::{kinds, openapi::OpenApi},
};

const DEADLINE: Duration = Duration::from_secs(15);

pub struct Cluster {
    client: Client,
    config: Config,
}

impl Cluster {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self {
            client: kube_io::client(config.clone())?,
            config,
        })
    }

    pub async fn catalog(&self) -> Result<Catalog> {
        let mut discovery = Discovery::new(self.client.clone());
        discovery
            .poll()
            .await
            .with_context(|| format!("cannot use the cluster at {}", self.config.cluster_url))?;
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
        let Some(collection) =
            kinds::target(kind, &snapshot.settings, namespace).served_by(&snapshot.catalog)
        else {
            return (Vec::new(), SyncState::Absent);
        };
        if let Some(name) = namespace
            && kind == NAMESPACES.kind()
        {
            return self
                .fetch_namespace(&collection.resource, &Key::cluster(name))
                .await;
        }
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

    /// A user who may not list Namespaces can often still get their own.
    async fn fetch_namespace(&self, resource: &Resource, key: &Key) -> (Vec<Entry>, SyncState) {
        match self.get(resource, None, key).await {
            Ok(Some(mut object)) => (
                vec![NAMESPACES.kind().read(key, &mut object)],
                SyncState::Live,
            ),
            Ok(None) => (Vec::new(), SyncState::Live),
            Err(gap) => (Vec::new(), SyncState::Failed(gap)),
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
        let collection = Collection {
            resource: resource.clone(),
            filter: Key::new(namespace, ""),
        };
        let mut objects = Vec::new();
        let listed = collection
            .list(&self.client, |_, object| objects.push(object))
            .await;
        listed.map_err(|failure| {
            Gap::new(format_args!(
                "could not list {}: {failure}",
                resource.plural
            ))
        })?;
        Ok(objects)
    }

    pub async fn schemas(&self, wanted: BTreeSet<GroupVersion>) -> Schemas {
        OpenApi::new(self.client.clone()).fetch(wanted).await
    }

    pub async fn whoami(&self) -> Result<Identity> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = timeout(
            DEADLINE,
            reviews.create(&PostParams::default(), &SelfSubjectReview::default()),
        )
        .await?;
        let status = review
            .map_err(Failure::from)
            .context("cannot tell who you are")?
            .status;
        Ok(Identity::authenticated(
            status
                .and_then(|status| status.user_info)
                .unwrap_or_default(),
        ))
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
