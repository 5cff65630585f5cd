//! Other projects' kinds, trimmed to the fields that we read.

pub mod core;
pub mod istio;
pub mod kyverno;
pub mod vap;
