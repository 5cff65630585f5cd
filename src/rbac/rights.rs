//! Sets of single rights: making them readable, and comparing two views of RBAC.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Action, Identity, Rbac, Rule,
    rules::{covers, split},
};
use crate::base::Name;

/// More single rights than this are not compared one by one.
pub const MAX_RIGHTS: usize = 100_000;

/// The rules that somebody holds in one namespace, or cluster-wide.
pub struct Held<'a>(Vec<&'a Rule>);

impl<'a> Held<'a> {
    pub fn new(rbac: &'a Rbac, who: &'a Identity, namespace: &'a str) -> Self {
        Self(
            rbac.bindings_for(who, namespace)
                .flat_map(|(binding, _)| rbac.rules(binding))
                .collect(),
        )
    }

    /// A rule that is held as it stands need not be taken apart.
    pub fn has_same(&self, rule: &Rule) -> bool {
        self.0.contains(&rule)
    }

    /// `right` is one verb on one thing.
    pub fn covers(&self, right: &Rule) -> bool {
        self.0.iter().any(|rule| covers(rule, right))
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

/// Those of `rules` that `rbac` does not give to `who` in the namespace.
pub fn lacking<'a>(
    rbac: &Rbac,
    who: &Identity,
    namespace: &str,
    rules: impl Iterator<Item = &'a Rule>,
) -> Vec<Rule> {
    let held = Held::new(rbac, who, namespace);
    let mut lacking = Vec::new();
    for rule in rules.filter(|rule| !held.has_same(rule)) {
        // A rule that is too broad to take apart is reported whole.
        if split(rule).nth(MAX_RIGHTS).is_some() {
            lacking.push(rule.clone());
            continue;
        }
        // URLs belong to no namespace, so a RoleBinding cannot grant them.
        let granted =
            split(rule).filter(|right| namespace.is_empty() || right.non_resource_urls.is_empty());
        lacking.extend(granted.filter(|right| !held.covers(right)));
    }
    compact(lacking)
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
