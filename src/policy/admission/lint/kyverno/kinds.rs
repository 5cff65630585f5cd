//! The kinds that a rule names, against the kinds that exist.

use super::{Findings, Node, Policy, Rule, filters, has_variable, is_type, kinds_of, mutate::json_patch, overlays};
use crate::{
    model::kyverno::{KindPattern, glob},
    schema::anchor,
};

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let matched = rule.get("match");
    for node in kinds_of(&matched)
        .chain(kinds_of(&rule.get("exclude")))
        .filter(|node| node.is_set() && !has_variable(node.text()))
    {
        let (text, kind) = (node.text(), KindPattern::from(node.text()));
        let has_subresource = |known: &[crate::base::Name]| {
            kind.subresource.is_empty() || known.iter().any(|name| glob(&kind.subresource, name))
        };
        if !kind.resources(policy.catalog).any(|resource| has_subresource(&resource.subresources)) {
            let why = if policy.catalog.is_live() { "the cluster does not serve it" } else { "it is not built in" };
            findings.flag(Rule::UnknownKind, &node, format!("{text} is unknown: {why}"));
        }
        if policy.namespace.is_some() && !kind.is_wildcard() && kind.is_namespaced(policy.catalog) == Some(false) {
            findings.flag(
                Rule::NamespacedPolicyClusterKind,
                &node,
                format!("{text} is cluster-scoped, so a Policy cannot reach it"),
            );
        }
    }
    for node in kinds_of(&matched).filter(|_| policy.background && is_type(rule, "validate")) {
        let kind = KindPattern::from(node.text());
        let known = kind
            .resources(policy.catalog)
            .flat_map(|resource| &resource.subresources)
            .any(|name| glob(&kind.subresource, name));
        findings.flag_if(
            known,
            Rule::BackgroundSubresource,
            &node,
            "a subresource cannot be scanned in the background",
        );
    }
    for kinds in filters(&matched).iter().map(|filter| filter.get("resources").get("kinds")) {
        if kinds.items().any(|kind| kind.text() == "*") {
            check_wildcard(findings, policy, rule, &kinds);
        }
    }
    check_subresources(findings, rule);
}

fn check_wildcard(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>, kinds: &Node<'_>) {
    let mut flag = |wrong: bool, message: &str| findings.flag_if(wrong, Rule::WildcardKind, kinds, message);
    flag(policy.background, "kind * needs spec.background set to false");
    flag(kinds.items().count() > 1, "kind * cannot stand beside another kind");
    let needs_kinds = is_type(rule, "generate") || is_type(rule, "verifyImages") || rule.get("validate").has("foreach");
    flag(needs_kinds, "kind * does not work with generate, verifyImages or validate.foreach");
    let overlaid = overlays(rule).iter().flat_map(Node::fields).any(|(key, _)| without_anchor(key) != "metadata");
    let patch = json_patch(&rule.get("mutate").get("patchesJson6902")).unwrap_or_default();
    let patched = patch
        .iter()
        .any(|operation| operation["path"].as_str().and_then(|path| path.split('/').nth(1)) != Some("metadata"));
    flag(overlaid || patched, "with kind *, a pattern or patch may touch only metadata");
}

fn without_anchor(key: &str) -> &str {
    anchor(key).map_or(key, |(_, name)| name)
}

/// Writes to `status` and `replicas` mostly come through a subresource, which a rule on the kind does not see.
fn check_subresources(findings: &mut Findings, rule: &Node<'_>) {
    let lacks = |subresource: &str| {
        !kinds_of(&rule.get("match")).any(|kind| glob(&KindPattern::from(kind.text()).subresource, subresource))
    };
    for (key, field) in overlays(rule).iter().flat_map(Node::fields) {
        let replicas =
            field.fields().find(|(inner, _)| without_anchor(key) == "spec" && without_anchor(inner) == "replicas");
        if let Some((_, replicas)) = replicas.filter(|_| lacks("scale")) {
            findings.flag(
                Rule::SubresourceMissing,
                &replicas,
                "scaling goes through the scale subresource, which this rule does not match",
            );
        }
        let message = "status is written through its subresource, which this rule does not match";
        findings.flag_if(without_anchor(key) == "status" && lacks("status"), Rule::SubresourceMissing, &field, message);
    }
}
