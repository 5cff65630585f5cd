//! Fills a snapshot from manifests.

use std::borrow::Borrow;

use rayon::prelude::*;
use serde_json::Value;

use super::{Entry, Kind, NAMESPACES, RBAC, Snapshot, table::Origin};
use crate::{
    base::{
        Key, SyncState,
        json::{group_and_kind, without_nulls},
    },
    manifest::Manifest,
    rbac,
    storage::pods::has_pods,
};

fn has_label_values(kind: Kind) -> bool {
    kind.name() == "NetworkPolicy" || has_pods(kind.group(), kind.name())
}

impl Snapshot {
    /// Those of these tables that keep the manifest.
    pub fn tables_of(&self, manifest: &Manifest, kinds: &[Kind]) -> Vec<Kind> {
        let (group, name) = (manifest.group(), manifest.kind());
        let takes = |kind: &Kind| kind.takes(group, name, &manifest.key, &self.settings);
        kinds.iter().copied().filter(takes).collect()
    }

    /// Adds the roles and bindings that every cluster starts with.
    pub fn load_default_rbac(&mut self) {
        for mut object in rbac::DEFAULTS
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            let (_, name) = group_and_kind(&object);
            if let Some(kind) = RBAC.iter().find(|kind| kind.name() == name) {
                self.put(kind.read(&Key::of(&object), &mut object));
            }
        }
    }

    /// Takes the manifests to be all that exists of these kinds. Of two with one name, the later
    /// wins.
    pub fn load(&mut self, manifests: &[Manifest], kinds: &[Kind]) {
        for &kind in kinds {
            self.set_state(kind, SyncState::Live);
        }
        let entries = self.read_manifests(manifests, kinds, |kind, key, object| {
            kind.read_as(Origin::Stored, key, &without_nulls(object))
        });
        self.store(entries, manifests, kinds);
    }

    /// Stores the manifests as the API server would, if they were written to `before`.
    pub fn propose(
        &mut self,
        before: &Self,
        manifests: &[impl Borrow<Manifest> + Sync],
        kinds: &[Kind],
    ) {
        let defined = manifests.iter().filter_map(|own| own.borrow().defines());
        self.catalog = self.catalog.with(defined);
        let entries = self.read_manifests(manifests, kinds, |kind, key, object| {
            before.read_write(kind, key, object)
        });
        self.store(entries, manifests, kinds);
    }

    fn read_manifests(
        &self,
        manifests: &[impl Borrow<Manifest> + Sync],
        kinds: &[Kind],
        read: impl Fn(Kind, &Key, &Value) -> Entry + Sync,
    ) -> Vec<Entry> {
        let entries =
            manifests
                .par_iter()
                .map(Borrow::borrow)
                .flat_map_iter(|manifest: &Manifest| {
                    self.tables_of(manifest, kinds).into_iter().map(|kind| {
                        let mut entry = read(kind, &manifest.key, &manifest.value);
                        // No label is a boolean, so if this object exists at all, it has the text.
                        if entry.object.is_err() && has_label_values(kind) {
                            entry = read(kind, &manifest.key, &manifest.with_letters_as_text());
                        }
                        if let Err(cause) = &mut entry.object {
                            *cause = format!("{}: {cause}", manifest.place()).into();
                        }
                        entry
                    })
                });
        entries.collect()
    }

    fn store(&mut self, entries: Vec<Entry>, manifests: &[impl Borrow<Manifest>], kinds: &[Kind]) {
        for entry in entries {
            self.put(entry);
        }
        // Files need not name their namespaces.
        if kinds.contains(&NAMESPACES.kind()) {
            for manifest in manifests {
                self.imply(&manifest.borrow().key.namespace);
            }
        }
        self.aggregate();
    }
}
