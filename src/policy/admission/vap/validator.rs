//! The API server's verdict on a request, from every policy and binding that selects it.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    BINDINGS, POLICIES, VALIDATING, by_policy,
    conversion::Converted,
    is_bound,
    program::{Outcome, Program},
};
use crate::{
    base::{Gap, Key, Name, split_api_version},
    catalog::Resource,
    crd::effective_policy::{Action, FailurePolicy},
    model::vap::{Binding, ParamKind, Policy},
    policy::admission::{
        Failure, Request, Verdict,
        request::{Selected, labels},
    },
    rbac::SharedOracle,
    snapshot::Snapshot,
};

/// The objects that a lookup finds, or why they could not be read.
pub type Params<'a> = &'a dyn Fn(&Lookup) -> Result<Vec<Value>, Gap>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    pub api_version: Name,
    pub kind: Name,
    /// With no name, every object in the namespace.
    pub key: Key,
}

pub struct Validator<'a> {
    pub snapshot: &'a Snapshot,
    pub params: Params<'a>,
    pub oracle: &'a SharedOracle,
}

/// A policy is compiled when the first request reaches it.
#[derive(Default)]
struct Programs(Mutex<BTreeMap<Name, Arc<Program>>>);

/// A policy that selects a request.
struct Selection<'a> {
    key: &'a Key,
    policy: &'a Policy,
    request: &'a Request<'a>,
}

impl Validator<'_> {
    pub fn validate(&self, request: &Request<'_>, verdict: &mut Verdict) {
        let snapshot = self.snapshot;
        let bindings = LazyCell::new(|| {
            by_policy(match request.namespace_labels() {
                Some(labels) => snapshot.reaching(&BINDINGS, &labels),
                None => snapshot.all(&BINDINGS).collect(),
            })
        });
        for (key, policy) in snapshot.all(&POLICIES).filter(|_| !request.is_exempt()) {
            let selected = request.selected_by(&policy.match_constraints, false);
            if selected == Selected::No || !is_bound(snapshot, VALIDATING, &key.name) {
                continue;
            }
            let selection = Selection {
                key,
                policy,
                request,
            };
            // The server meets this fault before it looks at what the bindings select.
            let param_resource = match self.param_resource(policy) {
                Ok(resource) => resource,
                Err(outcome) => {
                    selection.record(verdict, &Name::default(), &[], outcome);
                    continue;
                }
            };
            for &(name, binding) in bindings.get(&key.name).into_iter().flatten() {
                if request.selected_by(&binding.match_resources, true) == Selected::No {
                    continue;
                }
                let outcomes = self
                    .params_of(&selection, param_resource, binding)
                    .and_then(|params| self.evaluate(&selection, selected, &params));
                for outcome in outcomes.unwrap_or_else(|only| vec![only]) {
                    selection.record(verdict, name, &binding.validation_actions, outcome);
                }
            }
        }
        verdict.undecided.dedup();
    }

    fn evaluate(
        &self,
        selection: &Selection<'_>,
        selected: Selected,
        params: &[Value],
    ) -> Result<Vec<Outcome>, Outcome> {
        let unknown = |why| Outcome::Unknown(Gap::new(why));
        let converted = (selected == Selected::Converted).then(|| {
            Converted::new(selection.request, &selection.policy.match_constraints)
                .ok_or_else(|| unknown("it would see another version of the object"))
        });
        let converted = converted.transpose()?;
        let request = converted
            .as_ref()
            .map_or(*selection.request, |own| own.request(selection.request));
        let program = self
            .program(selection.key)
            .ok_or_else(|| unknown("it is gone"))?;
        let outcomes = params
            .iter()
            .flat_map(|own| program.evaluate(&request, own, self.oracle));
        Ok(outcomes.collect())
    }

    fn program(&self, key: &Key) -> Option<Arc<Program>> {
        let policy = self.snapshot.shared(&POLICIES, key)?;
        let programs = self.snapshot.index(&POLICIES, |_| Programs::default());
        let mut programs = programs.0.lock();
        let program = programs
            .entry(key.name.clone())
            .or_insert_with(|| Program::compile(policy).into());
        Some(program.clone())
    }

    fn param_resource(&self, policy: &Policy) -> Result<Option<&Resource>, Outcome> {
        let Some(ParamKind { api_version, kind }) = &policy.param_kind else {
            return Ok(None);
        };
        let catalog = &self.snapshot.catalog;
        catalog
            .of_manifest(api_version, kind)
            .map(Some)
            .map_err(|error| {
                if catalog.knows_all_of(split_api_version(api_version).0) {
                    Outcome::Misconfigured(format!("failed to configure policy: {error}"))
                } else {
                    Outcome::Unknown(Gap::new(error))
                }
            })
    }

    fn params_of(
        &self,
        selection: &Selection<'_>,
        resource: Option<&Resource>,
        binding: &Binding,
    ) -> Result<Vec<Value>, Outcome> {
        let (Some(resource), Some(kind), Some(reference)) =
            (resource, &selection.policy.param_kind, &binding.param_ref)
        else {
            return Ok(vec![Value::Null]);
        };
        let misconfigured = |why| {
            Err(Outcome::Misconfigured(format!(
                "failed to configure binding: {why}"
            )))
        };
        let namespace = match (
            resource.namespaced,
            reference.namespace.as_str(),
            selection.request.namespace_attribute(),
        ) {
            (false, "", _) => "",
            (false, ..) => {
                return misconfigured(
                    "paramRef.namespace must not be set for a cluster-scoped paramKind",
                );
            }
            (true, "", "") => {
                return misconfigured("a cluster-scoped request needs paramRef.namespace");
            }
            (true, "", namespace) | (true, namespace, _) => namespace,
        };
        let lookup = Lookup {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            key: Key::new(namespace, reference.name.clone()),
        };
        let mut found = (self.params)(&lookup).map_err(|gap| {
            Outcome::Unknown(Gap::new(format_args!("its params are unknown: {gap}")))
        })?;
        found.retain(|object| reference.selector.matches(&labels(object)));
        if found.is_empty() && reference.parameter_not_found_action != "Allow" {
            return misconfigured(
                "no params found for policy binding with `Deny` parameterNotFoundAction",
            );
        }
        Ok(found)
    }
}

impl Selection<'_> {
    /// Trouble with params or annotations refuses a request whatever the binding's actions are.
    fn can_refuse(&self, actions: &[Action]) -> bool {
        let policy = self.policy;
        let can_be_misconfigured =
            policy.param_kind.is_some() || !policy.audit_annotations.is_empty();
        actions.contains(&Action::Deny)
            || (can_be_misconfigured && policy.failure_policy == FailurePolicy::Fail)
    }

    fn record(&self, verdict: &mut Verdict, binding: &Name, actions: &[Action], outcome: Outcome) {
        let policy = &self.key.name;
        let (actions, message) = match outcome {
            Outcome::Failed(message) => (actions, message),
            Outcome::Misconfigured(_) if self.policy.failure_policy == FailurePolicy::Ignore => {
                return;
            }
            Outcome::Misconfigured(message) => (&[Action::Deny][..], message),
            Outcome::Unknown(_) if !self.can_refuse(actions) => return,
            Outcome::Unknown(why) => {
                return verdict.undecided.push(Gap::new(format_args!(
                    "ValidatingAdmissionPolicy {policy}: {why}"
                )));
            }
        };
        for &action in actions {
            if action == Action::Warn {
                let warning = format!(
                    "Validation failed for ValidatingAdmissionPolicy '{policy}' with binding '{binding}': {message}"
                );
                if verdict.warnings.contains(&warning) {
                    continue;
                }
                verdict.warnings.push(warning);
            }
            verdict.failures.push(Failure {
                binding: binding.clone(),
                action,
                ..Failure::denial(POLICIES.kind().name(), policy, message.clone())
            });
        }
    }
}
