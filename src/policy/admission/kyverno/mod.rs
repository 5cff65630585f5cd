//! Where Kyverno's policies apply, and which of its objects do nothing.

mod action;
mod autogen;
mod cel_exceptions;
mod cel_policies;
mod config;
mod exception_findings;
mod exceptions;
mod findings;
mod matching;
mod policies;
mod reach;
mod registration;
#[cfg(test)]
mod tests;

use k8s_openapi::jiff::Timestamp;

pub use cel_exceptions::next_expiry;
pub use config::follow_config_name;
pub use exception_findings::FINDER as EXCEPTION_FINDER;
pub use findings::{CEL_LINT_FINDER, LINT_FINDER, READINESS_FINDER, lint_inputs, wanted_schemas};
pub use registration::{
    FINDER as REGISTRATION_FINDER, NOT_REGISTERED, is_idle, is_idle_in, stands_for_policies,
};

use super::{Applicability, Request, unasked::Unasked};
use crate::{
    base::Key,
    model::{
        core::Namespace,
        kyverno::{
            CEL_GROUP, CelException, CelPolicy, Config, Controller, Exception, GROUP, KindPattern,
            Policy,
        },
    },
    snapshot::{Input, Inputs, Kind, Place, Snapshot, Table},
};

pub static CONFIG: Table<Config> = Table::namespaced("", "ConfigMap", "configmaps")
    .pinned(|settings| {
        Key::new(
            settings.kyverno_namespace.clone(),
            settings.kyverno_config_map.clone(),
        )
    })
    .beside(&[GROUP, CEL_GROUP]);
pub static CONTROLLER: Table<Controller> = Table::namespaced("apps", "Deployment", "deployments")
    .pinned(|settings| {
        Key::new(
            settings.kyverno_namespace.clone(),
            "kyverno-admission-controller",
        )
    })
    .beside(&[GROUP, CEL_GROUP]);

pub static CLUSTER_POLICIES: Table<Policy> =
    Table::cluster(GROUP, "ClusterPolicy", "clusterpolicies");
pub static NAMESPACED_POLICIES: Table<Policy> = Table::namespaced(GROUP, "Policy", "policies");
pub static POLICIES: [&Table<Policy>; 2] = [&CLUSTER_POLICIES, &NAMESPACED_POLICIES];

pub static CEL_POLICIES: [Table<CelPolicy>; 10] = [
    Table::cluster(CEL_GROUP, "ValidatingPolicy", "validatingpolicies"),
    Table::cluster(CEL_GROUP, "MutatingPolicy", "mutatingpolicies"),
    Table::cluster(CEL_GROUP, "GeneratingPolicy", "generatingpolicies"),
    Table::cluster(
        CEL_GROUP,
        "ImageValidatingPolicy",
        "imagevalidatingpolicies",
    ),
    Table::cluster(CEL_GROUP, "DeletingPolicy", "deletingpolicies"),
    Table::namespaced(
        CEL_GROUP,
        "NamespacedValidatingPolicy",
        "namespacedvalidatingpolicies",
    ),
    Table::namespaced(
        CEL_GROUP,
        "NamespacedMutatingPolicy",
        "namespacedmutatingpolicies",
    ),
    Table::namespaced(
        CEL_GROUP,
        "NamespacedGeneratingPolicy",
        "namespacedgeneratingpolicies",
    ),
    Table::namespaced(
        CEL_GROUP,
        "NamespacedImageValidatingPolicy",
        "namespacedimagevalidatingpolicies",
    ),
    Table::namespaced(
        CEL_GROUP,
        "NamespacedDeletingPolicy",
        "namespaceddeletingpolicies",
    ),
];

pub static EXCEPTIONS: Table<Exception> =
    Table::namespaced(GROUP, "PolicyException", "policyexceptions");
pub static CEL_EXCEPTIONS: Table<CelException> =
    Table::namespaced(CEL_GROUP, "PolicyException", "policyexceptions");
static EXCEPTION_KINDS: [Kind; 2] = [EXCEPTIONS.kind(), CEL_EXCEPTIONS.kind()];

pub(super) fn policy_kinds() -> impl Iterator<Item = Kind> {
    POLICIES
        .map(Table::kind)
        .into_iter()
        .chain(CEL_POLICIES.iter().map(Table::kind))
}

pub(super) fn inputs() -> Inputs {
    Inputs::from([
        Input::new(Place::Own, [CONFIG.kind(), CONTROLLER.kind()]),
        Input::new(Place::Own, policy_kinds()),
    ])
    .and(exceptions::honoured_inputs())
    .and(registration::inputs())
    .and(Inputs::checked_by(config::misnamed))
    .and(Inputs::union(POLICIES.map(Inputs::resources_named_by)))
    .and(Inputs::union(
        CEL_POLICIES.iter().map(Inputs::resources_named_by),
    ))
}

pub(super) fn applicabilities(
    snapshot: &Snapshot,
    namespace: &Namespace,
    now: Timestamp,
) -> Vec<Applicability> {
    let mut applicabilities = policies::applicabilities(snapshot, namespace);
    applicabilities.extend(cel_policies::applicabilities(snapshot, namespace, now));
    applicabilities
}

/// The policies that may refuse or change the request. We run none of their rules.
pub(super) fn selecting(
    snapshot: &Snapshot,
    request: &Request<'_>,
    now: Timestamp,
) -> Vec<Unasked> {
    // A Namespace is matched as if it were inside itself.
    let outside = Namespace {
        labels: request.namespace_labels().unwrap_or_default().into_owned(),
        ..Namespace::implied(request.namespace_attribute())
    };
    let namespace = request.namespace.unwrap_or(&outside);
    let kind = KindPattern {
        group: request.resource.group.clone(),
        version: request.version.into(),
        kind: request.resource.kind.clone(),
        subresource: Default::default(),
    };
    let mut found = policies::selecting(snapshot, namespace, request, &kind);
    found.extend(cel_policies::selecting(
        snapshot, namespace, request, &kind, now,
    ));
    found
}

/// What was assumed for want of Kyverno's own settings.
pub fn assumptions(snapshot: &Snapshot) -> Vec<&'static str> {
    let has = |kind: Kind| snapshot.count(kind) > 0;
    let mut assumptions = Vec::new();
    if policy_kinds().any(has) && !has(CONFIG.kind()) {
        assumptions
            .push("Kyverno's ConfigMap was not found, so no namespace is taken to be exempt.");
    }
    if EXCEPTION_KINDS.into_iter().any(has) && !has(CONTROLLER.kind()) {
        assumptions.push(
            "Kyverno's Deployment was not found, so every PolicyException is taken to count.",
        );
    }
    assumptions
}

/// The namespace, in their keys, of those of a table's policies that can apply in this one.
fn key_namespace(kind: Kind, namespace: &Namespace) -> &str {
    if kind.is_namespaced() {
        &namespace.name
    } else {
        ""
    }
}
