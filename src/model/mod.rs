//! Other projects' kinds, trimmed to the fields that we read.

pub mod core;
pub mod istio;
pub mod kyverno;
pub mod limits;
pub mod network;
pub mod port;
mod settings;
pub mod vap;
pub mod webhook;
pub mod workload;

pub use settings::Settings;
