//! The Executors whose verdict changes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Category, Change, Renames, rights::differing_bindings};
use crate::{
    base::{Key, Name, Truth, text::some_of},
    policy::executor::{EXECUTORS, Executor},
    rbac::Subject,
    snapshot::Snapshot,
};

pub fn changed(
    before: &Snapshot,
    after: &Snapshot,
    namespaces: &BTreeSet<Name>,
    renames: &Renames,
) -> Vec<Change> {
    let bindings = differing_bindings(before, after)
        .into_iter()
        .chain(differing_bindings(after, before));
    let regranted: HashSet<u64> = bindings
        .flat_map(|binding| &binding.subjects)
        .map(Subject::fingerprint)
        .collect();
    let is_untouched = |executor: &Executor| {
        executor.requirements.as_ref().is_ok_and(|requirements| {
            let fingerprints = requirements.who.fingerprints();
            !requirements.hands_out_rights()
                && !fingerprints
                    .iter()
                    .any(|subject| regranted.contains(subject))
        })
    };
    let same_catalog = after.has_same_catalog(before);

    let mut changes = Vec::new();
    for namespace in namespaces {
        for (key, [old, new]) in pairs(before, after, namespace, renames) {
            if old == new && same_catalog && new.is_some_and(is_untouched) {
                continue;
            }
            let old = old.map(|executor| verdict(executor, before));
            let new = new.map(|executor| verdict(executor, after));
            if old != new {
                changes.push(Change {
                    category: Category::Executor,
                    subject: format!("Executor/{}", key.name),
                    before: old,
                    after: new,
                    namespace: key.namespace,
                });
            }
        }
    }
    changes
}

/// Each of the namespace's Executors before and after, under the name that it ends with.
fn pairs<'a>(
    before: &'a Snapshot,
    after: &'a Snapshot,
    namespace: &str,
    renames: &Renames,
) -> BTreeMap<Key, [Option<&'a Executor>; 2]> {
    let mut pairs: BTreeMap<Key, [Option<&Executor>; 2]> = BTreeMap::new();
    for (side, snapshot) in [before, after].into_iter().enumerate() {
        for (key, executor) in snapshot.within(&EXECUTORS, namespace) {
            pairs
                .entry(renames.of_object(EXECUTORS.kind().object(key)).key)
                .or_default()[side] = Some(executor);
        }
    }
    pairs
}

fn verdict(executor: &Executor, snapshot: &Snapshot) -> String {
    if executor.requirements.is_err() {
        return "Unknown: its spec is malformed".into();
    }
    let status = executor.check(snapshot, &snapshot.rbac);
    match status.authorized() {
        Truth::Yes => "Authorized".into(),
        Truth::No => format!(
            "Denied {}: {}",
            status.denied,
            some_of(&status.denials, 3, "; ")
        ),
        Truth::Unknown(_) => format!(
            "Unknown {}: {}",
            status.unknown,
            some_of(&status.unknowns, 3, "; ")
        ),
    }
}
