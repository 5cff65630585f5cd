//! Other projects' kinds, trimmed to the fields that we read.

pub mod core;
pub mod istio;
pub mod kyverno;
mod settings;
mod spec_digest;
pub mod vap;

pub use settings::Settings;
pub use spec_digest::spec_digest;
