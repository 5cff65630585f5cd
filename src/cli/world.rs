//! The world that a command asks about: a cluster, read as far as the command needs, or a set of files.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use http::Request;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, Config, api::PostParams};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    connection::Connection,
    output::{complain, with_progress},
};
use crate::{
    access,
    access::{Asking, Cache, Lane},
    base::{Key, Name},
    catalog::Resource,
    kube_io::{Collection, Failure, discovery::Discovery},
    manifest::{Files, Manifest},
    rbac::{Identity, SharedOracle},
    schema::Schemas,
    snapshot::{Kind, Settings, Snapshot, SyncState},
    source::openapi::OpenApi,
    yaml::Detail,
};

const DEADLINE: Duration = Duration::from_secs(15);
const CONCURRENT_READS: usize = 8;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace, also of manifests that name none [default: the context's, else default]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<Name>,
    /// Read the world from these files, folders or - instead of a cluster
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// With --from, leave out Kubernetes' default roles and bindings: for a full dump of a cluster
    #[arg(long, requires = "from")]
    no_default_rbac: bool,
}

pub struct Loader {
    pub snapshot: Snapshot,
    pub namespace: Name,
    /// Documents that could not be read.
    pub broken: Vec<String>,
    origin: Origin,
}

enum Origin {
    Files { manifests: Vec<Manifest>, index: std::sync::OnceLock<HashMap<(String, Key), usize>> },
    Cluster { client: Client, config: Box<Config> },
}

impl Args {
    pub fn cluster(namespace: Option<Name>) -> Self {
        Self { namespace, from: Vec::new(), no_default_rbac: false }
    }

    /// The files' world with none of the files in it.
    pub fn empty(&self, settings: Settings) -> Snapshot {
        Snapshot::offline(settings, !self.no_default_rbac)
    }

    /// Of files, only the given kinds are kept. Of a cluster, nothing is read until [`Loader::need`] asks.
    pub async fn open(&self, connection: &Connection, settings: Settings, kinds: &[Kind]) -> Result<Loader> {
        if self.from.is_empty() {
            let config = connection.config().await?;
            let client = crate::kube_io::client(config.clone())?;
            let mut discovery = Discovery::new(client.clone());
            let affected = with_progress("reaching the cluster", discovery.poll()).await;
            affected.with_context(|| format!("cannot use the cluster at {}", config.cluster_url))?;
            let (mut snapshot, catalog) = (Snapshot::new(settings), Arc::new(discovery.catalog()?));
            snapshot.edit(|edit| {
                edit.set_catalog(catalog);
                Kind::ALL.iter().for_each(|&kind| edit.set_state(kind, SyncState::Absent));
            });
            let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.as_str().into());
            return Ok(Loader {
                snapshot,
                namespace,
                broken: Vec::new(),
                origin: Origin::Cluster { client, config: Box::new(config) },
            });
        }
        let (mut snapshot, namespace) =
            (self.empty(settings), self.namespace.clone().unwrap_or_else(|| "default".into()));
        let mut input = read(&self.from, Detail::Objects).await?;
        snapshot.catalog = input.place(&snapshot.catalog, &namespace);
        if input.manifests.is_empty() && input.broken.is_empty() {
            complain("warning", "--from holds no manifest, so the world is taken to be empty");
        }
        input.conflicts().iter().take(5).for_each(|conflict| complain("warning", conflict));
        snapshot.load(&mut input.manifests, kinds);
        let broken = input.broken.iter().map(ToString::to_string).collect();
        Ok(Loader {
            snapshot,
            namespace,
            broken,
            origin: Origin::Files { manifests: input.manifests, index: Default::default() },
        })
    }
}

pub async fn read(paths: &[PathBuf], detail: Detail) -> Result<Files> {
    static STDIN_TAKEN: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    for _ in paths.iter().filter(|path| path.as_os_str() == "-") {
        anyhow::ensure!(
            !STDIN_TAKEN.swap(true, std::sync::atomic::Ordering::Relaxed),
            "standard input can be read only once"
        );
    }
    let paths = paths.to_vec();
    with_progress("reading files", tokio::task::spawn_blocking(move || Files::read(&paths, detail))).await?
}

impl Loader {
    pub fn is_cluster(&self) -> bool {
        matches!(self.origin, Origin::Cluster { .. })
    }

    /// Reads these kinds in these namespaces, or in all for `[""]`. What is refused becomes a gap in the snapshot.
    pub async fn need(&mut self, kinds: &[Kind], namespaces: &[&str]) {
        let Origin::Cluster { client, .. } = &self.origin else { return };
        let Snapshot { catalog, settings, .. } = self.snapshot.clone();
        let targets = kinds.iter().flat_map(|&kind| namespaces.iter().map(move |namespace| (kind, namespace)));
        let mut collections: Vec<(Kind, Collection)> = targets
            .filter_map(|(kind, namespace)| Some((kind, kind.target(&settings, namespace).served_by(&catalog)?)))
            .collect();
        collections.dedup_by(|a, b| (a.0, &a.1.filter) == (b.0, &b.1.filter));
        let list = |(kind, collection): (Kind, Collection)| async move {
            let mut objects = Vec::new();
            let listed =
                collection.list(client, |key, mut object| objects.push((kind.read(&key, &mut object), key))).await;
            (kind, objects, listed.map_or_else(|failure| collection.state_after(&failure, "list"), |_| SyncState::Live))
        };
        let lists = stream::iter(collections).map(list).buffered(CONCURRENT_READS).collect::<Vec<_>>();
        for (kind, objects, source) in with_progress("reading from the cluster", lists).await {
            self.store(kind, objects, source);
        }
    }

    fn store(&mut self, kind: Kind, objects: Vec<(crate::snapshot::Object, Key)>, source: SyncState) {
        let sound = self.snapshot.unlisted(&[kind]).is_empty();
        self.snapshot.edit(|edit| {
            objects.into_iter().for_each(|(object, key)| edit.put(kind, &key, Some(object)));
            if sound {
                edit.set_state(kind, source);
            }
        });
    }

    /// Reads Namespaces one by one, which a user who may not list them can often still do.
    pub async fn need_namespaces(&mut self, names: &[&str]) {
        let Some(resource) = self.snapshot.catalog.by_plural("", "namespaces").cloned().filter(|_| self.is_cluster())
        else {
            return;
        };
        for key in names.iter().filter(|name| !name.is_empty()).map(|&name| Key::cluster(name)) {
            match self.get(&resource, None, &key).await {
                Ok(found) => {
                    let object = found.map(|mut object| (Kind::Namespace.read(&key, &mut object), key));
                    self.store(Kind::Namespace, object.into_iter().collect(), SyncState::Live);
                }
                Err(why) => self.store(Kind::Namespace, Vec::new(), SyncState::Forbidden(crate::base::Gap::new(why))),
            }
        }
    }

    /// One object as it is stored, or why it could not be read.
    pub async fn get(&self, resource: &Resource, version: Option<&str>, key: &Key) -> Result<Option<Value>, String> {
        let client = match &self.origin {
            _ if key.name.is_empty() => return Ok(None),
            Origin::Cluster { client, .. } => client,
            Origin::Files { manifests, index } => {
                let entry = |(index, it): (usize, &Manifest)| {
                    ((format!("{}/{}", it.group(), it.kind()), it.key.clone()), index)
                };
                let index = index.get_or_init(|| manifests.iter().enumerate().map(entry).collect());
                return Ok(index
                    .get(&(format!("{}/{}", resource.group, resource.kind), key.clone()))
                    .map(|&at| stored(&manifests[at])));
            }
        };
        let fetch = async {
            let request =
                Request::get(resource.object_url(version, key)).body(Vec::new()).map_err(Failure::unreachable)?;
            timeout(DEADLINE, client.request(request)).await.map_err(Failure::unreachable)?.map_err(Failure::from)
        };
        match fetch.await {
            Ok(object) => Ok(Some(object)),
            Err(failure) if failure.code() == Some(404) => Ok(None),
            Err(failure) if failure.code() == Some(403) => {
                Err(format!("missing the right to {}", resource.action("get", "", key)))
            }
            Err(failure) => Err(format!("could not {}: {failure}", resource.action("get", "", key))),
        }
    }

    /// The live version of each manifest, in order.
    pub async fn live_versions(&self, manifests: &[Manifest]) -> Vec<Result<Option<Value>, String>> {
        let get = async |it: &Manifest| match self.snapshot.catalog.of_manifest(it.api_version(), it.kind()) {
            Ok(resource) => self.get(resource, Some(crate::base::split_api_version(it.api_version()).1), &it.key).await,
            Err(_) => Ok(None),
        };
        with_progress("reading live objects", stream::iter(manifests).map(get).buffered(CONCURRENT_READS).collect())
            .await
    }

    pub async fn list(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>, String> {
        match &self.origin {
            Origin::Files { manifests, .. } => {
                let wanted = |it: &&Manifest| {
                    it.kind() == resource.kind && it.group() == resource.group && it.key.namespace == namespace
                };
                Ok(manifests.iter().filter(wanted).map(stored).collect())
            }
            Origin::Cluster { client, .. } => {
                let (collection, mut objects) =
                    (Collection { resource: resource.clone(), filter: Key::new(namespace, "") }, Vec::new());
                let listed = collection.list(client, |_, object| objects.push(object)).await;
                listed.map(|_| objects).map_err(|failure| format!("could not list {}: {failure}", resource.plural))
            }
        }
    }

    pub async fn schemas(&self, policies: Vec<&Value>) -> (Schemas, Vec<String>) {
        match &self.origin {
            Origin::Cluster { client, .. } => {
                let schemas = OpenApi::new(client.clone())
                    .fetch(crate::policy::admission::lint::wanted_schemas(policies, &self.snapshot.catalog))
                    .await;
                let gaps = schemas.gaps().map(ToString::to_string).collect();
                (schemas, gaps)
            }
            Origin::Files { .. } => Default::default(),
        }
    }

    /// The identity behind the kubeconfig.
    pub async fn whoami(&self) -> Result<Identity> {
        let Origin::Cluster { client, .. } = &self.origin else {
            bail!("files have no current user; name one with --as")
        };
        let reviews = Api::<SelfSubjectReview>::all(client.clone());
        let review = timeout(DEADLINE, reviews.create(&PostParams::default(), &SelfSubjectReview::default()))
            .await?
            .map_err(Failure::from);
        let user = review.context("cannot tell who you are")?.status.and_then(|status| status.user_info);
        Ok(Identity::authenticated(user.unwrap_or_default()))
    }

    /// Runs logic that asks access questions: against the API server on a cluster, and local RBAC for files.
    /// `own` is the kubeconfig's identity, if questions may be about it.
    pub async fn evaluate<T>(
        &self,
        own: Option<Identity>,
        evaluate: impl Fn(&Snapshot, &SharedOracle) -> T,
    ) -> Result<T> {
        let Origin::Cluster { config, .. } = &self.origin else {
            return Ok(evaluate(&self.snapshot, &(Arc::new(self.snapshot.rbac.clone()) as SharedOracle)));
        };
        let server = access::Server::new(crate::kube_io::client(*config.clone())?, Asking::AsUser { own });
        let cache = Cache::new(server, Arc::default(), access::Options::default(), &Default::default())?;
        let snapshot = Arc::new(self.snapshot.clone());
        Ok(with_progress("asking the API server", cache.evaluate(Lane::Caller, || snapshot.clone(), evaluate)).await.0)
    }
}

/// A manifest as the server would hand it back.
fn stored(manifest: &Manifest) -> Value {
    let mut object = manifest.value.clone();
    object["metadata"]["namespace"] = Some(manifest.key.namespace.as_str()).filter(|it| !it.is_empty()).into();
    crate::base::json::drop_nulls(&mut object);
    crate::policy::admission::defaults::apply(manifest.group(), manifest.kind(), &mut object);
    object
}

impl Drop for Loader {
    /// The process is about to end, and freeing a large dump node by node would take a while.
    fn drop(&mut self) {
        if let Origin::Files { manifests, .. } = &mut self.origin {
            std::mem::forget(std::mem::take(manifests));
        }
    }
}
