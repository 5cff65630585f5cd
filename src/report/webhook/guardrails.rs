//! Which assertions a proposed write would break. Both sides of it are judged by local RBAC alone.

use std::collections::BTreeMap;

use super::{Decision, Remark, View, passes::Evaluator};
use crate::{
    base::{Gap, Name, text::join},
    crd::{effective_policy::GuardrailResult, guardrail::Enforcement},
    guardrail::{self, Assertion, Guardrail},
    policy::Context,
    snapshot::{Authority, Scope, Snapshot},
};

const SHOWN_NAMESPACES: usize = 3;

/// The cluster before the write, and after it.
type Sides<'a> = [Context<'a>; 2];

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

pub fn judge(sides: Sides<'_>, view: View<'_>, may_refuse: bool, decision: &mut Decision) {
    let [before, after] = sides.map(|context| context.snapshot);
    // An unreadable object makes an assertion an error on both sides. That must not hide what the
    // write does to the rest, or anybody who can store such an object could switch a guardrail off.
    let readable = [before, after].map(Snapshot::without_unreadable);
    let readable_sides = [0, 1].map(|side| Context {
        snapshot: &readable[side],
        ..sides[side]
    });

    for guardrail in guardrail::all(after).filter(|guardrail| guardrail.is_enforced()) {
        let refuses = may_refuse && guardrail.spec.action == Enforcement::Deny;
        let doubts: BTreeMap<&Name, Doubt> = (guardrail.assertions().iter())
            .filter_map(|own| Some((&own.name, doubt(guardrail, own, before, after)?)))
            .collect();
        let is_certain = |name: &Name| doubts.get(name).is_none_or(|doubt| !doubt.is_relisting);
        let settles_it = |name: &Name| refuses && is_certain(name);
        let mut found = breaches(guardrail, sides, view, settles_it);
        if readable[0].differs_from(before) {
            found.extend(breaches(guardrail, readable_sides, view, settles_it));
        }
        for Assertion { name, .. } in guardrail.assertions() {
            let subject = format!("guardrail {}: assertion {name}", guardrail.name);
            let breach = found.get(name).filter(|_| is_certain(name));
            let remark = |text| Remark {
                text,
                guardrail: Some(guardrail.name.clone()),
                namespace: breach.and_then(|breach| breach.namespaces.first().cloned()),
            };
            match (breach, doubts.get(name)) {
                (Some(breach), _) if refuses => decision.refusals.push(remark(breach.of(&subject))),
                (Some(breach), _) => decision.warnings.push(remark(breach.of(&subject))),
                (None, Some(Doubt { gap, .. })) if refuses => decision.unknown = Some(gap.clone()),
                (None, Some(Doubt { gap, .. })) => {
                    decision
                        .warnings
                        .push(remark(format!("{subject} was not checked: {gap}")));
                }
                (None, None) => {}
            }
        }
    }
    if !(view.is_wanted)() {
        decision.unknown = Some(Gap::new("the request was abandoned"));
    }
}

impl Breach {
    fn is_widespread(&self) -> bool {
        self.namespaces.len() > SHOWN_NAMESPACES
    }

    fn of(&self, subject: &str) -> String {
        let shown = join(self.namespaces.iter().take(SHOWN_NAMESPACES), ", ");
        let others = if self.is_widespread() {
            " and others"
        } else {
            ""
        };
        format!("{subject} would fail in {shown}{others}: {}", self.why)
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
/// newly selects. The search ends early once an assertion that settles the matter has broken in
/// more namespaces than are shown.
fn breaches(
    guardrail: &Guardrail,
    sides: Sides<'_>,
    view: View<'_>,
    settles_it: impl Fn(&Name) -> bool,
) -> BTreeMap<Name, Breach> {
    let inputs = guardrail.inputs(Authority::LocalRbac);
    let affected = inputs.affected(sides[0].snapshot, sides[1].snapshot).all();
    let evaluators = sides.map(|context| Evaluator::new(guardrail, context, view.passes));
    let mut breaches = BTreeMap::new();
    for namespace in affected.iter().take_while(|_| (view.is_wanted)()) {
        let mut is_settled = false;
        for result in newly_unmet(guardrail, &evaluators, namespace) {
            let breach = breaches.entry(result.assertion.clone()).or_insert(Breach {
                namespaces: Vec::new(),
                why: result.message.unwrap_or_default(),
            });
            breach.namespaces.push(namespace.clone());
            is_settled |= breach.is_widespread() && settles_it(&result.assertion);
        }
        if is_settled {
            break;
        }
    }
    breaches
}

fn newly_unmet(
    guardrail: &Guardrail,
    [before, after]: &[Evaluator<'_>; 2],
    namespace: &Name,
) -> Vec<GuardrailResult> {
    let mut unmet = after.unmet(namespace).unwrap_or_default();
    if !unmet.is_empty() {
        let already = before.unmet(namespace).unwrap_or_default();
        let compiles = |name: &Name| {
            let mut assertions = guardrail.assertions().iter();
            assertions.any(|own| own.name == *name && own.compiles())
        };
        unmet.retain(|new| {
            compiles(&new.assertion) && already.iter().all(|old| old.assertion != new.assertion)
        });
    }
    unmet
}
