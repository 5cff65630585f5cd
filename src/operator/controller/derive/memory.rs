//! What one pass over the sources leaves for the next.

use std::collections::HashMap;

use serde_json::json;
use tokio::time::Instant;

use super::RETRY;
use crate::{
    base::{Key, Name, json::digest},
    crd::status::Published,
    policy::executor::derived::Derived,
};

#[derive(Default)]
pub struct Memory {
    /// Of each spec, which takes far longer to make than to tell that it is the same.
    digests: HashMap<Key, (Derived, u64)>,
    /// Until the watch shows a write, or a failed one is due again.
    tried: HashMap<Key, Tried>,
}

/// What is written, and over which generation of which object.
#[derive(PartialEq)]
pub struct Attempt {
    /// `None` for a delete.
    digest: Option<u64>,
    over: Option<(Name, i64)>,
}

struct Tried {
    attempt: Attempt,
    at: Instant,
    failure: Option<String>,
}

impl Attempt {
    pub fn new(digest: Option<u64>, over: Option<&Published>) -> Self {
        let over = over.map(|own| (own.uid.clone(), own.generation));
        Self { digest, over }
    }

    pub fn is_create(&self) -> bool {
        self.over.is_none()
    }
}

impl Memory {
    pub fn digest(&mut self, key: &Key, derived: &Derived) -> u64 {
        let digest = match self.digests.get(key) {
            Some((known, digest)) if known == derived => *digest,
            _ => digest(&json!(derived.spec())),
        };
        // The latest is kept even if it is equal, since it shares its objects with the snapshot.
        self.digests.insert(key.clone(), (derived.clone(), digest));
        digest
    }

    pub fn is_due(&self, key: &Key, attempt: &Attempt, now: Instant) -> bool {
        let tried = self.tried.get(key);
        tried.is_none_or(|own| own.attempt != *attempt || now >= own.at + RETRY)
    }

    /// Of the last write of this Executor.
    pub fn failure(&self, key: &Key) -> Option<&String> {
        self.tried.get(key)?.failure.as_ref()
    }

    pub fn note(&mut self, key: Key, attempt: Attempt, failure: Option<String>, at: Instant) {
        let tried = Tried {
            attempt,
            at,
            failure,
        };
        self.tried.insert(key, tried);
    }

    pub fn note_current(&mut self, key: &Key) {
        self.tried.remove(key);
    }

    pub fn retain(&mut self, matters: impl Fn(&Key) -> bool) {
        self.digests.retain(|key, _| matters(key));
        self.tried.retain(|key, _| matters(key));
    }
}
