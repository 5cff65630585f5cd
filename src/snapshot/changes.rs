//! What differs between two snapshots. If one descends from the other, finding it costs as much as
//! the difference.

use std::sync::Arc;

use super::{Body, Kind, Snapshot, Table};
use crate::base::{Change, Key, changes};

impl Snapshot {
    /// An object that is unreadable counts as absent.
    pub fn changes_since<'a, T: Body>(
        &'a self,
        old: &'a Self,
        table: &'static Table<T>,
    ) -> impl Iterator<Item = Change<'a, T>> + use<'a, T> {
        let kind = table.kind();
        changes(&old.rows(kind).objects, &self.rows(kind).objects).map(
            |Change { key, old, new }| Change {
                key,
                old: old.and_then(|object| object.get()),
                new: new.and_then(|object| object.get()),
            },
        )
    }

    /// Of readable and unreadable objects alike. A key may come twice.
    pub fn changed_keys<'a>(&'a self, old: &'a Self, kind: Kind) -> impl Iterator<Item = &'a Key> {
        let old = old.rows(kind);
        let new = self.rows(kind);
        let readable = changes(&old.objects, &new.objects).map(|change| change.key);
        readable.chain(changes(&old.unreadable, &new.unreadable).map(|change| change.key))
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
            changes(&old.rows(kind).unreadable, &self.rows(kind).unreadable)
                .map(|change| change.key)
        })
    }

    pub(super) fn has_same_unreadable(&self, other: &Self, kind: Kind) -> bool {
        self.rows(kind).unreadable == other.rows(kind).unreadable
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
