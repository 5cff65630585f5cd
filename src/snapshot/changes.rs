//! What differs between two snapshots. If one descends from the other, finding it costs as much as
//! the difference.

use std::sync::Arc;

use imbl::{OrdMap, ordmap::DiffItem};

use super::{Body, Kind, Snapshot, Table};
use crate::base::Key;

/// One object's difference. It is `None` where it is absent or unreadable.
pub struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
}

impl Snapshot {
    pub fn changes_since<'a, T: Body>(
        &'a self,
        old: &'a Self,
        table: &'static Table<T>,
    ) -> impl Iterator<Item = Change<'a, T>> + use<'a, T> {
        let kind = table.kind();
        diff(&old.rows(kind).objects, &self.rows(kind).objects).map(|Change { key, old, new }| {
            Change {
                key,
                old: old.and_then(|object| object.get()),
                new: new.and_then(|object| object.get()),
            }
        })
    }

    /// Of readable and unreadable objects alike. A key may come twice.
    pub fn changed_keys<'a>(&'a self, old: &'a Self, kind: Kind) -> impl Iterator<Item = &'a Key> {
        let old = old.rows(kind);
        let new = self.rows(kind);
        let readable = diff(&old.objects, &new.objects).map(|change| change.key);
        readable.chain(diff(&old.unreadable, &new.unreadable).map(|change| change.key))
    }

    /// The keys of any kind that have become unreadable, or ceased to be.
    pub(super) fn changed_unreadable<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = &'a Key> {
        let only_old = old
            .tables
            .keys()
            .filter(|kind| !self.tables.contains_key(kind));
        let touched = self
            .tables
            .keys()
            .chain(only_old)
            .filter(|&&kind| !self.shares_table(old, kind));
        touched.flat_map(|&kind| {
            diff(&old.rows(kind).unreadable, &self.rows(kind).unreadable).map(|change| change.key)
        })
    }

    /// True only if the two are the same in this table. It takes no time.
    pub(super) fn shares_table(&self, other: &Self, kind: Kind) -> bool {
        std::ptr::eq(self.rows(kind), other.rows(kind))
    }

    pub fn has_same_state(&self, other: &Self, kind: Kind) -> bool {
        let [one, other] = [self, other].map(|snapshot| snapshot.rows(kind));
        one.state == other.state
            && one.state_changes == other.state_changes
            && one.namespaces == other.namespaces
    }

    pub fn has_same_catalog(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog) || self.catalog == other.catalog
    }

    /// Whether any edit that was made to this copy of `original` changed something.
    pub fn differs_from(&self, original: &Self) -> bool {
        !self.has_same_catalog(original)
            || self
                .tables
                .keys()
                .any(|&kind| !self.shares_table(original, kind))
    }
}

fn diff<'a, V: PartialEq>(
    old: &'a OrdMap<Key, V>,
    new: &'a OrdMap<Key, V>,
) -> impl Iterator<Item = Change<'a, V>> {
    old.diff(new).map(|item| match item {
        DiffItem::Add(key, new) => Change {
            key,
            old: None,
            new: Some(new),
        },
        DiffItem::Update {
            old: (key, old),
            new: (_, new),
        } => Change {
            key,
            old: Some(old),
            new: Some(new),
        },
        DiffItem::Remove(key, old) => Change {
            key,
            old: Some(old),
            new: None,
        },
    })
}
