//! The SubjectAccessReview cache. The API server is the authority; local RBAC says when to ask it again.

mod answer;
mod cache;
mod client;
mod embed;
mod evaluate;
mod front;

#[cfg(test)]
mod tests;
pub mod wire;

use std::time::Duration;

use crate::base::rate::RateLimiter;
pub use answer::Answer;
pub use cache::Cache;
pub use client::{Asking, Lane, Reviewer};
pub use embed::AccessCache;
pub use evaluate::ReadSet;

/// The settings of an [`AccessCache`]. Start from `Options::default()`, and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How long an allow is used. It bounds staleness only for changes that RBAC cannot show.
    pub allow_ttl: Duration,
    /// How long any other decision is used.
    pub deny_ttl: Duration,
    /// The most memory that decisions may take, in bytes. One counts for about 1,000.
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
