//! The roles that are in play in one namespace, or cluster-wide: those that are bound there, and those
//! that somebody may be able to bind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::asset::Names;
use crate::{
    base::{Key, Name},
    rbac::{Binding, Objects, Power, Rbac, Role},
};

#[derive(Default)]
pub struct Scope {
    /// Each with its bindings here, if it has any. A role that is missing is here too. Whoever may
    /// bind every ClusterRole needs none of these, so those count only if a rule names them.
    pub roles: BTreeMap<Key, Vec<Arc<Binding>>>,
    /// Sorted by power, and then by name.
    holdings: Vec<Holding>,
}

/// That a role has a power, over the object of this name or over all.
struct Holding {
    power: Power,
    name: Option<Name>,
    role: Arc<Role>,
}

impl Holding {
    fn of(role: &Arc<Role>) -> Vec<Self> {
        let has_names = role.rules.iter().any(|own| !own.resource_names.is_empty());
        let mut holdings = Vec::new();
        for &power in role.powers().iter() {
            let holding = |name| Self {
                power,
                name,
                role: role.clone(),
            };
            let rules = role.rules.iter().filter(|rule| power.is_in(rule));
            if !has_names || rules.clone().any(|own| own.resource_names.is_empty()) {
                holdings.push(holding(None));
            } else {
                let names = BTreeSet::from_iter(rules.flat_map(|own| own.resource_names.iter()));
                holdings.extend(names.into_iter().cloned().map(Some).map(holding));
            }
        }
        holdings
    }

    /// The role that it lets one bind in the namespace, if it names one.
    fn bindable(&self, namespace: &str) -> Option<Key> {
        let name = self.name.clone()?;
        match self.power {
            Power::Bind(Objects::ClusterRoles) => Some(Key::cluster(name)),
            Power::Bind(_) if !namespace.is_empty() => Some(Key::new(namespace, name)),
            _ => None,
        }
    }
}

impl Scope {
    pub fn of_cluster(rbac: &Rbac) -> Self {
        Self::of(rbac, "", Vec::new())
    }

    pub fn of_namespace(rbac: &Rbac, namespace: &str, cluster: &Self) -> Self {
        let binds = [Objects::ClusterRoles, Objects::Roles].map(Power::Bind);
        let binds = binds.into_iter().flat_map(|own| cluster.holdings(own));
        let named = binds.filter_map(|holding| holding.bindable(namespace));
        let own = rbac.roles_in(namespace).map(|role| role.key.clone());
        Self::of(rbac, namespace, named.chain(own).collect())
    }

    fn of(rbac: &Rbac, namespace: &str, bindable: Vec<Key>) -> Self {
        let mut scope = Self::default();
        for key in bindable {
            scope.roles.entry(key).or_default();
        }
        for binding in rbac.bindings_in(namespace) {
            let of_role = scope.roles.entry(binding.role.clone()).or_default();
            of_role.push(binding.clone());
        }
        let mut pending = Vec::from_iter(scope.roles.keys().rev().cloned());
        while let Some(key) = pending.pop() {
            for holding in rbac.role(&key).into_iter().flat_map(Holding::of) {
                let bindable = holding.bindable(namespace);
                if let Some(key) = bindable.filter(|own| !scope.roles.contains_key(own)) {
                    scope.roles.insert(key.clone(), Vec::new());
                    pending.push(key);
                }
                scope.holdings.push(holding);
            }
        }
        let holdings = &mut scope.holdings;
        holdings.sort_by(|one, other| (one.power, &one.name).cmp(&(other.power, &other.name)));
        scope
    }

    fn holdings(&self, power: Power) -> &[Holding] {
        equal_range(&self.holdings, &power, |own| &own.power)
    }

    fn holdings_of(&self, power: Power, name: Option<&Name>) -> &[Holding] {
        equal_range(self.holdings(power), &name.cloned(), |own| &own.name)
    }

    /// The roles that have the power over those objects.
    pub fn holders(&self, power: Power, names: &Names) -> impl Iterator<Item = &Arc<Role>> {
        let parts = match names {
            Names::All => [self.holdings_of(power, None), &[]],
            Names::One(name) => [None, Some(name)].map(|own| self.holdings_of(power, own)),
            Names::Some => [self.holdings(power), &[]],
        };
        parts.into_iter().flatten().map(|own| &own.role)
    }

    /// The objects that some role's power is limited to.
    pub fn names(&self, power: Power) -> impl Iterator<Item = &Name> {
        let holdings = self.holdings(power).iter();
        holdings.filter_map(|own| own.name.as_ref())
    }

    pub fn is_named(&self, power: Power, name: &Name) -> bool {
        !self.holdings_of(power, Some(name)).is_empty()
    }

    pub fn bindings(&self, role: &Key) -> &[Arc<Binding>] {
        self.roles.get(role).map_or(&[], Vec::as_slice)
    }

    /// The bindings that give the power, if only over some objects.
    pub fn grants(&self, power: Power) -> impl Iterator<Item = &Arc<Binding>> {
        let holdings = self.holdings(power).iter();
        holdings.flat_map(|own| self.bindings(&own.role.key))
    }
}

fn equal_range<'a, T, K: Ord>(sorted: &'a [T], key: &K, key_of: fn(&T) -> &K) -> &'a [T] {
    let from_first = &sorted[sorted.partition_point(|own| key_of(own) < key)..];
    &from_first[..from_first.partition_point(|own| key_of(own) == key)]
}
