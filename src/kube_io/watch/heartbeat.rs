//! Notices that watches are not being read, and whether that is because the process was paused. A
//! paused process has missed events, whatever its sockets say.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use tokio::time::Instant;

pub const PERIOD: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Readers compare it with their own clock, so they notice a pause before the watcher has run
/// again. The default one is neither awake nor reading until it is started.
#[derive(Clone, Default)]
pub struct Heartbeat(Arc<Signs>);

#[derive(Default)]
struct Signs {
    of_watcher: Sign,
    of_process: Sign,
}

/// A sign of life, which lasts for the longest pause.
struct Sign {
    started: Instant,
    /// In milliseconds after `started`.
    until: AtomicU64,
}

impl Default for Sign {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            until: AtomicU64::default(),
        }
    }
}

impl Sign {
    fn give(&self, now: Instant) {
        let until = (now + LONGEST_PAUSE - self.started).as_millis() as u64;
        self.until.fetch_max(until, Ordering::SeqCst);
    }

    fn lasts(&self, now: Instant) -> bool {
        now < self.started + Duration::from_millis(self.until.load(Ordering::SeqCst))
    }

    /// One that has run out stays so, until the watcher has dealt with that.
    fn renew(&self, now: Instant) -> bool {
        let lasts = self.lasts(now);
        if lasts {
            self.give(now);
        }
        lasts
    }
}

impl Heartbeat {
    /// For when no watch counts as live.
    pub fn start(&self) {
        let now = Instant::now();
        self.0.of_process.give(now);
        self.0.of_watcher.give(now);
    }

    /// False if the process has been paused since the start.
    pub fn beat(&self) -> bool {
        let now = Instant::now();
        let is_awake = self.0.of_process.renew(now);
        if is_awake {
            self.0.of_watcher.give(now);
        }
        is_awake
    }

    /// Has a thread that does nothing else vouch for the process. Without it, a runtime that is too
    /// busy to run the watcher passes for a pause.
    pub fn spawn_witness(&self) -> io::Result<()> {
        let signs = Arc::downgrade(&self.0);
        let vouch = move || {
            while let Some(signs) = signs.upgrade() {
                signs.of_process.renew(Instant::now());
                thread::sleep(PERIOD);
            }
        };
        thread::Builder::new().name("witness".into()).spawn(vouch)?;
        Ok(())
    }

    pub fn is_awake(&self, now: Instant) -> bool {
        self.0.of_process.lasts(now)
    }

    /// Whether the watcher gets to run. If so, the process is awake too.
    pub fn is_reading(&self, now: Instant) -> bool {
        self.0.of_watcher.lasts(now)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// The watcher misses its beats for 4 s, and the witness gets to run after so many of them.
    async fn stalled(witnessed_at: u64) -> Heartbeat {
        let heartbeat = Heartbeat::default();
        heartbeat.start();
        advance(Duration::from_secs(witnessed_at)).await;
        heartbeat.0.of_process.renew(Instant::now());
        advance(Duration::from_secs(4 - witnessed_at)).await;
        heartbeat
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_runtime_is_no_pause_though_nothing_is_read_meanwhile() {
        let heartbeat = stalled(2).await;
        assert!(!heartbeat.is_reading(Instant::now()));
        assert!(heartbeat.beat() && heartbeat.is_reading(Instant::now()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_witness_that_was_paused_too_does_not_hide_it() {
        let heartbeat = stalled(4).await;
        assert!(!heartbeat.beat() && !heartbeat.is_reading(Instant::now()));
    }
}
