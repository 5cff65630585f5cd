//! Whether a rule allows an action, and what is left of a rule that others do not cover.

use super::Action;
use crate::{base::Name, rbac::Rule};

fn has(list: &[Name], wanted: &str) -> bool {
    list.iter().any(|item| item == "*" || item == wanted)
}

fn has_path(list: &[Name], path: &str) -> bool {
    list.iter().any(|url| {
        url == path || (url.ends_with('*') && path.starts_with(url.trim_end_matches('*')))
    })
}

fn has_resource(list: &[Name], resource: &str, subresource: &str) -> bool {
    list.iter().any(|item| match item.as_str() {
        "*" => true,
        item if subresource.is_empty() => item == resource,
        item => {
            let parent = item
                .strip_suffix(subresource)
                .and_then(|rest| rest.strip_suffix('/'));
            parent.is_some_and(|parent| parent == resource || parent == "*")
        }
    })
}

pub fn allows(rule: &Rule, action: &Action) -> bool {
    allows_some(rule, action)
        && (action.path.is_some()
            || rule.resource_names.is_empty()
            || rule.resource_names.contains(&action.name))
}

/// The same, whatever objects the rule is limited to.
pub fn allows_some(rule: &Rule, action: &Action) -> bool {
    has(&rule.verbs, &action.verb)
        && match &action.path {
            Some(path) => has_path(&rule.non_resource_urls, path),
            None => {
                has(&rule.api_groups, &action.group)
                    && has_resource(&rule.resources, &action.resource, &action.subresource)
            }
        }
}

/// The rights of `wanted` that none of `held` covers, as rules on one thing each. A wildcard is
/// covered only by a wildcard. The work is a product, so callers bound [`Rule::count_rights`].
pub fn uncovered(wanted: &Rule, held: &[&Rule]) -> Vec<Rule> {
    let mut missing = Vec::new();
    if wanted.verbs.is_empty() {
        return missing;
    }
    let one = |name: &Name| Box::from([name.clone()]);
    let mut compare_verbs = |held: Vec<&Rule>, target: Rule| {
        let is_lacking = |verb: &&Name| !held.iter().any(|rule| has(&rule.verbs, verb));
        let verbs: Box<[Name]> = wanted.verbs.iter().filter(is_lacking).cloned().collect();
        if !verbs.is_empty() {
            missing.push(Rule { verbs, ..target });
        }
    };
    for group in &wanted.api_groups {
        let held = those(held, |rule| has(&rule.api_groups, group));
        for resource in &wanted.resources {
            let held = those(&held, |rule| covers_resource(rule, resource));
            let every_name = wanted.resource_names.is_empty().then_some(None);
            for name in wanted.resource_names.iter().map(Some).chain(every_name) {
                let target = Rule {
                    api_groups: one(group),
                    resources: one(resource),
                    resource_names: name.into_iter().cloned().collect(),
                    ..Rule::default()
                };
                compare_verbs(those(&held, |rule| covers_name(rule, name)), target);
            }
        }
    }
    for url in &wanted.non_resource_urls {
        let target = Rule {
            non_resource_urls: one(url),
            ..Rule::default()
        };
        let held = those(held, |rule| has_path(&rule.non_resource_urls, url));
        compare_verbs(held, target);
    }
    missing
}

fn those<'a>(rules: &[&'a Rule], keeps: impl Fn(&Rule) -> bool) -> Vec<&'a Rule> {
    rules.iter().copied().filter(|rule| keeps(rule)).collect()
}

fn covers_resource(held: &Rule, wanted: &str) -> bool {
    match wanted.split_once('/') {
        Some((resource, subresource)) if !subresource.is_empty() => {
            has_resource(&held.resources, resource, subresource)
        }
        _ => has(&held.resources, wanted),
    }
}

/// `None` is every name.
fn covers_name(held: &Rule, wanted: Option<&Name>) -> bool {
    held.resource_names.is_empty() || wanted.is_some_and(|name| held.resource_names.contains(name))
}
