//! What the API server enforces itself: ValidatingAdmissionPolicies and Pod Security.

use std::collections::BTreeMap;

use super::{Applicability, Coverage, resources};
use crate::{
    base::Name,
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        vap::{Binding, Policy},
    },
    snapshot::{Kind, Snapshot},
};

pub fn applicabilities(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Applicability> {
    let mut bindings: BTreeMap<&Name, Vec<&Binding>> = BTreeMap::new();
    snapshot.all::<Binding>(Kind::VapBinding).for_each(|(_, it)| bindings.entry(&it.policy_name).or_default().push(it));
    let policies = snapshot.all::<Policy>(Kind::Vap).map(|(key, policy)| {
        // Bindings add up, so one that covers everything is not lessened by another that covers a part.
        let mut by_action: BTreeMap<Action, Coverage> = BTreeMap::new();
        for binding in bindings.get(&key.name).into_iter().flatten() {
            let optional_params = binding.param_ref.as_ref().is_some_and(|it| it.parameter_not_found_action == "Allow");
            let narrowing = Some(&binding.match_resources);
            let coverage =
                resources::coverage(&policy.match_constraints, narrowing, namespace, &snapshot.catalog, |_| {
                    Coverage::Full
                })
                .and(Coverage::partly_if(!policy.match_conditions.is_empty(), "it has match conditions"))
                .and(Coverage::partly_if(
                    optional_params && policy.param_kind.is_some(),
                    "it is skipped where it finds no params",
                ));
            for action in &binding.validation_actions {
                let widest = by_action.remove(action).map_or(coverage.clone(), |known| known.or(coverage.clone()));
                by_action.insert(*action, widest);
            }
        }
        if by_action.is_empty() {
            by_action.insert(Action::Deny, Coverage::None("it has no binding".into()));
        }
        Applicability { kind: Kind::Vap.name(), name: key.name.clone(), parts: by_action.into_iter().collect() }
    });
    policies.chain(pod_security(namespace)).collect()
}

fn pod_security(namespace: &Namespace) -> impl Iterator<Item = Applicability> {
    [("enforce", Action::Deny), ("warn", Action::Warn), ("audit", Action::Audit)].into_iter().filter_map(
        |(mode, action)| {
            let level = namespace.labels.get(&format!("pod-security.kubernetes.io/{mode}"))?;
            let coverage = Coverage::only_if(level != "privileged", "the privileged level allows everything");
            Some(Applicability { kind: "PodSecurity", name: level.into(), parts: vec![(action, coverage)] })
        },
    )
}
