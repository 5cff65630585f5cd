//! The `matchConstraints` of a policy, and the `matchResources` of a binding.

use std::collections::HashSet;

use serde::Deserialize;

use super::native::{check_spelling, check_unique};
use crate::{
    base::json::without_nulls,
    catalog::Catalog,
    finding::{Findings, Node, Rule},
    model::vap::ResourceRule,
    policy::admission::existence::why_absent,
    schema::{check_selector, is_path_segment},
};

/// What the API server refuses.
pub fn check(findings: &mut Findings, criteria: &Node<'_>) {
    for selector in ["namespaceSelector", "objectSelector"] {
        check_selector(findings, &criteria.get(selector), |_| false);
    }
    for rule in criteria
        .list("resourceRules")
        .chain(criteria.list("excludeResourceRules"))
    {
        let required = ["apiGroups", "apiVersions", "operations", "resources"];
        findings.require(Rule::PolicySchema, &rule, &required);
        for list in ["apiGroups", "apiVersions", "operations"].map(|field| rule.get(field)) {
            if list.items().count() > 1 && lists(&list, "*") {
                findings.flag(Rule::PolicySchema, &list, "* must stand alone");
            }
        }
        for list in ["apiVersions", "operations", "resources"] {
            forbid_nulls(findings, &rule.get(list));
        }
        check_wildcards(findings, &rule.get("resources"));
        check_unique(findings, rule.list("resourceNames"));
        for name in rule.list("resourceNames") {
            check_spelling(findings, &name, is_path_segment, "name");
        }
    }
}

pub fn forbid_nulls(findings: &mut Findings, list: &Node<'_>) {
    for item in list.items().filter(|item| !item.is_set()) {
        findings.flag(Rule::PolicySchema, &item, "an item may not be empty");
    }
}

fn lists(list: &Node<'_>, wanted: &str) -> bool {
    list.items().any(|item| item.text() == wanted)
}

/// The server looks for overlap only in part, and what it lets through is harmless.
fn check_wildcards(findings: &mut Findings, resources: &Node<'_>) {
    let mut earlier = HashSet::new();
    for item in resources.items() {
        let Some((resource, subresource)) = item.text().split_once('/') else {
            continue;
        };
        if earlier.contains(&(resource, "*")) || earlier.contains(&("*", subresource)) {
            findings.flag(Rule::PolicySchema, &item, "an earlier wildcard covers this");
        }
        earlier.insert((resource, subresource));
    }
    let last_plain = resources
        .items()
        .filter(|item| !item.text().contains('/'))
        .last();
    if resources.items().count() > 1 && lists(resources, "*/*") {
        findings.flag(Rule::PolicySchema, resources, "*/* must stand alone");
    } else if lists(resources, "*") && last_plain.is_some_and(|item| item.text() != "*") {
        findings.flag(
            Rule::PolicySchema,
            resources,
            "only subresources may stand beside *",
        );
    }
}

/// Warns of each resource that a rule names in vain.
pub fn check_existence(findings: &mut Findings, criteria: &Node<'_>, catalog: &Catalog) {
    for written in criteria.list("resourceRules") {
        let Ok(rule) = ResourceRule::deserialize(&*without_nulls(written.value)) else {
            continue;
        };
        for resource in written.list("resources").filter(Node::is_set) {
            if let Some(why) = why_absent(&rule, &rule.api_groups, resource.text(), catalog) {
                findings.flag(
                    Rule::UnknownResource,
                    &resource,
                    format!("matches nothing: {why}"),
                );
            }
        }
    }
}
