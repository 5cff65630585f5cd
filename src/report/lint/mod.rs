//! Validates policies. It reports every finding, each at a path that exists in the manifest.

mod files;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use crate::policy::admission::lint::Cluster;
use crate::{
    base::{Key, json::group_and_kind},
    catalog::Catalog,
    crd,
    finding::{Finding, Findings, Node, ObjectRef},
    guardrail,
    policy::{admission, executor, mesh},
};
pub use files::{Among, Linted, Located, in_context, inputs};

/// Every finding that the manifest alone shows. `None` if no rule is about its kind.
pub fn check(
    manifest: &Value,
    key: &Key,
    catalog: &Catalog,
    cluster: Option<Cluster<'_>>,
) -> Option<Vec<Finding>> {
    let (_, kind) = group_and_kind(manifest);
    let root = Node::root(manifest);
    let mut findings = Findings::about(ObjectRef::new(kind, key));
    let checked = mesh::lint::check(&mut findings, &root)
        || admission::lint::check(&mut findings, &root, catalog, cluster)
        || check_own(&mut findings, &root);
    checked.then(|| findings.finish())
}

fn check_own(findings: &mut Findings, root: &Node<'_>) -> bool {
    let (crd::GROUP, kind) = group_and_kind(root.value) else {
        return false;
    };
    crd::lint::check(findings, root);
    match kind {
        "Executor" => executor::lint::check(findings, root),
        "Guardrail" => guardrail::lint::check(findings, root),
        _ => {}
    }
    true
}
