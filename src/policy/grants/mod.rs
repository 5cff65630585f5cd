//! Roles and bindings that give too much, or nothing.

mod bindings;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use bindings::{knows_accounts, knows_namespaces};

use crate::{
    base::{Key, Name},
    catalog::Catalog,
    finding::{Finding, ObjectRef},
    model::core::Exists,
    rbac::{Binding, Role, Subject},
    snapshot::{
        CLUSTER_FINDINGS_NAMESPACE, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, Input, Kind, NAMESPACES,
        Place, RBAC, ROLE_BINDINGS, ROLES, Snapshot, Table, home_of,
    },
};

pub static SERVICE_ACCOUNTS: Table<Exists> =
    Table::namespaced("", "ServiceAccount", "serviceaccounts");

/// That of the binding with this key.
pub fn table_of(key: &Key) -> &'static Table<Binding> {
    if key.is_cluster() {
        &CLUSTER_ROLE_BINDINGS
    } else {
        &ROLE_BINDINGS
    }
}

/// That of the role with this key.
fn kind_of_role(key: &Key) -> Kind {
    if key.is_cluster() {
        CLUSTER_ROLES.kind()
    } else {
        ROLES.kind()
    }
}

pub fn object_of(binding: &Binding) -> ObjectRef {
    table_of(&binding.key).kind().object(&binding.key)
}

/// About the roles and bindings that are at home in the namespace. Rules are held to this catalog.
pub fn findings(snapshot: &Snapshot, catalog: &Catalog, namespace: &str) -> Vec<Finding> {
    let cluster_wide = (namespace == CLUSTER_FINDINGS_NAMESPACE).then_some("");
    let mut found = Vec::new();
    for place in cluster_wide.into_iter().chain([namespace]) {
        for binding in snapshot.rbac.bindings_in(place) {
            found.extend(bindings::check(snapshot, binding));
        }
        for role in snapshot.rbac.roles_in(place) {
            found.extend(rules::check(catalog, role));
        }
    }
    found
}

/// What is not read in this place is not called missing.
pub fn input(place: Place) -> Input {
    let kinds = RBAC
        .into_iter()
        .chain([SERVICE_ACCOUNTS.kind(), NAMESPACES.kind()]);
    Input::new(place, kinds).felt_in(readers)
}

/// Most changes to RBAC change no finding, and checking that is quicker than a new status.
fn readers<'a>(old: &'a Snapshot, new: &'a Snapshot) -> Vec<&'a Name> {
    let knows = |snapshot| (knows_accounts(snapshot), knows_namespaces(snapshot));
    if knows(old) != knows(new) {
        return new.namespaces().map(|own| &own.name).collect();
    }
    let built_in = Catalog::built_in();
    let of_role = |role: Option<&Role>| role.map_or(Vec::new(), |own| rules::check(&built_in, own));
    let roles = [&ROLES, &CLUSTER_ROLES]
        .into_iter()
        .flat_map(|own| new.changes_since(old, own));
    let roles = roles.filter(|own| of_role(own.old) != of_role(own.new));

    let of_binding = |snapshot: &Snapshot, key: &Key| {
        let binding = snapshot.get(table_of(key), key);
        binding.map_or(Vec::new(), |own| bindings::check(snapshot, own))
    };
    let bindings = touched_bindings(old, new).into_iter();
    let bindings = bindings.filter(|key| of_binding(old, key) != of_binding(new, key));
    let homes = roles.map(|own| own.key).chain(bindings).map(home_of);
    homes
        .filter_map(|name| Some(&new.namespace(name)?.name))
        .collect()
}

/// Those that have changed, or that name something which has.
fn touched_bindings<'a>(old: &'a Snapshot, new: &'a Snapshot) -> BTreeSet<&'a Key> {
    let tables = [&ROLE_BINDINGS, &CLUSTER_ROLE_BINDINGS].into_iter();
    let mut keys = BTreeSet::from_iter(tables.flat_map(|own| new.changed_keys(old, own.kind())));
    for change in [&ROLES, &CLUSTER_ROLES]
        .into_iter()
        .flat_map(|own| new.changes_since(old, own))
    {
        let came_or_went = change.old.is_none() || change.new.is_none();
        let bindings = new.rbac.bindings_of(change.key);
        let readers =
            bindings.filter(|own| came_or_went || own.subjects.iter().any(Subject::is_everyone));
        keys.extend(readers.map(|own| &own.key));
    }
    let of_accounts = new
        .changed_keys(old, SERVICE_ACCOUNTS.kind())
        .map(|key| &key.namespace);
    let namespaces = new
        .changed_keys(old, NAMESPACES.kind())
        .map(|key| &key.name);
    for home in BTreeSet::from_iter(of_accounts.chain(namespaces)) {
        let naming = new
            .rbac
            .bindings_in(home)
            .chain(new.rbac.bindings_abroad(home));
        keys.extend(naming.map(|own| &own.key));
    }
    keys
}
