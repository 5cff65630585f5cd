//! Objects that were only renamed, and policies that were edited in place.

use std::collections::BTreeMap;

use super::without_namespace;
use crate::{
    base::{Change, Key, Name},
    finding::ObjectRef,
    guardrail::GUARDRAILS,
    model::{
        istio::PeerAuthentication,
        kyverno::{CelPolicy, Policy},
        spec_digest,
        vap::Binding,
    },
    policy::{
        admission::{kyverno, vap},
        executor::{EXECUTORS, Executor},
        mesh,
    },
    snapshot::{Body, Snapshot, Table},
};

/// The new name of each object or assertion that goes while an equal one comes.
#[derive(Default)]
pub struct Renames {
    objects: BTreeMap<ObjectRef, ObjectRef>,
    /// By the names of the guardrail and the assertion.
    assertions: BTreeMap<(Name, Name), Name>,
}

impl Renames {
    pub fn of_object(&self, object: ObjectRef) -> ObjectRef {
        self.objects.get(&object).cloned().unwrap_or(object)
    }

    pub fn of_assertion(&self, guardrail: &Name, assertion: Name) -> Name {
        self.assertions
            .get(&(guardrail.clone(), assertion.clone()))
            .cloned()
            .unwrap_or(assertion)
    }
}

/// What comparing the objects themselves shows.
#[derive(Default)]
pub struct Edits {
    pub renames: Renames,
    /// The policies whose rules changed, of the kinds whose rules we do not evaluate.
    pub edited: Vec<ObjectRef>,
}

struct Survey<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
    edits: Edits,
}

pub fn between(before: &Snapshot, after: &Snapshot) -> Edits {
    let mut survey = Survey {
        before,
        after,
        edits: Edits::default(),
    };
    for table in mesh::ATTACHABLE {
        survey.by_rules(table, |policy| policy.spec_digest);
    }
    survey.by_rules(&vap::POLICIES, |policy| policy.spec_digest);
    for table in kyverno::POLICIES {
        survey.by_rules(table, |policy: &Policy| {
            spec_digest(&policy.manifest["spec"])
        });
    }
    for table in &kyverno::CEL_POLICIES {
        survey.by_rules(table, |policy: &CelPolicy| {
            spec_digest(&policy.manifest["spec"])
        });
    }
    let effect = |own: &PeerAuthentication| (own.selector.clone(), own.mode);
    survey.find_renames(&mesh::PEER_AUTHENTICATIONS, effect, |_, _| true);
    let policy = |binding: &Binding| binding.policy_name.clone();
    survey.find_renames(&vap::BINDINGS, policy, |old, new| old == new);
    let account = |executor: &Executor| executor.service_account_name.clone();
    survey.find_renames(&EXECUTORS, account, |old, new| old == new);
    survey.find_renames(&GUARDRAILS, |_| (), |old, new| old.spec == new.spec);
    survey.find_renamed_assertions();
    survey.edits
}

impl Survey<'_> {
    fn by_rules<T: Body>(&mut self, table: &'static Table<T>, digest: fn(&T) -> u64) {
        self.find_renames(table, digest, |_, _| true);
        for Change { key, old, new } in self.after.changes_since(self.before, table) {
            if old
                .zip(new)
                .is_some_and(|(old, new)| digest(old) != digest(new))
            {
                self.edits.edited.push(table.kind().object(key));
            }
        }
    }

    /// Twins are sought only among objects of one namespace and one likeness.
    fn find_renames<T: Body, L: Ord>(
        &mut self,
        table: &'static Table<T>,
        likeness: impl Fn(&T) -> L,
        are_twins: impl Fn(&T, &T) -> bool,
    ) {
        let mut gone = Vec::new();
        let mut come: BTreeMap<(&Name, L), Vec<(&Key, &T)>> = BTreeMap::new();
        for Change { key, old, new } in self.after.changes_since(self.before, table) {
            match (old, new) {
                (Some(old), None) => gone.push((key, old)),
                (None, Some(new)) => come
                    .entry((&key.namespace, likeness(new)))
                    .or_default()
                    .push((key, new)),
                _ => {}
            }
        }
        for (key, old) in gone {
            let candidates = come.entry((&key.namespace, likeness(old))).or_default();
            if let Some(index) = candidates.iter().position(|(_, new)| are_twins(old, new)) {
                let (twin, _) = candidates.swap_remove(index);
                let [from, to] = [key, twin].map(|key| table.kind().object(key));
                self.edits
                    .renames
                    .objects
                    .insert(without_namespace(&from), without_namespace(&to));
                self.edits.renames.objects.insert(from, to);
            }
        }
    }

    fn find_renamed_assertions(&mut self) {
        for Change { key, old, new } in self.after.changes_since(self.before, &GUARDRAILS) {
            let (Some(old), Some(new)) = (old, new) else {
                continue;
            };
            let kept = &new.spec.assertions;
            for gone in old
                .spec
                .assertions
                .iter()
                .filter(|old| kept.iter().all(|new| new.name != old.name))
            {
                if let Some(twin) = kept.iter().find(|new| new.expression == gone.expression) {
                    self.edits
                        .renames
                        .assertions
                        .insert((key.name.clone(), gone.name.clone()), twin.name.clone());
                }
            }
        }
    }
}
