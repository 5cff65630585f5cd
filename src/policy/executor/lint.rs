//! What is wrong with an Executor's manifest.

use serde_json::json;

use super::applied::is_only_named;
use crate::{
    base::{json::drop_nulls, names::is_dns_subdomain},
    finding::{Findings, Node, Rule},
    rbac::RbacWrite,
};

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    let account = spec.get("serviceAccountName");
    if account.value.is_string() && !is_dns_subdomain(account.text()) {
        let message = "give the bare name of a service account of this namespace";
        findings.flag(Rule::ExecutorInvalid, &account, message);
    }
    for need in spec.list("needs") {
        check_need(findings, &need);
    }
    let namespace = match root.get("metadata").text_of("namespace") {
        "" => "default",
        written => written,
    };
    for manifest in spec.list("manifests") {
        if !(spec.has("method") && is_only_named(manifest.value)) {
            check_manifest(findings, &manifest, namespace);
        }
    }
    if spec.has("options") && !spec.has("method") {
        let message = "options go with method";
        findings.flag(Rule::ExecutorInvalid, &spec.get("options"), message);
    }
}

fn check_need(findings: &mut Findings, need: &Node<'_>) {
    findings.one_of(
        Rule::ExecutorInvalid,
        need,
        &["kind", "resource", "path"],
        true,
    );
    if need.value["verbs"] == json!([]) {
        findings.flag(
            Rule::ExecutorInvalid,
            &need.get("verbs"),
            "give at least one verb",
        );
    }
    if need.has("group") && !need.has("resource") {
        findings.flag(
            Rule::ExecutorInvalid,
            &need.get("group"),
            "group goes with resource",
        );
    }
    if need.text_of("resource").contains('/') {
        findings.flag(
            Rule::ExecutorInvalid,
            &need.get("resource"),
            "put the part after / in subresource",
        );
    }
    if need.has("path") {
        if !need.text_of("path").starts_with('/') {
            findings.flag(
                Rule::ExecutorInvalid,
                &need.get("path"),
                "a path starts with /",
            );
        }
        if need.has("namespace") || need.has("name") || need.has("subresource") {
            findings.flag(
                Rule::ExecutorInvalid,
                need,
                "a path has no namespace, name or subresource",
            );
        }
    }
}

fn check_manifest(findings: &mut Findings, manifest: &Node<'_>, namespace: &str) {
    let mut object = manifest.value.clone();
    drop_nulls(&mut object);
    if let Err(error) = RbacWrite::of(&object, namespace) {
        findings.flag(Rule::ExecutorInvalid, manifest, format!("{error:#}"));
    }
    if manifest.text_of("kind") == "Secret" {
        for data in [manifest.get("data"), manifest.get("stringData")] {
            if data.is_set() {
                let message = "whoever can read Executors can read this";
                findings.flag(Rule::ExecutorSecretData, &data, message);
            }
        }
    }
}
