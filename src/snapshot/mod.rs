//! What is known of a cluster or a set of files: a typed table for each kind, and how far each can
//! be trusted.
//!
//! A snapshot is a persistent value. Cloning one is cheap, so readers never lock, a proposed write
//! is judged on a copy, and what changed is found by comparing two. It knows of no policy: each
//! subject defines its own [`Table`]s.

mod changes;
mod core;
mod edit;
mod index;
mod inputs;
mod kept;
mod load;
mod lookups;
mod object;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use imbl::OrdMap;

pub use self::{
    core::*,
    index::Reach,
    inputs::{Affected, Authority, CLUSTER_FINDINGS_NAMESPACE, Input, Inputs, Place, home_of},
    lookups::NamesResources,
    object::{Body, Entry},
    table::{Kind, Scope, Table},
};
use crate::{
    base::{Gap, Gaps, Key, Name, SyncState, text::some_of},
    catalog::Catalog,
    model::{Settings, core::Namespace},
    rbac::Rbac,
};
use index::Indexes;
use kept::{Kept, Version};
use object::Object;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    /// The four RBAC tables, indexed.
    pub rbac: Rbac,
    /// Documents among the files that did not parse, and so may have been objects of any kind.
    pub unparsed: Arc<Gaps>,
    tables: foldhash::HashMap<Kind, Arc<Rows>>,
    kept: Kept,
}

#[derive(Clone, Default)]
struct Rows {
    version: Version,
    state: SyncState,
    /// So that whoever compares two snapshots sees a relist that began and ended between them.
    state_changes: u64,
    /// The state of each namespace that was fetched on its own.
    namespaces: OrdMap<Name, SyncState>,
    objects: OrdMap<Key, Object>,
    /// Objects that exist but could not be read, with the cause. They never count as absent.
    unreadable: OrdMap<Key, Arc<str>>,
    indexes: Indexes,
}

impl Snapshot {
    /// No table is fetched yet.
    pub fn new(settings: Settings, catalog: Arc<Catalog>) -> Self {
        Self {
            settings: Arc::new(settings),
            catalog,
            ..Self::default()
        }
    }

    fn rows(&self, kind: Kind) -> &Rows {
        static NOT_FETCHED: std::sync::LazyLock<Rows> = std::sync::LazyLock::new(Rows::default);
        self.tables.get(&kind).map_or(&NOT_FETCHED, |rows| rows)
    }

    pub fn get<T: Body>(&self, table: &'static Table<T>, key: &Key) -> Option<&T> {
        self.rows(table.kind()).objects.get(key)?.get()
    }

    /// The same, to keep beyond the snapshot.
    pub fn shared<T: Body>(&self, table: &'static Table<T>, key: &Key) -> Option<Arc<T>> {
        self.rows(table.kind()).objects.get(key)?.shared()
    }

    /// The readable objects, in order of their keys.
    pub fn all<T: Body>(
        &self,
        table: &'static Table<T>,
    ) -> impl Iterator<Item = (&Key, &T)> + use<'_, T> {
        self.rows(table.kind()).objects.iter().filter_map(typed)
    }

    /// The readable objects whose key has this namespace.
    pub fn within<'a, T: Body>(
        &'a self,
        table: &'static Table<T>,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a Key, &'a T)> + use<'a, T> {
        in_namespace(&self.rows(table.kind()).objects, namespace).filter_map(typed)
    }

    /// The readable objects that a scope takes in.
    pub fn in_scope<'a, T: Body>(
        &'a self,
        table: &'static Table<T>,
        scope: &Scope,
    ) -> Box<dyn Iterator<Item = &'a T> + 'a> {
        match table.kind().narrow(scope) {
            Scope::All => Box::new(self.all(table).map(|(_, object)| object)),
            Scope::Cluster => Box::new(std::iter::empty()),
            Scope::Namespace(name) => Box::new(self.within(table, &name).map(|(_, object)| object)),
        }
    }

    /// The one object of a table that is [pinned](Table::pinned) to a name.
    pub fn only<T: Body>(&self, table: &'static Table<T>) -> Option<&T> {
        self.all(table).next().map(|(_, object)| object)
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.get(&NAMESPACES, &Key::cluster(name))
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.all(&NAMESPACES).map(|(_, namespace)| namespace)
    }

    /// Of every object that is known to exist, readable or not.
    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        let rows = self.rows(kind);
        rows.objects.keys().chain(rows.unreadable.keys())
    }

    /// The same, of one namespace.
    pub fn keys_within<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Key> + use<'a> {
        let rows = self.rows(kind);
        let readable = in_namespace(&rows.objects, namespace).map(|(key, _)| key);
        readable.chain(in_namespace(&rows.unreadable, namespace).map(|(key, _)| key))
    }

    pub fn contains(&self, kind: Kind, key: &Key) -> bool {
        let rows = self.rows(kind);
        rows.objects.contains_key(key) || rows.unreadable.contains_key(key)
    }

    pub fn count(&self, kind: Kind) -> usize {
        let rows = self.rows(kind);
        rows.objects.len() + rows.unreadable.len()
    }

    /// The objects of a kind that could not be read, each with the cause.
    pub fn unreadable(&self, kind: Kind) -> impl Iterator<Item = (&Key, &str)> {
        self.rows(kind)
            .unreadable
            .iter()
            .map(|(key, cause)| (key, &**cause))
    }

    /// The same, of every kind, whose key has this namespace. They come in no order.
    pub fn unreadable_within<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (Kind, &'a Key, &'a str)> {
        let tables = self
            .tables
            .iter()
            .filter(|(_, rows)| !rows.unreadable.is_empty());
        tables.flat_map(move |(&kind, rows)| {
            in_namespace(&rows.unreadable, namespace).map(move |(key, cause)| (kind, key, &**cause))
        })
    }

    /// The state of the whole table.
    pub fn state(&self, kind: Kind) -> &SyncState {
        &self.rows(kind).state
    }

    /// The state of the part of the table that a scope selects.
    pub fn state_in(&self, kind: Kind, scope: &Scope) -> &SyncState {
        let rows = self.rows(kind);
        match kind.narrow(scope) {
            Scope::All => &rows.state,
            Scope::Cluster => &SyncState::Absent,
            Scope::Namespace(name) => rows.namespaces.get(&name).unwrap_or(&rows.state),
        }
    }

    pub fn is_live(&self, kinds: &[Kind]) -> bool {
        kinds
            .iter()
            .all(|&kind| *self.state(kind) == SyncState::Live)
    }

    pub fn is_syncing(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|&kind| self.state(kind).is_syncing())
    }

    /// Why objects of the kind may exist in this scope that the snapshot lacks.
    pub fn unlisted_in(&self, kind: Kind, scope: &Scope) -> Option<Gap> {
        match self.state_in(kind, scope) {
            SyncState::Live | SyncState::Absent => None,
            SyncState::NotFetched | SyncState::Relisting => {
                Some(Gap::new(format_args!("{} are not synced", kind.resource())))
            }
            SyncState::Forbidden(gap) | SyncState::Failed(gap) => Some(gap.clone()),
        }
    }

    /// The same, for whole tables. It says nothing of unreadable objects, so a verdict takes
    /// [`gaps`](Self::gaps).
    pub fn unlisted(&self, kinds: &[Kind]) -> Gaps {
        kinds
            .iter()
            .filter_map(|&kind| self.unlisted_in(kind, &Scope::All))
            .collect()
    }

    /// The rights that were missing to list these kinds, anywhere.
    pub fn refusals(&self, kinds: impl IntoIterator<Item = Kind>) -> Gaps {
        let states = kinds.into_iter().flat_map(|kind| {
            let rows = self.rows(kind);
            rows.namespaces.values().chain([&rows.state])
        });
        let refusal = |state: &SyncState| match state {
            SyncState::Forbidden(gap) => Some(gap.clone()),
            _ => None,
        };
        states.filter_map(refusal).collect()
    }

    /// Why an answer that is built on these kinds, in this scope, may be wrong.
    pub fn gaps(&self, kinds: &[Kind], scope: &Scope) -> Gaps {
        let of_kind = |&kind: &Kind| {
            [
                self.unlisted_in(kind, scope),
                self.unreadable_in(kind, scope),
            ]
        };
        kinds.iter().flat_map(of_kind).flatten().collect()
    }

    fn unreadable_in(&self, kind: Kind, scope: &Scope) -> Option<Gap> {
        let unreadable = &self.rows(kind).unreadable;
        if unreadable.is_empty() {
            return None;
        }
        let found: Vec<_> = match kind.narrow(scope) {
            Scope::All => unreadable.iter().collect(),
            Scope::Cluster => Vec::new(),
            Scope::Namespace(name) if kind.is_namespaced() => {
                in_namespace(unreadable, &name).collect()
            }
            Scope::Namespace(name) => unreadable
                .get_key_value(&Key::cluster(name))
                .into_iter()
                .collect(),
        };
        let causes = found
            .iter()
            .map(|(key, cause)| format!("{} is unreadable: {cause}", kind.object(key)));
        (!found.is_empty()).then(|| Gap::new(some_of(causes, 3, "; ")))
    }
}

/// Only a table's own reader fills it, so the type always matches.
fn typed<'a, T: Body>((key, object): (&'a Key, &'a Object)) -> Option<(&'a Key, &'a T)> {
    Some((key, object.get()?))
}

fn in_namespace<'a, V>(
    map: &'a OrdMap<Key, V>,
    namespace: &str,
) -> impl Iterator<Item = (&'a Key, &'a V)> + use<'a, V> {
    let first = Key::new(namespace, "");
    map.range(first.clone()..)
        .take_while(move |(key, _)| key.namespace == first.namespace)
}
