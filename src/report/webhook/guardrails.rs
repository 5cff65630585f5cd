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
    snapshot::{Authority, Scope, Snapshot},
};

/// Where one assertion would break, and why it would in the first of those namespaces.
struct Breach {
    namespaces: Vec<Name>,
    why: String,
}

/// Why an assertion might break unseen.
struct Doubt {
    gap: Gap,
    /// A list is under way. Until it ends, a breach is no more certain than a pass.
    is_relisting: bool,
}

pub fn judge(before: Context<'_>, after: Context<'_>, may_refuse: bool, decision: &mut Decision) {
    // An unreadable object makes an assertion an error on both sides. That must not hide what the
    // write does to the rest, or anybody who can store such an object could switch a guardrail off.
    let readable = [before, after].map(|context| context.snapshot.without_unreadable());
    let readable_before = Context {
        snapshot: &readable[0],
        ..before
    };
    let readable_after = Context {
        snapshot: &readable[1],
        ..after
    };
    let has_unreadable = readable[0].differs_from(before.snapshot);

    for guardrail in guardrail::all(after.snapshot).filter(|guardrail| guardrail.is_enforced()) {
        let refuses = may_refuse && guardrail.spec.action == Enforcement::Deny;
        let mut found = breaches(guardrail, before, after);
        if has_unreadable {
            found.extend(breaches(guardrail, readable_before, readable_after));
        }
        for assertion in guardrail.assertions() {
            let subject = format!("guardrail {}: assertion {}", guardrail.name, assertion.name);
            let doubt = doubt(guardrail, assertion, before.snapshot, after.snapshot);
            match (found.remove(&assertion.name), doubt) {
                (
                    Some(Breach { namespaces, why }),
                    None
                    | Some(Doubt {
                        is_relisting: false,
                        ..
                    }),
                ) => {
                    let text = format!(
                        "{subject} would fail in {}: {why}",
                        some_of(namespaces, 3, ", ")
                    );
                    let texts = if refuses {
                        &mut decision.refusals
                    } else {
                        &mut decision.warnings
                    };
                    texts.push(text);
                }
                (_, Some(Doubt { gap, .. })) if refuses => decision.unknown = Some(gap),
                (_, Some(Doubt { gap, .. })) => decision
                    .warnings
                    .push(format!("{subject} was not checked: {gap}")),
                (None, None) => {}
            }
        }
    }
}

/// A gap puts only those assertions in doubt that read it, and only where the write can change
/// them.
fn doubt(
    guardrail: &Guardrail,
    assertion: &Assertion,
    before: &Snapshot,
    after: &Snapshot,
) -> Option<Doubt> {
    let inputs = guardrail.inputs_of([assertion], Authority::LocalRbac);
    let kinds = inputs.kinds();
    if after.gaps(&kinds, &Scope::All).is_empty() {
        return None;
    }
    // Where an input is read, and whether at all, can depend on the very objects that are missing.
    let is_placed =
        after.unlisted(&kinds).is_empty() && after.gaps(&kinds, &Scope::Cluster).is_empty();
    let reach = if is_placed {
        inputs.clone()
    } else {
        inputs.clone().widened()
    };
    let affected = reach.affected(before, after).all();
    let affected: Vec<&str> = affected.iter().map(Name::as_str).collect();
    let gap = affected
        .iter()
        .find_map(|namespace| inputs.gaps(after, namespace).pop_first())?;
    Some(Doubt {
        gap,
        is_relisting: after.is_syncing(&inputs.kinds_for(after, &affected)),
    })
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
