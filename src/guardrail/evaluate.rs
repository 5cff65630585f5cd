//! How a guardrail comes out in one namespace. An assertion whose inputs have a gap is never a
//! pass.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{Assertion, Guardrail, assertion::Reads};
use crate::{
    base::{Gap, Truth, text::clip},
    cel::{Authorizer, Scope, ServiceAccountGroups},
    crd::{effective_policy::GuardrailResult, guardrail::Verdict},
    effective::Facts,
    policy::Context,
    rbac::Rbac,
    snapshot::{self, NAMESPACES},
};

/// The operator evaluates several at once, within a memory limit.
const MAX_HANDLED_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: usize = 500;
const SHOWN_BINDINGS: usize = 5;

impl Guardrail {
    /// One result for each assertion, in order. One with a mistake in it is never a pass.
    pub fn evaluate(&self, facts: &Facts<'_>) -> Vec<GuardrailResult> {
        let mut results = self.evaluate_as_written(facts);
        for (result, assertion) in results.iter_mut().zip(self.assertions()) {
            if let Some(mistake) = assertion
                .mistake
                .as_ref()
                .filter(|_| result.result != Verdict::Fail)
            {
                result.result = Verdict::Error;
                result.message = Some(clip(mistake, MAX_MESSAGE_BYTES));
            }
        }
        results
    }

    /// For the webhook, which must go on refusing what the sound parts of an assertion refuse.
    pub fn evaluate_as_written(&self, facts: &Facts<'_>) -> Vec<GuardrailResult> {
        let program = self.program();
        let mut scope =
            Scope::new(&program.variables, Scope::BUDGET).handling_at_most(MAX_HANDLED_BYTES);
        scope.bind("namespaceObject", &facts.namespace.to_json());
        scope.bind(
            "effective",
            &effective(facts, &Reads::of(&program.assertions)),
        );
        let oracle = facts.context.oracle.clone();
        let authorizer = Authorizer {
            oracle,
            who: program.who.clone(),
            accounts: ServiceAccountGroups::Real,
        };
        scope.bind_authorizer(authorizer, None);

        let mut results = Vec::new();
        for assertion in &program.assertions {
            let mut result = GuardrailResult {
                result: Verdict::Pass,
                name: self.name.clone(),
                assertion: assertion.name.clone(),
                message: None,
                bindings: Vec::new(),
            };
            match holds(assertion, facts, &mut scope) {
                Truth::Yes => {}
                Truth::No => {
                    result.result = Verdict::Fail;
                    result.message = Some(
                        assertion
                            .message
                            .as_deref()
                            .unwrap_or("the assertion is false")
                            .into(),
                    );
                    result.bindings = bindings_seen(&scope, &facts.context.snapshot.rbac);
                }
                Truth::Unknown(gap) => {
                    result.result = Verdict::Error;
                    result.message = Some(clip(&gap.to_string(), MAX_MESSAGE_BYTES));
                }
            }
            results.push(result);
        }
        results
    }
}

/// Only the sections that are read are computed.
fn effective(facts: &Facts<'_>, reads: &Reads<'_>) -> Value {
    let fields = reads
        .sections
        .iter()
        .map(|&section| (section.field().to_owned(), facts.value(section)));
    fields
        .filter(|(_, value)| !value.is_null())
        .collect::<Map<_, _>>()
        .into()
}

fn holds(assertion: &Assertion, facts: &Facts<'_>, scope: &mut Scope<'_>) -> Truth {
    if let Some(gap) = first_gap(&Reads::of([assertion]), facts) {
        return Truth::Unknown(gap);
    }
    scope.renew_budget();
    match scope.is_true(&assertion.expression) {
        Ok(holds) => holds.into(),
        Err(fault) => Truth::Unknown(Gap::new(fault)),
    }
}

fn first_gap(reads: &Reads<'_>, facts: &Facts<'_>) -> Option<Gap> {
    let Context {
        snapshot,
        authority,
        ..
    } = facts.context;
    let namespace = &facts.namespace.name;
    let mut gaps = snapshot.gaps(&[NAMESPACES.kind()], &snapshot::Scope::of(namespace));
    gaps.extend(snapshot.unparsed.first().cloned());
    gaps.extend(reads.access(authority).gaps(snapshot, namespace));
    for &section in &reads.sections {
        gaps.extend(facts.gaps(section).iter().cloned());
    }
    // A gap in the inputs is the better reason, since it is why questions go unanswered.
    gaps.pop_first().or_else(|| {
        reads
            .sections
            .iter()
            .find_map(|&section| facts.unanswered(section).pop_first())
    })
}

/// The bindings behind the rights that the last assertion saw.
fn bindings_seen(scope: &Scope<'_>, rbac: &Rbac) -> Vec<String> {
    let grants = scope
        .allowed()
        .filter_map(|question| rbac.grants(question).next());
    let bindings: BTreeSet<String> = grants.map(|grant| grant.to_string()).collect();
    bindings.into_iter().take(SHOWN_BINDINGS).collect()
}
