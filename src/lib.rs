//! A SubjectAccessReview cache that RBAC events invalidate, for Kubernetes controllers.
//!
//! The API server stays the authority. The cache watches the four RBAC kinds, and asks again for just those
//! decisions whose verdict an event changes.
//!
//! ```no_run
//! use inforce::{AccessCache, Action, Identity, Options, Question};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cache = AccessCache::start(kube::Config::infer().await?, Options::default())?;
//! let deployer = Identity::service_account("shop", "deployer");
//!
//! let logs = Action::resource("get", "", "pods").subresource("log").namespace("shop");
//! let may_read_logs = cache.check(&Question::new(&deployer, logs)).await?.allowed();
//! let may_deploy = cache.check_kind(&deployer, "update", "apps/v1/Deployment", "shop", "web").await?.allowed();
//! # Ok(()) }
//! ```
//!
//! The rest of the crate is the `inforce` operator and CLI, and is private.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod access;
mod base;
mod catalog;
mod cel;
mod cli;
mod crd;
mod effective;
mod finding;
mod guardrail;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod kube_io;
mod manifest;
mod metrics;
mod model;
mod operator;
mod policy;
mod rbac;
mod report;
mod schema;
mod snapshot;
mod source;
#[cfg(test)]
mod testing;
mod yaml;

pub use access::{AccessCache, Error, Options};
#[doc(hidden)]
pub use cli::main;
pub use rbac::{Action, Decision, Identity, Question};
