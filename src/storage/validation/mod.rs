//! What the server's validation refuses in the kinds that people apply most. It checks more.

mod immutable;
mod network_policy;
mod others;
mod pods;
mod workloads;

use std::collections::HashSet;

use serde_json::Value;

pub use network_policy::check_network_policy;

use super::Typing;
use crate::{
    base::{json::group_and_kind, names::is_dns_label},
    finding::{Findings, Node, Rule},
    schema::{Naming, check_metadata},
};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The names and types of a [decoded](super::decode) object's fields, and for a custom resource all
/// that its CRD demands.
pub fn check_fields(findings: &mut Findings, object: &Value, typing: Typing<'_>) {
    match typing {
        Typing::BuiltIn(shape) => shape.check(findings, &Node::root(object)),
        Typing::Custom(definition) => definition.check(findings, object),
        Typing::Unknown => {}
    }
}

/// Of a [prepared](super::prepare) object whose fields are sound.
pub fn validate(findings: &mut Findings, object: &Value, old: Option<&Value>) {
    let root = Node::root(object);
    let (group, kind) = group_and_kind(object);
    let naming = match (group, kind) {
        ("", "Namespace" | "Service") | ("apps", "StatefulSet") => Naming::Label,
        (
            "rbac.authorization.k8s.io"
            | "apiregistration.k8s.io"
            | "certificates.k8s.io"
            | "policy",
            _,
        )
        | ("networking.k8s.io", "IPAddress")
        | (_, "Event") => Naming::PathSegment,
        _ => Naming::Subdomain,
    };
    check_metadata(findings, &root.get("metadata"), naming);
    check_annotation_size(findings, &root.get("metadata").get("annotations"));
    workloads::check(findings, &root);
    others::check(findings, &root);
    if let Some(old) = old {
        immutable::check(findings, &root, old);
    }
}

fn check_annotation_size(findings: &mut Findings, annotations: &Node<'_>) {
    let sizes = annotations
        .fields()
        .map(|(key, value)| key.len() + value.text().len());
    if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
        let message = "may have at most 256 KiB, kubectl's copy of the manifest included; a server-side apply makes none";
        refuse(findings, annotations, message);
    }
}

fn refuse(findings: &mut Findings, at: &Node<'_>, why: impl AsRef<str>) {
    findings.flag(Rule::PolicySchema, at, why);
}

fn require(findings: &mut Findings, at: &Node<'_>, fields: &[&str]) {
    findings.require(Rule::PolicySchema, at, fields);
}

fn check_spelling(findings: &mut Findings, at: &Node<'_>, is_valid: fn(&str) -> bool) {
    if at.value.is_string() && at.is_set() && !is_valid(at.text()) {
        refuse(findings, at, format!("{} is not a valid name", at.value));
    }
}

fn check_unique<'a>(findings: &mut Findings, values: impl Iterator<Item = Node<'a>>) {
    let mut seen = HashSet::new();
    for value in values.filter(Node::is_set) {
        if !seen.insert(value.value) {
            refuse(findings, &value, format!("{} is listed twice", value.value));
        }
    }
}

fn check_port(findings: &mut Findings, port: &Node<'_>) {
    if port
        .value
        .as_i64()
        .is_some_and(|number| !(1..=65535).contains(&number))
    {
        refuse(findings, port, "must be from 1 to 65535");
    }
    let is_port_name = |text: &str| {
        text.len() <= 15
            && is_dns_label(text)
            && !text.contains("--")
            && text.contains(char::is_alphabetic)
    };
    check_spelling(findings, port, is_port_name);
}
