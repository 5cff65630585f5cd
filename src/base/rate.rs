//! A rate limit that serves waiters in order of arrival, which the fairness between lanes rests on.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

pub struct RateLimiter {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    burst: Duration,
    next: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        let interval = Duration::from_secs(1) / per_second.max(1);
        Self {
            interval,
            burst: interval * burst.saturating_sub(1),
            next: Mutex::new(Instant::now()),
        }
    }

    pub async fn wait(&self) {
        self.wait_at_most(Duration::MAX).await;
    }

    /// False at once, with no turn taken, if the wait would be longer.
    pub async fn wait_at_most(&self, patience: Duration) -> bool {
        let now = Instant::now();
        let wait = {
            let mut next = self.next.lock();
            let wait = next
                .saturating_duration_since(now)
                .saturating_sub(self.burst);
            if wait > patience {
                return false;
            }
            *next = now.max(*next) + self.interval;
            wait
        };
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_the_burst_waiters_pass_at_the_steady_rate() {
        let (limiter, started) = (RateLimiter::new(10, 3), Instant::now());
        let mut passed = Vec::new();
        for _ in 0..5 {
            limiter.wait().await;
            passed.push(started.elapsed().as_millis());
        }
        assert_eq!(passed, [0, 0, 0, 100, 200]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_impatient_waiter_takes_no_turn() {
        let (limiter, started) = (RateLimiter::new(1, 1), Instant::now());
        limiter.wait().await;
        assert!(!limiter.wait_at_most(Duration::from_millis(500)).await);
        limiter.wait().await;
        assert_eq!(started.elapsed(), Duration::from_secs(1));
    }
}
