//! Which objects a change to the catalog concerns.

use super::{Body, Snapshot, Table};
use crate::{
    base::Key,
    catalog::{Catalog, Redefined},
};

/// An object whose meaning depends on the resources that it names.
pub trait NamesResources: Body {
    /// Whether it may mean something else under this new catalog. It errs on the side of yes.
    fn is_redefined(&self, redefined: &Redefined, catalog: &Catalog) -> bool;
}

impl Snapshot {
    /// The objects that may mean something else than they did under the old snapshot's catalog.
    pub fn redefined_since<T: NamesResources>(
        &self,
        old: &Self,
        table: &'static Table<T>,
    ) -> Vec<&Key> {
        if self.has_same_catalog(old) {
            return Vec::new();
        }
        let redefined = self.catalog.redefined_since(&old.catalog);
        let is_redefined = |object: &T| {
            let redefined = redefined.as_ref();
            redefined.is_none_or(|redefined| object.is_redefined(redefined, &self.catalog))
        };
        self.all(table)
            .filter_map(|(key, object)| is_redefined(object).then_some(key))
            .collect()
    }
}
