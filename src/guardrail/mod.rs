//! Guardrails: compiling their assertions, and evaluating them for a namespace.

pub mod lint;
pub mod proposal;
pub mod status;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use serde_json::json;

use crate::{
    base::{Name, Selector, text::clip},
    cel::{self, Authorizer, CompileError, Declared, Expression, Scope, ServiceAccountGroups},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{GuardrailSpec, Stored, Verdict},
    },
    effective::Facts,
    model::core::Namespace,
    rbac::{Identity, SharedOracle},
    snapshot::{Kind, Snapshot},
};

pub const NAMES: &[&str] = &["authorizer", "namespaceObject", "effective"];
/// A review must name somebody. This user stands for anybody, since nothing is granted to it by name.
const ANYBODY: &str = "inforce:any-user";

#[derive(Debug)]
pub struct Compiled {
    pub name: Name,
    pub spec: GuardrailSpec,
    selector: Result<Selector, String>,
    who: Identity,
    variables: Vec<(Name, Result<Expression, CompileError>)>,
    assertions: Vec<Result<Expression, CompileError>>,
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (&self.name, &self.spec) == (&other.name, &other.spec)
    }
}

/// The guardrails that select the namespace.
pub fn selecting<'a>(snapshot: &'a Snapshot, namespace: &'a Namespace) -> impl Iterator<Item = &'a Arc<Compiled>> {
    snapshot.all::<Stored>(Kind::Guardrail).map(|(_, stored)| &stored.compiled).filter(|it| it.selects(namespace))
}

impl Compiled {
    /// Every write of its status brings a Guardrail past here again, so what is compiled is remembered.
    pub fn new(name: Name, spec: GuardrailSpec) -> Arc<Self> {
        static KNOWN: LazyLock<moka::sync::Cache<Name, Arc<Compiled>>> = LazyLock::new(|| moka::sync::Cache::new(1000));
        KNOWN.get(&name).filter(|known| known.spec == spec).unwrap_or_else(|| {
            let compiled = Arc::new(Self::compile(name.clone(), spec));
            KNOWN.insert(name, compiled.clone());
            compiled
        })
    }

    fn compile(name: Name, spec: GuardrailSpec) -> Self {
        let variables =
            cel::compile_variables(spec.variables.iter().map(|it| (&it.name, it.expression.as_str())), NAMES);
        let declared = Declared { names: NAMES, variables: &variables };
        let subject = spec.subject.clone().unwrap_or_default();
        Self {
            selector: Selector::try_from(spec.namespace_selector.clone().unwrap_or_default())
                .map_err(|error| error.to_string()),
            who: Identity::impersonated(if subject.user.is_empty() { ANYBODY } else { &subject.user }, &subject.groups),
            assertions: spec.assertions.iter().map(|it| Expression::compile(&it.expression, declared)).collect(),
            variables,
            name,
            spec,
        }
    }

    /// Each field that does not compile, with the position and the cause.
    pub fn errors(&self) -> Vec<String> {
        let selector = self.selector.as_ref().err().map(|error| format!("spec.namespaceSelector: {error}"));
        let variables = self.variables.iter().map(|(_, it)| it).enumerate().map(|(index, it)| ("variables", index, it));
        let assertions = self.assertions.iter().enumerate().map(|(index, it)| ("assertions", index, it));
        let expressions = variables.chain(assertions);
        let errors = expressions
            .filter_map(|(list, index, it)| Some(format!("spec.{list}[{index}].expression:{}", it.as_ref().err()?)));
        selector.into_iter().chain(errors).collect()
    }

    pub fn selects(&self, namespace: &Namespace) -> bool {
        !namespace.terminating && self.selector.as_ref().is_ok_and(|selector| selector.matches(&namespace.labels))
    }

    fn reads(&self) -> impl Iterator<Item = &cel::Reads> {
        self.assertions.iter().flatten().map(|expression| &expression.reads)
    }

    /// One result for each assertion, in order.
    pub fn evaluate(&self, facts: &Facts<'_>, oracle: &SharedOracle) -> Vec<GuardrailResult> {
        let mut scope = Scope::new(&self.variables, Scope::BUDGET);
        scope.bind("namespaceObject", &facts.namespace.to_json());
        let fields: BTreeSet<&Name> = self.reads().flat_map(|reads| &reads.effective).collect();
        scope.bind("effective", &if fields.is_empty() { json!({}) } else { facts.to_json(&fields) });
        scope.bind_authorizer(
            Authorizer { oracle: oracle.clone(), who: self.who.clone(), accounts: ServiceAccountGroups::Real },
            None,
        );
        let evaluate =
            |(assertion, compiled): (&crate::crd::guardrail::Assertion, &Result<Expression, CompileError>)| {
                scope.renew_budget();
                let gap = compiled.iter().flat_map(|it| &it.reads.effective).find_map(|field| facts.doubt_about(field));
                let outcome = gap.map_or_else(|| scope.is_true(compiled).map_err(|fault| fault.to_string()), Err);
                let (result, message) = match outcome {
                    Ok(true) => (Verdict::Pass, None),
                    Ok(false) => (
                        Verdict::Fail,
                        Some(assertion.message.clone().unwrap_or_else(|| "the assertion is false".into())),
                    ),
                    Err(why) => (Verdict::Error, Some(clip(&why, 500))),
                };
                let seen = scope.allowed().filter(|_| result == Verdict::Fail);
                let bindings: BTreeSet<String> =
                    seen.filter_map(|it| facts.snapshot.rbac.grants(it).next()).map(|it| it.to_string()).collect();
                let bindings = bindings.into_iter().take(5).collect();
                GuardrailResult {
                    result,
                    name: self.name.clone(),
                    assertion: assertion.name.clone(),
                    message,
                    bindings,
                }
            };
        self.spec.assertions.iter().zip(&self.assertions).map(evaluate).collect()
    }
}
