//! Objects that are read one by one: stored versions, params and a pod's ServiceAccount. Which of
//! them matter shows only as the writes are judged, so a miss is noted, and the caller tries again.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    base::{Gap, Key},
    manifest::Manifest,
    policy::admission::vap::Lookup,
    storage::{plugins, pods},
};

pub struct Reads {
    found: BTreeMap<Lookup, Result<Vec<Value>, Gap>>,
    missed: Mutex<BTreeSet<Lookup>>,
}

pub(super) fn lookup(api_version: &str, kind: &str, key: Key) -> Lookup {
    Lookup {
        api_version: api_version.into(),
        kind: kind.into(),
        key,
    }
}

pub(super) fn lookup_of(manifest: &Manifest) -> Lookup {
    lookup(
        manifest.api_version(),
        manifest.kind(),
        manifest.key.clone(),
    )
}

pub(super) fn account_of(pod: &Value, namespace: &str) -> Lookup {
    lookup(
        "v1",
        "ServiceAccount",
        Key::new(namespace, plugins::account_of(pod)),
    )
}

impl Reads {
    /// With the stored version of each manifest, in order. The accounts of their pods count as missed.
    pub fn new(manifests: &[Manifest], stored: Vec<Result<Option<Value>, Gap>>) -> Self {
        let found = manifests
            .iter()
            .zip(stored)
            .filter(|(own, _)| !own.key.name.is_empty());
        let accounts = manifests.iter().filter_map(|own| {
            let pod = pods::template(&own.value).or((own.kind() == "Pod").then_some(&own.value))?;
            Some(account_of(pod, &own.key.namespace))
        });
        Self {
            missed: Mutex::new(accounts.collect()),
            found: found
                .map(|(own, stored)| (lookup_of(own), stored.map(Vec::from_iter)))
                .collect(),
        }
    }

    pub(super) fn get(&self, lookup: &Lookup) -> Result<Vec<Value>, Gap> {
        self.found.get(lookup).cloned().unwrap_or_else(|| {
            self.missed.lock().insert(lookup.clone());
            Err(Gap::new(format_args!(
                "{} {} was not read",
                lookup.kind, lookup.key
            )))
        })
    }

    pub fn has_missed(&self) -> bool {
        !self.missed.lock().is_empty()
    }

    pub fn take_missed(&mut self) -> BTreeSet<Lookup> {
        std::mem::take(self.missed.get_mut())
    }

    pub fn insert(&mut self, lookup: Lookup, found: Result<Vec<Value>, Gap>) {
        self.found.insert(lookup, found);
    }
}
