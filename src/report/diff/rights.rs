//! The rights that subjects gain and lose.

use std::collections::BTreeMap;

use super::{Category, Change};
use crate::{
    base::Name,
    rbac::{Binding, Rule, Subject, rights::lacking},
    snapshot::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Snapshot},
};

/// The single rights that are compared one by one, in each direction.
const BUDGET: usize = 2_000_000;

struct Right<'a> {
    subject: &'a Subject,
    namespace: &'a Name,
    rule: Rule,
}

pub fn changed(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let gained = only_in(after, before)
        .into_iter()
        .map(|right| right.change(None, Some(right.rule.to_string())));
    let lost = only_in(before, after)
        .into_iter()
        .map(|right| right.change(Some(right.rule.to_string()), None));
    gained.chain(lost).collect()
}

/// The bindings of `snapshot` that may grant what they do not in `other`: they differ, or their
/// roles do.
pub fn differing_bindings<'a>(snapshot: &'a Snapshot, other: &'a Snapshot) -> Vec<&'a Binding> {
    let mut bindings = Vec::new();
    for table in [&ROLE_BINDINGS, &CLUSTER_ROLE_BINDINGS] {
        bindings.extend(
            snapshot
                .changes_since(other, table)
                .filter_map(|change| change.new),
        );
    }
    for table in [&ROLES, &CLUSTER_ROLES] {
        for change in snapshot.changes_since(other, table) {
            bindings.extend(snapshot.rbac.bindings_of(change.key).map(AsRef::as_ref));
        }
    }
    bindings.sort_by_key(|binding| &binding.key);
    bindings.dedup_by_key(|binding| &binding.key);
    bindings
}

fn only_in<'a>(snapshot: &'a Snapshot, other: &'a Snapshot) -> Vec<Right<'a>> {
    let mut by_holder: BTreeMap<(&Subject, &Name), Vec<&Binding>> = BTreeMap::new();
    for binding in differing_bindings(snapshot, other) {
        for subject in &binding.subjects {
            by_holder
                .entry((subject, &binding.key.namespace))
                .or_default()
                .push(binding);
        }
    }
    let mut rights = Vec::new();
    let mut budget = BUDGET;
    for ((subject, namespace), bindings) in by_holder {
        let granted = bindings
            .iter()
            .flat_map(|binding| snapshot.rbac.rules(binding));
        let rules = lacking(
            &other.rbac,
            &subject.identity(),
            namespace,
            granted,
            &mut budget,
        );
        rights.extend(rules.into_iter().map(|rule| Right {
            subject,
            namespace,
            rule,
        }));
    }
    rights
}

impl Right<'_> {
    fn change(&self, before: Option<String>, after: Option<String>) -> Change {
        let subject = self.subject.to_string();
        Change {
            category: Category::Rights,
            subject,
            before,
            after,
            namespace: self.namespace.clone(),
        }
    }
}
