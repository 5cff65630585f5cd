//! The objects before and after a change, as they were written.

mod differences;
mod family;
mod form;
mod renames;

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::Value;

pub use differences::{Difference, differences};
pub use family::Family;
pub use form::{DELIVERY, body, form};
pub use renames::{Forms, Renames};

use crate::{
    base::{Key, Name},
    finding::ObjectRef,
    manifest::Manifest,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub group: Name,
    pub kind: Name,
    pub key: Key,
}

impl Id {
    pub fn of(manifest: &Manifest) -> Self {
        let mut key = manifest.key.clone();
        if key.name.is_empty() {
            key.name = manifest.value["metadata"]["generateName"]
                .as_str()
                .unwrap_or_default()
                .into();
        }
        Self {
            group: manifest.group().into(),
            kind: manifest.kind().into(),
            key,
        }
    }

    pub fn family(&self) -> Family {
        Family::of(&self.group, &self.kind)
    }

    pub fn is_policy(&self) -> bool {
        Family::POLICIES.contains(&self.family())
    }

    pub fn is_evaluated(&self) -> bool {
        self.family() == Family::Evaluated
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    /// Calico has a NetworkPolicy too, and OpenShift a RoleBinding.
    pub fn object(&self) -> ObjectRef {
        let is_namesake = self.kind == "NetworkPolicy" || self.kind.contains("Role");
        if is_namesake && self.family() == Family::Recognised {
            ObjectRef::new(&format!("{}.{}", self.kind, self.group), &self.key)
        } else {
            ObjectRef::new(&self.kind, &self.key)
        }
    }
}

/// All of some files, or what has been read of a cluster.
pub type Objects<'a> = BTreeMap<Id, Cow<'a, Value>>;

pub struct Sides<'a> {
    pub(super) before: BTreeMap<&'a Id, &'a Value>,
    pub(super) after: BTreeMap<&'a Id, &'a Value>,
}

/// An object that comes, goes, or is not the same on both sides.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub id: &'a Id,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
}

impl<'a> Sides<'a> {
    pub fn new(
        before: &'a Objects<'_>,
        is_deleted: impl Fn(&Id) -> bool,
        applied: impl Iterator<Item = (&'a Id, &'a Value)>,
    ) -> Self {
        let before: BTreeMap<&Id, &Value> = before.iter().map(|(id, own)| (id, &**own)).collect();
        let mut after = before.clone();
        after.retain(|id, _| !is_deleted(id));
        after.extend(applied);
        Self { before, after }
    }

    pub(super) fn edits(&self) -> impl Iterator<Item = Edit<'a>> {
        let gone = self
            .before
            .iter()
            .filter(|(id, _)| !self.after.contains_key(*id));
        let gone = gone.map(|(&id, &old)| Edit {
            id,
            old: Some(old),
            new: None,
        });
        let written = self.after.iter().filter_map(|(&id, &new)| {
            let old = self.before.get(id).copied();
            let is_same = old.is_some_and(|old| std::ptr::eq(old, new) || old == new);
            (!is_same).then_some(Edit {
                id,
                old,
                new: Some(new),
            })
        });
        gone.chain(written)
    }

    /// The objects of these families on one side.
    pub(super) fn of(
        side: &BTreeMap<&'a Id, &'a Value>,
        families: &[Family],
    ) -> impl Iterator<Item = (&'a Id, &'a Value)> {
        // They are in order of their kinds, and most kinds have many.
        let mut last: Option<(&Id, bool)> = None;
        side.iter()
            .map(|(&id, &object)| (id, object))
            .filter(move |&(id, _)| {
                let known = last.filter(|(last, _)| last.is(&id.group, &id.kind));
                let is_wanted =
                    known.map_or_else(|| families.contains(&id.family()), |(_, own)| own);
                last = Some((id, is_wanted));
                is_wanted
            })
    }
}

impl<'a> Edit<'a> {
    pub fn versions(self) -> impl Iterator<Item = &'a Value> {
        self.old.into_iter().chain(self.new)
    }
}
