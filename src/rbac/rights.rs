//! Sets of single rights: making them readable, and comparing two views of RBAC.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Identity, Rbac, covers, escalation::MAX_RIGHTS, split};
use crate::{base::Name, rbac::Rule};

/// The narrowest rule that allows the action.
pub fn rule_for(action: &Action) -> Rule {
    let verbs = [action.verb.clone()].into();
    match &action.path {
        Some(path) => Rule { verbs, non_resource_urls: [Name::new(path)].into(), ..Rule::default() },
        None => Rule {
            verbs,
            api_groups: [action.group.clone()].into(),
            resources: [action.rule_resource()].into(),
            resource_names: Some(action.name.clone()).into_iter().filter(|name| !name.is_empty()).collect(),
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

/// Joins rules that differ in one list only. An empty list stays apart, since no names means every name.
fn merge(rules: impl IntoIterator<Item = Rule>, list: impl Fn(&mut Rule) -> &mut Box<[Name]>) -> Vec<Rule> {
    let mut merged: BTreeMap<(Rule, bool), BTreeSet<Name>> = BTreeMap::new();
    for mut rule in rules {
        let items = std::mem::take(list(&mut rule));
        merged.entry((rule, items.is_empty())).or_default().extend(items);
    }
    let restore = |((mut rule, _), items): ((Rule, bool), BTreeSet<Name>)| {
        *list(&mut rule) = items.into_iter().collect();
        rule
    };
    merged.into_iter().map(restore).collect()
}

/// Those of `rules` that `rbac` does not give to `who` in the namespace.
pub fn lacking<'a>(rbac: &Rbac, who: &Identity, namespace: &str, rules: impl Iterator<Item = &'a Rule>) -> Vec<Rule> {
    let held: Vec<&Rule> = rbac.bindings_for(who, namespace).flat_map(|(binding, _)| rbac.rules(binding)).collect();
    // A rule that is too broad to take apart is reported whole.
    let (broad, narrow): (Vec<&Rule>, _) =
        rules.filter(|rule| !held.contains(rule)).partition(|rule| split(rule).nth(MAX_RIGHTS).is_some());
    let single = narrow.into_iter().flat_map(split);
    // URLs belong to no namespace, so a RoleBinding cannot grant them.
    let effective = single.filter(|rule| namespace.is_empty() || rule.non_resource_urls.is_empty());
    compact(effective.filter(|wanted| !held.iter().any(|rule| covers(rule, wanted))).chain(broad.into_iter().cloned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_never_widens() {
        let right = |verb, resource, name| rule_for(&Action::resource(verb, "", resource).name(name));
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
