//! What is wrong with the manifest of an admission policy.

mod cel_policies;
mod kyverno;
mod native;
mod resource_rules;
pub mod types;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    base::json::group_and_kind,
    catalog::Catalog,
    finding::{Findings, Node},
    model::{
        kyverno::{CEL_GROUP, GROUP},
        vap,
    },
    policy::Context,
    rbac::Oracle,
    schema::{GroupVersion, Schemas},
    snapshot::Snapshot,
};

/// What a cluster adds to lint.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    pub oracle: &'a dyn Oracle,
    pub schemas: Option<&'a Schemas>,
}

impl<'a> From<Context<'a>> for Cluster<'a> {
    fn from(
        Context {
            snapshot,
            oracle,
            schemas,
            ..
        }: Context<'a>,
    ) -> Self {
        Self {
            snapshot,
            oracle: &**oracle,
            schemas,
        }
    }
}

/// Returns whether any rule is about the manifest's kind.
pub fn check<'a>(
    findings: &mut Findings,
    root: &Node<'a>,
    catalog: &'a Catalog,
    cluster: Option<Cluster<'a>>,
) -> bool {
    match group_and_kind(root.value) {
        (GROUP, "ClusterPolicy" | "Policy") => kyverno::check(findings, root, catalog, cluster),
        (GROUP, "PolicyException") => kyverno::check_exception(findings, root),
        (GROUP, "CleanupPolicy" | "ClusterCleanupPolicy") => kyverno::check_cleanup(findings, root),
        (CEL_GROUP, _) if cel_policies::is_known(root) => {
            cel_policies::check(findings, root, catalog)
        }
        (vap::GROUP, "ValidatingAdmissionPolicy") => native::check_policy(findings, root, catalog),
        (vap::GROUP, "ValidatingAdmissionPolicyBinding") => {
            native::check_binding(findings, root, catalog)
        }
        _ => return false,
    }
    true
}

/// Stands in for the CRD of a kind whose fields [`check`] leaves to the API server.
pub fn check_shape(findings: &mut Findings, root: &Node<'_>) {
    let (group, _) = group_and_kind(root.value);
    if group == CEL_GROUP && cel_policies::is_known(root) {
        cel_policies::check_shape(findings, root);
    }
}

/// The OpenAPI documents that these policies' mutations are checked against.
pub fn wanted_schemas<'a>(
    policies: impl IntoIterator<Item = &'a Value>,
    catalog: &Catalog,
) -> BTreeSet<GroupVersion> {
    let mutated = policies
        .into_iter()
        .flat_map(|policy| kyverno::mutated_resources(policy, catalog));
    mutated.filter_map(GroupVersion::of).collect()
}
