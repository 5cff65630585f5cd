//! Which object a manifest or an inventory's entry is. There can be hundreds of thousands, so those
//! of one kind and namespace share all but their names.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::base::{Key, Name, split_api_version};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub class: Arc<Class>,
    pub name: Box<str>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub api_version: Name,
    pub kind: Name,
    pub namespace: Name,
}

impl Class {
    pub fn group(&self) -> &str {
        split_api_version(&self.api_version).0
    }
}

impl Id {
    pub fn new(api_version: &str, kind: &str, key: Key) -> Self {
        Self {
            name: key.name.as_str().into(),
            class: Arc::new(Class {
                api_version: api_version.into(),
                kind: kind.into(),
                namespace: key.namespace,
            }),
        }
    }

    pub fn of(manifest: &Value) -> Self {
        let text = |field| manifest[field].as_str().unwrap_or_default();
        Self::new(text("apiVersion"), text("kind"), Key::of(manifest))
    }

    pub fn key(&self) -> Key {
        Key::new(self.class.namespace.clone(), &*self.name)
    }
}

/// Has them share their classes, and returns how many of those there are.
pub fn share<'a>(ids: impl Iterator<Item = &'a mut Id>) -> usize {
    let mut classes = BTreeSet::new();
    for id in ids {
        match classes.get(&id.class) {
            Some(shared) => id.class = Arc::clone(shared),
            None => _ = classes.insert(id.class.clone()),
        }
    }
    classes.len()
}
