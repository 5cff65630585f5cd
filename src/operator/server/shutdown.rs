//! Stopping in two steps, so that no request is lost: first clients are sent elsewhere, and only
//! then are connections closed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// For the requests under way.
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Shutdown {
    has_begun: Arc<AtomicBool>,
    closing: CancellationToken,
    pub(super) connections: TaskTracker,
}

impl Shutdown {
    /// Requests are still answered, but each is the last on its connection.
    pub fn begin(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    pub async fn finish(&self) {
        self.closing.cancel();
        self.connections.close();
        timeout(DEADLINE, self.connections.wait()).await.ok();
    }

    /// A token of the caller's own, since polling one takes its lock.
    pub(super) fn closing(&self) -> CancellationToken {
        self.closing.child_token()
    }
}
