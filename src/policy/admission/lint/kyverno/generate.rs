//! Generate rules: their sources, and whether their namespaces fit.

use super::{Findings, Node, Policy, Rule, has_variable, is_type, kind_of};
use crate::{
    base::json::holds_something, catalog::Catalog, model::kyverno::KindPattern, schema::anchor,
};

/// Where the objects of one or more kinds live.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Unknown,
    Namespaced,
    Cluster,
    Mixed,
}

impl Scope {
    fn of(kind: &KindPattern, catalog: &Catalog) -> Self {
        match kind.is_namespaced(catalog) {
            Some(true) => Self::Namespaced,
            Some(false) => Self::Cluster,
            None => Self::Unknown,
        }
    }

    /// The scope of two kinds together. An unknown kind has no say.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (known, Self::Unknown) | (Self::Unknown, known) => known,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    if !is_type(rule, "generate") {
        return;
    }
    let generate = rule.get("generate");
    if generate.has("foreach") {
        let sources = ["data", "clone", "cloneList", "foreach"];
        findings.one_of(Rule::GenerateBody, &generate, &sources, false);
    }
    for target in targets(&generate) {
        let sources = ["data", "clone", "cloneList"];
        findings.one_of(Rule::GenerateBody, &target, &sources, false);
        forbid_anchors(findings, &target.get("data"));
        forbid_variables(findings, &target);
        if holds_something(&target.value["cloneList"]) {
            check_clone_list(findings, policy, &target);
        } else {
            check_single_object(findings, policy, &target);
        }
    }
}

/// The generate block itself, or each entry of its foreach.
pub fn targets<'a>(generate: &Node<'a>) -> Vec<Node<'a>> {
    if generate.has("foreach") {
        generate.list("foreach").collect()
    } else {
        vec![generate.clone()]
    }
}

fn forbid_anchors(findings: &mut Findings, data: &Node<'_>) {
    data.walk(&mut |key, field| {
        if anchor(key).is_some() {
            findings.flag(Rule::PatternAnchor, field, "data takes no anchors");
        }
    });
}

fn forbid_variables(findings: &mut Findings, target: &Node<'_>) {
    let fields = [
        target.get("clone").get("name"),
        target.get("clone").get("namespace"),
        target.get("cloneList").get("namespace"),
        target.get("kind"),
        target.get("apiVersion"),
    ];
    for field in fields {
        if has_variable(field.text()) {
            let message = "Kyverno cannot check or synchronize a computed source or kind";
            findings.flag(Rule::GenerateVariable, &field, message);
        }
    }
}

fn check_single_object(findings: &mut Findings, policy: &Policy<'_>, target: &Node<'_>) {
    findings.require(Rule::GenerateBody, target, &["apiVersion", "kind", "name"]);
    let scope = Scope::of(&kind_of(target), policy.catalog);
    check_namespace(findings, policy, &target.get("namespace"), scope);
    let source = target.get("clone").get("namespace");
    if policy.is_foreign(&source) {
        let message = "a Policy can clone only from its own namespace";
        findings.flag(Rule::GenerateNamespace, &source, message);
    }
}

fn check_clone_list(findings: &mut Findings, policy: &Policy<'_>, target: &Node<'_>) {
    let list = target.get("cloneList");
    findings.require(Rule::GenerateCloneList, &list, &["kinds"]);
    if target.has("name") || target.has("kind") {
        let message = "with cloneList, name and kind come from the sources";
        findings.flag(Rule::GenerateBody, target, message);
    }
    let scopes = list
        .list("kinds")
        .map(|kind| Scope::of(&kind.text().into(), policy.catalog));
    let scope = scopes.fold(Scope::Unknown, Scope::with);
    check_sources(findings, policy, &list, scope);
    // Kyverno looks at the target's scope only where a kind is set.
    let namespace = target.get("namespace");
    check_namespace(findings, policy, &namespace, Scope::Unknown);
    findings.as_warnings(|findings| check_scope(findings, policy, &namespace, scope));
}

fn check_sources(findings: &mut Findings, policy: &Policy<'_>, list: &Node<'_>, scope: Scope) {
    let namespace = list.get("namespace");
    if scope == Scope::Mixed {
        let message = "the kinds mix namespaced and cluster-scoped ones";
        findings.flag(Rule::GenerateCloneList, list, message);
    }
    if matches!(scope, Scope::Namespaced | Scope::Mixed) && !namespace.is_set() {
        let message = "namespaced kinds need a source namespace";
        findings.flag(Rule::GenerateCloneList, list, message);
    }
    if scope == Scope::Cluster && namespace.is_set() {
        let message = "cluster-scoped kinds take no source namespace";
        findings.flag(Rule::GenerateCloneList, list, message);
    }
    if matches!(scope, Scope::Cluster | Scope::Mixed) && policy.is_namespaced() {
        let message = "a Policy cannot clone cluster-scoped kinds";
        findings.flag(Rule::GenerateCloneList, list, message);
    }
    if policy.is_foreign(&namespace) {
        let message = "a Policy can clone only from its own namespace";
        findings.flag(Rule::GenerateCloneList, list, message);
    }
}

fn check_namespace(
    findings: &mut Findings,
    policy: &Policy<'_>,
    namespace: &Node<'_>,
    scope: Scope,
) {
    check_scope(findings, policy, namespace, scope);
    if policy.is_foreign(namespace) {
        let message = "a Policy can generate only in its own namespace, written out";
        findings.flag(Rule::GenerateNamespace, namespace, message);
    }
}

fn check_scope(findings: &mut Findings, policy: &Policy<'_>, namespace: &Node<'_>, scope: Scope) {
    if scope == Scope::Namespaced && !namespace.is_set() {
        let message = "the target is namespaced, so it needs a namespace";
        findings.flag(Rule::GenerateNamespace, namespace, message);
    }
    if scope == Scope::Cluster && namespace.is_set() {
        let message = "the target is cluster-scoped, so it takes no namespace";
        findings.flag(Rule::GenerateNamespace, namespace, message);
    }
    if scope == Scope::Cluster && policy.is_namespaced() {
        let message = "a Policy cannot generate a cluster-scoped object";
        findings.flag(Rule::GenerateNamespace, namespace, message);
    }
}
