//! Sends reviews in lanes, under a rate limit and a deadline.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{Error, Metrics};
use crate::{
    base::rate::RateLimiter,
    kube_io::Failure,
    rbac::{Decision, Question},
};

const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);
/// No attempt starts later than this after the first.
const RETRY_WINDOW: Duration = Duration::from_secs(5);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_factor(3.0)
    .without_max_times();
const MAX_WAITING_CALLERS: usize = 512;

/// Each lane has only a few reviews in line for the rate limit, so a long queue in one cannot hold
/// up another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    /// Somebody is waiting for the answer.
    Caller,
    /// A published answer has changed.
    Change,
    /// First checks, and refreshes.
    Bulk,
}

/// Where decisions come from. Tests of races put a scripted server here.
pub trait Authorizer: Send + Sync + 'static {
    fn review<'a>(&'a self, question: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>>;
}

pub struct Reviewer {
    authorizer: Box<dyn Authorizer>,
    limiter: RateLimiter,
    /// The places in each `Lane`.
    lanes: [Arc<Semaphore>; 3],
    waiting_callers: Semaphore,
    pub metrics: Metrics,
}

impl Reviewer {
    pub fn new(authorizer: impl Authorizer, per_second: u32, metrics: Metrics) -> Self {
        Self {
            authorizer: Box::new(authorizer),
            limiter: RateLimiter::new(per_second, per_second / 10),
            lanes: [16, 8, 4].map(|places| Arc::new(Semaphore::new(places))),
            waiting_callers: Semaphore::new(MAX_WAITING_CALLERS),
            metrics,
        }
    }

    /// A place in the lane, to be held for the length of one review.
    pub async fn admit(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Error> {
        let place = self.lanes[lane as usize].clone().acquire_owned();
        let place = match lane {
            Lane::Caller => {
                let _waiting = self
                    .waiting_callers
                    .try_acquire()
                    .map_err(|_| Error::Overloaded)?;
                timeout(RETRY_WINDOW, place)
                    .await
                    .map_err(|_| Error::Overloaded)?
            }
            Lane::Change | Lane::Bulk => place.await,
        };
        place.map_err(|_| Error::Overloaded)
    }

    pub async fn review(&self, question: &Question) -> Result<Decision, Error> {
        self.limiter.wait().await;
        let last_start = Instant::now() + RETRY_WINDOW;
        let mut waits = BACKOFF.build();
        loop {
            let failure = match self.attempt(question).await {
                Ok(decision) => return Ok(decision),
                Err(failure) => failure,
            };
            self.metrics.failed(&failure);
            let wait = least_wait_after(&failure)?.max(waits.next().unwrap_or(RETRY_WINDOW));
            if Instant::now() + wait > last_start {
                return Err(Error::Unavailable(failure.to_string()));
            }
            sleep(wait).await;
            self.limiter.wait().await;
        }
    }

    async fn attempt(&self, question: &Question) -> Result<Decision, Failure> {
        let _timer = self.metrics.duration.start_timer();
        let reply = timeout(ATTEMPT_DEADLINE, self.authorizer.review(question)).await;
        reply.map_err(|_| Failure::unreachable("it timed out"))?
    }
}

/// How long the server asks us to wait. An error if trying again cannot help.
fn least_wait_after(failure: &Failure) -> Result<Duration, Error> {
    let Failure::Answered(status) = failure else {
        return Ok(Duration::ZERO);
    };
    match status.code {
        408 | 429 | 500.. => {
            let seconds = status
                .details
                .as_ref()
                .map_or(0, |details| details.retry_after_seconds);
            Ok(Duration::from_secs(seconds.into()))
        }
        400 | 422 => Err(Error::Invalid(failure.to_string())),
        _ => Err(Error::Refused(failure.to_string())),
    }
}
