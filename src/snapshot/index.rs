//! Indexes on a table. Each is built when it is first asked for, and is shared between snapshots
//! for as long as the table's objects stay the same.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

use super::{Body, Snapshot, Table, typed};
use crate::base::{Key, Labels, Requirement, SelectorIndex};

#[derive(Clone, Default)]
pub(super) struct Indexes(Arc<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>);

/// An object that has an effect in some namespaces only, which are not always its own.
pub trait Reach: Body {
    /// It has none in a namespace whose labels fail every one of these selectors.
    fn reach(&self) -> Vec<Vec<Requirement<'_>>>;
}

struct ByReach {
    selectors: SelectorIndex,
    /// The object behind each selector.
    keys: Vec<Key>,
}

impl Snapshot {
    /// An index is known by its type, so give each one a type of its own.
    pub fn index<T: Body, I: Any + Send + Sync>(
        &self,
        table: &'static Table<T>,
        build: impl FnOnce(Vec<(&Key, &T)>) -> I,
    ) -> Arc<I> {
        let mut indexes = self.rows(table.kind()).indexes.0.lock();
        let built = indexes.iter().find_map(|own| own.clone().downcast().ok());
        built.unwrap_or_else(|| {
            let index = Arc::new(build(self.all(table).collect()));
            indexes.push(index.clone());
            index
        })
    }

    /// The objects that may have an effect in a namespace with these labels, in order of their keys.
    pub fn reaching<T: Reach>(&self, table: &'static Table<T>, labels: &Labels) -> Vec<(&Key, &T)> {
        let index = self.index(table, ByReach::new);
        let candidates = index.selectors.candidates(labels).into_iter();
        let mut keys: Vec<&Key> = candidates.map(|position| &index.keys[position]).collect();
        keys.dedup();
        let objects = &self.rows(table.kind()).objects;
        keys.into_iter()
            .filter_map(|key| typed(objects.get_key_value(key)?))
            .collect()
    }

    /// Where the objects that changed have an effect, or had one.
    pub(super) fn reach_of_changes<T: Reach>(
        &self,
        old: &Self,
        table: &'static Table<T>,
    ) -> SelectorIndex {
        let changes = self.changes_since(old, table);
        let objects = changes.flat_map(|change| [change.old, change.new]);
        SelectorIndex::new(objects.flatten().flat_map(Reach::reach))
    }
}

impl ByReach {
    fn new<T: Reach>(objects: Vec<(&Key, &T)>) -> Self {
        let mut keys = Vec::new();
        let mut selectors = Vec::new();
        for (key, object) in objects {
            selectors.extend(object.reach());
            keys.resize(selectors.len(), key.clone());
        }
        Self {
            selectors: SelectorIndex::new(selectors),
            keys,
        }
    }
}
