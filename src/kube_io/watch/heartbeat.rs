//! Notices that the process was paused, and so has missed events whatever its sockets say.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;

const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Readers compare it with their own clock, so they notice a pause before the watcher has run
/// again.
#[derive(Clone)]
pub struct Heartbeat {
    started: Instant,
    /// In milliseconds after `started`.
    awake_until: Arc<AtomicU64>,
}

impl Default for Heartbeat {
    /// Not awake until its first beat.
    fn default() -> Self {
        Self {
            started: Instant::now(),
            awake_until: Arc::default(),
        }
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        self.awake_until.store(
            (self.started.elapsed() + LONGEST_PAUSE).as_millis() as u64,
            Ordering::SeqCst,
        );
    }

    pub fn is_awake(&self, now: Instant) -> bool {
        now < self.started + Duration::from_millis(self.awake_until.load(Ordering::SeqCst))
    }
}
