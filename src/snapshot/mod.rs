//! The indexed state of the world, and the ways to fill it: a watch, a one-off fetch, or files.
//!
//! A snapshot is a persistent value. Cloning one is cheap, so readers never lock, and a proposed change is
//! judged on a copy.

mod edit;
mod kind;
mod object;

use std::sync::Arc;

use imbl::{OrdMap, ordmap::DiffItem};

use crate::{
    base::{Key, Name, text::some_of},
    catalog::Catalog,
    model::core::Namespace,
    policy::mesh::Membership,
    rbac::Rbac,
};
pub use edit::Edit;
pub use kind::Kind;
pub use object::{Object, Unreadable};

/// Where the products that we read are installed.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Istio and Kyverno")]
pub struct Settings {
    /// Istio's root namespace [default: rootNamespace in the mesh ConfigMap, else istio-system]
    #[arg(long, value_name = "NS")]
    pub root_namespace: Option<Name>,
    /// The namespace of istiod and its mesh ConfigMap
    #[arg(long, value_name = "NS", default_value = "istio-system")]
    pub istio_namespace: Name,
    /// The Istio revision whose ConfigMap is read, and that serves namespaces with no istio.io/rev label
    #[arg(long, value_name = "REV", default_value = "default", visible_alias = "istio-revision")]
    pub revision: Name,
    /// The namespace of Kyverno's controllers and its ConfigMap
    #[arg(long, value_name = "NS", default_value = "kyverno")]
    pub kyverno_namespace: Name,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            root_namespace: None,
            istio_namespace: "istio-system".into(),
            revision: "default".into(),
            kyverno_namespace: "kyverno".into(),
        }
    }
}

pub use crate::base::SyncState;

impl AsRef<Rbac> for Snapshot {
    fn as_ref(&self) -> &Rbac {
        &self.rbac
    }
}

#[derive(Clone, Default)]
struct Table {
    source: SyncState,
    objects: OrdMap<Key, Object>,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    pub rbac: Rbac,
    tables: [Table; Kind::ALL.len()],
    mesh: imbl::HashMap<Name, Arc<Membership>>,
}

/// One object's difference between two snapshots.
pub struct Change<'a> {
    pub key: &'a Key,
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
}

impl Snapshot {
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), ..Self::default() }
    }

    pub fn state(&self, kind: Kind) -> &SyncState {
        &self.tables[kind as usize].source
    }

    pub fn is_live(&self, kinds: &[Kind]) -> bool {
        kinds.iter().all(|&kind| *self.state(kind) == SyncState::Live)
    }

    pub fn is_syncing(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|&kind| self.state(kind).is_syncing())
    }

    pub fn objects(&self, kind: Kind) -> &OrdMap<Key, Object> {
        &self.tables[kind as usize].objects
    }

    pub fn objects_in<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a Key, &'a Object)> + use<'a> {
        let first = Key::new(namespace, "");
        self.objects(kind).range(first.clone()..).take_while(move |(key, _)| key.namespace == first.namespace)
    }

    pub fn get<T: 'static>(&self, kind: Kind, key: &Key) -> Option<&T> {
        self.objects(kind).get(key)?.get()
    }

    /// The readable objects of a kind, in order of their keys.
    pub fn all<T: 'static>(&self, kind: Kind) -> impl Iterator<Item = (&Key, &T)> {
        self.objects(kind).iter().filter_map(|(key, object)| Some((key, object.get()?)))
    }

    pub fn within<'a, T: 'static>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a Key, &'a T)> + use<'a, T> {
        self.objects_in(kind, namespace).filter_map(|(key, object)| Some((key, object.get()?)))
    }

    /// The one object of a kind that is pinned to a name.
    pub fn only<T: 'static>(&self, kind: Kind) -> Option<&T> {
        self.all(kind).next().map(|(_, object)| object)
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.get(Kind::Namespace, &Key::cluster(name))
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.all(Kind::Namespace).map(|(_, namespace)| namespace)
    }

    /// The namespace's precomputed mTLS resolution.
    pub fn mesh(&self, namespace: &str) -> Option<&Arc<Membership>> {
        self.mesh.get(namespace)
    }

    /// Why the kinds that could not be listed could not be.
    pub fn unlisted(&self, kinds: &[Kind]) -> Vec<String> {
        let cause = |&kind: &Kind| match self.state(kind) {
            SyncState::Live | SyncState::Absent => None,
            SyncState::NotFetched | SyncState::Relisting => Some(format!("{} are not synced", kind.resource())),
            SyncState::Forbidden(cause) | SyncState::Failed(cause) => Some(cause.to_string()),
        };
        kinds.iter().filter_map(cause).collect()
    }

    /// Why an answer built on these kinds, in these namespaces and at cluster scope, may be wrong.
    pub fn gaps(&self, kinds: &[Kind], namespaces: &[&str]) -> Vec<String> {
        let mut gaps = self.unlisted(kinds);
        let mut scopes = [namespaces, &[""]].concat();
        scopes.sort_unstable();
        scopes.dedup();
        for &kind in kinds {
            let broken: Vec<(&Key, &Unreadable)> = match kind.pinned(&self.settings) {
                Some(_) => self.all(kind).collect(),
                None => scopes.iter().flat_map(|scope| self.within(kind, scope)).collect(),
            };
            if !broken.is_empty() {
                let causes = broken.iter().map(|(key, why)| format!("{} is unreadable: {why}", kind.title(key)));
                gaps.push(some_of(causes, 3, "; "));
            }
        }
        gaps
    }

    /// As [`gaps`](Self::gaps), over every namespace.
    pub fn gaps_anywhere(&self, kinds: &[Kind]) -> Vec<String> {
        let unreadable = kinds.iter().flat_map(|&kind| self.all::<Unreadable>(kind));
        self.gaps(kinds, &unreadable.map(|(key, _)| key.namespace.as_str()).collect::<Vec<_>>())
    }

    /// Costs as much as the difference, because the two share all else.
    pub fn changes_since<'a>(&'a self, old: &'a Self, kind: Kind) -> impl Iterator<Item = Change<'a>> {
        old.objects(kind).diff(self.objects(kind)).map(|item| match item {
            DiffItem::Add(key, new) => Change { key, old: None, new: Some(new) },
            DiffItem::Update { old: (key, old), new: (_, new) } => Change { key, old: Some(old), new: Some(new) },
            DiffItem::Remove(key, old) => Change { key, old: Some(old), new: None },
        })
    }
}
