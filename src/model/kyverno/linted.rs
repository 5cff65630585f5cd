//! What lint found in a stored policy, kept for as long as all that it read stays the same.

use std::{any::Any, sync::Weak};

use crate::{finding::Finding, rbac::Transcript};

pub struct Linted {
    pub findings: Vec<Finding>,
    /// The shared values that it read. They are known by their addresses, and not kept alive.
    pub sources: Vec<Weak<dyn Any + Send + Sync>>,
    pub transcript: Transcript,
}
