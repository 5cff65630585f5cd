//! Manifests, handed out as a cluster would hand out its objects.

use std::{collections::HashMap, sync::OnceLock};

use serde_json::Value;

use crate::{
    base::{Key, Name},
    catalog::Resource,
    manifest::Manifest,
};

pub struct Objects {
    /// Never freed: the process is about to end, and freeing a large dump node by node would take a
    /// while.
    pub manifests: &'static [Manifest],
    /// By group, kind and key. Most commands never ask.
    index: OnceLock<HashMap<(Name, Name, Key), &'static Manifest>>,
}

impl Objects {
    pub fn new(manifests: Vec<Manifest>) -> Self {
        Self {
            manifests: manifests.leak(),
            index: OnceLock::new(),
        }
    }

    pub fn get(&self, resource: &Resource, key: &Key) -> Option<Value> {
        let index = self.index.get_or_init(|| {
            let identity = |manifest: &Manifest| {
                (
                    manifest.group().into(),
                    manifest.kind().into(),
                    manifest.key.clone(),
                )
            };
            self.manifests
                .iter()
                .map(|manifest| (identity(manifest), manifest))
                .collect()
        });
        let manifest = index.get(&(resource.group.clone(), resource.kind.clone(), key.clone()))?;
        Some(manifest.placed())
    }

    pub fn list(&self, resource: &Resource, namespace: &str) -> Vec<Value> {
        let listed = self.manifests.iter().filter(|manifest| {
            manifest.kind() == resource.kind
                && manifest.group() == resource.group
                && manifest.key.namespace == namespace
        });
        listed.map(Manifest::placed).collect()
    }
}
