//! The form of match and exclude blocks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::{Findings, Node, Policy, Rule, filters, has_variable};
use crate::base::{
    json::holds_something,
    names::{is_label_value, is_qualified_name},
};

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    for block in ["match", "exclude"] {
        check_block(findings, &rule.get(block), policy.namespace.is_some());
    }
    for filter in filters(&rule.get("match")) {
        let resources = filter.get("resources");
        findings.flag_if(!holds_something(resources.value), Rule::MatchEmpty, &resources, "this describes no resource");
        findings.flag_if(!resources.has("kinds"), Rule::MatchKindMissing, &resources, "name at least one kind");
    }
}

pub fn check_block(findings: &mut Findings, block: &Node<'_>, namespaced: bool) {
    let forms = [block.has("any"), block.has("all"), holds_something(&block.value["resources"])];
    findings.flag_if(
        forms.iter().filter(|&&used| used).count() > 1,
        Rule::AnyAllMixed,
        block,
        "use only one of any, all and resources",
    );
    for filter in filters(block) {
        let resources = filter.get("resources");
        findings.flag_if(
            resources.has("name") && resources.has("names"),
            Rule::NameAndNames,
            &resources,
            "has both name and names",
        );
        let namespaces = resources.get("namespaces");
        findings.flag_if(
            namespaced && namespaces.is_set(),
            Rule::NamespacedPolicyNamespaces,
            &namespaces,
            "a Policy covers only its own namespace",
        );
        let selector = resources.get("selector");
        let empty = selector.value.is_object()
            && selector.get("matchLabels").fields().next().is_none()
            && !selector.has("matchExpressions");
        findings.flag_if(empty, Rule::SelectorEmpty, &selector, "the selector has no requirement");
        check_selector(findings, &selector);
        check_selector(findings, &resources.get("namespaceSelector"));
        for role in filter.list("roles") {
            // Kubernetes' own roles have colons in their names, as in `kube-system:system:x`. In others it is a slip.
            let is_name = |name: &str| {
                name.split_once(':').map_or(!name.is_empty(), |(owner, _)| matches!(owner, "system" | "kubeadm"))
            };
            let sound =
                role.text().split_once(':').is_some_and(|(namespace, name)| !namespace.is_empty() && is_name(name));
            findings.flag_if(!sound, Rule::RoleFormat, &role, "write namespace:name");
        }
        for subject in filter.list("subjects") {
            let kind = subject.get("kind");
            let known = matches!(kind.text(), "User" | "Group" | "ServiceAccount");
            findings.flag_if(!known, Rule::SubjectInvalid, &kind, "the kind must be User, Group or ServiceAccount");
            findings.require(
                Rule::SubjectInvalid,
                &subject,
                if kind.text() == "ServiceAccount" { &["name", "namespace"] } else { &["name"] },
            );
        }
    }
}

/// Globs are allowed in `matchLabels`, and variables are another rule's concern.
pub fn check_selector(findings: &mut Findings, selector: &Node<'_>) {
    if LabelSelector::deserialize(selector.value).is_err() {
        return;
    }
    let mut check = |text: &str, valid: fn(&str) -> bool, what: &str, at: &Node<'_>| {
        if !valid(text) && !has_variable(text) {
            findings.flag(Rule::SelectorInvalid, at, format!("{text:?} is not a valid {what}"));
        }
    };
    for (key, value) in selector.get("matchLabels").fields() {
        check(key, |text| is_qualified_name(text) || text.contains(['*', '?']), "label key", &value);
        check(value.text(), |text| is_label_value(text) || text.contains(['*', '?']), "label value", &value);
    }
    for requirement in selector.list("matchExpressions") {
        check(requirement.text_of("key"), is_qualified_name, "label key", &requirement.get("key"));
        requirement.list("values").for_each(|value| check(value.text(), is_label_value, "label value", &value));
        let operator = requirement.get("operator");
        match requirement.has("values") {
            true => check(operator.text(), |text| matches!(text, "In" | "NotIn"), "operator with values", &operator),
            false => check(
                operator.text(),
                |text| matches!(text, "Exists" | "DoesNotExist"),
                "operator without values",
                &operator,
            ),
        }
    }
}
