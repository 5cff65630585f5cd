//! The OpenAPI documents that were asked of a cluster.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::Document;
use crate::{
    base::{Gap, Name},
    catalog::Resource,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupVersion {
    pub group: Name,
    pub version: Name,
}

impl GroupVersion {
    /// That of the resource's preferred version.
    pub fn of(resource: &Resource) -> Option<Self> {
        Some(Self {
            group: resource.group.clone(),
            version: resource.versions.first()?.clone(),
        })
    }
}

/// As an `apiVersion`.
impl fmt::Display for GroupVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.version),
            group => write!(f, "{group}/{}", self.version),
        }
    }
}

/// Each document, or why it could not be had.
#[derive(Default)]
pub struct Schemas(pub BTreeMap<GroupVersion, Result<Arc<Document>, Gap>>);

impl Schemas {
    pub fn get(&self, wanted: &GroupVersion) -> Result<&Document, Gap> {
        match self.0.get(wanted) {
            Some(fetched) => fetched.as_deref().map_err(Gap::clone),
            None => Err(Gap::new(format_args!(
                "the schemas of {wanted} are not read yet"
            ))),
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.0.values().filter_map(|fetched| fetched.as_ref().err())
    }
}
