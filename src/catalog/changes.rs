//! What differs between two catalogs.

use foldhash::HashSet;

use super::{Catalog, Resource};

pub struct Redefined {
    /// Every name, in lower case, of the resources that came, went or changed.
    names: HashSet<String>,
    /// Other groups are stale, so what is known to be absent has changed.
    pub doubts_differ: bool,
}

impl Redefined {
    /// Whether this kind, plural or short name may now stand for something else.
    pub fn includes(&self, name: &str) -> bool {
        self.names.contains(&name.to_ascii_lowercase())
    }

    /// Whether any name that leads to this resource may have led elsewhere before.
    pub fn concerns(&self, resource: &Resource) -> bool {
        resource.names().any(|name| self.includes(name))
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }
}

impl Catalog {
    /// `None` if any name may now stand for something else.
    pub fn redefined_since(&self, old: &Self) -> Option<Redefined> {
        let [(kept_of_old, gone), (kept, come)] = [(old, self), (self, old)].map(|(one, other)| {
            let other: HashSet<&Resource> = other.resources.iter().collect();
            let resources = one.resources.iter();
            resources.partition::<Vec<_>, _>(|resource| other.contains(resource))
        });
        // The order decides between two resources of one name.
        if kept != kept_of_old || self.is_live() != old.is_live() {
            return None;
        }
        let names = gone.into_iter().chain(come).flat_map(Resource::names);
        let names = names.filter(|name| !name.is_empty());
        Some(Redefined {
            names: names.map(|name| name.to_ascii_lowercase()).collect(),
            doubts_differ: self.stale_groups != old.stale_groups,
        })
    }
}
