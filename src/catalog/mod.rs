//! The kinds that a cluster serves, and the names that people call them by.

mod changes;
mod resolve;
mod resource;

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

pub use changes::Redefined;
pub use resolve::{Target, is_unserved};
pub use resource::{Resource, group_version_path, is_definition};

use crate::base::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// In the server's order of preference.
    pub resources: Vec<Resource>,
    /// Groups whose own API server did not answer, so that their kinds are not known to be absent.
    pub stale_groups: Vec<Name>,
    /// The aggregated documents at `/api` and `/apis`. `None` if the catalog is not a cluster's.
    pub documents: Option<[Bytes; 2]>,
}

impl Catalog {
    /// Kubernetes' own kinds.
    pub fn built_in() -> Arc<Self> {
        static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
            let rows = include_str!("built_in.jsonl").lines();
            let resources = rows
                .filter_map(|row| serde_json::from_str(row).ok())
                .collect();
            Arc::new(Catalog {
                resources,
                ..Catalog::default()
            })
        });
        CATALOG.clone()
    }

    /// The catalog as it will be once these resources are defined.
    pub fn with(self: &Arc<Self>, defined: impl IntoIterator<Item = Resource>) -> Arc<Self> {
        let mut catalog = self.clone();
        for resource in defined {
            let resources = &mut Arc::make_mut(&mut catalog).resources;
            match resources
                .iter_mut()
                .find(|known| known.group == resource.group && known.plural == resource.plural)
            {
                // A definition never displaces what is served: it might claim a built-in group.
                Some(known) if known.versions.is_empty() => {}
                Some(known) => {
                    let added: Vec<_> = resource
                        .versions
                        .into_iter()
                        .filter(|version| !known.serves(version))
                        .collect();
                    known.versions.extend(added);
                }
                None => resources.push(resource),
            }
        }
        catalog
    }

    pub fn is_live(&self) -> bool {
        self.documents.is_some()
    }

    /// Whether a resource that it lacks in this group, or with `*` in any, does not exist. With no
    /// cluster, any group with a dot may have CRDs that we were not shown.
    pub fn knows_all_of(&self, group: &str) -> bool {
        if self.is_live() {
            return !self
                .stale_groups
                .iter()
                .any(|stale| group == "*" || stale == group);
        }
        let is_built_in = Self::built_in()
            .resources
            .iter()
            .any(|own| own.group == group);
        is_built_in || !(group.contains('.') || group == "*")
    }

    pub fn by_kind(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.kind == kind && resource.group == group)
    }

    pub fn by_plural(&self, group: &str, plural: &str) -> Option<&Resource> {
        self.resources
            .iter()
            .find(|resource| resource.plural == plural && resource.group == group)
    }
}
