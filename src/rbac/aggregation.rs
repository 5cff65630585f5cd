//! What the aggregation controller would write, where it has not run yet.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/#aggregated-clusterroles>

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Rbac, Role, Rule};
use crate::base::Key;

/// For each aggregated ClusterRole, some other ClusterRoles.
type Graph<'a> = BTreeMap<&'a Key, BTreeSet<&'a Key>>;

impl Rbac {
    /// Gives each aggregated ClusterRole the rules that its selectors gather. Returns those that
    /// changed.
    pub fn aggregate(&mut self) -> Vec<Arc<Role>> {
        let filled = self.outdated_aggregates();
        for role in &filled {
            self.set_role(&role.key, Some(role.clone()));
        }
        filled
    }

    fn outdated_aggregates(&self) -> Vec<Arc<Role>> {
        let aggregated = || self.cluster_roles().filter(|role| role.is_aggregated());
        let selected: Graph<'_> = aggregated()
            .map(|role| (&role.key, self.selected_by(role)))
            .collect();
        let reached: Graph<'_> = selected
            .keys()
            .map(|&key| (key, reachable(&selected, key)))
            .collect();
        // The controller overwrites an aggregated role's own rules, unless a cycle hands them back
        // to it.
        let keeps_own_rules = |key: &Key| reached.get(key).is_none_or(|own| own.contains(key));

        let mut outdated = Vec::new();
        for role in aggregated() {
            let sources = reached[&role.key].iter().filter(|key| keeps_own_rules(key));
            let gathered: BTreeSet<&Rule> = sources
                .filter_map(|key| self.role(key))
                .flat_map(|source| &source.rules)
                .collect();
            if gathered != role.rules.iter().collect() {
                outdated.push(Arc::new(Role {
                    rules: gathered.into_iter().cloned().collect(),
                    ..Role::clone(role)
                }));
            }
        }
        outdated
    }

    fn selected_by(&self, role: &Role) -> BTreeSet<&Key> {
        self.cluster_roles()
            .filter(|other| other.key != role.key)
            .filter(|other| {
                role.aggregates
                    .iter()
                    .any(|selector| selector.matches(&other.labels))
            })
            .map(|other| &other.key)
            .collect()
    }
}

fn reachable<'a>(selected: &Graph<'a>, from: &'a Key) -> BTreeSet<&'a Key> {
    let mut seen = BTreeSet::new();
    let mut pending = vec![from];
    while let Some(role) = pending.pop() {
        for &source in selected.get(role).into_iter().flatten() {
            if seen.insert(source) {
                pending.push(source);
            }
        }
    }
    seen
}
