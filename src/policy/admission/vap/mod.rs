//! ValidatingAdmissionPolicies: where they apply, and the API server's verdict on a request.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/validating-admission-policy/>

mod findings;
mod program;
mod request;
#[cfg(test)]
mod tests;
mod validator;

use std::collections::BTreeMap;

pub use findings::FINDER;
pub use program::NAMES;
pub use request::Request;
pub use validator::{ParamScope, Params, Validator, Verdict};

use super::{Applicability, Coverage, resources};
use crate::{
    base::Name,
    catalog::Catalog,
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        vap::{Binding, GROUP, Policy},
    },
    snapshot::{Input, Inputs, Kind, Place, Snapshot, Table},
};

pub static POLICIES: Table<Policy> = Table::cluster(
    GROUP,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
pub static BINDINGS: Table<Binding> = Table::cluster(
    GROUP,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
static KINDS: [Kind; 2] = [POLICIES.kind(), BINDINGS.kind()];

pub fn inputs() -> Inputs {
    Inputs::from([Input::new(Place::Anywhere, KINDS)])
}

/// The bindings, each with its name, by the name of their policy.
fn bindings_by_policy(snapshot: &Snapshot) -> BTreeMap<&Name, Vec<(&Name, &Binding)>> {
    let mut bindings: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, binding) in snapshot.all(&BINDINGS) {
        bindings
            .entry(&binding.policy_name)
            .or_default()
            .push((&key.name, binding));
    }
    bindings
}

pub(super) fn applicabilities(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Applicability> {
    let bindings = bindings_by_policy(snapshot);
    let mut applicabilities = Vec::new();
    for (key, policy) in snapshot.all(&POLICIES) {
        // Bindings add up, so one that covers everything is not lessened by another that covers a
        // part.
        let mut widest: BTreeMap<Action, Coverage> = BTreeMap::new();
        for (_, binding) in bindings.get(&key.name).into_iter().flatten() {
            let coverage = coverage(policy, binding, namespace, &snapshot.catalog);
            for &action in &binding.validation_actions {
                let known = widest.entry(action).or_insert_with(|| coverage.clone());
                *known = known.clone().or(coverage.clone());
            }
        }
        if widest.is_empty() {
            widest.insert(Action::Deny, Coverage::None("it has no binding".into()));
        }
        let parts = widest.into_iter().collect();
        applicabilities.push(Applicability {
            kind: POLICIES.kind().name(),
            name: key.name.clone(),
            parts,
        });
    }
    applicabilities
}

fn coverage(
    policy: &Policy,
    binding: &Binding,
    namespace: &Namespace,
    catalog: &Catalog,
) -> Coverage {
    let params_are_optional = policy.param_kind.is_some()
        && binding
            .param_ref
            .as_ref()
            .is_some_and(|reference| reference.parameter_not_found_action == "Allow");
    let narrowed_by = Some(&binding.match_resources);
    resources::coverage(
        &policy.match_constraints,
        narrowed_by,
        namespace,
        catalog,
        |_| Coverage::Full,
    )
    .and(Coverage::partly_if(
        !policy.match_conditions.is_empty(),
        "it has match conditions",
    ))
    .and(Coverage::partly_if(
        params_are_optional,
        "it is skipped where it finds no params",
    ))
}
