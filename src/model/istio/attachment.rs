//! What decides where an AuthorizationPolicy or a RequestAuthentication attaches.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::base::{Key, Labels, Name, field};

#[derive(Debug, PartialEq)]
pub struct Attachment {
    pub key: Key,
    pub revision: Option<Name>,
    pub selector: Labels,
    /// `selector: {}`, which ambient mode takes to select nothing.
    pub blank_selector: bool,
    pub targets: Vec<Target>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Target {
    pub kind: String,
    pub name: String,
}

impl Attachment {
    pub(super) fn read(key: &Key, object: &Value) -> Result<Self> {
        let mut targets: Vec<Target> = field(object, "spec.targetRefs")?;
        targets.extend(field::<Option<Target>>(object, "spec.targetRef")?);
        let selector: Labels = field(object, "spec.selector.matchLabels")?;
        Ok(Self {
            key: key.clone(),
            revision: super::revision(object),
            blank_selector: selector.is_empty() && object["spec"]["selector"].is_object(),
            selector,
            targets,
        })
    }

    pub fn is_for_every_pod(&self) -> bool {
        self.selector.is_empty() && self.targets.is_empty()
    }
}
