//! How far `matchConstraints` and `matchResources` reach into a namespace.

use super::{Coverage, existence::why_absent};
use crate::{
    base::Name,
    catalog::Catalog,
    model::{
        core::Namespace,
        vap::{MatchResources, ResourceRule},
    },
};

pub const LEFT_OUT_BY_BINDING: &str = "its binding's namespaceSelector does not match";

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
    let (own_plural, own_subresource) = split_subresource(pattern);
    let (plural, subresource) = split_subresource(resource);
    (own_plural == "*" || own_plural == plural)
        && (own_subresource == "*" || own_subresource == subresource)
}

fn split_subresource(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

/// Follows each resource of the policy through its own exclusions and, if it has one, through a
/// binding.
pub fn coverage(
    policy: &MatchResources,
    binding: Option<&MatchResources>,
    namespace: &Namespace,
    catalog: &Catalog,
    gate: impl Fn(Target<'_>) -> Coverage,
) -> Coverage {
    let mut selected = by_own_selectors(policy, namespace);
    if let Some(binding) = binding {
        selected = selected.and(by_selectors(binding, namespace, LEFT_OUT_BY_BINDING));
    }
    if selected.is_none() {
        return selected;
    }
    let of_targets = policy
        .resource_rules
        .iter()
        .flat_map(targets)
        .map(|target| {
            let mut coverage = target.within(namespace, catalog).and(gate(target));
            if let Some(binding) = binding {
                coverage = coverage.and(target.kept_by(binding, namespace));
            }
            for criteria in [policy].into_iter().chain(binding) {
                let excluded = target.selected_by(&criteria.exclude_resource_rules, namespace);
                coverage =
                    coverage.minus(&excluded, || "excludeResourceRules exempts requests".into());
            }
            coverage
        });
    selected.and(Coverage::across(of_targets))
}

pub fn by_own_selectors(policy: &MatchResources, namespace: &Namespace) -> Coverage {
    by_selectors(policy, namespace, "its namespaceSelector does not match")
}

fn by_selectors(
    criteria: &MatchResources,
    namespace: &Namespace,
    why_not: &'static str,
) -> Coverage {
    let by_namespace = Coverage::only_if(
        criteria.namespace_selector.matches(&namespace.labels),
        why_not,
    );
    let by_object = Coverage::partly_if(
        !criteria.object_selector.selects_all(),
        "it selects objects by label",
    );
    by_namespace.and(by_object)
}

fn targets(rule: &ResourceRule) -> impl Iterator<Item = Target<'_>> {
    rule.api_groups.iter().flat_map(move |group| {
        rule.resources.iter().map(move |resource| Target {
            group,
            resource,
            rule,
        })
    })
}

impl Target<'_> {
    pub fn plural(&self) -> &str {
        let (plural, _) = split_subresource(self.resource);
        plural
    }

    fn is_namespaces(&self) -> bool {
        self.plural() == "namespaces" && matches!(self.group, "" | "*")
    }

    fn within(&self, namespace: &Namespace, catalog: &Catalog) -> Coverage {
        if let Some(why) = why_absent(self.rule, &[self.group.into()], self.resource, catalog) {
            let why = format!("its rule for {} matches nothing: {why}", self.resource);
            return Coverage::None(why.into());
        }
        let names = &self.rule.resource_names;
        if self.is_namespaces() {
            let named = names.is_empty() || names.contains(&namespace.name);
            return Coverage::only_if(
                named && self.rule.scope != "Namespaced",
                "its rules leave this Namespace out",
            );
        }
        Coverage::only_if(
            !self.is_cluster_scoped(catalog),
            "it matches only cluster-scoped resources",
        )
        .and(Coverage::partly_if(
            !names.is_empty(),
            "it selects objects by name",
        ))
    }

    /// A resource that the catalog does not know may be namespaced, so it does not count as
    /// cluster-scoped.
    fn is_cluster_scoped(&self, catalog: &Catalog) -> bool {
        if self.rule.scope == "Cluster" {
            return true;
        }
        let mut known = catalog
            .resources
            .iter()
            .filter(|resource| {
                resource.plural == self.plural()
                    && (self.group == "*" || resource.group == self.group)
            })
            .peekable();
        known.peek().is_some() && known.all(|resource| !resource.namespaced)
    }

    /// A binding with no `resourceRules` keeps everything.
    fn kept_by(&self, binding: &MatchResources, namespace: &Namespace) -> Coverage {
        if binding.resource_rules.is_empty() {
            return Coverage::Full;
        }
        match self.selected_by(&binding.resource_rules, namespace) {
            Coverage::Full => Coverage::Full,
            Coverage::Partial(_) => {
                Coverage::Partial("its binding keeps only some of its requests".into())
            }
            Coverage::Exempt(_) | Coverage::None(_) => {
                Coverage::Exempt("its binding's resourceRules leave resources out".into())
            }
        }
    }

    /// How many of the target's requests any of the rules selects. The caller gives the reason.
    fn selected_by(&self, rules: &[ResourceRule], namespace: &Namespace) -> Coverage {
        rules
            .iter()
            .map(|rule| self.selected_by_rule(rule, namespace))
            .fold(Coverage::NOTHING, Coverage::or)
    }

    fn selected_by_rule(&self, rule: &ResourceRule, namespace: &Namespace) -> Coverage {
        // A Namespace is cluster-scoped, and every other target that matters here is namespaced.
        let other_scope = if self.is_namespaces() {
            "Namespaced"
        } else {
            "Cluster"
        };
        self.by_groups(&rule.api_groups)
            .and(self.by_resources(&rule.resources))
            .and(self.by_operations(&rule.operations))
            .and(Coverage::all_or_nothing(rule.scope != other_scope))
            .and(self.by_names(&rule.resource_names, namespace))
    }

    fn by_groups(&self, groups: &[Name]) -> Coverage {
        if has(groups, self.group) {
            Coverage::Full
        } else if self.group == "*" {
            Coverage::SOME
        } else {
            Coverage::NOTHING
        }
    }

    fn by_resources(&self, patterns: &[Name]) -> Coverage {
        if patterns
            .iter()
            .any(|pattern| resource_covers(pattern, self.resource))
        {
            Coverage::Full
        } else if patterns
            .iter()
            .any(|pattern| resource_covers(self.resource, pattern))
        {
            Coverage::SOME
        } else {
            Coverage::NOTHING
        }
    }

    fn by_operations(&self, operations: &[Name]) -> Coverage {
        let own = &self.rule.operations;
        // Either list may hold `*`, so each is looked for in the other.
        let overlap = own.iter().any(|operation| has(operations, operation))
            || operations.iter().any(|operation| has(own, operation));
        if own.iter().all(|operation| has(operations, operation)) {
            Coverage::Full
        } else if overlap {
            Coverage::SOME
        } else {
            Coverage::NOTHING
        }
    }

    /// Of Namespaces, only this one matters, so its name decides. Other objects may have any name.
    fn by_names(&self, names: &[Name], namespace: &Namespace) -> Coverage {
        if self.is_namespaces() {
            Coverage::all_or_nothing(names.is_empty() || names.contains(&namespace.name))
        } else {
            Coverage::all_or_some(names.is_empty())
        }
    }
}
