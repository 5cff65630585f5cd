//! The `matchConstraints` of a policy, and the `matchResources` of a binding.

use std::collections::HashSet;

use super::native::{check_spelling, check_unique};
use crate::{
    base::text::nearest,
    catalog::{Catalog, Resource},
    finding::{Findings, Node, Rule},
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
    for rule in criteria.list("resourceRules") {
        for resource in rule.list("resources").filter(Node::is_set) {
            if let Some(why) = why_absent(&rule, resource.text(), catalog) {
                findings.flag(
                    Rule::UnknownResource,
                    &resource,
                    format!("matches nothing: {why}"),
                );
            }
        }
    }
}

fn why_absent(rule: &Node<'_>, name: &str, catalog: &Catalog) -> Option<String> {
    let (plural, subresource) = name.split_once('/').unwrap_or((name, "*"));
    let [groups, versions] = ["apiGroups", "apiVersions"].map(|field| rule.get(field));
    if plural == "*" || !groups.is_set() || !versions.is_set() {
        return None;
    }
    let is_in_groups = |own: &&Resource| lists(&groups, "*") || lists(&groups, &own.group);
    let in_groups = catalog.resources.iter().filter(is_in_groups);
    let named: Vec<&Resource> = in_groups.filter(|own| own.plural == plural).collect();
    let Some(first) = named.first() else {
        let is_known = |group: Node<'_>| catalog.knows_all_of(group.text());
        if !groups.items().all(is_known) && plural == plural.to_lowercase() {
            return None;
        }
        return Some(match meant_by(plural) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("these groups have no {plural}"),
        });
    };
    let serves = |own: &&Resource| {
        versions
            .items()
            .any(|version| version.text() == "*" || own.serves(version.text()))
    };
    let has_subresource = |own: &&Resource| own.subresources.iter().any(|own| own == subresource);
    if !named.iter().any(serves) {
        Some(format!(
            "the versions of {plural} are {}",
            first.versions.join(", ")
        ))
    } else if subresource != "*" && !named.iter().any(has_subresource) {
        Some(format!("{plural} has no subresource {subresource}"))
    } else {
        None
    }
}

/// Only among Kubernetes' own, so that a status does not change with every new CRD.
fn meant_by(name: &str) -> Option<String> {
    let catalog = Catalog::built_in();
    let plurals = catalog.resources.iter().map(|own| own.plural.as_str());
    let meant = catalog
        .resolve(name)
        .ok()
        .or_else(|| catalog.resolve(nearest(name, plurals)?).ok())?;
    Some(format!("{}, in the group {:?}", meant.plural, meant.group))
}
