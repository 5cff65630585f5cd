//! How far `matchConstraints` and `matchResources` reach into a namespace.

use super::Coverage;
use crate::{
    base::Name,
    catalog::Catalog,
    model::{
        core::Namespace,
        vap::{MatchResources, ResourceRule},
    },
};

/// One resource that a rule names, with the operations that it selects.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub group: &'a str,
    /// With its subresource, if any. Either may be `*`.
    pub resource: &'a str,
    rule: &'a ResourceRule,
}

pub fn has(list: &[Name], wanted: &str) -> bool {
    list.iter().any(|item| item == "*" || item == wanted)
}

/// `*` covers no subresources, and `*/*` does.
pub fn resource_covers(pattern: &str, resource: &str) -> bool {
    let (own, wanted) =
        (pattern.split_once('/').unwrap_or((pattern, "")), resource.split_once('/').unwrap_or((resource, "")));
    (own.0 == "*" || own.0 == wanted.0) && (own.1 == "*" || own.1 == wanted.1)
}

/// Follows each resource of the policy through its own exclusions and, if it has one, through a binding.
pub fn coverage(
    policy: &MatchResources,
    binding: Option<&MatchResources>,
    namespace: &Namespace,
    catalog: &Catalog,
    gate: impl Fn(Target<'_>) -> Coverage,
) -> Coverage {
    let selectors = |criteria: &MatchResources, why_not: &'static str| {
        Coverage::only_if(criteria.namespace_selector.matches(&namespace.labels), why_not)
            .and(Coverage::partly_if(!criteria.object_selector.selects_all(), "it selects objects by label"))
    };
    let selected =
        selectors(policy, "its namespaceSelector does not match")
            .and(binding.map_or(Coverage::Full, |binding| {
                selectors(binding, "its binding's namespaceSelector does not match")
            }));
    if selected.is_none() {
        return selected;
    }
    let targets = policy.resource_rules.iter().flat_map(|rule| {
        rule.api_groups
            .iter()
            .flat_map(move |group| rule.resources.iter().map(move |resource| Target { group, resource, rule }))
    });
    selected.and(Coverage::across(targets.map(|target| {
        let mut coverage = target.within(namespace, catalog).and(gate(target));
        if let Some(rules) = binding.map(|binding| &binding.resource_rules).filter(|rules| !rules.is_empty()) {
            coverage = coverage.and(match target.selected_by(rules, namespace) {
                Coverage::Full => Coverage::Full,
                Coverage::Partial(_) => Coverage::Partial("its binding keeps only some of its requests".into()),
                _ => Coverage::Exempt("its binding's resourceRules leave resources out".into()),
            });
        }
        [policy].into_iter().chain(binding).fold(coverage, |coverage, criteria| {
            coverage.minus(&target.selected_by(&criteria.exclude_resource_rules, namespace), || {
                "excludeResourceRules exempts requests".into()
            })
        })
    })))
}

impl Target<'_> {
    pub fn plural(&self) -> &str {
        self.resource.split('/').next().unwrap_or_default()
    }

    fn is_namespaces(&self) -> bool {
        self.plural() == "namespaces" && matches!(self.group, "" | "*")
    }

    fn within(&self, namespace: &Namespace, catalog: &Catalog) -> Coverage {
        let names = &self.rule.resource_names;
        if self.is_namespaces() {
            let named = names.is_empty() || names.contains(&namespace.name);
            return Coverage::only_if(named && self.rule.scope != "Namespaced", "its rules leave this Namespace out");
        }
        let mut known = catalog
            .resources
            .iter()
            .filter(|resource| resource.plural == self.plural() && (self.group == "*" || resource.group == self.group));
        let cluster_scoped = self.rule.scope == "Cluster"
            || known.next().is_some_and(|resource| !resource.namespaced && known.all(|resource| !resource.namespaced));
        Coverage::only_if(!cluster_scoped, "it matches only cluster-scoped resources")
            .and(Coverage::partly_if(!names.is_empty(), "it selects objects by name"))
    }

    fn selected_by(&self, rules: &[ResourceRule], namespace: &Namespace) -> Coverage {
        let share = |all: bool, some: bool| Coverage::only_if(all || some, "").and(Coverage::partly_if(!all, ""));
        let of_list = |theirs: &[Name], own: &[Name]| {
            share(
                own.iter().all(|operation| has(theirs, operation)),
                own.iter().any(|operation| has(theirs, operation))
                    || theirs.iter().any(|operation| has(own, operation)),
            )
        };
        let each = rules.iter().map(|rule| {
            let resources = || rule.resources.iter();
            let names = match &rule.resource_names[..] {
                [] => Coverage::Full,
                names if self.is_namespaces() => Coverage::only_if(names.contains(&namespace.name), ""),
                _ => share(false, true),
            };
            share(has(&rule.api_groups, self.group), self.group == "*")
                .and(share(
                    resources().any(|pattern| resource_covers(pattern, self.resource)),
                    resources().any(|pattern| resource_covers(self.resource, pattern)),
                ))
                .and(of_list(&rule.operations, &self.rule.operations))
                .and(Coverage::only_if(rule.scope != if self.is_namespaces() { "Namespaced" } else { "Cluster" }, ""))
                .and(names)
        });
        each.fold(share(false, false), Coverage::or)
    }
}
