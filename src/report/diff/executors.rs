//! The Executors whose verdict changes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Category, Change, Report, Risk, objects::Renames, rights::differing_bindings};
use crate::{
    base::{Key, Name, Truth, text::some_of},
    policy::executor::{EXECUTORS, Executor},
    rbac::Subject,
    snapshot::Snapshot,
};

pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    namespaces: &BTreeSet<Name>,
    renames: &Renames,
    report: &mut Report<'_>,
) {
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

    for namespace in namespaces {
        for (key, [old, new]) in pairs(before, after, namespace, renames) {
            if old == new && same_catalog && new.is_some_and(is_untouched) {
                continue;
            }
            let old = old.map(|executor| Verdict::of(executor, before));
            let new = new.map(|executor| Verdict::of(executor, after));
            let [old_text, new_text] = [&old, &new].map(|own| Some(own.as_ref()?.text.clone()));
            if old != new {
                let (risk, effect) = effect(old.as_ref(), new.as_ref());
                let change = Change {
                    category: Category::Executor,
                    subject: format!("Executor/{}", key.name),
                    before: old_text,
                    after: new_text,
                    namespace: key.namespace.clone(),
                    risk,
                };
                report.explain(change, EXECUTORS.kind().object(&key), effect);
            }
        }
    }
}

fn effect(old: Option<&Verdict>, new: Option<&Verdict>) -> (Risk, String) {
    let Some(new) = new else {
        return (Risk::Neutral, "ends the watch on its account".into());
    };
    let known: HashSet<&String> = old.iter().flat_map(|old| &old.denials).collect();
    let denials = some_of(
        new.denials.iter().filter(|own| !known.contains(own)),
        3,
        "; ",
    );
    match new.authorized {
        Some(true) => (Risk::Neutral, "is authorized".into()),
        Some(false) if denials.is_empty() && old.is_some_and(|old| old.denied < new.denied) => {
            (Risk::Breaks, "lacks more rights".into())
        }
        Some(false) if denials.is_empty() => (Risk::Neutral, "lacks fewer rights".into()),
        Some(false) => (
            Risk::Breaks,
            format!("will fail: its account may not {denials}"),
        ),
        None => (Risk::Unknown, "cannot be fully checked".into()),
    }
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
                .entry(renames.of(EXECUTORS.kind().object(key)).key)
                .or_default()[side] = Some(executor);
        }
    }
    pairs
}

#[derive(PartialEq)]
struct Verdict {
    authorized: Option<bool>,
    denied: usize,
    /// Only the first, of many.
    denials: Vec<String>,
    text: String,
}

impl Verdict {
    fn of(executor: &Executor, snapshot: &Snapshot) -> Self {
        if executor.requirements.is_err() {
            return Self {
                authorized: None,
                denied: 0,
                denials: Vec::new(),
                text: "Unknown: its spec is malformed".into(),
            };
        }
        let status = executor.check(snapshot, &snapshot.rbac);
        let text = match status.authorized() {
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
        };
        Self {
            authorized: status.authorized().known(),
            denied: status.denied,
            denials: status.denials.iter().map(ToString::to_string).collect(),
            text,
        }
    }
}
