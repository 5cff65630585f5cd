//! Costly results that rest on several tables. Snapshots that descend from one another share them.

use std::{
    any::Any,
    sync::{Arc, OnceLock, Weak},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Kind, Snapshot};

/// Two tables that share a version are the same. An empty one that was never edited has none.
#[derive(Clone, Default)]
pub(super) struct Version(Option<Arc<()>>);

impl Version {
    pub fn next() -> Self {
        Self(Some(Arc::new(())))
    }
}

/// For each set of tables, a shelf for each version of them that some snapshot may still have.
#[derive(Clone, Default)]
pub(super) struct Kept(Arc<Mutex<HashMap<&'static [Kind], Vec<Shelf>>>>);

struct Shelf {
    versions: Vec<Option<Weak<()>>>,
    results: Vec<Arc<dyn Any + Send + Sync>>,
}

struct Slot<K, T> {
    key: K,
    result: OnceLock<Arc<T>>,
}

impl Snapshot {
    /// A result is known by its type and its key, and must rest on nothing but these tables and the
    /// settings. A second caller waits for the first.
    pub fn kept<K, T>(&self, kinds: &'static [Kind], key: K, compute: impl FnOnce() -> T) -> Arc<T>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        let version = |&kind| self.rows(kind).version.0.as_ref().map(Arc::downgrade);
        let versions = Vec::from_iter(kinds.iter().map(version));
        let slot = self.kept.slot::<K, T>(kinds, versions, key);
        slot.result.get_or_init(|| Arc::new(compute())).clone()
    }
}

impl Shelf {
    fn is_for(&self, versions: &[Option<Weak<()>>]) -> bool {
        let address = |version: &Option<Weak<()>>| version.as_ref().map(Weak::as_ptr);
        self.versions
            .iter()
            .map(address)
            .eq(versions.iter().map(address))
    }

    fn is_in_use(&self) -> bool {
        let mut versions = self.versions.iter().flatten();
        versions.all(|own| own.strong_count() > 0)
    }
}

impl Kept {
    fn slot<K, T>(
        &self,
        kinds: &'static [Kind],
        versions: Vec<Option<Weak<()>>>,
        key: K,
    ) -> Arc<Slot<K, T>>
    where
        K: PartialEq + Send + Sync + 'static,
        T: Send + Sync + 'static,
    {
        let mut all = self.0.lock();
        let shelves = all.entry(kinds).or_default();
        shelves.retain(Shelf::is_in_use);
        let position = shelves.iter().position(|own| own.is_for(&versions));
        let mut shelf = position.map(|at| shelves.swap_remove(at)).unwrap_or(Shelf {
            versions,
            results: Vec::new(),
        });
        let of_type = shelf.results.iter().cloned();
        let mut of_type = of_type.filter_map(|own| own.downcast::<Slot<K, T>>().ok());
        let found = of_type.find(|own| own.key == key);
        let slot = found.unwrap_or_else(|| {
            let result = OnceLock::new();
            let slot = Arc::new(Slot { key, result });
            shelf.results.push(slot.clone());
            slot
        });
        shelves.push(shelf);
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{snapshot::ROLE_BINDINGS, testing::*};

    fn kept(snapshot: &Snapshot) -> Arc<()> {
        static KINDS: [Kind; 1] = [ROLE_BINDINGS.kind()];
        snapshot.kept(&KINDS, (), || ())
    }

    fn edited(snapshot: &Snapshot, user: usize) -> Snapshot {
        apply(snapshot, &binding("shop/b", "view", &format!("u{user}")))
    }

    #[test]
    fn a_result_outlasts_any_number_of_proposed_writes() {
        let cluster = edited(&snapshot(""), 0);
        let result = kept(&cluster);
        for user in 1..10 {
            assert!(!Arc::ptr_eq(&result, &kept(&edited(&cluster, user))));
        }
        assert!(Arc::ptr_eq(&result, &kept(&cluster)));
    }

    #[test]
    fn a_result_goes_once_no_snapshot_has_its_tables() {
        let cluster = edited(&snapshot(""), 0);
        let result = Arc::downgrade(&kept(&edited(&cluster, 1)));
        kept(&cluster);
        assert!(result.upgrade().is_none());
    }
}
