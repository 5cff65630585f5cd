//! The SubjectAccessReview cache. The API server is the authority; local RBAC says when to ask it
//! again.
//!
//! # Why no answer is stale
//!
//! The claim: an answer is served from the cache only if, at some moment during the call, local
//! RBAC was trusted and gave the same verdict, through the same binding, as it gave before that
//! answer's review was sent.
//!
//! 1. **Trust.** [`RbacView`] is trusted while all four RBAC watches are live and the heartbeat
//!    shows that the process has not been paused. A watch is live from the moment that it opens on
//!    a fresh list, until it errs, ends early or outlives its deadline. Without trust nothing is
//!    read from the cache, and nothing new in it can hold.
//! 2. **Stamps.** Every change to RBAC raises its generation, and stamps with it each subject whose
//!    grants change. An [`Answer`] remembers the binding that allowed it locally, if any, and the
//!    generation of that verdict, both taken *before* the review is sent.
//! 3. **Readers check; nobody invalidates.** An answer holds if none of its user's subjects has a
//!    later stamp, or else if local RBAC, asked again, gives the same verdict. Every read makes
//!    that check, so there is no invalidation for an insert to race with, and the front table needs
//!    no upkeep.
//! 4. **Flights.** A caller that waited for a review, its own or another's, makes the same check
//!    when the reply arrives, and asks again if it fails. So a reply from before an event reaches
//!    nobody after it.
//! 5. **Lag.** The server's authorizer has caches of its own, so its reply may be older than our
//!    RBAC. Such a reply disagrees with the local verdict, and lives only briefly; see [`dispute`].
//!    A grant that came and went during the flight leaves that verdict as it was, but not the
//!    stamp, and such a reply never holds.
//! 6. **Statuses.** An [`Evaluation`] ends in a [`ReadSet`] with the generation that the logic saw.
//!    The operator files it under its topics, and only then checks it against the latest
//!    generation, so no event falls between the two.
//!
//! What is left is the latency of the watch, and other authorizers, which only a TTL bounds.
//! `docs/cache.md` has the figures, and `make mutants` removes each mechanism in turn to show that
//! a test notices.

mod answer;
mod answers;
mod cache;
mod dispute;
mod embed;
mod evaluate;
mod front;
mod metrics;
mod reviewer;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod view;
pub mod wire;

use std::time::Duration;

pub use answer::Answer;
pub use cache::{Age, Cache};
pub use embed::AccessCache;
pub use evaluate::{Evaluation, ReadSet};
pub use metrics::Metrics;
pub use reviewer::Lane;
pub use server::{Asking, Server};
pub use view::RbacView;

/// The settings of an [`AccessCache`]. Start from `Options::default()`, and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How long an allow is used. It bounds staleness only for changes that RBAC cannot show. More
    /// than a year counts as a year.
    pub allow_ttl: Duration,
    /// How long any other decision is used.
    pub deny_ttl: Duration,
    /// The most memory that decisions may take, in bytes. One counts for about 1,000, or about 300
    /// beside another that differs only in its verb.
    pub capacity_bytes: u64,
    /// The most reviews a second that are sent to the API server.
    pub reviews_per_second: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            allow_ttl: Duration::from_secs(120),
            deny_ttl: Duration::from_secs(300),
            capacity_bytes: 256 << 20,
            reviews_per_second: 500,
        }
    }
}

/// Why there is no decision. Errors are never cached.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No client could be built from the configuration. Retrying does not help.
    #[error("cannot set up a client: {0}")]
    Setup(String),
    /// The API server refused the review itself, most often for want of the right to create one.
    #[error("the API server refused the review: {0}")]
    Refused(String),
    /// The API server found the question malformed. Retrying does not help.
    #[error("{0}")]
    Invalid(String),
    /// The API server did not answer, though it was asked again. A later try may succeed.
    #[error("the API server did not answer the review: {0}")]
    Unavailable(String),
    /// Too many questions are waiting for the API server. A later try may succeed.
    #[error("too many reviews are waiting for the API server")]
    Overloaded,
    /// Discovery does not know the kind. It may once its CRD is installed.
    #[error("{0}")]
    UnknownKind(String),
}
