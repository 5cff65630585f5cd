//! The result of each assertion of the Guardrails.

use std::collections::BTreeMap;

use super::{Comparison, change, namespace_object};
use crate::{
    base::{Key, Name},
    crd::guardrail::Verdict,
    effective::Facts,
    guardrail::{self, GUARDRAILS},
    report::diff::{Category, Risk, causes::title},
};

impl Comparison<'_, '_> {
    pub(super) fn guardrails(&mut self, namespace: &Name) {
        let is_new = self.new.contains(namespace);
        let after = self.sides[1].snapshot;
        let state = |facts: &Facts<'_>| {
            let is_stand_in = is_new && !std::ptr::eq(facts.context.snapshot, after);
            let mut results = BTreeMap::new();
            for guardrail in guardrail::selecting(facts.context.snapshot, facts.namespace) {
                let object = self.remarks.renames.of(GUARDRAILS
                    .kind()
                    .object(&Key::cluster(guardrail.name.clone())));
                let kept = after
                    .get(&GUARDRAILS, &object.key)
                    .map_or(&[][..], |own| &own.spec.assertions);
                for result in guardrail.evaluate(facts) {
                    // An assertion is known by its expression, so that it can be renamed.
                    let own = guardrail
                        .spec
                        .assertions
                        .iter()
                        .find(|own| own.name == result.assertion);
                    let twins = || {
                        kept.iter()
                            .filter(|twin| own.is_some_and(|own| own.expression == twin.expression))
                    };
                    let twin = twins()
                        .find(|twin| twin.name == result.assertion)
                        .or(twins().next());
                    let name = twin.map_or(result.assertion, |twin| twin.name.clone());
                    // A failure in a new namespace is news even if an empty one would fail too.
                    if !is_stand_in || result.result == Verdict::Pass {
                        results.insert((object.clone(), name), result.result);
                    }
                }
            }
            results
        };
        for ((guardrail, assertion), said) in self.differing(namespace, state) {
            let is_edited = self.remarks.clauses(&guardrail).next().is_some();
            let own = namespace_object(namespace);
            let named = title(&guardrail);
            let (risk, cause, effect) = match said {
                [_, Some(Verdict::Error)] => (
                    Risk::Unknown,
                    &guardrail,
                    format!("cannot evaluate {assertion}"),
                ),
                [_, Some(Verdict::Exempt)] if is_edited => (
                    Risk::Weakens,
                    &guardrail,
                    format!("exempts from {assertion}"),
                ),
                [Some(Verdict::Pass), Some(Verdict::Exempt)] => (
                    Risk::Weakens,
                    &guardrail,
                    format!("now meets {assertion} only by an exemption"),
                ),
                [_, Some(Verdict::Fail)] if is_edited => {
                    (Risk::Tightens, &guardrail, format!("fails {assertion}"))
                }
                [None, Some(Verdict::Fail)] if is_new => {
                    (Risk::Weakens, &own, format!("fails {assertion} of {named}"))
                }
                [None, Some(Verdict::Fail)] => (
                    Risk::Tightens,
                    &own,
                    format!("fails {assertion} of {named}"),
                ),
                [_, Some(Verdict::Fail)] => {
                    (Risk::Weakens, &guardrail, format!("now fails {assertion}"))
                }
                [Some(_), Some(_)] if is_edited => {
                    (Risk::Unknown, &guardrail, format!("now passes {assertion}"))
                }
                [Some(_), Some(_)] => (
                    Risk::Tightens,
                    &guardrail,
                    format!("now passes {assertion}"),
                ),
                [None, _] if is_edited => (Risk::Tightens, &guardrail, "adds checks".into()),
                [None, _] => (Risk::Tightens, &own, format!("comes under {named}")),
                [_, None] if is_edited => (Risk::Weakens, &guardrail, "drops checks".into()),
                [_, None] => (Risk::Weakens, &own, format!("escapes {named}")),
            };
            let change = change(
                Category::Guardrail,
                format!("{guardrail} {assertion}"),
                said,
                namespace,
                risk,
            );
            self.report.explain(change, cause.clone(), effect);
        }
    }
}
