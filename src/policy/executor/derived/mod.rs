//! Executors that nobody writes. Each follows a *source*: an object of Flux, Argo CD or Open Cluster
//! Management that says who applies what.

pub mod argo;
mod controllers;
mod findings;
mod flux;
mod helm;
mod inventory;
pub mod loans;
mod ocm;
mod order;
mod pattern;
mod project;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use anyhow::{Result, bail};
use serde_json::Value;

pub use controllers::ARGO_NAMESPACE;
pub use findings::FINDER;
pub use flux::SYNC_FAILED;
pub use inventory::{Inventory, LiveMarks, Rendered};
pub use order::rbac_at_sync;
pub use pattern::Pattern;
pub use project::{PROJECTS, application_namespaces, takes_applications_from};

use super::id::Class;
use crate::{
    base::{
        Gap, Key, Name, Read,
        text::{clip, short_digest},
    },
    crd::executor::ExecutorSpec,
    finding::ObjectRef,
    manifest::Manifest,
    snapshot::{Kind, Snapshot, Table},
};
use controllers::{ARGO_CONFIG, ARGO_CONTROLLERS, ARGO_PARAMETERS, FLUX_CONTROLLERS};
use inventory::Listed;

const MAX_NAME_BYTES: usize = 253;
const MAX_UNKNOWNS: usize = 100;
const MAX_UNKNOWN_BYTES: usize = 900;

pub static KUSTOMIZATIONS: Table<Source> = Table::namespaced(
    "kustomize.toolkit.fluxcd.io",
    "Kustomization",
    "kustomizations",
);
pub static HELM_RELEASES: Table<Source> =
    Table::namespaced("helm.toolkit.fluxcd.io", "HelmRelease", "helmreleases");
pub static APPLICATIONS: Table<Source> =
    Table::namespaced(argo::GROUP, "Application", "applications");
/// These are on the hub, and not on the cluster that they are for.
pub static MANIFEST_WORKS: Table<Source> = Table::namespaced(
    "work.open-cluster-management.io",
    "ManifestWork",
    "manifestworks",
);
pub static GITOPS: [&Table<Source>; 3] = [&KUSTOMIZATIONS, &HELM_RELEASES, &APPLICATIONS];
pub static SOURCES: [Kind; 3] = [
    KUSTOMIZATIONS.kind(),
    HELM_RELEASES.kind(),
    APPLICATIONS.kind(),
];

/// The sources of Flux and Argo CD, and all that decides whom they act as. They are asked for on
/// every event, so they are gathered once.
pub fn kinds() -> &'static [Kind] {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        let others = SOURCES.into_iter().flat_map(read_for);
        let mut kinds: Vec<Kind> = SOURCES.into_iter().chain(others).collect();
        kinds.dedup();
        kinds
    });
    &KINDS
}

pub fn is_any_changed(old: &Snapshot, new: &Snapshot) -> bool {
    let is_changed = |kind| new.changed_keys(old, kind).next().is_some();
    kinds().iter().copied().any(is_changed)
}

/// Whether the snapshot has this source of Flux or Argo CD.
pub fn contains(snapshot: &Snapshot, source: &ObjectRef) -> bool {
    let mut kinds = SOURCES.into_iter();
    kinds.any(|kind| kind.name() == source.kind && snapshot.contains(kind, &source.key))
}

pub fn is_source(manifest: &Manifest) -> bool {
    let mut kinds = SOURCES.iter();
    kinds.any(|kind| manifest.kind() == kind.name() && manifest.group() == kind.group())
}

/// What is read, in any namespace, to tell whom a source of this kind acts as.
fn read_for(source: Kind) -> Vec<Kind> {
    if source == APPLICATIONS.kind() {
        vec![
            PROJECTS.kind(),
            ARGO_CONFIG.kind(),
            ARGO_PARAMETERS.kind(),
            ARGO_CONTROLLERS.kind(),
        ]
    } else {
        vec![FLUX_CONTROLLERS.kind()]
    }
}

/// What must be fetched to derive from those of the snapshot's sources that matter.
pub fn settings_for(snapshot: &Snapshot, matters: fn(&Source) -> bool) -> Vec<Kind> {
    let present = GITOPS
        .iter()
        .filter(|table| snapshot.all(table).any(|(_, own)| matters(own)));
    present.flat_map(|table| read_for(table.kind())).collect()
}

#[derive(Debug, PartialEq)]
pub struct Source {
    acts_as: ActsAs,
    /// The GitRepository or the like that a Flux object syncs from.
    repository: Option<Key>,
    /// All of its Executor's but the account, the manifests and the unknowns.
    spec: ExecutorSpec,
    pub inventory: Inventory,
    pub is_suspended: bool,
    /// It is trying a revision, so its status does not say whether that fails.
    pub is_syncing: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum ActsAs {
    Account(Key),
    /// Whichever its Flux controller is given by a flag, if any.
    DefaultAccount,
    ChosenByProject(argo::Destination),
    WorkAgent,
    /// Somebody on this other cluster.
    Remote(Name),
}

impl Read for Source {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        match object["kind"].as_str().unwrap_or_default() {
            "Kustomization" => flux::read(key, object),
            "HelmRelease" => helm::read(key, object),
            "Application" => argo::read(object),
            "ManifestWork" => ocm::read(object),
            _ => bail!("it is nested too deeply to read"),
        }
    }
}

/// A service account, and the namespace whose objects have chosen it.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub key: Key,
    pub chosen_in: Name,
}

/// Why a source has no Executor.
#[derive(Clone, Debug, PartialEq)]
pub enum NoExecutor {
    /// It runs with its controller's own rights, for this reason.
    AsController(String),
    /// Its controller finds it no account, and so does not sync it.
    Refused(String),
    /// It is for this other cluster.
    Remote(Name),
    Unknown(Gap),
}

/// The Executor of one source. It is cheap to make and to compare, which its [spec](Self::spec) is
/// not.
#[derive(Clone, Debug, PartialEq)]
pub struct Derived {
    pub source: ObjectRef,
    pub account: Account,
    spec: ExecutorSpec,
    objects: Arc<[Listed]>,
}

impl Source {
    /// Whether its account is a matter of other objects.
    pub fn is_unnamed(&self) -> bool {
        matches!(
            self.acts_as,
            ActsAs::DefaultAccount | ActsAs::ChosenByProject(_)
        )
    }

    pub fn account(
        &self,
        snapshot: &Snapshot,
        kind: Kind,
        key: &Key,
    ) -> Result<Account, NoExecutor> {
        let account = match &self.acts_as {
            ActsAs::Account(account) => account.clone(),
            ActsAs::DefaultAccount => controllers::default_account(snapshot, kind, &key.namespace)?,
            ActsAs::ChosenByProject(destination) => {
                return project::account(snapshot, key, destination);
            }
            ActsAs::WorkAgent => {
                return Err(NoExecutor::AsController("it names no executor".into()));
            }
            ActsAs::Remote(cluster) => return Err(NoExecutor::Remote(cluster.clone())),
        };
        Ok(Account {
            key: account,
            chosen_in: key.namespace.clone(),
        })
    }

    pub fn derive(
        &self,
        snapshot: &Snapshot,
        kind: Kind,
        key: &Key,
        marks: &LiveMarks,
    ) -> Result<Derived, NoExecutor> {
        let account = self.account(snapshot, kind, key)?;
        let unknowns = self.inventory.unknowns.iter().take(MAX_UNKNOWNS);
        let mut spec = ExecutorSpec {
            service_account_name: account.key.name.clone(),
            unknowns: unknowns.map(|why| clip(why, MAX_UNKNOWN_BYTES)).collect(),
            // No deployer would put an object in the Executor's namespace for want of one.
            require_namespaces: true,
            ..self.spec.clone()
        };
        if let ActsAs::ChosenByProject(destination) = &self.acts_as {
            spec.needs.extend(destination.creation(snapshot));
        } else if kind == KUSTOMIZATIONS.kind()
            && controllers::caches_health(snapshot, &key.namespace)
        {
            spec.needs.extend(flux::cache_needs(self));
        }
        Ok(Derived {
            source: kind.object(key),
            account,
            spec,
            objects: self.inventory.marked(marks),
        })
    }
}

/// Each source of these tables, with its Executor.
pub fn all<'a>(
    snapshot: &'a Snapshot,
    tables: &'a [&'static Table<Source>],
    marks: &'a LiveMarks,
) -> impl Iterator<Item = (ObjectRef, &'a Source, Result<Derived, NoExecutor>)> {
    tables.iter().flat_map(move |table| {
        snapshot.all(table).map(move |(key, source)| {
            let derived = source.derive(snapshot, table.kind(), key, marks);
            (table.kind().object(key), source, derived)
        })
    })
}

/// Those of the objects whose [marks](LiveMarks) can matter.
pub fn marked_classes(snapshot: &Snapshot) -> BTreeSet<&Class> {
    let sources = GITOPS.iter().flat_map(|table| snapshot.all(table));
    let local = sources.filter(|(_, own)| !matches!(own.acts_as, ActsAs::Remote(_)));
    local
        .flat_map(|(_, own)| own.inventory.marked_classes())
        .collect()
}

impl Derived {
    /// It is in the account's namespace, so only those who may look there learn of its rights.
    pub fn key(&self) -> Key {
        let ObjectRef { kind, key } = &self.source;
        // The Applications of several namespaces can share an account.
        let own = if kind == APPLICATIONS.kind().name() {
            format!("{}.{}", key.namespace, key.name)
        } else {
            key.name.to_string()
        };
        let mut name = format!("{}-{own}", kind.to_lowercase());
        if name.len() > MAX_NAME_BYTES {
            let suffix = short_digest(&own);
            name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - suffix.len()));
            name += &suffix;
        }
        Key::new(self.account.key.namespace.clone(), name)
    }

    /// The first sync after an edit of the source, which also prunes what `earlier` had and this has not.
    pub fn following(&self, earlier: &Self) -> Self {
        let leftovers = inventory::leftovers(&earlier.objects, &self.objects);
        Self {
            objects: self.objects.iter().cloned().chain(leftovers).collect(),
            ..self.clone()
        }
    }

    /// What its controller does when the source is deleted.
    pub fn teardown(&self) -> Self {
        let spec = ExecutorSpec {
            prune: false,
            needs: Vec::new(),
            ..self.spec.clone()
        };
        Self {
            spec,
            objects: inventory::leftovers(&self.objects, &[]).into(),
            ..self.clone()
        }
    }

    pub fn spec(&self) -> ExecutorSpec {
        ExecutorSpec {
            manifests: self.objects.iter().map(Listed::manifest).collect(),
            ..self.spec.clone()
        }
    }
}
