//! What differs, in effect, between two snapshots. Names, order and sources do not count.

mod edits;
mod executors;
mod modes;
mod proposal;
mod rights;
mod statements;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

pub use proposal::{Deleted, Proposal, gaps};

use crate::{
    base::{Key, Name},
    effective::{Facts, Section},
    finding::ObjectRef,
    guardrail,
    policy::Context,
    snapshot::{Authority, Inputs, Snapshot},
};
use edits::{Edits, Renames};
use statements::Statements;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Mtls,
    Attached,
    Rights,
    Admission,
    /// A policy that stays in force, but says something else.
    Edited,
    Executor,
    Guardrail,
    Finding,
}

/// `before` or `after` is absent for something that appears or goes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub category: Category,
    pub subject: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Empty for cluster-wide rights.
    pub namespace: Name,
}

pub fn changes(before: &Snapshot, after: &Snapshot, now: Timestamp) -> Vec<Change> {
    let before_oracle = before.rbac.to_oracle();
    let after_oracle = after.rbac.to_oracle();
    let Edits { renames, edited } = edits::between(before, after);
    let mut comparison = Comparison {
        before: Context::local(before, &before_oracle, now),
        after: Context::local(after, &after_oracle, now),
        renames,
        changes: rights::changed(before, after),
        reported: BTreeSet::new(),
    };
    for section in Section::ALL {
        let inputs = section.inputs(Authority::LocalRbac);
        match section {
            Section::Mtls => comparison.compare_modes(inputs),
            Section::Attached => comparison.compare(inputs, statements::attached),
            Section::Admission => comparison.compare(inputs, statements::admission),
            Section::Executors => comparison.compare_executors(inputs),
            Section::Findings => comparison.compare(inputs, statements::findings),
        }
    }
    comparison.compare(&guardrail_inputs(before, after), statements::guardrails);
    comparison.add_unreported(edited);
    comparison.changes.sort();
    comparison.changes
}

fn guardrail_inputs(before: &Snapshot, after: &Snapshot) -> Inputs {
    let guardrails = guardrail::all(before).chain(guardrail::all(after));
    let inputs = guardrails.map(|guardrail| guardrail.inputs(Authority::LocalRbac));
    Inputs::union(inputs).and(guardrail::selection_inputs())
}

struct Comparison<'a> {
    before: Context<'a>,
    after: Context<'a>,
    renames: Renames,
    changes: Vec<Change>,
    /// The policies of which a change is already listed.
    reported: BTreeSet<ObjectRef>,
}

impl<'a> Comparison<'a> {
    fn affected(&self, inputs: &Inputs) -> BTreeSet<Name> {
        inputs
            .affected(self.before.snapshot, self.after.snapshot)
            .all()
    }

    /// Before and after. `None` where the namespace does not exist.
    fn facts(&self, namespace: &str) -> [Option<Facts<'a>>; 2] {
        [self.before, self.after]
            .map(|context| Some(Facts::new(context, context.snapshot.namespace(namespace)?)))
    }

    fn compare_modes(&mut self, inputs: &Inputs) {
        for namespace in self.affected(inputs) {
            let facts = self.facts(&namespace);
            let [old, new] = facts
                .each_ref()
                .map(|facts| facts.as_ref()?.membership().resolved());
            self.changes.extend(modes::changed(&namespace, old, new));
        }
    }

    fn compare(&mut self, inputs: &Inputs, state: fn(&Facts<'_>, &Renames) -> Statements) {
        for namespace in self.affected(inputs) {
            let facts = self.facts(&namespace);
            let [old, new] = facts.map(|facts| {
                facts
                    .map(|facts| state(&facts, &self.renames))
                    .unwrap_or_default()
            });
            for subject in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let (before, after) = (old.get(subject), new.get(subject));
                if subject.differs(before, after) {
                    self.reported.extend(subject.policy().cloned());
                    self.changes.push(Change {
                        category: subject.category(),
                        subject: subject.to_string(),
                        before: before.cloned(),
                        after: after.cloned(),
                        namespace: namespace.clone(),
                    });
                }
            }
        }
    }

    fn compare_executors(&mut self, inputs: &Inputs) {
        let namespaces = self.affected(inputs);
        self.changes.extend(executors::changed(
            self.before.snapshot,
            self.after.snapshot,
            &namespaces,
            &self.renames,
        ));
    }

    fn add_unreported(&mut self, edited: Vec<ObjectRef>) {
        for policy in edited {
            if !self.reported.contains(&policy)
                && !self.reported.contains(&without_namespace(&policy))
            {
                self.changes.push(Change {
                    category: Category::Edited,
                    subject: policy.to_string(),
                    before: None,
                    after: Some("its rules change; what they now allow is not worked out".into()),
                    namespace: policy.key.namespace,
                });
            }
        }
    }
}

/// Admission entries name a policy so.
fn without_namespace(policy: &ObjectRef) -> ObjectRef {
    ObjectRef::new(&policy.kind, &Key::cluster(policy.key.name.clone()))
}
