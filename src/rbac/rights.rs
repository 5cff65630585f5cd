//! Sets of single rights: making them readable, and comparing two views of RBAC.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashSet;

use super::{Action, Identity, Rbac, Role, Rule, rules::uncovered};
use crate::base::Name;

/// More single rights than this are not compared one by one.
pub const MAX_RIGHTS: usize = 100_000;

/// The roles that somebody holds in one namespace, or cluster-wide.
#[derive(Clone, PartialEq)]
pub struct Held(Vec<Arc<Role>>);

impl Held {
    pub fn new(rbac: &Rbac, who: &Identity, namespace: &str) -> Self {
        let bindings = rbac.bindings_for(who, namespace);
        let keys: BTreeSet<_> = bindings.map(|(binding, _)| &binding.role).collect();
        let roles = keys.into_iter().filter_map(|key| rbac.role(key));
        Self(roles.cloned().collect())
    }

    /// For each of the rules that is not held as it stands: the rights that it adds or, where they
    /// are more than one rule may have or than are left in the budget, the rule itself as an error.
    pub fn compare<'a>(
        &self,
        rules: impl IntoIterator<Item = &'a Rule>,
        budget: &mut usize,
    ) -> impl Iterator<Item = Result<Vec<Rule>, &'a Rule>> {
        let whole: HashSet<&Rule> = self.0.iter().flat_map(|role| &role.rules).collect();
        let held: Vec<&Rule> = whole.iter().copied().collect();
        let others = rules.into_iter().filter(move |rule| !whole.contains(rule));
        others.map(move |rule| {
            let rights = rule.count_rights();
            if rights > MAX_RIGHTS.min(*budget) {
                return Err(rule);
            }
            *budget -= rights;
            Ok(uncovered(rule, &held))
        })
    }
}

/// The narrowest rule that allows the action.
pub fn rule_for(action: &Action) -> Rule {
    let verbs = [action.verb.clone()].into();
    match &action.path {
        Some(path) => Rule {
            verbs,
            non_resource_urls: [Name::new(path)].into(),
            ..Rule::default()
        },
        None => Rule {
            verbs,
            api_groups: [action.group.clone()].into(),
            resources: [action.rule_resource()].into(),
            resource_names: if action.name.is_empty() {
                [].into()
            } else {
                [action.name.clone()].into()
            },
            ..Rule::default()
        },
    }
}

/// The namespace of the role that should hold [that rule](rule_for). A Namespace may not exist yet,
/// and by name a ClusterRole is as narrow.
pub fn granted_in(action: &Action) -> Name {
    if action.group.is_empty() && action.resource == "namespaces" {
        Name::default()
    } else {
        action.namespace.clone()
    }
}

/// Fewer rules that allow exactly the same.
pub fn compact(rules: impl IntoIterator<Item = Rule>) -> Vec<Rule> {
    let by_verbs = merge(rules, |rule| &mut rule.verbs);
    let by_names = merge(by_verbs, |rule| &mut rule.resource_names);
    merge(by_names, |rule| &mut rule.resources)
}

/// Joins rules that differ in one list only. An empty list stays apart, since no names means every
/// name.
fn merge(
    rules: impl IntoIterator<Item = Rule>,
    list: impl Fn(&mut Rule) -> &mut Box<[Name]>,
) -> Vec<Rule> {
    let mut merged: BTreeMap<(Rule, bool), BTreeSet<Name>> = BTreeMap::new();
    for mut rule in rules {
        let items = std::mem::take(list(&mut rule));
        merged
            .entry((rule, items.is_empty()))
            .or_default()
            .extend(items);
    }
    let mut rules = Vec::new();
    for ((mut rule, _), items) in merged {
        *list(&mut rule) = items.into_iter().collect();
        rules.push(rule);
    }
    rules
}

/// Those of `rules` that `rbac` does not give to `who` in the namespace. A rule with more single
/// rights than the budget has left is reported whole.
pub fn lacking<'a>(
    rbac: &Rbac,
    who: &Identity,
    namespace: &str,
    rules: impl Iterator<Item = &'a Rule>,
    budget: &mut usize,
) -> Vec<Rule> {
    let held = Held::new(rbac, who, namespace);
    let compared = held.compare(rules, budget);
    let lacking = compared.flat_map(|rights| rights.unwrap_or_else(|whole| vec![whole.clone()]));
    // URLs belong to no namespace, so a RoleBinding cannot grant them.
    compact(lacking.filter(|rule| namespace.is_empty() || !rule.resources.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_never_widens() {
        let right =
            |verb, resource, name| rule_for(&Action::resource(verb, "", resource).name(name));
        let rules = [
            right("get", "pods", "a"),
            right("get", "pods", "b"),
            right("create", "pods", ""),
            right("create", "secrets", ""),
        ];
        let shown: Vec<String> = compact(rules).iter().map(Rule::to_string).collect();
        assert_eq!(shown, ["create pods,secrets", "get pods named a,b"]);
    }
}
