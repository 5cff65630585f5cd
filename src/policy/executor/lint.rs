//! What is wrong with an Executor's manifest.

use serde_json::json;

use crate::{
    base::{json::drop_nulls, names::is_dns_subdomain},
    finding::{Findings, Node, Rule},
    rbac::RbacWrite,
};

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    let namespace = root.get("metadata").text_of("namespace");
    let spec = root.get("spec");
    let (rule, account) = (Rule::ExecutorInvalid, spec.get("serviceAccountName"));
    let message = "give the bare name of a service account of this namespace";
    findings.flag_if(account.value.is_string() && !is_dns_subdomain(account.text()), rule, &account, message);
    for need in spec.list("needs") {
        findings.one_of(rule, &need, &["kind", "resource", "path"], true);
        findings.flag_if(need.value["verbs"] == json!([]), rule, &need.get("verbs"), "give at least one verb");
        findings.flag_if(
            need.has("group") && !need.has("resource"),
            rule,
            &need.get("group"),
            "group goes with resource",
        );
        findings.flag_if(
            need.text_of("resource").contains('/'),
            rule,
            &need.get("resource"),
            "put the part after / in subresource",
        );
        if need.has("path") {
            findings.flag_if(!need.text_of("path").starts_with('/'), rule, &need.get("path"), "a path starts with /");
            let narrowed = ["namespace", "name", "subresource"].iter().any(|field| need.has(field));
            findings.flag_if(narrowed, rule, &need, "a path has no namespace, name or subresource");
        }
    }
    for manifest in spec.list("manifests") {
        let mut value = manifest.value.clone();
        drop_nulls(&mut value);
        if let Err(error) = RbacWrite::of(&value, if namespace.is_empty() { "default" } else { namespace }) {
            findings.flag(rule, &manifest, format!("{error:#}"));
        }
        for field in ["data", "stringData"]
            .into_iter()
            .filter(|field| manifest.text_of("kind") == "Secret" && manifest.has(field))
        {
            findings.flag(Rule::ExecutorSecretData, &manifest.get(field), "whoever can read Executors can read this");
        }
    }
}
