//! Generate rules: their sources, and whether their namespaces fit.

use super::{Findings, Node, Policy, Rule, has_variable, is_type, kind_of};
use crate::{base::json::holds_something, model::kyverno::KindPattern, schema::anchor};

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let generate = rule.get("generate");
    if !is_type(rule, "generate") {
        return;
    }
    if generate.has("foreach") {
        findings.one_of(Rule::GenerateBody, &generate, &["data", "clone", "cloneList", "foreach"], false);
    }
    for target in targets(&generate) {
        findings.one_of(Rule::GenerateBody, &target, &["data", "clone", "cloneList"], false);
        target.get("data").walk(&mut |key, field| {
            findings.flag_if(anchor(key).is_some(), Rule::PatternAnchor, field, "data takes no anchors")
        });
        let (clone, list) = (target.get("clone"), target.get("cloneList"));
        let sources = [
            clone.get("name"),
            clone.get("namespace"),
            list.get("namespace"),
            target.get("kind"),
            target.get("apiVersion"),
        ];
        for field in sources.iter().filter(|field| has_variable(field.text())) {
            findings.flag(
                Rule::GenerateVariable,
                field,
                "Kyverno cannot check or synchronize a computed source or kind",
            );
        }
        if holds_something(list.value) {
            check_clone_list(findings, policy, &target, &list);
        } else {
            findings.require(Rule::GenerateBody, &target, &["apiVersion", "kind", "name"]);
            check_namespace(findings, policy, &target, kind_of(&target).is_namespaced(policy.catalog));
            let foreign = policy.is_foreign(&clone.get("namespace"));
            findings.flag_if(
                foreign,
                Rule::GenerateNamespace,
                &clone.get("namespace"),
                "a Policy can clone only from its own namespace",
            );
        }
    }
}

/// The generate block itself, or each entry of its foreach.
pub fn targets<'a>(generate: &Node<'a>) -> Vec<Node<'a>> {
    if generate.has("foreach") { generate.list("foreach").collect() } else { vec![generate.clone()] }
}

fn check_namespace(findings: &mut Findings, policy: &Policy<'_>, target: &Node<'_>, namespaced: Option<bool>) {
    let namespace = target.get("namespace");
    let mut flag = |wrong: bool, message: &str| findings.flag_if(wrong, Rule::GenerateNamespace, &namespace, message);
    flag(namespaced == Some(true) && !namespace.is_set(), "the target is namespaced, so it needs a namespace");
    flag(namespaced == Some(false) && namespace.is_set(), "the target is cluster-scoped, so it takes no namespace");
    flag(namespaced == Some(false) && policy.is_namespaced(), "a Policy cannot generate a cluster-scoped object");
    flag(policy.is_foreign(&namespace), "a Policy can generate only in its own namespace, written out");
}

fn check_clone_list(findings: &mut Findings, policy: &Policy<'_>, target: &Node<'_>, list: &Node<'_>) {
    let scopes: Vec<bool> =
        list.list("kinds").filter_map(|kind| KindPattern::from(kind.text()).is_namespaced(policy.catalog)).collect();
    let (namespaced, cluster) = (scopes.contains(&true), scopes.contains(&false));
    findings.require(Rule::GenerateCloneList, list, &["kinds"]);
    findings.flag_if(
        target.has("name") || target.has("kind"),
        Rule::GenerateBody,
        target,
        "with cloneList, name and kind come from the sources",
    );
    let mut flag = |wrong: bool, message: &str| findings.flag_if(wrong, Rule::GenerateCloneList, list, message);
    flag(namespaced && cluster, "the kinds mix namespaced and cluster-scoped ones");
    flag(namespaced && !list.has("namespace"), "namespaced kinds need a source namespace");
    flag(cluster && !namespaced && list.has("namespace"), "cluster-scoped kinds take no source namespace");
    flag(cluster && policy.is_namespaced(), "a Policy cannot clone cluster-scoped kinds");
    flag(policy.is_foreign(&list.get("namespace")), "a Policy can clone only from its own namespace");
    check_namespace(findings, policy, target, (namespaced != cluster).then_some(namespaced));
}
