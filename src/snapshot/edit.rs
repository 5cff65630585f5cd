//! Changing a snapshot while keeping its indexes true.

use std::{collections::BTreeSet, sync::Arc};

use super::{Kind, Object, Snapshot, SyncState};
use crate::{
    base::{Key, Name},
    model::{core::Namespace, istio::PeerAuthentication},
    policy::mesh::{self, Resolver},
};

/// A batch of changes. The mesh index is brought up to date once, when the batch ends.
pub struct Edit<'a> {
    snapshot: &'a mut Snapshot,
    changed: bool,
    affected: BTreeSet<Name>,
    affects_all: bool,
}

impl Snapshot {
    /// Returns whether anything changed.
    pub fn edit(&mut self, change: impl FnOnce(&mut Edit<'_>)) -> bool {
        let mut edit = Edit { snapshot: self, changed: false, affected: BTreeSet::new(), affects_all: false };
        change(&mut edit);
        let Edit { changed, mut affected, affects_all, .. } = edit;
        if affects_all || (!affected.is_empty() && affected.contains(mesh::root_namespace(self))) {
            affected.extend(self.namespaces().map(|namespace| namespace.name.clone()));
        }
        if !affected.is_empty() {
            self.resolve_mesh(affected);
        }
        changed
    }

    fn resolve_mesh(&mut self, namespaces: BTreeSet<Name>) {
        let mut index = self.mesh.clone();
        let resolver = Resolver::new(self);
        for name in namespaces {
            match self.namespace(&name).map(|namespace| resolver.resolve(namespace)) {
                // An equal resolution keeps its pointer, which is how readers see that it did not change.
                Some(resolved) if index.get(&name).is_some_and(|old| **old == resolved) => None,
                Some(resolved) => index.insert(name, Arc::new(resolved)),
                None => index.remove(&name),
            };
        }
        self.mesh = index;
    }
}

impl Edit<'_> {
    pub fn set_state(&mut self, kind: Kind, source: SyncState) {
        let old = &mut self.snapshot.tables[kind as usize].source;
        if *old != source {
            *old = source;
            self.changed = true;
            self.affects_all |= Kind::MTLS.contains(&kind);
        }
    }

    pub fn set_catalog(&mut self, catalog: Arc<super::Catalog>) {
        self.changed |= self.snapshot.catalog != catalog;
        self.snapshot.catalog = catalog;
    }

    /// Stores an object, or deletes it.
    pub fn put(&mut self, kind: Kind, key: &Key, object: Option<Object>) {
        let Snapshot { tables, rbac, .. } = &mut *self.snapshot;
        let objects = &mut tables[kind as usize].objects;
        if objects.get(key) == object.as_ref() {
            return;
        }
        self.changed = true;
        match kind {
            Kind::Role | Kind::ClusterRole => rbac.set_role(key, object.as_ref().and_then(Object::shared)),
            Kind::RoleBinding | Kind::ClusterRoleBinding => {
                rbac.set_binding(key, object.as_ref().and_then(Object::shared))
            }
            Kind::Namespace => drop(self.affected.insert(key.name.clone())),
            Kind::PeerAuthentication => drop(self.affected.insert(key.namespace.clone())),
            Kind::MeshConfig => self.affects_all = true,
            _ => {}
        }
        match object {
            Some(object) => objects.insert(key.clone(), object),
            None => objects.remove(key),
        };
    }

    /// Makes the kind hold exactly these objects, which finds the deletes that a watch missed.
    pub fn replace(&mut self, kind: Kind, objects: Vec<(Key, Object)>) {
        let listed: BTreeSet<&Key> = objects.iter().map(|(key, _)| key).collect();
        let known = self.snapshot.objects(kind).clone();
        for key in known.keys().filter(|key| !listed.contains(key)) {
            self.put(kind, key, None);
        }
        for (key, object) in objects {
            self.put(kind, &key, Some(object));
        }
    }

    /// Stores an object as a write to `before` would leave it: the server keeps or sets its creation time.
    pub fn propose(&mut self, before: &Snapshot, kind: Kind, key: &Key, mut object: Object) {
        if let Some(policy) = object.get::<PeerAuthentication>() {
            let created = before.get::<PeerAuthentication>(kind, key).map_or(i64::MAX, |old| old.created);
            object = Object::new(PeerAuthentication { created, ..policy.clone() });
        }
        self.put(kind, key, Some(object));
    }

    /// Makes sure that the namespace exists.
    pub fn imply(&mut self, namespace: &str) {
        let key = Key::cluster(namespace);
        if !namespace.is_empty() && !self.snapshot.objects(Kind::Namespace).contains_key(&key) {
            self.put(Kind::Namespace, &key, Some(Object::new(Namespace::implied(namespace))));
        }
    }

    /// Fills in aggregated ClusterRoles, as the controller manager would.
    pub fn aggregate(&mut self) {
        for role in self.snapshot.rbac.aggregate() {
            self.put(Kind::ClusterRole, &role.key, Some(Object::new(crate::rbac::Role::clone(&role))));
        }
    }
}
