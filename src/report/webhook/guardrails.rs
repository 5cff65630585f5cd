//! Which assertions a proposed write would break. Both sides of it are judged by local RBAC alone.

use std::collections::BTreeMap;

use super::Decision;
use crate::{
    base::{Gap, Name, text::some_of},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{Enforcement, Verdict},
    },
    effective::Facts,
    guardrail::{self, Assertion, Guardrail},
    policy::Context,
    snapshot::Authority,
};

/// Where one assertion would break, and why it would in the first of those namespaces.
struct Breach {
    namespaces: Vec<Name>,
    why: String,
}

pub fn judge(before: Context<'_>, after: Context<'_>, may_refuse: bool, decision: &mut Decision) {
    for guardrail in guardrail::all(after.snapshot).filter(|guardrail| guardrail.is_enforced()) {
        let refuses = may_refuse && guardrail.spec.action == Enforcement::Deny;
        let mut breaches = breaches(guardrail, before, after);
        for assertion in guardrail.assertions() {
            if let Some(gap) = why_unknown(guardrail, assertion, before, after) {
                breaches.remove(&assertion.name);
                if refuses {
                    decision.unknown.get_or_insert(gap);
                }
            }
        }
        for (assertion, Breach { namespaces, why }) in breaches {
            let places = some_of(namespaces, 3, ", ");
            let text = format!(
                "guardrail {}: assertion {assertion} would fail in {places}: {why}",
                guardrail.name
            );
            if refuses {
                decision.refusals.push(text)
            } else {
                decision.warnings.push(text)
            }
        }
    }
}

/// A kind that is not listed leaves only those assertions unknown that read it, and that the write
/// can change.
fn why_unknown(
    guardrail: &Guardrail,
    assertion: &Assertion,
    before: Context<'_>,
    after: Context<'_>,
) -> Option<Gap> {
    let inputs = guardrail.inputs_of([assertion], Authority::LocalRbac);
    if after.snapshot.unlisted(&inputs.kinds()).is_empty() {
        return None;
    }
    let affected = inputs.affected(before.snapshot, after.snapshot).all();
    let affected: Vec<&str> = affected.iter().map(Name::as_str).collect();
    after
        .snapshot
        .unlisted(&inputs.kinds_for(after.snapshot, &affected))
        .pop_first()
}

/// The assertions that would stop passing, or would not pass in a namespace that the guardrail
/// newly selects.
fn breaches(
    guardrail: &Guardrail,
    before: Context<'_>,
    after: Context<'_>,
) -> BTreeMap<Name, Breach> {
    let mut breaches = BTreeMap::new();
    for namespace in guardrail
        .inputs(Authority::LocalRbac)
        .affected(before.snapshot, after.snapshot)
        .all()
    {
        let new = results(guardrail, after, &namespace);
        if new.iter().all(passes) {
            continue;
        }
        let old = results(guardrail, before, &namespace);
        for (index, (assertion, result)) in guardrail.assertions().iter().zip(new).enumerate() {
            if !passes(&result) && assertion.compiles() && old.get(index).is_none_or(passes) {
                let breach = Breach {
                    namespaces: Vec::new(),
                    why: result.message.unwrap_or_default(),
                };
                breaches
                    .entry(result.assertion)
                    .or_insert(breach)
                    .namespaces
                    .push(namespace.clone());
            }
        }
    }
    breaches
}

/// None where the guardrail does not select the namespace.
fn results(guardrail: &Guardrail, context: Context<'_>, namespace: &str) -> Vec<GuardrailResult> {
    match context.snapshot.namespace(namespace) {
        Some(namespace) if guardrail.selects(namespace) => {
            guardrail.evaluate(&Facts::new(context, namespace))
        }
        _ => Vec::new(),
    }
}

fn passes(result: &GuardrailResult) -> bool {
    result.result == Verdict::Pass
}
