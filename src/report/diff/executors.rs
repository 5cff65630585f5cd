//! The Executors whose verdict changes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Category, Change, Report, Risk, objects::Renames, rights::differing_bindings};
use crate::{
    base::{Key, Name, Truth, text::some_of},
    crd::executor::Check,
    finding::ObjectRef,
    policy::executor::{EXECUTORS, Executor, derived},
    rbac::{Action, Subject},
    snapshot::Snapshot,
};

pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    namespaces: &BTreeSet<Name>,
    renames: &Renames,
    report: &mut Report<'_>,
) {
    let regranted = Regranted::between(before, after);
    for namespace in namespaces {
        for (key, [old, new]) in pairs(before, after, namespace, renames) {
            if old == new && new.is_some_and(|own| regranted.spares(own) || has_source(own, before))
            {
                continue;
            }
            let old = old.map(|executor| Verdict::of(executor, before));
            let new = new.map(|executor| Verdict::of(executor, after));
            if old != new {
                let (risk, effect) = match &new {
                    Some(new) => new.effect(old.as_ref(), |denials| {
                        format!(
                            "will fail: its account may not {}",
                            some_of(denials, 3, "; ")
                        )
                    }),
                    None => (Risk::Neutral, "ends the watch on its account".into()),
                };
                let subject = format!("Executor/{}", key.name);
                let object = EXECUTORS.kind().object(&key);
                explain(report, subject, &object, [old, new], (risk, effect));
            }
        }
    }
}

/// Reports how the verdict on an Executor or a source changes.
pub(super) fn explain(
    report: &mut Report<'_>,
    subject: String,
    object: &ObjectRef,
    verdicts: [Option<Verdict>; 2],
    (risk, effect): (Risk, String),
) {
    let [before, after] = verdicts.map(|own| own.map(|own| own.text));
    let change = Change {
        category: Category::Executor,
        subject,
        before,
        after,
        namespace: object.key.namespace.clone(),
        risk,
    };
    report.explain(change, object.clone(), effect);
}

/// Then the source is compared in its place.
fn has_source(executor: &Executor, snapshot: &Snapshot) -> bool {
    let source = executor.source.as_deref().and_then(ObjectRef::parse);
    source.is_some_and(|source| derived::contains(snapshot, &source))
}

/// The subjects whose rights differ.
pub(super) struct Regranted {
    fingerprints: HashSet<u64>,
    has_same_catalog: bool,
}

impl Regranted {
    pub fn between(before: &Snapshot, after: &Snapshot) -> Self {
        let bindings = differing_bindings(before, after)
            .into_iter()
            .chain(differing_bindings(after, before));
        let subjects = bindings.flat_map(|binding| &binding.subjects);
        Self {
            fingerprints: subjects.map(Subject::fingerprint).collect(),
            has_same_catalog: after.has_same_catalog(before),
        }
    }

    /// Whether an Executor that stays the same keeps its verdict too.
    pub fn spares(&self, executor: &Executor) -> bool {
        executor.requirements.as_ref().is_ok_and(|requirements| {
            let mut own = requirements.who.fingerprints().iter();
            self.has_same_catalog
                && !requirements.hands_out_rights()
                && !own.any(|subject| self.fingerprints.contains(subject))
        })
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
pub(super) struct Verdict {
    authorized: Option<bool>,
    /// One for each object, however they were asked, so that two verdicts can be compared.
    denials: Vec<Action>,
    unknowns: Vec<String>,
    text: String,
}

impl Verdict {
    pub fn of(executor: &Executor, snapshot: &Snapshot) -> Self {
        if executor.requirements.is_err() {
            return Self {
                authorized: None,
                denials: Vec::new(),
                unknowns: Vec::new(),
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
        let denied = status.denials.iter().flat_map(|own| own.actions());
        Self {
            authorized: status.authorized().known(),
            denials: denied.collect(),
            unknowns: status.unknowns.iter().map(Check::why_unknown).collect(),
            text,
        }
    }

    pub fn is_unknown(&self) -> bool {
        !self.unknowns.is_empty()
    }

    /// `fails` words the denials that are new.
    pub fn effect(
        &self,
        old: Option<&Self>,
        fails: impl Fn(&[&Action]) -> String,
    ) -> (Risk, String) {
        let known: HashSet<&Action> = old.iter().flat_map(|old| &old.denials).collect();
        let denials = Vec::from_iter(self.denials.iter().filter(|own| !known.contains(own)));
        let is_new = |why: &&String| !old.is_some_and(|old| old.unknowns.contains(why));
        let unknown = self.unknowns.iter().find(is_new).or(self.unknowns.first());
        match (self.authorized, unknown) {
            (Some(true), _) => (Risk::Neutral, "is authorized".into()),
            (Some(false), _) if !denials.is_empty() => (Risk::Breaks, fails(&denials)),
            (Some(false), _) if old.is_some_and(|old| old.denials.len() < self.denials.len()) => {
                (Risk::Breaks, "lacks more rights".into())
            }
            (Some(false), _) => (Risk::Neutral, "lacks fewer rights".into()),
            (None, Some(why)) => (Risk::Unknown, format!("cannot be fully checked: {why}")),
            (None, None) => (Risk::Unknown, "cannot be fully checked".into()),
        }
    }
}
