//! What the API server refuses in a role or a binding.
//!
//! <https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/rbac/validation/validation.go>

use std::sync::LazyLock;

use crate::{
    base::{json::group_and_kind, names::is_dns_subdomain},
    finding::{Findings, Node, Rule},
    rbac::GROUP,
    schema::{Document, check_selector, is_path_segment},
};

static SHAPE: LazyLock<Document> = LazyLock::new(|| {
    Document::from_table(
        "Role = +Object rules:[Rule]
         ClusterRole = +Object rules:[Rule] aggregationRule:Aggregation
         RoleBinding = +Object subjects:[Subject] roleRef!:Reference
         ClusterRoleBinding = +Object subjects:[Subject] roleRef!:Reference
         Object = apiVersion kind metadata:any
         Rule = verbs:[text] apiGroups:[text] resources:[text] resourceNames:[text] nonResourceURLs:[text]
         Aggregation = clusterRoleSelectors:[Selector]
         Selector = matchLabels:{text} matchExpressions:[Requirement]
         Requirement = key! operator! values:[text]
         Subject = kind!:ServiceAccount|User|Group name namespace apiGroup
         Reference = kind!:Role|ClusterRole name apiGroup",
    )
});

/// Returns whether the manifest is one of the four.
pub fn check(findings: &mut Findings, root: &Node<'_>) -> bool {
    let (GROUP, kind) = group_and_kind(root.value) else {
        return false;
    };
    let is_namespaced = !kind.starts_with("Cluster");
    SHAPE.check_as(findings, root, kind);
    match kind {
        "Role" | "ClusterRole" => check_role(findings, root, is_namespaced),
        "RoleBinding" | "ClusterRoleBinding" => check_binding(findings, root, is_namespaced),
        _ => return false,
    }
    true
}

fn check_role(findings: &mut Findings, role: &Node<'_>, is_namespaced: bool) {
    for rule in role.list("rules") {
        findings.require(Rule::PolicySchema, &rule, &["verbs"]);
        let urls = rule.get("nonResourceURLs");
        if !urls.is_set() {
            findings.require(Rule::PolicySchema, &rule, &["apiGroups", "resources"]);
        } else if is_namespaced {
            findings.flag(
                Rule::PolicySchema,
                &urls,
                "only a ClusterRole can grant URLs",
            );
        } else if ["apiGroups", "resources", "resourceNames"]
            .iter()
            .any(|field| rule.has(field))
        {
            findings.flag(Rule::PolicySchema, &urls, "URLs need a rule of their own");
        }
    }
    let aggregation = role.get("aggregationRule");
    if aggregation.value.is_object() {
        findings.require(Rule::PolicySchema, &aggregation, &["clusterRoleSelectors"]);
    }
    for selector in aggregation.list("clusterRoleSelectors") {
        check_selector(findings, &selector, |_| false);
    }
}

fn check_binding(findings: &mut Findings, binding: &Node<'_>, is_namespaced: bool) {
    let role = binding.get("roleRef");
    check_group(findings, &role, GROUP);
    if role.is_set() {
        findings.require(Rule::PolicySchema, &role, &["name"]);
    }
    if !is_path_segment(role.text_of("name")) {
        findings.flag(
            Rule::PolicySchema,
            &role.get("name"),
            "no role can have this name",
        );
    }
    if !is_namespaced && role.text_of("kind") == "Role" {
        let message = "a ClusterRoleBinding can bind only a ClusterRole";
        findings.flag(Rule::PolicySchema, &role.get("kind"), message);
    }
    for subject in binding.list("subjects") {
        findings.require(Rule::PolicySchema, &subject, &["kind", "name"]);
        if subject.text_of("kind") != "ServiceAccount" {
            check_group(findings, &subject, GROUP);
            continue;
        }
        check_group(findings, &subject, "");
        if !is_namespaced {
            findings.require(Rule::PolicySchema, &subject, &["namespace"]);
        }
        let name = subject.get("name");
        if name.is_set() && !is_dns_subdomain(name.text()) && !name.text().contains("${") {
            findings.flag(
                Rule::PolicySchema,
                &name,
                "no service account can have this name",
            );
        }
    }
}

/// An empty one is filled in.
fn check_group(findings: &mut Findings, reference: &Node<'_>, expected: &str) {
    let group = reference.get("apiGroup");
    if group.is_set() && group.text() != expected {
        findings.flag(
            Rule::PolicySchema,
            &group,
            format!("write {expected:?}, or leave it out"),
        );
    }
}
