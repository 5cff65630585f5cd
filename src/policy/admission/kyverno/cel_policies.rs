//! Where the kinds of `policies.kyverno.io` apply. They select as a ValidatingAdmissionPolicy does,
//! with no binding.

use k8s_openapi::jiff::Timestamp;

use super::{CEL_POLICIES, cel_exceptions, config, key_namespace};
use crate::{
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        kyverno::{CelPolicy, KindPattern},
    },
    policy::admission::{
        Applicability, Coverage, Request, request::Selected, resources, unasked::Unasked,
    },
    snapshot::{Kind, Snapshot},
};

#[derive(Clone, Copy, PartialEq)]
enum Runs {
    AtAdmission,
    InBackground,
}

pub fn applicabilities(
    snapshot: &Snapshot,
    namespace: &Namespace,
    now: Timestamp,
) -> Vec<Applicability> {
    let mut applicabilities = Vec::new();
    for table in &CEL_POLICIES {
        let kind = table.kind();
        for (key, policy) in snapshot.within(table, key_namespace(kind, namespace)) {
            let (runs, actions) = effect(kind, policy);
            let coverage = cel_exceptions::cut(
                coverage(snapshot, namespace, policy, runs),
                snapshot,
                kind,
                &key.name,
                now,
            );
            let parts = actions
                .iter()
                .map(|&action| (action, coverage.clone()))
                .collect();
            applicabilities.push(Applicability {
                kind: kind.name(),
                name: key.name.clone(),
                parts,
            });
        }
    }
    applicabilities
}

/// Those that may refuse or change the request.
pub fn selecting(
    snapshot: &Snapshot,
    namespace: &Namespace,
    request: &Request<'_>,
    written: &KindPattern,
    now: Timestamp,
) -> Vec<Unasked> {
    let admitted = config::admitted(snapshot, namespace, written);
    let mut found = Vec::new();
    for table in &CEL_POLICIES {
        let kind = table.kind();
        for (key, policy) in snapshot.within(table, key_namespace(kind, namespace)) {
            let (runs, actions) = effect(kind, policy);
            let mutates = actions.contains(&Action::Mutate);
            let coverage = as_a_whole(policy, runs).and(admitted.clone());
            if (mutates || actions.contains(&Action::Deny))
                && request.selected_by(&policy.match_constraints, false) != Selected::No
                && cel_exceptions::cut(coverage, snapshot, kind, &key.name, now).takes_any()
            {
                found.push(Unasked::policy(kind.object(key), mutates));
            }
        }
    }
    found
}

fn as_a_whole(policy: &CelPolicy, runs: Runs) -> Coverage {
    let stand_in = "the native policy that Kyverno made from it stands in for it";
    Coverage::only_if(!policy.off_cluster, "its evaluation mode is not Kubernetes")
        .and(Coverage::only_if(
            policy.admission || runs == Runs::InBackground,
            "admission is off",
        ))
        .and(Coverage::only_if(!policy.generated, stand_in))
}

fn effect(kind: Kind, policy: &CelPolicy) -> (Runs, &[Action]) {
    match kind.name().trim_start_matches("Namespaced") {
        "DeletingPolicy" => (Runs::InBackground, &[Action::Delete]),
        "MutatingPolicy" => (Runs::AtAdmission, &[Action::Mutate]),
        "GeneratingPolicy" => (Runs::AtAdmission, &[Action::Generate]),
        _ if !policy.admission && policy.background => (Runs::InBackground, &[Action::Audit]),
        _ if policy.validation_actions.is_empty() => (Runs::AtAdmission, &[Action::Deny]),
        _ => (Runs::AtAdmission, &policy.validation_actions),
    }
}

fn coverage(
    snapshot: &Snapshot,
    namespace: &Namespace,
    policy: &CelPolicy,
    runs: Runs,
) -> Coverage {
    let let_through = |target: resources::Target<'_>| {
        if runs == Runs::InBackground {
            return Coverage::Full;
        }
        let resource = snapshot.catalog.by_plural(target.group, target.plural());
        config::admitted(
            snapshot,
            namespace,
            &KindPattern::from(resource.map_or("*", |resource| &resource.kind)),
        )
    };
    as_a_whole(policy, runs)
        .and(resources::coverage(
            &policy.match_constraints,
            None,
            namespace,
            &snapshot.catalog,
            let_through,
        ))
        .and(Coverage::partly_if(
            policy.conditional,
            "it has match conditions",
        ))
}
