//! Findings that come or go.

use std::collections::{BTreeMap, BTreeSet};

use super::{Comparison, change};
use crate::{
    base::Name,
    effective::Facts,
    finding::{Finding, ObjectRef, Path, Rule, Severity},
    policy::workloads,
    report::diff::{Category, Risk, causes::Clause},
    yaml::Step,
};

impl Comparison<'_, '_> {
    /// A workload that comes or goes takes its own findings with it, and changes no policy by being
    /// what one matches.
    fn is_no_news(&self, rule: Rule, object: &ObjectRef) -> bool {
        let sides = self.sides.map(|side| side.snapshot);
        if let Some(kind) = workloads::kinds()
            .into_iter()
            .find(|own| own.name() == object.kind)
        {
            return rule != Rule::Unreadable
                && !sides.iter().all(|side| side.contains(kind, &object.key));
        }
        matches!(rule, Rule::SelectsNoWorkload | Rule::CallerUnknown)
            && !self.remarks.is_edited(object)
    }
    pub(super) fn findings(&mut self, namespace: &Name) {
        let state = |facts: &Facts<'_>| {
            let mut by_place: BTreeMap<(Rule, ObjectRef, Path, usize), Finding> = BTreeMap::new();
            let mut counts: BTreeMap<_, usize> = BTreeMap::new();
            for finding in BTreeSet::from_iter(facts.findings()) {
                let object = self.remarks.renames.of(finding.object.clone());
                // Indexes change when a list is reordered, so findings at one field are only counted.
                let fields = finding
                    .path
                    .0
                    .iter()
                    .filter(|step| matches!(step, Step::Field(_)));
                let field = Path(fields.cloned().collect());
                let nth = counts
                    .entry((finding.rule, object.clone(), field.clone()))
                    .or_default();
                *nth += 1;
                by_place.insert((finding.rule, object, field, *nth), finding.clone());
            }
            by_place
        };
        for ((rule, object, ..), said) in self.differing(namespace, state) {
            if self.is_no_news(rule, &object) {
                continue;
            }
            let (risk, effect) = match &said {
                // Its wording may name other objects, so only its presence counts.
                [Some(_), Some(_)] => continue,
                [_, Some(new)] => (
                    risk_of_finding(new),
                    format!("gets the finding {}: {}", rule.id(), new.message),
                ),
                [_, None] => (Risk::Neutral, format!("ends the finding {}", rule.id())),
            };
            let texts = said.map(|own| own.map(|own| format!("{}: {}", own.severity, own.message)));
            let change = change(
                Category::Finding,
                format!("{} {object}", rule.id()),
                texts,
                namespace,
                risk,
            );
            if object.key.is_cluster() {
                // It is filed under kube-system, but is no more about that one than any other.
                self.report
                    .causes
                    .add(object, Clause::new(risk, effect), None);
                self.report.list(change);
            } else {
                self.report.explain(change, object, effect);
            }
        }
    }
}

fn risk_of_finding(finding: &Finding) -> Risk {
    match finding.rule {
        Rule::Unreadable | Rule::CheckFailed => Risk::Unknown,
        Rule::SyncAsController => Risk::Weakens,
        Rule::StrictUnderDisable | Rule::KyvernoRefuses | Rule::SyncWithoutAccount => Risk::Breaks,
        _ if finding.severity == Severity::Error => Risk::Breaks,
        _ => Risk::Neutral,
    }
}
