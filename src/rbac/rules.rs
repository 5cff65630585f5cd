//! Whether a rule allows an action, and whether it covers another rule.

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
    has(&rule.verbs, &action.verb)
        && match &action.path {
            Some(path) => has_path(&rule.non_resource_urls, path),
            None => {
                has(&rule.api_groups, &action.group)
                    && has_resource(&rule.resources, &action.resource, &action.subresource)
                    && (rule.resource_names.is_empty()
                        || rule.resource_names.contains(&action.name))
            }
        }
}

/// Whether `held` covers a rule that [`split`] made. A wildcard is covered only by a wildcard.
pub fn covers(held: &Rule, wanted: &Rule) -> bool {
    let resource = |name: &Name| match name.split_once('/') {
        Some((resource, subresource)) if !subresource.is_empty() => {
            has_resource(&held.resources, resource, subresource)
        }
        _ => has(&held.resources, name),
    };
    let named = |name: &Name| held.resource_names.contains(name);
    wanted.verbs.iter().all(|verb| has(&held.verbs, verb))
        && wanted
            .api_groups
            .iter()
            .all(|group| has(&held.api_groups, group))
        && wanted.resources.iter().all(resource)
        && (held.resource_names.is_empty() || wanted.resource_names.first().is_some_and(named))
        && wanted
            .non_resource_urls
            .iter()
            .all(|url| has_path(&held.non_resource_urls, url))
}

/// The rule as rules of one verb on one thing each. Their number is a product, so callers bound it.
pub fn split(rule: &Rule) -> impl Iterator<Item = Rule> {
    let one = |name: &Name| Box::from([name.clone()]);
    let names = || {
        rule.resource_names
            .chunks(1)
            .chain(rule.resource_names.is_empty().then_some(&[][..]))
    };
    let resources = rule.api_groups.iter().flat_map(move |group| {
        rule.resources.iter().flat_map(move |resource| {
            names().map(move |name| Rule {
                api_groups: one(group),
                resources: one(resource),
                resource_names: name.into(),
                ..Rule::default()
            })
        })
    });
    let urls = rule.non_resource_urls.iter().map(move |url| Rule {
        non_resource_urls: one(url),
        ..Rule::default()
    });
    let targets = resources.chain(urls).take_while(|_| !rule.verbs.is_empty());
    targets.flat_map(move |target| {
        rule.verbs.iter().map(move |verb| Rule {
            verbs: one(verb),
            ..target.clone()
        })
    })
}
