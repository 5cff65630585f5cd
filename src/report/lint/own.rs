//! Our own kinds, against the schemas that are generated from them.

use std::{collections::HashSet, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Map, json};

use super::{Document, Findings, Node, Rule, expressions, schema::check_top_level};
use crate::{
    base::{Selector, names::is_dns_subdomain},
    guardrail,
    policy::executor,
};

static SPECS: LazyLock<Document> = LazyLock::new(|| {
    let specs = crate::crd::definitions().into_iter().map(|crd| {
        let spec = json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
        (crd.spec.names.kind, spec)
    });
    serde_json::from_value(json!({"components": {"schemas": specs.collect::<Map<_, _>>()}})).unwrap_or_default()
});

pub fn check(findings: &mut Findings, root: &Node<'_>, kind: &str) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    SPECS.check_as(findings, &spec, kind);
    match kind {
        "Executor" => check_executor(findings, root.get("metadata").text_of("namespace"), &spec),
        "Guardrail" => check_guardrail(findings, &spec),
        _ => {}
    }
}

fn check_executor(findings: &mut Findings, namespace: &str, spec: &Node<'_>) {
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
        crate::base::json::drop_nulls(&mut value);
        if let Err(error) = crate::rbac::RbacWrite::of(&value, if namespace.is_empty() { "default" } else { namespace })
        {
            findings.flag(rule, &manifest, format!("{error:#}"));
        }
        for field in
            ["data", "stringData"].into_iter().filter(|it| manifest.text_of("kind") == "Secret" && manifest.has(it))
        {
            findings.flag(Rule::ExecutorSecretData, &manifest.get(field), "whoever can read Executors can read this");
        }
    }
}

fn check_guardrail(findings: &mut Findings, spec: &Node<'_>) {
    let selector = spec.get("namespaceSelector");
    if let (true, Err(error)) = (selector.is_set(), Selector::deserialize(selector.value)) {
        findings.flag(Rule::SelectorInvalid, &selector, error.to_string());
    }
    findings.flag_if(
        spec.value["assertions"] == json!([]),
        Rule::PolicySchema,
        &spec.get("assertions"),
        "give at least one assertion",
    );
    for list in ["variables", "assertions"] {
        let mut names = HashSet::new();
        for item in spec.list(list) {
            findings.flag_if(
                !names.insert(item.text_of("name")),
                Rule::PolicySchema,
                &item.get("name"),
                "this name is taken",
            );
        }
    }
    let assertions = spec.list("assertions").map(|assertion| assertion.get("expression"));
    expressions::compile_all(findings, guardrail::NAMES, &spec.get("variables"), assertions, Some(Rule::CelInvalid));
}
