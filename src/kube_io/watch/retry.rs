//! When a watch that keeps failing is given up on, and when it is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

use super::reflector::WATCH_DEADLINE;

/// A server that is starting refuses all sorts of things, so a refusal is believed only once it has
/// lasted.
const REFUSAL_GRACE: Duration = Duration::from_secs(8);
/// During a grace the kind is syncing, which holds up those who read it, so it is tried often.
const LONGEST_WAIT_IN_GRACE: Duration = Duration::from_millis(500);
pub const LONGEST_WAIT: Duration = Duration::from_secs(4);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(LONGEST_WAIT)
    .without_max_times();

#[derive(Clone, Copy)]
pub enum Cause {
    /// The server answered with an error.
    Refused,
    /// It gave no answer, though other watches are live.
    SilentAlone,
    /// Nothing answers. That says nothing about this kind, however long it lasts.
    ServerAway,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Unsuspected,
    Suspected { since: Instant },
    Failed,
}

pub struct Retry {
    health: Health,
    waits: ExponentialBackoff,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            health: Health::Unsuspected,
            waits: BACKOFF.build(),
        }
    }
}

impl Retry {
    pub fn failed(&mut self, cause: Cause, now: Instant) -> Health {
        let grace = match cause {
            Cause::Refused => Some(REFUSAL_GRACE),
            Cause::SilentAlone => Some(WATCH_DEADLINE),
            Cause::ServerAway => None,
        };
        self.health = match (grace, self.health) {
            (None, _) => Health::Unsuspected,
            (Some(_), Health::Unsuspected) => Health::Suspected { since: now },
            (Some(grace), Health::Suspected { since }) if now >= since + grace => Health::Failed,
            (Some(_), health) => health,
        };
        self.health
    }

    pub fn next_wait(&mut self) -> Duration {
        let wait = self.waits.next().unwrap_or(LONGEST_WAIT);
        match self.health {
            Health::Suspected { .. } => wait.min(LONGEST_WAIT_IN_GRACE),
            Health::Unsuspected | Health::Failed => wait,
        }
    }
}
