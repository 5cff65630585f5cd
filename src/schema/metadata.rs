//! What the API server refuses in any object's metadata, and in a label selector.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::Document;
use crate::{
    base::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name},
    finding::{Findings, Node, Rule},
};

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Metadata = name generateName namespace labels:{text} annotations:{text} finalizers:[text] ownerReferences:[any] uid resourceVersion generation:int creationTimestamp deletionTimestamp deletionGracePeriodSeconds:int managedFields:[any] selfLink",
    )
});

/// How a kind's names are spelt.
#[derive(Clone, Copy)]
pub enum Naming {
    Subdomain,
    Label,
    /// Anything that fits in one part of a URL, as in RBAC.
    PathSegment,
}

pub fn is_path_segment(text: &str) -> bool {
    !matches!(text, "." | "..") && !text.contains(['/', '%'])
}

/// Flux and envsubst fill these in before the server sees them.
fn has_placeholder(text: &str) -> bool {
    text.contains("${")
}

fn require(
    findings: &mut Findings,
    is_valid: fn(&str) -> bool,
    at: &Node<'_>,
    text: &str,
    what: &str,
) {
    if !is_valid(text) && !has_placeholder(text) {
        findings.flag(
            Rule::PolicySchema,
            at,
            format!("{text:?} is not a valid {what}"),
        );
    }
}

pub fn check_metadata(findings: &mut Findings, metadata: &Node<'_>, naming: Naming) {
    SHAPE.check_as(findings, metadata, "Metadata");
    let [name, namespace] = ["name", "namespace"].map(|field| metadata.get(field));
    if name.is_set() || !metadata.has("generateName") {
        let is_name = match naming {
            Naming::Subdomain => is_dns_subdomain,
            Naming::Label => is_dns_label,
            Naming::PathSegment => |text: &str| !text.is_empty() && is_path_segment(text),
        };
        require(findings, is_name, &name, name.text(), "name");
    }
    if namespace.is_set() {
        require(
            findings,
            is_dns_label,
            &namespace,
            namespace.text(),
            "namespace",
        );
    }
    check_labels(findings, metadata);
}

/// The labels and the annotations.
pub fn check_labels(findings: &mut Findings, metadata: &Node<'_>) {
    for (key, value) in metadata.get("labels").fields() {
        require(findings, is_qualified_name, &value, key, "label key");
        require(
            findings,
            is_label_value,
            &value,
            value.text(),
            "label value",
        );
    }
    for (key, value) in metadata.get("annotations").fields() {
        require(
            findings,
            is_qualified_name,
            &value,
            &key.to_lowercase(),
            "annotation key",
        );
    }
}

/// Text for which `is_pattern` holds passes in `matchLabels`.
pub fn check_selector(findings: &mut Findings, selector: &Node<'_>, is_pattern: fn(&str) -> bool) {
    // A selector of the wrong shape is already flagged by the schema check.
    if LabelSelector::deserialize(selector.value).is_err() {
        return;
    }
    for (key, value) in selector.get("matchLabels").fields() {
        if !is_qualified_name(key) && !is_pattern(key) {
            flag_invalid(findings, &value, key, "label key");
        }
        if !is_label_value(value.text()) && !is_pattern(value.text()) {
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

/// Kyverno's variables pass, since they have lint rules of their own.
fn flag_invalid(findings: &mut Findings, at: &Node<'_>, text: &str, what: &str) {
    if !has_placeholder(text) && !text.contains("{{") {
        let message = format!("{text:?} is not a valid {what}");
        findings.flag(Rule::SelectorInvalid, at, message);
    }
}
