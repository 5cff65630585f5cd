//! A table joins a resource to the type that its objects are trimmed to. One definition drives
//! watching, fetching and loading files, and several tables may read one resource, each for its own
//! fields.

use std::{
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    sync::Arc,
};

use serde_json::Value;

use super::{Body, Entry, NAMESPACES, object::Object};
use crate::{
    base::{Key, Name, Read, json::drop_nulls, text::clip},
    finding::ObjectRef,
    model::{Settings, network},
    rbac::qualified,
};

const MAX_CAUSE_BYTES: usize = 500;

/// Always a `static`, since a table is known by its address.
pub struct Table<T> {
    definition: Definition,
    holds: PhantomData<fn() -> T>,
}

/// A table of any type.
#[derive(Clone, Copy)]
pub struct Kind(&'static Definition);

struct Definition {
    group: &'static str,
    name: &'static str,
    plural: &'static str,
    namespaced: bool,
    pinned: Option<fn(&Settings) -> Key>,
    beside: &'static [&'static str],
    view_of: Option<&'static str>,
    keeps: fn(&Value) -> bool,
    read: fn(&Key, &Value, Origin<'_>) -> anyhow::Result<Object>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Stored,
    /// A write that is only proposed, over the version that is stored, if any.
    Write(Option<&'a Object>),
}

/// The part of a table that is asked about. Every scope takes in the cluster-scoped kinds, since
/// they hold everywhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    /// No namespace.
    Cluster,
    /// One namespace, and of the Namespaces only that one.
    Namespace(Name),
}

impl Scope {
    /// The scope of a key's or an action's namespace.
    pub fn of(namespace: &str) -> Self {
        if namespace.is_empty() {
            Self::Cluster
        } else {
            Self::Namespace(namespace.into())
        }
    }
}

impl<T: Read + Body> Table<T> {
    pub const fn cluster(group: &'static str, name: &'static str, plural: &'static str) -> Self {
        let definition = Definition {
            group,
            name,
            plural,
            namespaced: false,
            pinned: None,
            beside: &[],
            view_of: None,
            keeps: |_| true,
            read: read::<T>,
        };
        Self {
            definition,
            holds: PhantomData,
        }
    }

    pub const fn namespaced(group: &'static str, name: &'static str, plural: &'static str) -> Self {
        let mut table = Self::cluster(group, name, plural);
        table.definition.namespaced = true;
        table
    }

    /// Holds one object only, for a kind of which we need, and may read, no other. A key with no
    /// namespace takes that name in each.
    pub const fn pinned(mut self, key: fn(&Settings) -> Key) -> Self {
        self.definition.pinned = Some(key);
        self
    }

    /// Is read from a cluster only if that serves one of these API groups.
    pub const fn beside(mut self, groups: &'static [&'static str]) -> Self {
        self.definition.beside = groups;
        self
    }

    /// Is not read from a cluster that serves this API group, which has the same objects.
    pub const fn view_of(mut self, group: &'static str) -> Self {
        self.definition.view_of = Some(group);
        self
    }

    /// Holds only the objects that pass. Any other is as if it did not exist, and costs nothing.
    pub const fn only(mut self, keeps: fn(&Value) -> bool) -> Self {
        self.definition.keeps = keeps;
        self
    }
}

impl<T> Table<T> {
    pub const fn kind(&'static self) -> Kind {
        Kind(&self.definition)
    }
}

fn read<T: Read + Body>(key: &Key, object: &Value, origin: Origin<'_>) -> anyhow::Result<Object> {
    let mut body = T::read(key, object)?;
    if let Origin::Write(stored) = origin {
        body.write_over(stored.and_then(Object::get));
    }
    Ok(Object::new(Arc::new(body)))
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.0.group
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn plural(self) -> &'static str {
        self.0.plural
    }

    pub fn is_namespaced(self) -> bool {
        self.0.namespaced
    }

    pub fn pinned(self, settings: &Settings) -> Option<Key> {
        self.0.pinned.map(|key| key(settings))
    }

    pub fn beside(self) -> &'static [&'static str] {
        self.0.beside
    }

    pub fn view_of(self) -> Option<&'static str> {
        self.0.view_of
    }

    /// Such as `roles.rbac.authorization.k8s.io`.
    pub fn resource(self) -> String {
        qualified(self.plural(), self.group())
    }

    pub fn object(self, key: &Key) -> ObjectRef {
        // Other engines have a kind of this name too.
        if self.name() == "NetworkPolicy" && self.group() != network::GROUP {
            return ObjectRef::new(&qualified(self.name(), self.group()), key);
        }
        ObjectRef::new(self.name(), key)
    }

    /// Whether the table keeps this object.
    pub fn takes(self, group: &str, name: &str, key: &Key, settings: &Settings) -> bool {
        let is_it =
            |pinned: Key| pinned == *key || (pinned.is_cluster() && pinned.name == key.name);
        self.name() == name && self.group() == group && self.pinned(settings).is_none_or(is_it)
    }

    /// Trims an object. Null fields are dropped from it first, as the API server drops them.
    pub fn read(self, key: &Key, object: &mut Value) -> Entry {
        drop_nulls(object);
        self.read_as(Origin::Stored, key, object)
    }

    /// The object must have no null fields.
    pub(super) fn read_as(self, origin: Origin<'_>, key: &Key, object: &Value) -> Entry {
        let read = if (self.0.keeps)(object) {
            (self.0.read)(key, object, origin).map(Some)
        } else {
            Ok(None)
        };
        let object = read.map_err(|error| clip(&format!("{error:#}"), MAX_CAUSE_BYTES).into());
        Entry {
            kind: self,
            key: key.clone(),
            object,
        }
    }

    /// Whether each of its objects belongs to one namespace, so that it can be read for that one
    /// alone.
    pub(super) fn is_per_namespace(self) -> bool {
        (self.is_namespaced() && self.0.pinned.is_none()) || self == NAMESPACES.kind()
    }

    /// The namespace that an object of such a kind belongs to.
    pub(super) fn namespace_of(self, key: &Key) -> &Name {
        if self.is_namespaced() {
            &key.namespace
        } else {
            &key.name
        }
    }

    /// What the scope comes to for this kind. [`Scope::Cluster`] then means that nothing of it is
    /// selected.
    pub fn narrow(self, scope: &Scope) -> Scope {
        if self.is_per_namespace() {
            scope.clone()
        } else {
            Scope::All
        }
    }

    /// Whether the scope selects this object of the kind.
    pub fn is_in(self, scope: &Scope, key: &Key) -> bool {
        match self.narrow(scope) {
            Scope::All => true,
            Scope::Cluster => false,
            Scope::Namespace(name) => *self.namespace_of(key) == name,
        }
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource())
    }
}
