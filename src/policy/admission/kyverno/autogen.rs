//! The copies of a Pod rule that Kyverno makes for pod controllers.
//!
//! <https://github.com/kyverno/kyverno/blob/main/pkg/autogen/v1/autogen.go>

use crate::{
    base::Name,
    model::kyverno::{CONTROLLERS, KindPattern, Match, Policy, Resources, Rule},
};

const MAX_RULE_NAME_BYTES: usize = 63;

/// A rule as it is copied for one kind.
pub struct Copy {
    pub rule: Name,
    pub kind: KindPattern,
}

/// The kinds that the policy's Pod rules are copied for. One rule that cannot be copied keeps
/// Kyverno from copying any.
pub fn controllers(policy: &Policy) -> Vec<&'static str> {
    let rules = &policy.spec.rules;
    let mut kinds = rules.iter().flat_map(resources).flat_map(|own| &own.kinds);
    if !rules.iter().all(can_be_copied) || !kinds.any(is_plainly_about_pods) {
        return Vec::new();
    }
    let is_asked_for = |kind: &&str| match policy.autogen.as_deref() {
        None => true,
        // Kyverno trims no space from the list, but looks for this one name anywhere in it.
        Some(listed) if *kind == "CronJob" => listed.contains(kind),
        Some(listed) => listed.split(',').any(|own| own == *kind),
    };
    CONTROLLERS.into_iter().filter(is_asked_for).collect()
}

pub fn copies(rule: &Rule, controllers: &[&str]) -> Vec<Copy> {
    let has_pods = |block| kinds(block).any(|kind| kind.kind == "Pod");
    let excludes_other_kinds = kinds(&rule.exclude).next().is_some() && !has_pods(&rule.exclude);
    if rule.name.starts_with("autogen-") || !has_pods(&rule.r#match) || excludes_other_kinds {
        return Vec::new();
    }
    let copy = |&kind: &&str| {
        let infix = if kind == "CronJob" { "cronjob-" } else { "" };
        let name = format!("autogen-{infix}{}", rule.name);
        Copy {
            rule: name[..name.floor_char_boundary(MAX_RULE_NAME_BYTES)].into(),
            kind: kind.into(),
        }
    };
    controllers.iter().map(copy).collect()
}

fn resources(rule: &Rule) -> impl Iterator<Item = &Resources> {
    let filters = rule.r#match.filters().chain(rule.exclude.filters());
    filters.map(|filter| &filter.resources)
}

fn kinds(block: &Match) -> impl Iterator<Item = &KindPattern> {
    block.filters().flat_map(|filter| &filter.resources.kinds)
}

fn can_be_copied(rule: &Rule) -> bool {
    let picks_objects = |own: &Resources| {
        own.name.as_ref().is_some_and(|name| !name.is_empty())
            || !own.names.is_empty()
            || own.selector.is_some()
            || own.annotations.0
    };
    let mixes_kinds =
        |own: &Resources| own.kinds.len() > 1 && own.kinds.iter().any(|kind| kind.kind == "Pod");
    !rule.generate.0
        && !rule.mutate.has_json_patch
        && !resources(rule).any(|own| picks_objects(own) || mixes_kinds(own))
}

/// Here Kyverno compares the text, so `v1/Pod` does not count.
fn is_plainly_about_pods(kind: &KindPattern) -> bool {
    let mut names = CONTROLLERS.into_iter().chain(["Pod"]);
    names.any(|name| *kind == name.into())
}
