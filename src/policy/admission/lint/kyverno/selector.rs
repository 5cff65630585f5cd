//! Label selectors, as Kyverno takes them: with globs in `matchLabels`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::{Findings, Node, Rule, has_variable};
use crate::base::names::{is_label_value, is_qualified_name};

pub fn check(findings: &mut Findings, selector: &Node<'_>) {
    // A selector of the wrong shape is already flagged by the schema check.
    if LabelSelector::deserialize(selector.value).is_err() {
        return;
    }
    for (key, value) in selector.get("matchLabels").fields() {
        if !is_qualified_name(key) && !is_glob(key) {
            flag_invalid(findings, &value, key, "label key");
        }
        if !is_label_value(value.text()) && !is_glob(value.text()) {
            flag_invalid(findings, &value, value.text(), "label value");
        }
    }
    for requirement in selector.list("matchExpressions") {
        check_requirement(findings, &requirement);
    }
}

fn check_requirement(findings: &mut Findings, requirement: &Node<'_>) {
    let key = requirement.get("key");
    if !is_qualified_name(key.text()) {
        flag_invalid(findings, &key, key.text(), "label key");
    }
    for value in requirement.list("values") {
        if !is_label_value(value.text()) {
            flag_invalid(findings, &value, value.text(), "label value");
        }
    }
    let operator = requirement.get("operator");
    let (allowed, what) = if requirement.has("values") {
        (["In", "NotIn"], "operator with values")
    } else {
        (["Exists", "DoesNotExist"], "operator without values")
    };
    if !allowed.contains(&operator.text()) {
        flag_invalid(findings, &operator, operator.text(), what);
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Text with a variable passes, since variables have lint rules of their own.
fn flag_invalid(findings: &mut Findings, at: &Node<'_>, text: &str, what: &str) {
    if !has_variable(text) {
        let message = format!("{text:?} is not a valid {what}");
        findings.flag(Rule::SelectorInvalid, at, message);
    }
}
