//! One policy's expressions, compiled, and what they make of a request.

use std::{cell::LazyCell, sync::Arc};

use serde_json::Value;

use crate::{
    base::{Gap, Name},
    cel::{
        self, Authorizer, CompileError, Declared, Expression, Fault, Scope, ServiceAccountGroups,
        Variables,
    },
    crd::effective_policy::FailurePolicy,
    model::vap::{Named, Policy, Validation},
    policy::admission::Request,
    rbac::SharedOracle,
};

pub const NAMES: &[&str] = &[
    "object",
    "oldObject",
    "params",
    "request",
    "namespaceObject",
    "authorizer",
    "authorizer.requestResource",
];
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

type Compiled = Result<Expression, CompileError>;

pub struct Program {
    policy: Arc<Policy>,
    conditions: Vec<Compiled>,
    variables: Vec<(Name, Compiled)>,
    validations: Vec<CompiledValidation>,
    annotations: Vec<Compiled>,
}

struct CompiledValidation {
    rule: Compiled,
    message: Option<Compiled>,
}

/// What keeps a request from simply passing.
pub enum Outcome {
    /// Subject to the binding's actions.
    Failed(String),
    /// Denies whatever the actions are.
    Misconfigured(String),
    Unknown(Gap),
}

/// Whether none of a webhook's or a policy's match conditions is known to be false.
pub fn may_hold(conditions: &[Named], request: &Request<'_>, oracle: &SharedOracle) -> bool {
    let declared = Declared {
        names: NAMES,
        variables: &[],
    };
    let mut scope = LazyCell::new(|| {
        let scope = scope(
            &[],
            Scope::MATCH_CONDITION_BUDGET,
            request,
            &Value::Null,
            &Value::Null,
        );
        authorized(scope, request, oracle)
    });
    conditions
        .iter()
        .all(|own| scope.is_true(&Expression::compile(&own.expression, declared)) != Ok(false))
}

impl Program {
    pub fn compile(policy: Arc<Policy>) -> Self {
        let sources = policy
            .variables
            .iter()
            .map(|variable| (&variable.name, variable.expression.as_str()));
        let variables = cel::compile_variables(sources, NAMES);
        let declared = Declared {
            names: NAMES,
            variables: &variables,
        };
        // Match conditions see no variables.
        let conditions = policy.match_conditions.iter().map(|condition| {
            Expression::compile(
                &condition.expression,
                Declared {
                    variables: &[],
                    ..declared
                },
            )
        });
        let validations = policy
            .validations
            .iter()
            .map(|validation| CompiledValidation {
                rule: Expression::compile(&validation.expression, declared),
                message: validation
                    .message_expression
                    .as_deref()
                    .map(|source| Expression::compile(source, declared)),
            });
        let annotations = policy
            .audit_annotations
            .iter()
            .map(|annotation| Expression::compile(&annotation.value_expression, declared));
        Self {
            conditions: conditions.collect(),
            validations: validations.collect(),
            annotations: annotations.collect(),
            variables,
            policy,
        }
    }

    pub fn evaluate(
        &self,
        request: &Request<'_>,
        params: &Value,
        oracle: &SharedOracle,
    ) -> Vec<Outcome> {
        let conditions = scope(
            &self.variables,
            Scope::MATCH_CONDITION_BUDGET,
            request,
            params,
            &Value::Null,
        );
        match self.matches(authorized(conditions, request, oracle)) {
            Ok(true) => self.validate(request, params, oracle),
            Ok(false) => Vec::new(),
            Err((fault, source)) => Vec::from_iter(self.outcome_of(fault, source, Outcome::Failed)),
        }
    }

    /// Whether every match condition holds; or a fault, with the source of its expression.
    fn matches(&self, mut scope: Scope<'_>) -> Result<bool, (Fault, &str)> {
        let results: Vec<_> = self
            .conditions
            .iter()
            .map(|condition| scope.is_true(condition))
            .collect();
        if results.contains(&Ok(false)) && !results.contains(&Err(Fault::OverBudget)) {
            return Ok(false);
        }
        let sourced = results.into_iter().zip(&self.policy.match_conditions);
        let faults = sourced
            .filter_map(|(result, source)| Some((result.err()?, source.expression.as_str())));
        // An unknown condition might be false, which would outweigh an error.
        faults
            .min_by_key(|(fault, _)| !matches!(fault, Fault::Unknown(_)))
            .map_or(Ok(true), Err)
    }

    fn validate(
        &self,
        request: &Request<'_>,
        params: &Value,
        oracle: &SharedOracle,
    ) -> Vec<Outcome> {
        let namespace = request.namespace_object();
        let new_scope = || scope(&self.variables, Scope::BUDGET, request, params, &namespace);
        let mut rules = authorized(new_scope(), request, oracle);
        // Messages and annotations are evaluated afresh, with no authorizer.
        let mut texts = LazyCell::new(new_scope);
        let mut outcomes = Vec::new();
        for (CompiledValidation { rule, message }, source) in
            self.validations.iter().zip(&self.policy.validations)
        {
            match rules.is_true(rule) {
                Ok(true) => {}
                Ok(false) => {
                    let computed = message
                        .as_ref()
                        .and_then(|message| texts.evaluate(message).ok());
                    outcomes.push(Outcome::Failed(failure_message(source, computed)));
                }
                Err(Fault::OverBudget) => {
                    return Vec::from_iter(self.outcome_of(Fault::OverBudget, "", Outcome::Failed));
                }
                Err(fault) => {
                    outcomes.extend(self.outcome_of(fault, &source.expression, Outcome::Failed))
                }
            }
        }
        for (annotation, source) in self.annotations.iter().zip(&self.policy.audit_annotations) {
            let fault = match texts.evaluate(annotation) {
                Ok(cel::Value::String(_) | cel::Value::Null) => continue,
                Ok(_) => Fault::Error("the result must be a string or null".into()),
                Err(fault) => fault,
            };
            outcomes.extend(self.outcome_of(
                fault,
                &source.value_expression,
                Outcome::Misconfigured,
            ));
        }
        outcomes
    }

    fn outcome_of(
        &self,
        fault: Fault,
        source: &str,
        fail: fn(String) -> Outcome,
    ) -> Option<Outcome> {
        match fault {
            Fault::Unknown(why) => Some(Outcome::Unknown(Gap::new(why))),
            _ if self.policy.failure_policy == FailurePolicy::Ignore => None,
            Fault::OverBudget => Some(fail(fault.to_string())),
            Fault::Error(why) => Some(fail(format!(
                "expression '{}' resulted in error: {why}",
                source.trim()
            ))),
        }
    }
}

fn scope<'v>(
    variables: &'v Variables,
    budget: u64,
    request: &Request<'_>,
    params: &Value,
    namespace: &Value,
) -> Scope<'v> {
    let mut scope = Scope::new(variables, budget);
    scope.bind("object", request.object);
    scope.bind("oldObject", request.old_object.unwrap_or(&Value::Null));
    scope.bind("params", params);
    scope.bind("request", &request.to_json());
    scope.bind("namespaceObject", namespace);
    scope
}

fn authorized<'s>(mut scope: Scope<'s>, request: &Request<'_>, oracle: &SharedOracle) -> Scope<'s> {
    let authorizer = Authorizer {
        oracle: oracle.clone(),
        who: request.who.clone(),
        accounts: ServiceAccountGroups::AsInAdmission,
    };
    scope.bind_authorizer(authorizer, Some(request.action()));
    scope
}

fn failure_message(validation: &Validation, computed: Option<cel::Value>) -> String {
    if let Some(cel::Value::String(text)) = &computed {
        let text = text.trim();
        if !text.is_empty() && text.len() <= MAX_MESSAGE_BYTES && !text.contains('\n') {
            return text.into();
        }
    }
    match validation.message.as_deref().unwrap_or_default().trim() {
        "" => format!("failed expression: {}", validation.expression.trim()),
        message => message.into(),
    }
}
