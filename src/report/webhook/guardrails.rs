//! Which assertions a proposed write would break. Both sides of it are judged by local RBAC alone.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Decision, Remark, View,
    newcomers::{AllowList, failing_anew},
    passes::Evaluator,
};
use crate::{
    base::{Gap, Name, text::join},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{Enforcement, Escape},
    },
    guardrail::{self, Assertion, Guardrail},
    policy::Context,
    snapshot::{Authority, NAMESPACES, Scope, Snapshot},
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

pub fn judge(
    sides: Sides<'_>,
    view: View<'_>,
    may_refuse: impl Fn(&Guardrail) -> bool,
    decision: &mut Decision,
) {
    let [before, after] = sides.map(|context| context.snapshot);
    // An unreadable object makes an assertion an error on both sides. That must not hide what the
    // write does to the rest, or anybody who can store such an object could switch a guardrail off.
    let readable = [before, after].map(Snapshot::without_unreadable);
    let readable_sides = [0, 1].map(|side| Context {
        snapshot: &readable[side],
        ..sides[side]
    });

    for guardrail in guardrail::all(after).filter(|guardrail| guardrail.is_enforced()) {
        let refuses = may_refuse(guardrail) && guardrail.spec.action == Enforcement::Deny;
        let remarks = if refuses {
            &mut decision.refusals
        } else {
            &mut decision.warnings
        };
        remarks.extend(unlabelling(guardrail, sides));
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

/// A namespace that the write would take out of a guardrail that guards against that.
fn unlabelling(guardrail: &Guardrail, [before, after]: Sides<'_>) -> Option<Remark> {
    if !guardrail.spec.also_guards.contains(&Escape::Unlabel) {
        return None;
    }
    let mut changes = after.snapshot.changes_since(before.snapshot, &NAMESPACES);
    let escaping = changes.find_map(|change| {
        let (old, new) = change.old.zip(change.new)?;
        let escapes = guardrail.selects(old) && !guardrail.selects(new) && !new.terminating;
        (escapes && !guardrail.exempts_wholly(&new.name, after.now)).then_some(&new.name)
    })?;
    Some(Remark {
        text: format!(
            "guardrail {}: namespace {escaping} would leave its namespaceSelector; exempt the namespace first",
            guardrail.name
        ),
        guardrail: Some(guardrail.name.clone()),
        namespace: Some(escaping.clone()),
    })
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

/// The assertions that would stop holding, would not hold in a namespace that the guardrail newly
/// selects, or would fail on somebody new. The search ends early once an assertion that settles the
/// matter has broken in more namespaces than are shown.
fn breaches(
    guardrail: &Guardrail,
    sides: Sides<'_>,
    view: View<'_>,
    settles_it: impl Fn(&Name) -> bool,
) -> BTreeMap<Name, Breach> {
    let mut breaches = BTreeMap::new();
    let mut add = |namespace: &Name, result: GuardrailResult| {
        let is_listing = |own: &Assertion| own.name == result.assertion && !own.listings.is_empty();
        let route = result
            .bindings
            .last()
            .filter(|_| guardrail.assertions().iter().any(is_listing));
        let breach = breaches.entry(result.assertion.clone()).or_insert(Breach {
            namespaces: Vec::new(),
            why: join(result.message.iter().chain(route), ". "),
        });
        breach.namespaces.push(namespace.clone());
        breach.is_widespread()
    };

    // The assertions can read a namespace's labels, so where those change every entry counts.
    let [before, after] = sides.map(|context| context.snapshot);
    let relabelled = after.changed_keys(before, NAMESPACES.kind());
    let relabelled = BTreeSet::from_iter(relabelled.map(|key| key.name.clone()));
    let (mut allow_lists, mut others) = (Vec::new(), Vec::new());
    for assertion in guardrail.assertions() {
        let Some(allow_list) = AllowList::new(guardrail, assertion, sides) else {
            others.push(assertion);
            continue;
        };
        allow_lists.push(assertion);
        let namespaces = allow_list
            .namespaces()
            .filter(|own| !relabelled.contains(&own.name));
        for namespace in namespaces.take_while(|_| (view.is_wanted)()) {
            if allow_list
                .failure(namespace)
                .is_some_and(|result| add(&namespace.name, result))
            {
                break;
            }
        }
    }

    let inputs = guardrail.inputs_of(others.iter().copied(), Authority::LocalRbac);
    let affected = inputs.affected(before, after).all();
    for (assertions, namespaces) in [(allow_lists, relabelled), (others, affected)] {
        if assertions.is_empty() || namespaces.is_empty() {
            continue;
        }
        let evaluators =
            sides.map(|context| Evaluator::new(guardrail, &assertions, context, view.passes));
        for namespace in namespaces.iter().take_while(|_| (view.is_wanted)()) {
            let mut is_settled = false;
            for result in newly_unmet(guardrail, sides, &evaluators, namespace) {
                let settles_it = settles_it(&result.assertion);
                is_settled |= add(namespace, result) && settles_it;
            }
            if is_settled {
                break;
            }
        }
    }
    breaches
}

fn newly_unmet(
    guardrail: &Guardrail,
    sides: Sides<'_>,
    [before, after]: &[Evaluator<'_>; 2],
    namespace: &Name,
) -> Vec<GuardrailResult> {
    let unmet = |evaluator: &Evaluator<'_>| {
        let mut results = evaluator.unmet(namespace).unwrap_or_default();
        results.retain(|own| !own.result.is_met());
        results
    };
    let now = unmet(after);
    if now.is_empty() {
        return now;
    }
    let already = unmet(before);
    let news = now.into_iter().filter_map(|new| {
        let mut assertions = guardrail.assertions().iter();
        let assertion = assertions.find(|own| own.name == new.assertion && own.compiles())?;
        if already.iter().all(|old| old.assertion != new.assertion) {
            Some(new)
        } else if assertion.listings.is_empty() {
            None
        } else {
            failing_anew(guardrail, assertion, sides, namespace)
        }
    });
    news.collect()
}
