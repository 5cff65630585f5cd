//! What is wrong with an object, and where in it. Lint, statuses and the webhook all report the
//! same [`Finding`].

mod findings;
mod node;
mod path;
mod rule;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use findings::Findings;
pub use node::Node;
pub use path::Path;
pub use rule::Rule;

use crate::base::{Key, Name, text::clip};

const MAX_MESSAGE_BYTES: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub severity: Severity,
    pub rule: Rule,
    pub object: ObjectRef,
    pub path: Path,
    pub message: String,
}

impl Finding {
    /// A finding about the object as a whole, with its rule's severity.
    pub fn new(rule: Rule, object: ObjectRef, message: impl AsRef<str>) -> Self {
        let message = clip(message.as_ref(), MAX_MESSAGE_BYTES);
        Self {
            severity: rule.severity(),
            rule,
            object,
            path: Path::default(),
            message,
        }
    }

    pub fn at(self, path: Path) -> Self {
        Self { path, ..self }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An object, shown as `Kind/namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRef {
    pub kind: Name,
    pub key: Key,
}

impl ObjectRef {
    pub fn new(kind: &str, key: &Key) -> Self {
        Self {
            kind: kind.into(),
            key: key.clone(),
        }
    }

    /// Of a namespaced object, as it is shown.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, key) = text.split_once('/')?;
        let (namespace, name) = key.split_once('/')?;
        Some(Self::new(kind, &Key::new(namespace, name)))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.key)
    }
}
