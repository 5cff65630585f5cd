//! What one command asks about: a cluster, read as far as the command needs, or a set of files.

mod cluster;
mod files;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use serde_json::Value;

use super::{dry_run::DryRun, openapi::OpenApi};
use crate::{
    base::{Gap, Key, SyncState, json::group_and_kind, split_api_version},
    catalog::Resource,
    login::Login,
    manifest::{Files, Manifest},
    model::Settings,
    policy::{
        admission::{kyverno, vap::Lookup},
        executor::derived::{self, LiveMarks},
        mesh::{self, INJECTORS, MESH_CONFIG, Revision},
    },
    rbac::{Identity, SharedOracle},
    schema::{GroupVersion, Schemas},
    snapshot::{Authority, Kind, Scope, Snapshot},
    storage::Method,
};
use cluster::Cluster;
use files::Objects;

const CONCURRENT_READS: usize = 8;

pub struct Loader {
    pub snapshot: Snapshot,
    origin: Origin,
}

enum Origin {
    Files(Objects),
    Cluster(Box<Cluster>),
}

impl Loader {
    /// Reads discovery, and nothing else until [`need`](Self::need) asks.
    pub async fn cluster(login: &Login, settings: Settings) -> Result<Self> {
        let cluster = Cluster::new(login);
        let snapshot = Snapshot::new(settings, Arc::new(cluster.catalog().await?));
        Ok(Self {
            snapshot,
            origin: Origin::Cluster(Box::new(cluster)),
        })
    }

    /// Adds to the snapshot those manifests that are of these kinds.
    pub fn files(mut snapshot: Snapshot, files: Files, kinds: &[Kind]) -> Self {
        snapshot.load(&files.manifests, kinds);
        if kyverno::follow_config_name(&mut snapshot) {
            snapshot.load(&files.manifests, &[kyverno::CONFIG.kind()]);
        }
        let unparsed = files.gaps_among(|broken| {
            kinds.iter().any(|kind| {
                let pinned = kind.pinned(&snapshot.settings);
                broken.may_be(|name| name == kind.name())
                    && pinned.is_none_or(|key| broken.file.text.contains(&*key.name))
            })
        });
        snapshot.unparsed = Arc::new(unparsed);
        Self {
            snapshot,
            origin: Origin::Files(Objects::new(files.manifests)),
        }
    }

    /// All of the files. A cluster has none.
    pub fn manifests(&self) -> &'static [Manifest] {
        match &self.origin {
            Origin::Files(objects) => objects.manifests,
            Origin::Cluster(_) => &[],
        }
    }

    /// Who answers the questions of [`evaluate`](Self::evaluate).
    pub fn authority(&self) -> Authority {
        match self.origin {
            Origin::Files(_) => Authority::LocalRbac,
            Origin::Cluster(_) => Authority::ApiServer,
        }
    }

    /// Fetches what is wanted, and asks again until nothing more is, since one object can call for
    /// others. What is refused becomes a gap in the snapshot.
    pub async fn need(&mut self, mut wanted: impl FnMut(&Snapshot) -> Vec<(Kind, Scope)>) {
        let Origin::Cluster(cluster) = &self.origin else {
            return;
        };
        loop {
            let missing = missing(&self.snapshot, wanted(&self.snapshot));
            if missing.is_empty() {
                return;
            }
            let fetches = missing
                .iter()
                .map(|(kind, scope)| cluster.fetch(&self.snapshot, *kind, scope));
            let fetched: Vec<_> = stream::iter(fetches)
                .buffered(CONCURRENT_READS)
                .collect()
                .await;
            for ((kind, scope), (entries, state)) in missing.into_iter().zip(fetched) {
                for entry in entries {
                    self.snapshot.put(entry);
                }
                // What is not served is absent everywhere.
                let scope = if state == SyncState::Absent {
                    Scope::All
                } else {
                    scope
                };
                self.snapshot.set_state_in(kind, &scope, state);
            }
            kyverno::follow_config_name(&mut self.snapshot);
        }
    }

    /// Adds those of these objects that exist, with no more than their metadata. One that may not be
    /// listed is left out.
    pub async fn look_for(&mut self, kind: Kind, keys: BTreeSet<Key>) {
        let resource = self.snapshot.catalog.by_kind(kind.group(), kind.name());
        let (Origin::Cluster(cluster), Some(resource)) = (&self.origin, resource) else {
            return;
        };
        let lists = keys
            .into_iter()
            .map(|key| cluster.list_metadata(resource, key));
        let lists = stream::iter(lists).buffer_unordered(CONCURRENT_READS);
        let lists: Vec<_> = lists.collect().await;
        for mut object in lists.into_iter().flatten().flatten() {
            self.snapshot.put(kind.read(&Key::of(&object), &mut object));
        }
    }

    /// Takes the mesh configuration of the namespace's own revision, if that can be read.
    pub async fn follow_revision(&mut self, namespace: &str) {
        self.need(|_| vec![(INJECTORS.kind(), Scope::All)]).await;
        let snapshot = &self.snapshot;
        let Some(namespace) = snapshot.namespace(namespace) else {
            return;
        };
        let settings = Settings {
            followed_revision: Some(Revision::of(snapshot, namespace, None).name),
            ..Settings::clone(&snapshot.settings)
        };
        let (kind, key) = (MESH_CONFIG.kind(), mesh::config_map(&settings));
        let is_other = key != mesh::config_map(&snapshot.settings);
        if let Some(resource) = snapshot
            .catalog
            .by_kind(kind.group(), kind.name())
            .filter(|_| is_other)
            && let Ok(Some(mut object)) = self.get(resource, None, &key).await
        {
            self.snapshot.settings = Arc::new(settings);
            self.snapshot
                .replace(&[kind], vec![kind.read(&key, &mut object)]);
            self.snapshot.set_state(kind, SyncState::Live);
        }
    }

    /// One object as it is stored, if there is one.
    pub async fn get(
        &self,
        resource: &Resource,
        version: Option<&str>,
        key: &Key,
    ) -> Result<Option<Value>, Gap> {
        match &self.origin {
            _ if key.name.is_empty() => Ok(None),
            Origin::Files(objects) => Ok(objects.get(resource, key)),
            Origin::Cluster(cluster) => cluster.get(resource, version, key).await,
        }
    }

    pub async fn list(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>, Gap> {
        match &self.origin {
            Origin::Files(objects) => Ok(objects.list(resource, namespace)),
            Origin::Cluster(cluster) => cluster.list(resource, namespace).await,
        }
    }

    /// Those of the objects that the snapshot's sources have applied. What may not be listed is taken
    /// to have none.
    pub async fn marks(&self) -> LiveMarks {
        let mut marks = LiveMarks::default();
        let Origin::Cluster(cluster) = &self.origin else {
            return marks;
        };
        let classes = derived::marked_classes(&self.snapshot).into_iter();
        let lists = classes.filter_map(|class| {
            let resource = self.snapshot.catalog.by_kind(class.group(), &class.kind)?;
            Some(cluster.list_metadata(resource, Key::new(class.namespace.clone(), "")))
        });
        let mut lists = stream::iter(lists).buffer_unordered(CONCURRENT_READS);
        while let Some(objects) = lists.next().await {
            for object in objects.unwrap_or_default() {
                let (group, kind) = group_and_kind(&object);
                marks.set(group, kind, &Key::of(&object), Some(&object));
            }
        }
        marks
    }

    /// The live version of each manifest, in order.
    pub async fn live_versions(
        &self,
        manifests: impl IntoIterator<Item = &Manifest>,
    ) -> Vec<Result<Option<Value>, Gap>> {
        let gets = manifests
            .into_iter()
            .map(|manifest| self.live_version(manifest));
        stream::iter(gets)
            .buffered(CONCURRENT_READS)
            .collect()
            .await
    }

    async fn live_version(&self, manifest: &Manifest) -> Result<Option<Value>, Gap> {
        let (_, version) = split_api_version(manifest.api_version());
        match self
            .snapshot
            .catalog
            .of_manifest(manifest.api_version(), manifest.kind())
        {
            Ok(resource) => self.get(resource, Some(version), &manifest.key).await,
            Err(_) => Ok(None),
        }
    }

    /// Files have none.
    pub async fn schemas(&self, wanted: BTreeSet<GroupVersion>) -> Option<Schemas> {
        Some(self.openapi()?.fetch(wanted).await)
    }

    /// With every keyword, which is what checking a custom resource takes. Files have none.
    pub async fn whole_schemas(
        &self,
        wanted: impl IntoIterator<Item = GroupVersion>,
    ) -> Vec<(GroupVersion, Result<Value, Gap>)> {
        let mut documents = Vec::new();
        if let Some(openapi) = self.openapi() {
            for group_version in BTreeSet::from_iter(wanted) {
                let document = openapi.fetch_whole(&group_version).await;
                documents.push((group_version, document));
            }
        }
        documents
    }

    fn openapi(&self) -> Option<OpenApi> {
        match &self.origin {
            Origin::Files(_) => None,
            Origin::Cluster(cluster) => Some(cluster.openapi()),
        }
    }

    /// Files have no server to send one to.
    pub fn dry_run(&self, method: Method) -> Option<DryRun<'_>> {
        let Origin::Cluster(cluster) = &self.origin else {
            return None;
        };
        Some(DryRun {
            client: cluster.client(),
            catalog: &self.snapshot.catalog,
            method,
        })
    }

    /// That of the cluster.
    pub fn address(&self) -> Option<&str> {
        match &self.origin {
            Origin::Files(_) => None,
            Origin::Cluster(cluster) => Some(&cluster.address),
        }
    }

    /// The server's, such as `v1.34.3`.
    pub async fn version(&self) -> Option<String> {
        match &self.origin {
            Origin::Files(_) => None,
            Origin::Cluster(cluster) => cluster.version().await,
        }
    }

    /// The N of the server's version 1.N.
    pub async fn minor_version(&self) -> Option<u32> {
        match &self.origin {
            Origin::Files(_) => None,
            Origin::Cluster(cluster) => cluster.minor_version().await,
        }
    }

    /// One object, or with no name all in a namespace.
    pub async fn look_up(
        &self,
        lookups: impl IntoIterator<Item = Lookup>,
    ) -> Vec<(Lookup, Result<Vec<Value>, Gap>)> {
        let find = async |Lookup {
                              api_version,
                              kind,
                              key,
                          }: &Lookup| {
            let resource = self.snapshot.catalog.of_manifest(api_version, kind)?;
            if key.name.is_empty() {
                return self.list(resource, &key.namespace).await;
            }
            let (_, version) = split_api_version(api_version);
            Ok(Vec::from_iter(
                self.get(resource, Some(version), key).await?,
            ))
        };
        let finds = lookups.into_iter().map(async |lookup| {
            let found = find(&lookup).await;
            (lookup, found)
        });
        stream::iter(finds)
            .buffered(CONCURRENT_READS)
            .collect()
            .await
    }

    /// The identity behind the kubeconfig.
    pub async fn whoami(&self) -> Result<Identity> {
        match &self.origin {
            Origin::Files(_) => bail!("files have no current user; name one with --as"),
            Origin::Cluster(cluster) => cluster.whoami().await,
        }
    }

    /// Runs logic that asks access questions. `own` is the kubeconfig's identity, if they may be
    /// about it.
    pub async fn evaluate<T>(
        &self,
        own: Option<Identity>,
        logic: impl Fn(&SharedOracle) -> T,
    ) -> Result<T> {
        match &self.origin {
            Origin::Files(_) => Ok(logic(&self.snapshot.rbac.to_oracle())),
            Origin::Cluster(cluster) => cluster.evaluate(&self.snapshot, own, logic).await,
        }
    }
}

/// What has yet to be fetched, each part once.
fn missing(snapshot: &Snapshot, wanted: Vec<(Kind, Scope)>) -> Vec<(Kind, Scope)> {
    let mut wanted: Vec<_> = wanted
        .into_iter()
        .map(|(kind, scope)| (kind, kind.narrow(&scope)))
        .collect();
    wanted.retain(|(kind, scope)| *snapshot.state_in(*kind, scope) == SyncState::NotFetched);
    let whole: foldhash::HashSet<Kind> = wanted
        .iter()
        .filter(|(_, scope)| *scope == Scope::All)
        .map(|(kind, _)| *kind)
        .collect();
    let mut seen = foldhash::HashSet::default();
    wanted.retain(|(kind, scope)| {
        (*scope == Scope::All || !whole.contains(kind)) && seen.insert((*kind, scope.clone()))
    });
    wanted
}
