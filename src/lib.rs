//! A SubjectAccessReview cache that RBAC events invalidate, for Kubernetes controllers.
//!
//! The API server stays the authority. The cache watches the four RBAC kinds, and asks again for
//! just those decisions whose verdict an event changes.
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
//! The rest of the crate is the `inforce` operator and CLI, and is private. To leave it out, set
//! `default-features = false`. Your program then chooses the Kubernetes version, as one that uses
//! kube does:
//!
//! ```toml
//! k8s-openapi = { version = "0.29", features = ["latest"] }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "the lower layers serve the CLI too"
    )
)]

mod access;
mod base;
mod catalog;
mod kube_io;
mod metrics;
mod rbac;

#[cfg(feature = "cli")]
mod cel;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod crd;
#[cfg(feature = "cli")]
mod effective;
#[cfg(feature = "cli")]
mod finding;
#[cfg(feature = "cli")]
mod guardrail;
#[cfg(feature = "cli")]
mod login;
#[cfg(feature = "cli")]
mod manifest;
#[cfg(feature = "cli")]
mod model;
#[cfg(feature = "cli")]
mod operator;
#[cfg(feature = "cli")]
mod policy;
#[cfg(feature = "cli")]
mod quantity;
#[cfg(feature = "cli")]
mod reach;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod routes;
#[cfg(feature = "cli")]
mod schema;
#[cfg(feature = "cli")]
mod snapshot;
#[cfg(feature = "cli")]
mod source;
#[cfg(feature = "cli")]
mod storage;
#[cfg(feature = "cli")]
mod yaml;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
#[cfg(all(test, feature = "cli"))]
mod testing;

pub use access::{AccessCache, Error, Options};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main;
pub use rbac::{Action, Decision, Identity, Question};
