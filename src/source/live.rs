//! The latest snapshot of a watched cluster, shared between those who fill it and those who read it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::snapshot::{Edit, Kind, Snapshot};

/// A process that was paused for longer than this has missed events, whatever its sockets say.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct LiveSnapshot(Arc<Shared>);

struct Shared {
    latest: watch::Sender<Arc<Snapshot>>,
    editing: Mutex<()>,
    /// The RBAC generation, or 0 while an RBAC watch is down. It lets a cache hit skip the snapshot.
    rbac_generation: AtomicU64,
    started: Instant,
    /// In milliseconds after `started`.
    awake_until: AtomicU64,
}

impl LiveSnapshot {
    /// Nothing in it is trusted to be current until a watcher runs on it.
    pub fn new(snapshot: Snapshot) -> Self {
        Self(Arc::new(Shared {
            latest: watch::Sender::new(Arc::new(snapshot)),
            editing: Mutex::new(()),
            rbac_generation: AtomicU64::new(0),
            started: Instant::now(),
            awake_until: AtomicU64::new(0),
        }))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.latest.borrow().clone()
    }

    /// A quick look at the latest snapshot. Writers wait meanwhile.
    pub fn with_snapshot<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        read(&self.0.latest.borrow())
    }

    /// The latest snapshot, if these kinds are neither half-synced nor cut off.
    pub fn current(&self, kinds: &[Kind]) -> Option<Arc<Snapshot>> {
        self.is_awake(Instant::now()).then(|| self.snapshot()).filter(|snapshot| !snapshot.is_syncing(kinds))
    }

    /// Waits until [`current`](Self::current) has a snapshot.
    pub async fn synced(&self, kinds: &[Kind]) -> Arc<Snapshot> {
        let mut changes = self.subscribe();
        loop {
            if let Some(snapshot) = self.current(kinds) {
                return snapshot;
            }
            // The sender lives in `self`, so this cannot fail.
            changes.changed().await.ok();
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.latest.subscribe()
    }

    pub fn edit(&self, change: impl FnOnce(&mut Edit<'_>)) {
        let _one_at_a_time = self.0.editing.lock();
        let mut snapshot = Snapshot::clone(&self.snapshot());
        if snapshot.edit(change) {
            let generation = if snapshot.is_live(Kind::RBAC) { snapshot.rbac.generation() } else { 0 };
            // Stored first, so that no reader who saw the new snapshot can pass a stamp of the old one.
            self.0.rbac_generation.store(generation, Ordering::SeqCst);
            self.0.latest.send_replace(Arc::new(snapshot));
        }
    }

    /// `None` while local RBAC cannot be trusted.
    pub fn rbac_generation(&self, now: Instant) -> Option<u64> {
        let awake = self.is_awake(now);
        Some(self.0.rbac_generation.load(Ordering::SeqCst)).filter(|&generation| awake && generation != 0)
    }

    pub fn is_awake(&self, now: Instant) -> bool {
        now < self.0.started + Duration::from_millis(self.0.awake_until.load(Ordering::SeqCst))
    }

    pub fn stay_awake(&self) {
        self.0.awake_until.store((self.0.started.elapsed() + LONGEST_PAUSE).as_millis() as u64, Ordering::SeqCst);
    }
}
