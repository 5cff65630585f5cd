//! What is wrong with the manifest of an Istio policy.

use crate::{
    base::json::group_and_kind,
    finding::{Findings, Node, Rule},
    model::istio::{self, validate},
    schema::check_top_level,
};

/// Returns whether any rule is about the manifest's kind.
pub fn check(findings: &mut Findings, root: &Node<'_>) -> bool {
    match group_and_kind(root.value) {
        (istio::GROUP, "PeerAuthentication") => {
            check_top_level(findings, root);
            validate::check_spec(findings, &root.get("spec"));
        }
        ("authentication.istio.io", "Policy" | "MeshPolicy") => {
            let message = "this kind was removed in Istio 1.6, and does nothing";
            findings.flag(Rule::AlphaAuthentication, &root.get("apiVersion"), message);
        }

        _ => return false,
    }
    true
}

/// Stands in for the CRD of a kind whose fields [`check`] leaves to the API server. Returns whether
/// the manifest is of one.
pub fn check_shape(findings: &mut Findings, root: &Node<'_>) -> bool {
    let (istio::GROUP, kind @ ("AuthorizationPolicy" | "RequestAuthentication")) =
        group_and_kind(root.value)
    else {
        return false;
    };
    let spec = root.get("spec");
    check_top_level(findings, root);
    validate::check_attachable(findings, &spec, kind);
    for target in spec.list("targetRefs").chain([spec.get("targetRef")]) {
        if target.has("namespace") {
            let message = "a target must be in the policy's own namespace";
            findings.flag(Rule::PolicySchema, &target.get("namespace"), message);
        }
    }
    for rule in spec.list("jwtRules") {
        findings.one_of(
            Rule::PolicySchema,
            &rule,
            &["jwks", "jwksUri", "jwks_uri"],
            false,
        );
    }
    true
}
