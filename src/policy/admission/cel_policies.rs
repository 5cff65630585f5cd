//! Where the kinds of `policies.kyverno.io` apply. They select as a ValidatingAdmissionPolicy does, with no binding.

use k8s_openapi::jiff::Timestamp;

use super::{Applicability, Coverage, KindPattern, honours_exception, kyverno::gate, resources};
use crate::{
    base::Key,
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        kyverno::{CelException, CelPolicy},
    },
    snapshot::{Kind, Snapshot},
};

pub fn applicabilities(snapshot: &Snapshot, namespace: &Namespace, now: Timestamp) -> Vec<Applicability> {
    let policies = Kind::CEL_POLICIES.iter().flat_map(|&kind| {
        let scope = if kind.is_namespaced() { namespace.name.as_str() } else { "" };
        snapshot.within::<CelPolicy>(kind, scope).map(move |(key, policy)| (kind, key, policy))
    });
    let applicability = |(kind, key, policy): (Kind, &Key, &CelPolicy)| {
        let (actions, at_admission) = match kind {
            Kind::Deleting | Kind::LocalDeleting => (vec![Action::Delete], false),
            Kind::Mutating | Kind::LocalMutating => (vec![Action::Mutate], true),
            Kind::Generating | Kind::LocalGenerating => (vec![Action::Generate], true),
            _ if !policy.admission && policy.background => (vec![Action::Audit], false),
            _ if policy.validation_actions.is_empty() => (vec![Action::Deny], true),
            _ => (policy.validation_actions.clone(), true),
        };
        let gated = |target: resources::Target<'_>| {
            let resource = snapshot.catalog.by_plural(target.group, target.plural());
            let kind = KindPattern::from(resource.map_or("*", |resource| &resource.kind));
            if at_admission { gate(snapshot, namespace, &kind) } else { Coverage::Full }
        };
        let coverage = Coverage::only_if(!policy.off_cluster, "its evaluation mode is not Kubernetes")
            .and(Coverage::only_if(policy.admission || !at_admission, "admission is off"))
            .and(Coverage::only_if(!policy.generated, "the native policy that Kyverno made from it stands in for it"))
            .and(resources::coverage(&policy.match_constraints, None, namespace, &snapshot.catalog, gated))
            .and(Coverage::partly_if(policy.conditional, "it has match conditions"));
        let exceptions = snapshot.all::<CelException>(Kind::CelException).filter(|(own, it)| {
            it.policies.iter().any(|named| named.kind == kind.name() && named.name == key.name)
                && it.expires.is_none_or(|at| at > now)
                && honours_exception(snapshot, own)
        });
        let coverage = exceptions.fold(coverage, |coverage, (key, exception)| {
            coverage.minus(&Coverage::partly_if(exception.conditional, ""), || {
                format!("PolicyException {key} exempts requests").into()
            })
        });
        Applicability {
            kind: kind.name(),
            name: key.name.clone(),
            parts: actions.into_iter().map(|it| (it, coverage.clone())).collect(),
        }
    };
    policies.map(applicability).collect()
}
