//! Where each admission policy is enforced, and how strictly.

use std::collections::BTreeMap;

use super::{Comparison, change, namespace_object, verb};
use crate::{
    base::{Key, Name, text::join},
    crd::effective_policy::{Action, Coverage},
    effective::Facts,
    finding::ObjectRef,
    policy::admission::kyverno::{CONFIG, CONTROLLER},
    report::diff::{Category, Risk, causes::title},
};

/// The actions that a policy has in a namespace, the strictest first.
type Enforcement = BTreeMap<Action, Coverage>;

impl Comparison<'_, '_> {
    pub(super) fn admission(&mut self, namespace: &Name) {
        let state = |facts: &Facts<'_>| {
            let mut by_policy: BTreeMap<ObjectRef, Enforcement> = BTreeMap::new();
            for entry in facts.admission() {
                let policy = self
                    .remarks
                    .renames
                    .of(ObjectRef::new(&entry.kind, &Key::cluster(&entry.name)));
                by_policy
                    .entry(policy)
                    .or_default()
                    .insert(entry.action, entry.coverage);
            }
            by_policy
        };
        for (policy, said) in self.differing(namespace, state) {
            let texts = said.each_ref().map(|own| {
                let actions = own
                    .as_ref()?
                    .iter()
                    .map(|(action, coverage)| format!("{action} ({coverage})"));
                Some(join(actions, ", "))
            });
            let change = |risk| {
                change(
                    Category::Admission,
                    policy.to_string(),
                    texts,
                    namespace,
                    risk,
                )
            };
            // One level goes as another comes, so only the labels show which way it went.
            if policy.kind == "PodSecurity" {
                let risk = self.remarks.pod_security(&namespace_object(namespace));
                self.report.list(change(risk.unwrap_or(Risk::Neutral)));
                continue;
            }
            let [old, new] = said.map(Option::unwrap_or_default);
            let risk = risk_of_enforcement(&old, &new);
            let at_home = ObjectRef::new(
                &policy.kind,
                &Key::new(namespace.clone(), policy.key.name.clone()),
            );
            let mut suspects = vec![policy.clone(), at_home.clone()];
            suspects.extend_from_slice(self.remarks.naming(&policy.key.name));
            suspects.retain(|own| {
                self.remarks
                    .clauses(own)
                    .any(|clause| [risk, Risk::Unknown].contains(&clause.risk))
            });
            let cause = match self.blame(suspects, namespace, &[CONFIG.kind(), CONTROLLER.kind()]) {
                cause if self.remarks.is_edited(&cause) => cause,
                _ => policy.clone(),
            };
            let what = if cause == policy || cause == at_home {
                "its enforcement".into()
            } else {
                title(&policy)
            };
            let effect = format!(
                "{} {what} from {} to {}",
                verb(risk),
                in_words(&old),
                in_words(&new)
            );
            self.report.explain(change(risk), cause, effect);
        }
    }
}

fn risk_of_enforcement(old: &Enforcement, new: &Enforcement) -> Risk {
    const CHECKING: [Action; 3] = [Action::Deny, Action::Warn, Action::Audit];
    let strictness = |own: &Enforcement| {
        CHECKING.map(|action| own.get(&action).map(|&own| own == Coverage::Full))
    };
    let writes = |own: &Enforcement| {
        Vec::from_iter(
            own.clone()
                .into_iter()
                .filter(|(action, _)| !CHECKING.contains(action)),
        )
    };
    match Risk::of_strictness(strictness(old), strictness(new)) {
        Risk::Tightens | Risk::Neutral if writes(old) != writes(new) => Risk::Unknown,
        risk => risk,
    }
}

fn in_words(enforcement: &Enforcement) -> String {
    let actions = enforcement.iter().map(|(action, coverage)| match coverage {
        Coverage::Full => action.to_string(),
        Coverage::Partial => format!("partial {action}"),
    });
    Some(join(actions, " and "))
        .filter(|own| !own.is_empty())
        .unwrap_or_else(|| "nothing".into())
}
