//! The kinds that a rule names, against the kinds that exist.

use super::{
    Findings, Node, Policy, Rule, filters, has_variable, is_type, json_patch, kinds_of, overlays,
};
use crate::{
    catalog::Catalog,
    model::kyverno::{KindPattern, glob},
    schema::anchor,
};

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let matched = rule.get("match");
    for kind in kinds_of(&matched).chain(kinds_of(&rule.get("exclude"))) {
        if kind.is_set() && !has_variable(kind.text()) {
            check_kind(findings, policy, &kind);
        }
    }
    if policy.background && is_type(rule, "validate") {
        for kind in kinds_of(&matched).chain(kinds_of(&rule.get("exclude"))) {
            if names_known_subresource(&kind.text().into(), policy.catalog) {
                let message = "a subresource cannot be scanned in the background";
                findings.flag(Rule::BackgroundSubresource, &kind, message);
            }
        }
    }
    for filter in filters(&matched)
        .into_iter()
        .chain(filters(&rule.get("exclude")))
    {
        let kinds = filter.get("resources").get("kinds");
        if kinds.items().any(|kind| kind.text() == "*") {
            check_wildcard(findings, policy, rule, &kinds);
        }
    }
    check_subresources(findings, rule);
}

fn check_kind(findings: &mut Findings, policy: &Policy<'_>, node: &Node<'_>) {
    let text = node.text();
    let kind = KindPattern::from(text);
    if !is_known(&kind, policy.catalog) {
        let why = if policy.catalog.is_live() {
            "the cluster does not serve it"
        } else {
            "it is not built in"
        };
        findings.flag(Rule::UnknownKind, node, format!("{text} is unknown: {why}"));
    }
    let is_cluster_scoped = kind.is_namespaced(policy.catalog) == Some(false);
    if policy.is_namespaced() && !kind.is_wildcard() && is_cluster_scoped {
        let message = format!("{text} is cluster-scoped, so a Policy cannot reach it");
        findings.flag(Rule::NamespacedPolicyClusterKind, node, message);
    }
}

fn is_known(kind: &KindPattern, catalog: &Catalog) -> bool {
    if kind.subresource.is_empty() {
        return kind.resources(catalog).next().is_some();
    }
    names_known_subresource(kind, catalog)
}

fn names_known_subresource(kind: &KindPattern, catalog: &Catalog) -> bool {
    kind.resources(catalog)
        .flat_map(|resource| &resource.subresources)
        .any(|name| glob(&kind.subresource, name))
}

fn check_wildcard(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>, kinds: &Node<'_>) {
    if policy.background {
        let message = "kind * needs spec.background set to false";
        findings.flag(Rule::WildcardKind, kinds, message);
    }
    if kinds.items().count() > 1 {
        let message = "kind * cannot stand beside another kind";
        findings.flag(Rule::WildcardKind, kinds, message);
    }
    if is_type(rule, "generate")
        || is_type(rule, "verifyImages")
        || rule.get("validate").has("foreach")
    {
        let message = "kind * does not work with generate, verifyImages or validate.foreach";
        findings.flag(Rule::WildcardKind, kinds, message);
    }
    if !overlays_only_metadata(rule) || !patches_only_metadata(rule) {
        let message = "with kind *, a pattern or patch may touch only metadata";
        findings.flag(Rule::WildcardKind, kinds, message);
    }
}

fn overlays_only_metadata(rule: &Node<'_>) -> bool {
    overlays(rule)
        .iter()
        .flat_map(Node::fields)
        .all(|(key, _)| without_anchor(key) == "metadata")
}

fn patches_only_metadata(rule: &Node<'_>) -> bool {
    let patch = rule.get("mutate").get("patchesJson6902");
    let operations = json_patch::operations(&patch).unwrap_or_default();
    operations.iter().all(|operation| {
        let path = operation["path"].as_str().unwrap_or_default();
        path.split('/').nth(1) == Some("metadata")
    })
}

fn without_anchor(key: &str) -> &str {
    anchor(key).map_or(key, |(_, name)| name)
}

/// Writes to `status` and `replicas` mostly come through a subresource, which a rule on the kind
/// does not see.
fn check_subresources(findings: &mut Findings, rule: &Node<'_>) {
    for (key, field) in overlays(rule).iter().flat_map(Node::fields) {
        if without_anchor(key) == "spec"
            && let Some((_, replicas)) = field
                .fields()
                .find(|(key, _)| without_anchor(key) == "replicas")
            && !matches_subresource(rule, "scale")
        {
            let message =
                "scaling goes through the scale subresource, which this rule does not match";
            findings.flag(Rule::SubresourceMissing, &replicas, message);
        }
        if without_anchor(key) == "status" && !matches_subresource(rule, "status") {
            let message =
                "status is written through its subresource, which this rule does not match";
            findings.flag(Rule::SubresourceMissing, &field, message);
        }
    }
}

fn matches_subresource(rule: &Node<'_>, subresource: &str) -> bool {
    kinds_of(&rule.get("match"))
        .any(|kind| glob(&KindPattern::from(kind.text()).subresource, subresource))
}
