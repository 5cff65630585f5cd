//! The form of match and exclude blocks.

use super::{Findings, Node, Policy, Rule, filters};
use crate::{base::json::holds_something, model::kyverno::is_glob, schema::check_selector};

/// How far the object that holds a block can reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OwnNamespace,
    AnyNamespace,
}

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let reach = if policy.is_namespaced() {
        Reach::OwnNamespace
    } else {
        Reach::AnyNamespace
    };
    check_block(findings, &rule.get("match"), reach);
    check_block(findings, &rule.get("exclude"), reach);
    for filter in filters(&rule.get("match")) {
        let resources = filter.get("resources");
        if !holds_something(resources.value) {
            findings.flag(Rule::MatchEmpty, &resources, "this describes no resource");
        }
        if !resources.has("kinds") {
            findings.flag(Rule::MatchKindMissing, &resources, "name at least one kind");
        }
    }
}

pub fn check_block(findings: &mut Findings, block: &Node<'_>, reach: Reach) {
    let forms = [
        block.has("any"),
        block.has("all"),
        holds_something(&block.value["resources"]),
    ];
    if forms.into_iter().filter(|&used| used).count() > 1 {
        let message = "use only one of any, all and resources";
        findings.flag(Rule::AnyAllMixed, block, message);
    }
    for filter in filters(block) {
        check_resources(findings, &filter.get("resources"), reach);
        for role in filter.list("roles") {
            if !is_namespace_and_role(role.text()) {
                findings.flag(Rule::RoleFormat, &role, "write namespace:name");
            } else if role.text().matches(':').count() > 1 {
                let message = "Kyverno will refuse a role with a colon in its name; name the role's subjects instead";
                findings.flag(Rule::KyvernoRefuses, &role, message);
            }
        }
        for subject in filter.list("subjects") {
            check_subject(findings, &subject);
        }
    }
}

fn check_resources(findings: &mut Findings, resources: &Node<'_>, reach: Reach) {
    if resources.has("name") && resources.has("names") {
        findings.flag(Rule::NameAndNames, resources, "has both name and names");
    }
    let namespaces = resources.get("namespaces");
    if reach == Reach::OwnNamespace && namespaces.is_set() {
        let message = "a Policy covers only its own namespace";
        findings.flag(Rule::NamespacedPolicyNamespaces, &namespaces, message);
    }
    let by_label = resources.get("selector");
    if by_label.value.is_object() && !has_requirement(&by_label) {
        let message = "the selector has no requirement";
        findings.flag(Rule::SelectorEmpty, &by_label, message);
    }
    check_selector(findings, &by_label, is_glob);
    check_namespace_selector(findings, resources);
}

/// Kyverno stores one that does not parse, and then selects nothing.
pub fn check_namespace_selector(findings: &mut Findings, parent: &Node<'_>) {
    let selector = parent.get("namespaceSelector");
    findings.as_warnings(|findings| check_selector(findings, &selector, is_glob));
}

fn has_requirement(selector: &Node<'_>) -> bool {
    selector.get("matchLabels").fields().next().is_some() || selector.has("matchExpressions")
}

fn is_namespace_and_role(text: &str) -> bool {
    let Some((namespace, name)) = text.split_once(':') else {
        return false;
    };
    if namespace.is_empty() {
        return false;
    }
    match name.split_once(':') {
        // Kubernetes' own roles have colons in their names, as in `kube-system:system:x`. In others
        // it is a slip.
        Some((owner, _)) => matches!(owner, "system" | "kubeadm"),
        None => !name.is_empty(),
    }
}

fn check_subject(findings: &mut Findings, subject: &Node<'_>) {
    let kind = subject.get("kind");
    if !matches!(kind.text(), "User" | "Group" | "ServiceAccount") {
        let message = "the kind must be User, Group or ServiceAccount";
        findings.flag(Rule::SubjectInvalid, &kind, message);
    }
    findings.require(Rule::SubjectInvalid, subject, &["name"]);
    if kind.text() == "ServiceAccount" {
        findings.require(Rule::SubjectInvalid, subject, &["namespace"]);
    }
}
