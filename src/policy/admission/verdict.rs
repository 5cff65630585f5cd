//! The API server's verdict on a request, from its ValidatingAdmissionPolicies.

use std::{collections::BTreeMap, sync::OnceLock};

use serde::Serialize;
use serde_json::Value;

use super::request::{Request, Selected};
use crate::{
    base::{Key, Labels, Name, field},
    catalog::Catalog,
    cel::{self, Authorizer, CompileError, Declared, Expression, Fault, Scope, ServiceAccountGroups},
    crd::effective_policy::Action,
    model::vap::{Binding, FailurePolicy, ParamKind, Policy, Validation},
    rbac::SharedOracle,
    snapshot::{Kind, Snapshot},
};

pub const NAMES: &[&str] =
    &["object", "oldObject", "params", "request", "namespaceObject", "authorizer", "authorizer.requestResource"];
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

/// The objects of each param kind by namespace, or why they could not be listed.
pub type Params = BTreeMap<ParamScope, Result<Vec<Value>, String>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParamScope {
    pub api_version: Name,
    pub kind: Name,
    /// The name is empty when params are found by selector.
    pub key: Key,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    /// `None` if nothing denies the request but some policy could not be evaluated.
    pub allowed: Option<bool>,
    /// Every denial's message. The server would report the first.
    pub messages: Vec<String>,
    pub warnings: Vec<String>,
    pub failures: Vec<Failure>,
    pub unknown: Vec<String>,
}

#[derive(Serialize)]
pub struct Failure {
    pub policy: Name,
    pub binding: Name,
    pub action: Action,
    pub message: String,
}

type Compiled = Result<Expression, CompileError>;

struct Program {
    conditions: Vec<Compiled>,
    variables: Vec<(Name, Compiled)>,
    validations: Vec<(Compiled, Option<Compiled>)>,
    annotations: Vec<Compiled>,
}

/// A policy with its bindings. It is compiled when the first request reaches it.
struct Bound<'a> {
    name: &'a Name,
    policy: &'a Policy,
    bindings: Vec<(&'a Name, &'a Binding)>,
    program: OnceLock<Program>,
}

pub struct Validator<'a> {
    catalog: &'a Catalog,
    policies: Vec<Bound<'a>>,
}

/// What one evaluation found.
enum Outcome {
    /// Subject to the binding's actions.
    Failed(String),
    /// Denies whatever the actions are.
    Misconfigured(String),
    Unknown(String),
}

impl<'a> Validator<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let bound = |(key, policy): (&'a Key, &'a Policy)| {
            let own = snapshot.all::<Binding>(Kind::VapBinding).filter(|(_, binding)| binding.policy_name == key.name);
            Bound {
                name: &key.name,
                policy,
                bindings: own.map(|(key, it)| (&key.name, it)).collect(),
                program: OnceLock::new(),
            }
        };
        Self { catalog: &snapshot.catalog, policies: snapshot.all(Kind::Vap).map(bound).collect() }
    }

    fn selecting<'s>(
        &'s self,
        request: &'s Request<'_>,
    ) -> impl Iterator<Item = (&'s Bound<'a>, &'a Name, &'a Binding, Selected)> {
        let policies = self.policies.iter().filter(|_| !request.is_exempt());
        let pairs = policies.flat_map(move |bound| {
            let by_policy = request.selected_by(&bound.policy.match_constraints, false);
            bound.bindings.iter().map(move |&(name, it)| {
                (bound, name, it, by_policy.min(request.selected_by(&it.match_resources, true)))
            })
        });
        pairs.filter(|(.., selected)| *selected != Selected::No)
    }

    /// The params that [`validate`](Self::validate) will look for.
    pub fn params_for(&self, request: &Request<'_>) -> Vec<ParamScope> {
        self.selecting(request)
            .filter_map(|(bound, _, binding, _)| self.param_scope(bound.policy, binding, request).ok()?)
            .collect()
    }

    pub fn validate(&self, request: &Request<'_>, params: &Params, oracle: &SharedOracle) -> Verdict {
        let mut verdict = Verdict::default();
        for (bound, name, binding, selected) in self.selecting(request) {
            let outcomes = match self.params(bound.policy, binding, request, params) {
                _ if selected == Selected::Converted => {
                    vec![Outcome::Unknown("it would see another version of the object".into())]
                }
                Ok(found) => found.into_iter().flat_map(|params| bound.evaluate(request, params, oracle)).collect(),
                Err(Outcome::Misconfigured(_)) if bound.policy.failure_policy == FailurePolicy::Ignore => Vec::new(),
                Err(outcome) => vec![outcome],
            };
            for outcome in outcomes {
                match outcome {
                    Outcome::Failed(message) => verdict.record(bound.name, name, &binding.validation_actions, &message),
                    Outcome::Misconfigured(message) => verdict.record(bound.name, name, &[Action::Deny], &message),
                    Outcome::Unknown(why) => {
                        verdict.unknown.push(format!("ValidatingAdmissionPolicy {}: {why}", bound.name))
                    }
                }
            }
        }
        verdict.unknown.dedup();
        verdict.allowed =
            if verdict.messages.is_empty() { verdict.unknown.is_empty().then_some(true) } else { Some(false) };
        verdict
    }

    fn param_scope(
        &self,
        policy: &Policy,
        binding: &Binding,
        request: &Request<'_>,
    ) -> Result<Option<ParamScope>, Outcome> {
        let Some(ParamKind { api_version, kind }) = &policy.param_kind else { return Ok(None) };
        let resource = self.catalog.of_manifest(api_version, kind).map_err(|error| match self.catalog.is_live() {
            true => Outcome::Misconfigured(format!("failed to configure policy: {error}")),
            false => Outcome::Unknown(error.to_string()),
        })?;
        let Some(reference) = &binding.param_ref else { return Ok(None) };
        let misconfigured = |why: &str| Err(Outcome::Misconfigured(format!("failed to configure binding: {why}")));
        let namespace = match (resource.namespaced, reference.namespace.is_empty()) {
            (true, true) if request.key.is_cluster() => {
                return misconfigured("a cluster-scoped request needs paramRef.namespace");
            }
            (true, true) => &request.key.namespace,
            (false, false) => {
                return misconfigured("paramRef.namespace must not be set for a cluster-scoped paramKind");
            }
            _ => &reference.namespace,
        };
        Ok(Some(ParamScope {
            api_version: api_version.clone(),
            kind: kind.clone(),
            key: Key::new(namespace.clone(), reference.name.clone()),
        }))
    }

    fn params<'p>(
        &self,
        policy: &Policy,
        binding: &Binding,
        request: &Request<'_>,
        params: &'p Params,
    ) -> Result<Vec<&'p Value>, Outcome> {
        let (Some(scope), Some(reference)) = (self.param_scope(policy, binding, request)?, &binding.param_ref) else {
            return Ok(vec![&Value::Null]);
        };
        let listed =
            params.get(&scope).ok_or("they were not read".to_owned()).and_then(|it| it.as_ref().map_err(String::clone));
        let listed = listed.map_err(|why| Outcome::Unknown(format!("its params are unknown: {why}")))?;
        let selected =
            |it: &&Value| reference.selector.matches(&field::<Labels>(it, "metadata.labels").unwrap_or_default());
        let found: Vec<&Value> = listed.iter().filter(selected).collect();
        if found.is_empty() && reference.parameter_not_found_action != "Allow" {
            let why =
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction";
            return Err(Outcome::Misconfigured(why.into()));
        }
        Ok(found)
    }
}

impl Verdict {
    fn record(&mut self, policy: &Name, binding: &Name, actions: &[Action], message: &str) {
        for &action in actions {
            let warning = format!(
                "Validation failed for ValidatingAdmissionPolicy '{policy}' with binding '{binding}': {message}"
            );
            match action {
                Action::Deny => self.messages.push(message.into()),
                Action::Warn if self.warnings.contains(&warning) => continue,
                Action::Warn => self.warnings.push(warning),
                _ => {}
            }
            self.failures.push(Failure {
                policy: policy.clone(),
                binding: binding.clone(),
                action,
                message: message.into(),
            });
        }
    }
}

impl Program {
    fn compile(policy: &Policy) -> Self {
        let variables =
            cel::compile_variables(policy.variables.iter().map(|it| (&it.name, it.expression.as_str())), NAMES);
        let compile = |source: &str| Expression::compile(source, Declared { names: NAMES, variables: &variables });
        let validation = |it: &Validation| (compile(&it.expression), it.message_expression.as_deref().map(compile));
        let condition = |source: &str| Expression::compile(source, Declared { names: NAMES, variables: &[] });
        Self {
            conditions: policy.match_conditions.iter().map(|it| condition(&it.expression)).collect(),
            validations: policy.validations.iter().map(validation).collect(),
            annotations: policy.audit_annotations.iter().map(|it| compile(&it.value_expression)).collect(),
            variables,
        }
    }
}

impl Bound<'_> {
    fn evaluate(&self, request: &Request<'_>, params: &Value, oracle: &SharedOracle) -> Vec<Outcome> {
        let program = self.program.get_or_init(|| Program::compile(self.policy));
        let namespace = request.namespace.map_or(Value::Null, |namespace| namespace.to_json());
        let scope = |budget: u64, namespace: &Value, authorizes: bool| {
            let mut scope = Scope::new(&program.variables, budget);
            scope.bind("object", request.object);
            scope.bind("oldObject", request.old_object.unwrap_or(&Value::Null));
            scope.bind("params", params);
            scope.bind("request", &request.to_json());
            scope.bind("namespaceObject", namespace);
            if authorizes {
                let accounts = ServiceAccountGroups::AsInAdmission;
                scope.bind_authorizer(
                    Authorizer { oracle: oracle.clone(), who: request.who.clone(), accounts },
                    Some(request.action()),
                );
            }
            scope
        };

        let mut conditions = scope(Scope::MATCH_CONDITION_BUDGET, &Value::Null, true);
        let results: Vec<_> = program.conditions.iter().map(|it| conditions.is_true(it)).collect();
        let over_budget = results.contains(&Err(Fault::OverBudget));
        if results.contains(&Ok(false)) && !over_budget {
            return Vec::new();
        }
        let faults =
            results.into_iter().zip(&self.policy.match_conditions).filter_map(|(it, source)| Some((it.err()?, source)));
        // An unknown condition might be false, which would outweigh an error.
        if let Some((fault, source)) = faults.min_by_key(|(fault, _)| !matches!(fault, Fault::Unknown(_))) {
            return self.fault(fault, &source.expression, Outcome::Failed).into_iter().collect();
        }

        let (mut validations, mut outcomes) = (scope(Scope::BUDGET, &namespace, true), Vec::new());
        // Messages and annotations are evaluated afresh, with no authorizer.
        let mut plain = std::cell::LazyCell::new(|| scope(Scope::BUDGET, &namespace, false));
        for ((rule, message), source) in program.validations.iter().zip(&self.policy.validations) {
            match validations.is_true(rule) {
                Ok(true) => {}
                Ok(false) => outcomes
                    .push(Outcome::Failed(failure_message(source, message.as_ref().map(|it| plain.evaluate(it))))),
                Err(Fault::OverBudget) => {
                    return self.fault(Fault::OverBudget, "", Outcome::Failed).into_iter().collect();
                }
                Err(fault) => outcomes.extend(self.fault(fault, &source.expression, Outcome::Failed)),
            }
        }
        for (annotation, source) in program.annotations.iter().zip(&self.policy.audit_annotations) {
            let fault = match plain.evaluate(annotation) {
                Ok(cel::Value::String(_) | cel::Value::Null) => continue,
                Ok(_) => Fault::Error("the result must be a string or null".into()),
                Err(fault) => fault,
            };
            outcomes.extend(self.fault(fault, &source.value_expression, Outcome::Misconfigured));
        }
        outcomes
    }

    fn fault(&self, fault: Fault, source: &str, fail: fn(String) -> Outcome) -> Option<Outcome> {
        match fault {
            Fault::Unknown(why) => Some(Outcome::Unknown(why)),
            _ if self.policy.failure_policy == FailurePolicy::Ignore => None,
            Fault::OverBudget => Some(fail(fault.to_string())),
            Fault::Error(why) => Some(fail(format!("expression '{}' resulted in error: {why}", source.trim()))),
        }
    }
}

fn failure_message(validation: &Validation, computed: Option<Result<cel::Value, Fault>>) -> String {
    let usable = |text: &&str| !text.is_empty();
    let computed = if let Some(Ok(cel::Value::String(text))) = &computed { Some(text.trim()) } else { None };
    let computed = computed.filter(usable).filter(|text| text.len() <= MAX_MESSAGE_BYTES && !text.contains('\n'));
    let message = computed.or(validation.message.as_deref().map(str::trim).filter(usable));
    message.map_or_else(|| format!("failed expression: {}", validation.expression.trim()), str::to_owned)
}
