//! The OpenAPI documents that were asked of a cluster.

use std::{collections::BTreeMap, sync::Arc};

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

/// Each document, or why it could not be had.
#[derive(Default)]
pub struct Schemas(pub BTreeMap<GroupVersion, Result<Arc<Document>, Gap>>);

impl Schemas {
    pub fn get(&self, wanted: &GroupVersion) -> Result<&Document, Gap> {
        match self.0.get(wanted) {
            Some(fetched) => fetched.as_deref().map_err(Gap::clone),
            None => Err(Gap::new(format_args!(
                "the schemas of {}/{} are not read yet",
                wanted.group, wanted.version
            ))),
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.0.values().filter_map(|fetched| fetched.as_ref().err())
    }
}
