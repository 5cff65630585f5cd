//! What a status, a command or the webhook says. Each is a pure function of a snapshot, with typed
//! output.

pub mod audit;
pub mod diff;
pub mod executors;
pub mod explain;
pub mod grants;
pub mod lint;
pub mod preflight;
pub mod reach;
pub mod rights;
pub mod status;
pub mod webhook;
pub mod who_can;
