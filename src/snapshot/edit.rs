//! Changing a snapshot. An edit that changes nothing keeps every pointer, which is how readers see
//! that at once.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    Body, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, Entry, Indexes, Kind, NAMESPACES, ROLE_BINDINGS,
    ROLES, Rows, Scope, Snapshot, Table, Version, object::Object, table::Origin,
};
use crate::{
    base::{Key, SyncState, json::without_nulls},
    model::core::Namespace,
};

impl Snapshot {
    fn rows_mut(&mut self, kind: Kind) -> &mut Rows {
        let rows = Arc::make_mut(self.tables.entry(kind).or_default());
        rows.version = Version::next();
        rows
    }

    pub fn set_state(&mut self, kind: Kind, state: SyncState) {
        if *self.state(kind) != state {
            let rows = self.rows_mut(kind);
            rows.state = state;
            rows.state_changes += 1;
        }
    }

    /// Records how the fetch of a part of the table went.
    pub fn set_state_in(&mut self, kind: Kind, scope: &Scope, state: SyncState) {
        match kind.narrow(scope) {
            Scope::All => self.set_state(kind, state),
            Scope::Cluster => {}
            Scope::Namespace(name) => _ = self.rows_mut(kind).namespaces.insert(name, state),
        }
    }

    /// The snapshot as it will be if every relist that is under way finds nothing new.
    pub fn assuming_relisted(&self) -> Self {
        let mut assumed = self.clone();
        for (&kind, rows) in &self.tables {
            if rows.state == SyncState::Relisting {
                assumed.set_state(kind, SyncState::Live);
            }
        }
        assumed
    }

    /// The snapshot as it would be if its unreadable objects did not exist.
    pub fn without_unreadable(&self) -> Self {
        let mut readable = self.clone();
        for (&kind, rows) in &self.tables {
            if !rows.unreadable.is_empty() {
                readable.rows_mut(kind).unreadable.clear();
            }
        }
        readable
    }

    pub fn put(&mut self, Entry { kind, key, object }: Entry) {
        let stored = self.rows(kind);
        match object {
            Ok(None) => self.remove(kind, &key),
            Ok(Some(object)) if stored.objects.get(&key) == Some(&object) => {}
            Err(cause) if stored.unreadable.get(&key) == Some(&cause) => {}
            Ok(Some(object)) => {
                self.reindex(kind, &key, Some(&object));
                let rows = self.rows_mut(kind);
                rows.unreadable.remove(&key);
                rows.objects.insert(key, object);
            }
            Err(cause) => {
                self.remove(kind, &key);
                self.rows_mut(kind).unreadable.insert(key, cause);
            }
        }
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) {
        if self.contains(kind, key) {
            self.reindex(kind, key, None);
            let rows = self.rows_mut(kind);
            rows.objects.remove(key);
            rows.unreadable.remove(key);
        }
    }

    fn reindex(&mut self, kind: Kind, key: &Key, object: Option<&Object>) {
        self.rows_mut(kind).indexes = Indexes::default();
        if kind == ROLES.kind() || kind == CLUSTER_ROLES.kind() {
            self.rbac.set_role(key, object.and_then(Object::shared));
        } else if kind == ROLE_BINDINGS.kind() || kind == CLUSTER_ROLE_BINDINGS.kind() {
            self.rbac.set_binding(key, object.and_then(Object::shared));
        }
    }

    fn insert<T: Body>(&mut self, table: &'static Table<T>, key: Key, body: Arc<T>) {
        self.put(Entry {
            kind: table.kind(),
            key,
            object: Ok(Some(Object::new(body))),
        });
    }

    /// Makes these tables hold exactly these entries, which finds the deletes that a watch missed.
    pub fn replace(&mut self, kinds: &[Kind], entries: Vec<Entry>) {
        for &kind in kinds {
            let own = entries.iter().filter(|entry| entry.kind == kind);
            let listed: BTreeSet<&Key> = own.map(|entry| &entry.key).collect();
            let gone: Vec<Key> = self
                .keys(kind)
                .filter(|key| !listed.contains(key))
                .cloned()
                .collect();
            for key in gone {
                self.remove(kind, &key);
            }
        }
        for entry in entries {
            self.put(entry);
        }
    }

    /// The entry, with the stored object in place of an equal one, so that a relist does not double
    /// memory.
    pub fn deduplicate(&self, mut entry: Entry) -> Entry {
        if let Ok(Some(object)) = &mut entry.object
            && let Some(stored) = self.rows(entry.kind).objects.get(&entry.key)
            && stored == object
        {
            *object = stored.clone();
        }
        entry
    }

    /// Reads an object as the API server would store it, if it were written to this snapshot.
    pub fn read_write(&self, kind: Kind, key: &Key, object: &Value) -> Entry {
        let stored = self.rows(kind).objects.get(key);
        kind.read_as(Origin::Write(stored), key, &without_nulls(object))
    }

    /// Makes sure that the namespace exists.
    pub fn imply(&mut self, namespace: &str) {
        let key = Key::cluster(namespace);
        if !namespace.is_empty() && !self.contains(NAMESPACES.kind(), &key) {
            self.insert(&NAMESPACES, key, Arc::new(Namespace::implied(namespace)));
        }
    }

    /// Fills in aggregated ClusterRoles, as the controller manager would.
    pub fn aggregate(&mut self) {
        for role in self.rbac.aggregate() {
            self.insert(&CLUSTER_ROLES, role.key.clone(), role);
        }
    }
}
