//! Stopping in two steps, so that no request is lost: first clients are sent elsewhere, and only
//! then are connections closed.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// For the requests under way.
const DEADLINE: Duration = Duration::from_secs(5);
/// Clients are taken to have gone elsewhere once none has asked for this long.
const QUIET: Duration = Duration::from_secs(1);
/// With `DEADLINE`, it is within the 20 s that the chart allows past the delay.
const LONGEST_EXTENSION: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Shutdown {
    began: Arc<OnceLock<Instant>>,
    late_request: Arc<Notify>,
    closing: CancellationToken,
    pub(super) connections: TaskTracker,
}

impl Shutdown {
    /// Requests are still answered, but each is the last on its connection.
    pub fn begin(&self) {
        self.began.get_or_init(Instant::now);
    }

    pub fn has_begun(&self) -> bool {
        self.began.get().is_some()
    }

    /// A Service goes on sending requests to a pod for a while after it is told to stop. This waits
    /// for the delay, and somewhat longer if they still come.
    pub async fn linger(&self, delay: Duration) {
        sleep_until(*self.began.get_or_init(Instant::now) + delay).await;
        let until_quiet =
            async { while timeout(QUIET, self.late_request.notified()).await.is_ok() {} };
        timeout(delay.min(LONGEST_EXTENSION), until_quiet)
            .await
            .ok();
    }

    /// Notes a request, and says whether it came after the shutdown began.
    pub(super) fn is_late(&self) -> bool {
        let is_late = self.has_begun();
        if is_late {
            self.late_request.notify_waiters();
        }
        is_late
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

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// In whole seconds, as the delay and the time for which requests keep coming are.
    async fn lingers(delay: u64, asked_for: u64) -> u64 {
        let (start, shutdown) = (Instant::now(), Shutdown::default());
        shutdown.begin();
        let asked = shutdown.clone();
        tokio::spawn(async move {
            while start.elapsed().as_secs() < asked_for {
                asked.is_late();
                sleep(Duration::from_millis(100)).await;
            }
        });
        shutdown.linger(Duration::from_secs(delay)).await;
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn it_outlasts_a_service_that_is_slow_to_forget_it_but_not_for_good() {
        assert_eq!(
            [
                lingers(10, 2).await,
                lingers(10, 15).await,
                lingers(10, 99).await
            ],
            [11, 15, 20]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn with_no_delay_it_stops_at_once() {
        assert_eq!(lingers(0, 99).await, 0);
    }
}
