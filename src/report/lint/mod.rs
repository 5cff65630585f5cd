//! Validates policies. It reports every finding, each at a path that exists in the manifest.

mod arriving;
mod caret;
mod definitions;
mod files;
mod rbac;
pub mod selectors;
#[cfg(test)]
mod tests;
mod typed;

use serde_json::Value;

pub use crate::policy::admission::lint::Cluster;
use crate::{
    base::{
        Key,
        json::{group_and_kind, without_nulls},
    },
    catalog::Catalog,
    crd,
    finding::{Finding, Findings, Node, ObjectRef, Rule, Severity},
    guardrail,
    manifest::Manifest,
    model::network,
    policy::{admission, executor, mesh},
    schema::{Definition, Naming, check_metadata},
    storage::{self, Typing},
};
pub use arriving::Arriving;
pub use definitions::Definitions;
pub use files::{Among, Found, Linted, Located, in_context, inputs};
pub use typed::wanted_schemas;

/// Every finding in an object that the API server has validated. `None` if no rule is about its
/// kind.
pub fn check(
    object: &Value,
    key: &Key,
    catalog: &Catalog,
    cluster: Option<Cluster<'_>>,
) -> Option<Vec<Finding>> {
    let (group, kind) = group_and_kind(object);
    let root = Node::root(object);
    let mut findings = Findings::about(ObjectRef::new(kind, key));
    match (group, kind) {
        (crd::GROUP, "Executor") => executor::lint::check(&mut findings, &root),
        (crd::GROUP, "Guardrail") => guardrail::lint::check(&mut findings, &root, catalog),
        _ if mesh::lint::check(&mut findings, &root) => {}
        _ if admission::lint::check(&mut findings, &root, catalog, cluster) => {}
        _ => return None,
    }
    Some(findings.finish())
}

/// What the server, or the engine that reads an object of the right shape, refuses in it.
pub fn errors(object: &Value, key: &Key, catalog: &Catalog) -> Vec<Finding> {
    let mut of_rbac = Findings::default();
    rbac::check(&mut of_rbac, &Node::root(object));
    let mut found = check(object, key, catalog, None).unwrap_or_else(|| of_rbac.finish());
    // Its CRD has had its say on which fields there are.
    found.retain(|own| own.severity == Severity::Error && own.rule != Rule::UnknownField);
    found
}

/// The same as [`check`] for a manifest, with what the API server would refuse in it. `None` if nothing was
/// checked.
pub fn check_manifest(
    manifest: &Manifest,
    definitions: &Definitions<'_>,
    catalog: &Catalog,
    cluster: Option<Cluster<'_>>,
) -> Option<Vec<Finding>> {
    let definition = definitions.of(manifest, catalog);
    let own = check(&manifest.value, &manifest.key, catalog, cluster);
    let refused = as_server(manifest, definition, own.is_some())?;

    let mut found = own.unwrap_or_default();
    // A CRD may be newer than our own table of its kind's fields.
    found.retain(|own| {
        own.rule != Rule::UnknownField || !definition.is_some_and(|crd| crd.declares(&own.path))
    });
    let is_explained = |refusal: &Finding| {
        found.iter().any(|own| {
            let is_about_its_part =
                own.rule != Rule::UnknownField && own.path.0.starts_with(&refusal.path.0);
            own.severity == Severity::Error && (own.path == refusal.path || is_about_its_part)
        })
    };
    let unexplained: Vec<Finding> = refused
        .into_iter()
        .filter(|own| !is_explained(own))
        .collect();
    found.extend(unexplained);
    let mut ill_typed = typed::check(manifest, definitions, catalog, cluster);
    ill_typed.retain(|new| {
        found
            .iter()
            .all(|own| own.path != new.path || own.severity != Severity::Error)
    });
    found.extend(ill_typed);
    Some(found)
}

fn as_server(
    manifest: &Manifest,
    definition: Option<Definition<'_>>,
    has_rules: bool,
) -> Option<Vec<Finding>> {
    let root = Node::root(&manifest.value);
    let mut findings = Findings::about(manifest.object());
    let mut naming = Naming::Subdomain;
    if let Some(definition) = definition {
        definition.check(&mut findings, &manifest.value);
    } else if has_rules {
        admission::lint::check_shape(&mut findings, &root);
    } else if rbac::check(&mut findings, &root) {
        naming = Naming::PathSegment;
    } else if (manifest.group(), manifest.kind()) == (network::GROUP, "NetworkPolicy") {
        let object = without_nulls(&manifest.value);
        storage::check_fields(&mut findings, &object, Typing::of(&object, None));
        storage::check_network_policy(&mut findings, &root.get("spec"));
    } else if !mesh::lint::check_shape(&mut findings, &root) {
        return None;
    }
    check_metadata(&mut findings, &root.get("metadata"), naming);
    Some(findings.finish())
}
