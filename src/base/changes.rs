//! What differs between two persistent maps. If one descends from the other, finding it costs as
//! much as the difference.

use imbl::{OrdMap, ordmap::DiffItem};

use super::Key;

/// One object's difference. It is `None` where it is absent.
pub struct Change<'a, T> {
    pub key: &'a Key,
    pub old: Option<&'a T>,
    pub new: Option<&'a T>,
}

pub fn changes<'a, T: PartialEq>(
    old: &'a OrdMap<Key, T>,
    new: &'a OrdMap<Key, T>,
) -> impl Iterator<Item = Change<'a, T>> {
    old.diff(new).map(|item| {
        let (key, old, new) = match item {
            DiffItem::Add(key, new) => (key, None, Some(new)),
            DiffItem::Update { old, new } => (old.0, Some(old.1), Some(new.1)),
            DiffItem::Remove(key, old) => (key, Some(old), None),
        };
        Change { key, old, new }
    })
}
