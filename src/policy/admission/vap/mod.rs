//! Kubernetes' own admission policies: where they apply, and the verdict of the validating ones on a
//! request.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/validating-admission-policy/>

mod conversion;
mod findings;
mod program;
#[cfg(test)]
mod tests;
mod validator;

use std::collections::{BTreeMap, BTreeSet};

pub use findings::FINDER;
pub use program::{NAMES, may_hold};
pub use validator::{Lookup, Validator};

use super::{Applicability, Coverage, Request, request::Selected, resources, unasked::Unasked};
use crate::{
    base::{Key, Name, Requirement},
    catalog::Catalog,
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        vap::{Binding, GROUP, Policy},
    },
    rbac::SharedOracle,
    snapshot::{Input, Inputs, Kind, Place, Reach, Snapshot, Table},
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

static MUTATING_POLICIES: Table<Policy> = Table::cluster(
    GROUP,
    "MutatingAdmissionPolicy",
    "mutatingadmissionpolicies",
);
static MUTATING_BINDINGS: Table<Binding> = Table::cluster(
    GROUP,
    "MutatingAdmissionPolicyBinding",
    "mutatingadmissionpolicybindings",
);

/// A kind of policy, and the kind that binds it.
#[derive(Clone, Copy)]
pub struct Pair {
    policies: &'static Table<Policy>,
    bindings: &'static Table<Binding>,
}

pub static VALIDATING: Pair = Pair {
    policies: &POLICIES,
    bindings: &BINDINGS,
};
pub static MUTATING: Pair = Pair {
    policies: &MUTATING_POLICIES,
    bindings: &MUTATING_BINDINGS,
};

impl Pair {
    pub fn kinds(self) -> [Kind; 2] {
        [self.policies.kind(), self.bindings.kind()]
    }

    fn actions<'a>(self, policy: &Policy, binding: &'a Binding) -> &'a [Action] {
        if self.policies.kind() == MUTATING_POLICIES.kind() {
            &[Action::Mutate]
        } else if policy.validations.is_empty() {
            // With nothing to fail, it only writes its annotations to the audit log.
            &[Action::Audit]
        } else {
            &binding.validation_actions
        }
    }
}

/// Of the validating ones, whatever the namespace.
fn inputs() -> Inputs {
    Inputs::from([Input::new(Place::Anywhere, KINDS)])
}

pub(super) fn applicability_inputs() -> Inputs {
    Inputs::union([VALIDATING, MUTATING].map(|Pair { policies, bindings }| {
        Inputs::from([
            Input::new(Place::Anywhere, [policies.kind()]),
            Input::reaching(Place::Anywhere, bindings),
        ])
        .and(Inputs::resources_named_by(policies))
    }))
}

impl Reach for Binding {
    fn reach(&self) -> Vec<Vec<Requirement<'_>>> {
        vec![self.match_resources.namespace_selector.requirements()]
    }
}

/// The names of the policies that have a binding.
struct BoundPolicies(BTreeSet<Name>);

fn is_bound(snapshot: &Snapshot, pair: Pair, policy: &Name) -> bool {
    let bound = snapshot.index(pair.bindings, |bindings| {
        let names = bindings.iter().map(|(_, own)| own.policy_name.clone());
        BoundPolicies(names.collect())
    });
    bound.0.contains(policy)
}

/// The bindings, each with its name, by the name of their policy.
fn by_policy<'a>(
    bindings: Vec<(&'a Key, &'a Binding)>,
) -> BTreeMap<&'a Name, Vec<(&'a Name, &'a Binding)>> {
    let mut by_policy: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, binding) in bindings {
        by_policy
            .entry(&binding.policy_name)
            .or_default()
            .push((&key.name, binding));
    }
    by_policy
}

pub(super) fn applicabilities(
    snapshot: &Snapshot,
    pair: Pair,
    namespace: &Namespace,
) -> Vec<Applicability> {
    let bindings = by_policy(snapshot.reaching(pair.bindings, &namespace.labels));
    let mut applicabilities = Vec::new();
    for (key, policy) in snapshot.all(pair.policies) {
        // Bindings add up, so one that covers everything is not lessened by another that covers a
        // part.
        let mut widest: BTreeMap<Action, Coverage> = BTreeMap::new();
        for (_, binding) in bindings.get(&key.name).into_iter().flatten() {
            let coverage = coverage(policy, binding, namespace, &snapshot.catalog);
            for &action in pair.actions(policy, binding) {
                let known = widest.entry(action).or_insert_with(|| coverage.clone());
                *known = known.clone().or(coverage.clone());
            }
        }
        if widest.is_empty() {
            let has_binding =
                Coverage::only_if(is_bound(snapshot, pair, &key.name), "it has no binding");
            let coverage = has_binding
                .and(resources::by_own_selectors(
                    &policy.match_constraints,
                    namespace,
                ))
                .and(Coverage::None(resources::LEFT_OUT_BY_BINDING.into()));
            widest.insert(Action::Deny, coverage);
        }
        let parts = widest.into_iter().collect();
        applicabilities.push(Applicability {
            kind: pair.policies.kind().name(),
            name: key.name.clone(),
            parts,
        });
    }
    applicabilities
}

/// The MutatingAdmissionPolicies that may change the request.
pub(super) fn mutating(
    snapshot: &Snapshot,
    request: &Request<'_>,
    oracle: &SharedOracle,
) -> Vec<Unasked> {
    let mut names = BTreeSet::new();
    for (_, binding) in snapshot
        .all(&MUTATING_BINDINGS)
        .filter(|_| !request.is_exempt())
    {
        let key = Key::cluster(binding.policy_name.clone());
        let selects = |policy: &Policy| {
            request.selected_by(&policy.match_constraints, false) != Selected::No
                && request.selected_by(&binding.match_resources, true) != Selected::No
                && (policy.param_kind.is_some()
                    || may_hold(&policy.match_conditions, request, oracle))
        };
        if snapshot.get(&MUTATING_POLICIES, &key).is_some_and(selects) {
            names.insert(key);
        }
    }
    let unasked = |key| Unasked::policy(MUTATING_POLICIES.kind().object(key), true);
    names.iter().map(unasked).collect()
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
