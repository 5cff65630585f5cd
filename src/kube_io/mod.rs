//! Reading from the API server: discovery, lists and watches.

mod client;
pub mod discovery;
mod list;
mod retry_after;
#[cfg(test)]
pub mod scripted;
pub mod watch;
mod whoami;

pub use client::{Failure, client};
pub use list::{Collection, Target};
pub use retry_after::obeying;
pub use whoami::whoami;
