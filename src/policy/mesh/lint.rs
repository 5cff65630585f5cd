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
        ("authentication.istio.io", _) => {}
        _ => return false,
    }
    true
}
