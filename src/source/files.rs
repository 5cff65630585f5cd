//! A snapshot of the world that a set of manifests describes.

use rayon::prelude::*;
use serde_json::Value;

use crate::{
    base::Key,
    catalog::Catalog,
    manifest::Manifest,
    snapshot::{Kind, Object, Settings, Snapshot, SyncState, Unreadable},
};

impl Snapshot {
    /// A world with every product installed and no objects, or only the RBAC that every cluster starts with.
    pub fn offline(settings: Settings, default_rbac: bool) -> Self {
        let mut snapshot = Self::new(settings.clone());
        snapshot.catalog = Catalog::built_in();
        snapshot.edit(|edit| {
            Kind::ALL.iter().for_each(|&kind| edit.set_state(kind, SyncState::Live));
            let rows = crate::rbac::DEFAULTS.lines().filter(|_| default_rbac);
            for mut object in rows.filter_map(|row| serde_json::from_str::<Value>(row).ok()) {
                let key = Key::of(&object);
                let name = object["kind"].as_str().unwrap_or_default();
                if let Some(kind) = Kind::of(crate::rbac::GROUP, name, &key, &settings) {
                    edit.put(kind, &key, Some(kind.read(&key, &mut object)));
                }
            }
        });
        snapshot
    }

    /// Adds those of the manifests that are of these kinds. Of two with one name, the later wins.
    pub fn load(&mut self, manifests: &mut [Manifest], kinds: &[Kind]) {
        let read: Vec<_> = manifests.par_iter_mut().map(|manifest| manifest.read(&self.settings, kinds)).collect();
        self.edit(|edit| {
            for (manifest, read) in manifests.iter().zip(read) {
                if let Some((kind, object)) = read {
                    edit.put(kind, &manifest.key, Some(object));
                }
                if kinds.contains(&Kind::Namespace) {
                    edit.imply(&manifest.key.namespace);
                }
            }
            edit.aggregate();
        });
    }

    /// The world as it would be with these manifests written over `self`, judged as writes to `before`.
    pub fn proposing(&self, before: &Self, manifests: &mut [Manifest]) -> Self {
        let mut after = self.clone();
        after.catalog = self.catalog.with(manifests.iter().filter_map(Manifest::defines));
        after.edit(|edit| {
            for manifest in manifests {
                if let Some((kind, object)) = manifest.read(&self.settings, Kind::INPUTS) {
                    edit.propose(before, kind, &manifest.key, object);
                }
                edit.imply(&manifest.key.namespace);
            }
            edit.aggregate();
        });
        after
    }
}

impl Manifest {
    fn read(&mut self, settings: &Settings, kinds: &[Kind]) -> Option<(Kind, Object)> {
        let kind = Kind::of(self.group(), self.kind(), &self.key, settings).filter(|kind| kinds.contains(kind))?;
        let object = kind.read(&self.key, &mut self.value);
        Some(match object.get::<Unreadable>() {
            Some(cause) => (kind, Object::new(Unreadable(format!("{}: {cause}", self.place())))),
            None => (kind, object),
        })
    }
}

#[cfg(test)]
impl Snapshot {
    /// The world of a test.
    pub fn from_yaml(text: &str) -> Self {
        let mut input = crate::manifest::Files::of_text(text);
        let mut snapshot = Self::offline(Settings::default(), true);
        snapshot.load(&mut input.manifests, Kind::ALL);
        snapshot
    }
}
