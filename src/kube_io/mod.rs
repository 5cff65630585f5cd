//! Reading from the API server: discovery, lists and watches.

pub mod discovery;
pub mod list;
pub mod watch;
