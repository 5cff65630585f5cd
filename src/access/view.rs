//! The latest local RBAC, and whether it can be trusted.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use parking_lot::RwLock;
use tokio::time::Instant;

use crate::{kube_io::watch::Heartbeat, rbac::Rbac};

/// An RBAC generation that may be missing, and that threads share.
#[derive(Default)]
pub struct Generation(AtomicU64);

impl Generation {
    /// Generations start at 1.
    const NONE: u64 = 0;

    pub fn new(generation: Option<u64>) -> Self {
        Self(AtomicU64::new(generation.unwrap_or(Self::NONE)))
    }

    pub fn get(&self) -> Option<u64> {
        let generation = self.0.load(Ordering::SeqCst);
        (generation != Self::NONE).then_some(generation)
    }

    pub fn set(&self, generation: Option<u64>) {
        self.0
            .store(generation.unwrap_or(Self::NONE), Ordering::SeqCst);
    }

    /// Never lowers it, and never brings a missing one back.
    pub fn advance(&self, generation: u64) {
        let raise = |current| (current != Self::NONE && current < generation).then_some(generation);
        self.0
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, raise)
            .ok();
    }
}

/// The default one is never trusted, so a cache on it asks the server every time.
#[derive(Default)]
pub struct RbacView {
    latest: RwLock<Arc<Rbac>>,
    /// That of `latest`, while the RBAC watches are live. It lets a hit skip the lock.
    live_generation: Generation,
    heartbeat: Heartbeat,
}

impl RbacView {
    pub fn new(heartbeat: Heartbeat) -> Self {
        Self {
            heartbeat,
            ..Self::default()
        }
    }

    /// `live` says that all four watches are.
    pub fn publish(&self, rbac: &Rbac, live: bool) {
        let generation = live.then(|| rbac.generation());
        if generation.is_some() && generation == self.live_generation.get() {
            return;
        }
        let mut latest = self.latest.write();
        self.live_generation.set(generation);
        let outdated = std::mem::replace(&mut *latest, Arc::new(rbac.clone()));
        // Freeing what a relist replaced can take a while, and readers must not wait for that.
        drop(latest);
        drop(outdated);
    }

    pub(super) fn trusted_generation(&self, now: Instant) -> Option<u64> {
        // In this order: after a pause the watches are marked down before the heartbeat resumes.
        if self.heartbeat.is_reading(now) {
            self.live_generation.get()
        } else {
            None
        }
    }

    pub fn trusted(&self) -> Option<Arc<Rbac>> {
        let latest = self.latest.read();
        self.trusted_generation(Instant::now())?;
        Some(latest.clone())
    }

    /// A quick look, whether it is trusted or not. A writer waits meanwhile.
    pub(super) fn with_latest<T>(&self, read: impl FnOnce(&Rbac) -> T) -> T {
        read(&self.latest.read())
    }
}
