//! What the aggregation controller would write, for worlds in which it has not run.

use std::collections::{BTreeMap, BTreeSet};

use super::Rbac;
use crate::rbac::{Role, Rule};

/// The aggregated ClusterRoles whose rules differ from those that their selectors gather.
pub fn outdated(rbac: &Rbac) -> Vec<Role> {
    let roles: Vec<&Role> = rbac.cluster_roles().map(AsRef::as_ref).collect();
    let selected = |by: usize| {
        let picks =
            |other: &usize| *other != by && roles[by].aggregates.iter().any(|it| it.matches(&roles[*other].labels));
        (0..roles.len()).filter(picks).collect::<Vec<_>>()
    };
    let aggregated = (0..roles.len()).filter(|&index| !roles[index].aggregates.is_empty());
    let sources: BTreeMap<usize, Vec<usize>> = aggregated.map(|index| (index, selected(index))).collect();
    let reach = |from: usize| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(index) = next.pop() {
            next.extend(sources.get(&index).into_iter().flatten().filter(|&&source| seen.insert(source)));
        }
        seen
    };
    let affected: BTreeMap<usize, BTreeSet<usize>> = sources.keys().map(|&index| (index, reach(index))).collect();
    // Roles that select each other pass their own rules back and forth, and so keep them.
    let keeps_own_rules = |index: &&usize| affected.get(index).is_none_or(|own| own.contains(index));
    let gather = |(&index, affected): (&usize, &BTreeSet<usize>)| {
        let rules: BTreeSet<&Rule> = affected.iter().filter(keeps_own_rules).flat_map(|&it| &roles[it].rules).collect();
        let role = roles[index];
        (rules != role.rules.iter().collect())
            .then(|| Role { rules: rules.into_iter().cloned().collect(), ..role.clone() })
    };
    affected.iter().filter_map(gather).collect()
}
