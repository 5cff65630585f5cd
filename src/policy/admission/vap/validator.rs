//! The API server's verdict on a request, from every policy and binding that selects it.

use std::{cell::LazyCell, collections::BTreeMap, sync::OnceLock};

use serde::Serialize;
use serde_json::Value;

use super::{
    BINDINGS, POLICIES, by_policy,
    program::{Outcome, Program},
    request::{Request, Selected},
};
use crate::{
    base::{Gap, Key, Labels, Name, Truth, field},
    crd::effective_policy::{Action, FailurePolicy},
    model::vap::{Binding, ParamKind, Policy},
    rbac::SharedOracle,
    snapshot::Snapshot,
};

/// The objects that each scope holds, or why they could not be read.
pub type Params = BTreeMap<ParamScope, Result<Vec<Value>, Gap>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParamScope {
    pub api_version: Name,
    pub kind: Name,
    /// The name is empty when params are found by selector.
    pub key: Key,
}

#[derive(Serialize)]
pub struct Verdict {
    pub allowed: Truth,
    /// Every denial's message. The server would report the first.
    pub messages: Vec<String>,
    pub warnings: Vec<String>,
    pub failures: Vec<Failure>,
    pub unknown: Vec<Gap>,
}

#[derive(Serialize)]
pub struct Failure {
    pub policy: Name,
    pub binding: Name,
    pub action: Action,
    pub message: String,
}

pub struct Validator<'a> {
    snapshot: &'a Snapshot,
    policies: Vec<Bound<'a>>,
}

/// A policy. It is compiled when the first request reaches it.
struct Bound<'a> {
    name: &'a Name,
    policy: &'a Policy,
    program: OnceLock<Program<'a>>,
}

/// A policy and one of its bindings, which both select a request.
struct Selection<'s, 'a> {
    bound: &'s Bound<'a>,
    binding_name: &'a Name,
    binding: &'a Binding,
    selected: Selected,
}

impl<'a> Validator<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let policies = snapshot.all(&POLICIES).map(|(key, policy)| Bound {
            name: &key.name,
            policy,
            program: OnceLock::new(),
        });
        Self {
            snapshot,
            policies: policies.collect(),
        }
    }

    fn selections(&self, request: &Request<'_>) -> Vec<Selection<'_, 'a>> {
        if request.is_exempt() {
            return Vec::new();
        }
        let bindings = LazyCell::new(|| {
            by_policy(match request.namespace_labels() {
                Some(labels) => self.snapshot.reaching(&BINDINGS, &labels),
                None => self.snapshot.all(&BINDINGS).collect(),
            })
        });
        let mut selections = Vec::new();
        for bound in &self.policies {
            let by_policy = request.selected_by(&bound.policy.match_constraints, false);
            if by_policy == Selected::No {
                continue;
            }
            for &(binding_name, binding) in bindings.get(bound.name).into_iter().flatten() {
                let selected = by_policy.min(request.selected_by(&binding.match_resources, true));
                if selected != Selected::No {
                    selections.push(Selection {
                        bound,
                        binding_name,
                        binding,
                        selected,
                    });
                }
            }
        }
        selections
    }

    /// The params that [`validate`](Self::validate) will look for.
    pub fn params_for(&self, request: &Request<'_>) -> Vec<ParamScope> {
        self.selections(request)
            .iter()
            .filter_map(|selection| self.param_scope(selection, request).ok()?)
            .collect()
    }

    pub fn validate(
        &self,
        request: &Request<'_>,
        params: &Params,
        oracle: &SharedOracle,
    ) -> Verdict {
        let mut verdict = Verdict::new(Truth::Yes);
        for selection in self.selections(request) {
            for outcome in self.outcomes(&selection, request, params, oracle) {
                verdict.record(&selection, outcome);
            }
        }
        verdict.unknown.dedup();
        verdict
    }

    fn outcomes(
        &self,
        selection: &Selection<'_, 'a>,
        request: &Request<'_>,
        params: &Params,
        oracle: &SharedOracle,
    ) -> Vec<Outcome> {
        if selection.selected == Selected::Converted {
            return vec![Outcome::Unknown(Gap::new(
                "it would see another version of the object",
            ))];
        }
        let Bound {
            policy, program, ..
        } = selection.bound;
        match self.params(selection, request, params) {
            Ok(found) => {
                let program = program.get_or_init(|| Program::compile(policy));
                found
                    .into_iter()
                    .flat_map(|params| program.evaluate(request, params, oracle))
                    .collect()
            }
            Err(Outcome::Misconfigured(_)) if policy.failure_policy == FailurePolicy::Ignore => {
                Vec::new()
            }
            Err(outcome) => vec![outcome],
        }
    }

    fn param_scope(
        &self,
        selection: &Selection<'_, 'a>,
        request: &Request<'_>,
    ) -> Result<Option<ParamScope>, Outcome> {
        let Some(ParamKind { api_version, kind }) = &selection.bound.policy.param_kind else {
            return Ok(None);
        };
        let catalog = &self.snapshot.catalog;
        let resource = match catalog.of_manifest(api_version, kind) {
            Ok(resource) => resource,
            Err(error) if catalog.is_live() => {
                return Err(Outcome::Misconfigured(format!(
                    "failed to configure policy: {error}"
                )));
            }
            Err(error) => return Err(Outcome::Unknown(Gap::new(error))),
        };
        let Some(reference) = &selection.binding.param_ref else {
            return Ok(None);
        };
        if !resource.namespaced && !reference.namespace.is_empty() {
            return Err(misconfigured_binding(
                "paramRef.namespace must not be set for a cluster-scoped paramKind",
            ));
        }
        let mut namespace = &reference.namespace;
        if resource.namespaced && namespace.is_empty() {
            if request.key.is_cluster() {
                return Err(misconfigured_binding(
                    "a cluster-scoped request needs paramRef.namespace",
                ));
            }
            namespace = &request.key.namespace;
        }
        let key = Key::new(namespace.clone(), reference.name.clone());
        Ok(Some(ParamScope {
            api_version: api_version.clone(),
            kind: kind.clone(),
            key,
        }))
    }

    fn params<'p>(
        &self,
        selection: &Selection<'_, 'a>,
        request: &Request<'_>,
        params: &'p Params,
    ) -> Result<Vec<&'p Value>, Outcome> {
        let (Some(scope), Some(reference)) = (
            self.param_scope(selection, request)?,
            &selection.binding.param_ref,
        ) else {
            return Ok(vec![&Value::Null]);
        };
        let listed = match params.get(&scope) {
            Some(Ok(listed)) => listed,
            Some(Err(gap)) => {
                return Err(Outcome::Unknown(Gap::new(format_args!(
                    "its params are unknown: {gap}"
                ))));
            }
            None => return Err(Outcome::Unknown(Gap::new("its params were not read"))),
        };
        let labels_of =
            |object: &Value| field::<Labels>(object, "metadata.labels").unwrap_or_default();
        let found: Vec<&Value> = listed
            .iter()
            .filter(|object| reference.selector.matches(&labels_of(object)))
            .collect();
        if found.is_empty() && reference.parameter_not_found_action != "Allow" {
            return Err(misconfigured_binding(
                "no params found for policy binding with `Deny` parameterNotFoundAction",
            ));
        }
        Ok(found)
    }
}

fn misconfigured_binding(why: &str) -> Outcome {
    Outcome::Misconfigured(format!("failed to configure binding: {why}"))
}

impl Verdict {
    pub fn new(allowed: Truth) -> Self {
        Self {
            allowed,
            messages: Vec::new(),
            warnings: Vec::new(),
            failures: Vec::new(),
            unknown: Vec::new(),
        }
    }

    fn record(&mut self, selection: &Selection<'_, '_>, outcome: Outcome) {
        match outcome {
            Outcome::Failed(message) => {
                for &action in &selection.binding.validation_actions {
                    self.fail(selection, action, &message);
                }
            }
            Outcome::Misconfigured(message) => self.fail(selection, Action::Deny, &message),
            Outcome::Unknown(why) => {
                let gap = Gap::new(format_args!(
                    "ValidatingAdmissionPolicy {}: {why}",
                    selection.bound.name
                ));
                self.allowed = self.allowed.clone().and(Truth::Unknown(gap.clone()));
                self.unknown.push(gap);
            }
        }
    }

    fn fail(&mut self, selection: &Selection<'_, '_>, action: Action, message: &str) {
        let policy = selection.bound.name.clone();
        let binding = selection.binding_name.clone();
        if action == Action::Deny {
            self.allowed = Truth::No;
            self.messages.push(message.into());
        } else if action == Action::Warn {
            let warning = format!(
                "Validation failed for ValidatingAdmissionPolicy '{policy}' with binding '{binding}': {message}"
            );
            if self.warnings.contains(&warning) {
                return;
            }
            self.warnings.push(warning);
        }
        self.failures.push(Failure {
            policy,
            binding,
            action,
            message: message.into(),
        });
    }
}
