//! The two snapshots that `diff` compares, and what must be read to build them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Id, Objects, Sides};
use crate::{
    base::{Gap, Gaps, Name, SyncState},
    effective::{FINDERS, Section, withheld},
    guardrail,
    manifest::{Files, Manifest},
    policy::{
        admission::kyverno,
        executor::derived::{self, Source},
        workloads,
    },
    reach,
    report::status,
    snapshot::{Authority, Inputs, Kind, NAMESPACES, RBAC, Scope, Snapshot},
    storage::{merge::applied_over, pods::has_pods},
};

/// What is applied, and what is deleted with it.
pub struct Proposal {
    applied: Vec<(Id, Manifest)>,
    deleted: Deleted,
}

pub enum Deleted {
    /// These, unless they are applied too.
    Manifests(Vec<Manifest>),
    /// Everything that is neither applied nor in this snapshot, which has what a cluster starts
    /// with.
    AllBut(Snapshot),
}

fn kinds() -> &'static [Kind] {
    status::kinds(Authority::LocalRbac)
}

impl Proposal {
    pub fn new(applied: Vec<Manifest>, deleted: Deleted) -> Self {
        let applied = applied.into_iter().map(|own| (Id::of(&own), own)).collect();
        Self { applied, deleted }
    }

    fn applied(&self) -> impl Iterator<Item = &Manifest> {
        self.applied.iter().map(|(_, manifest)| manifest)
    }

    fn named_for_deletion(&self) -> &[Manifest] {
        match &self.deleted {
            Deleted::Manifests(deleted) => deleted,
            Deleted::AllBut(_) => &[],
        }
    }

    /// Those that are applied or deleted.
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.applied().chain(self.named_for_deletion())
    }

    /// Returns how many applied objects it has left out.
    pub fn retain(&mut self, keeps: impl Fn(&Id, &Manifest) -> bool) -> usize {
        if let Deleted::Manifests(deleted) = &mut self.deleted {
            deleted.retain(|manifest| keeps(&Id::of(manifest), manifest));
        }
        self.applied
            .extract_if(.., |(id, manifest)| !keeps(id, manifest))
            .count()
    }

    /// An apply keeps the fields that it does not name.
    pub fn merge_into(&mut self, stored: &Objects<'_>) {
        for (id, manifest) in &mut self.applied {
            if let Some(live) = stored.get(id) {
                manifest.value = applied_over(live, &manifest.value);
            }
        }
    }

    /// The objects before and after.
    pub fn objects<'a>(&'a self, stored: &'a Objects<'_>) -> Sides<'a> {
        let named: BTreeSet<Id> = self.named_for_deletion().iter().map(Id::of).collect();
        let is_deleted = |id: &Id| matches!(self.deleted, Deleted::AllBut(_)) || named.contains(id);
        Sides::new(
            stored,
            is_deleted,
            self.applied.iter().map(|(id, own)| (id, &own.value)),
        )
    }

    fn touched(&self, snapshot: &Snapshot) -> Vec<Kind> {
        let mut touched = Vec::new();
        for kind in self
            .manifests()
            .flat_map(|manifest| snapshot.tables_of(manifest, kinds()))
        {
            if !touched.contains(&kind) {
                touched.push(kind);
            }
        }
        touched
    }

    /// The kinds that must be read whole, as far as the snapshot shows. Only what reads a touched
    /// kind can change, so a change to one subject needs no right to read another. It builds both
    /// sides to find out.
    pub fn wanted(&self, snapshot: &Snapshot) -> Vec<Kind> {
        let (before, after) = self.sides(snapshot);
        let mut touched = self.touched(snapshot);
        let mut wanted = [touched.clone(), guardrail::selection_inputs().kinds()].concat();
        // Most edits of a workload or a Service change nothing that a policy sees.
        touched.retain(|&kind| {
            let is_plain =
                has_pods(kind.group(), kind.name()) || kind == workloads::SERVICES.kind();
            let is_changed =
                before.is_live(&[kind]) && after.changed_keys(&before, kind).next().is_some();
            is_changed || !is_plain
        });
        let namespaces = NAMESPACES.kind();
        let adds_namespace = before.is_live(&[namespaces])
            && after.changed_keys(&before, namespaces).next().is_some();
        if adds_namespace {
            touched.push(namespaces);
        }
        // Any policy or Executor may name the new resource.
        if !after.has_same_catalog(&before) {
            return kinds().to_vec();
        }
        let is_touched = |kinds: &[Kind]| kinds.iter().any(|kind| touched.contains(kind));
        if is_touched(&RBAC) || derived::is_any_changed(&before, &after) {
            wanted.extend(RBAC.into_iter().chain(derived::SOURCES));
            wanted.extend(derived::settings_for(&after, Source::is_unnamed));
        }
        for side in [&before, &after] {
            let namespaces: Vec<&str> = side
                .namespaces()
                .map(|namespace| namespace.name.as_str())
                .collect();
            for inputs in readers(side)
                .filter(|inputs| inputs.kinds().iter().any(|kind| touched.contains(kind)))
            {
                wanted.extend(inputs.kinds_for(side, &namespaces));
            }
        }
        wanted
    }

    /// The snapshots before and after.
    pub fn sides(&self, snapshot: &Snapshot) -> (Snapshot, Snapshot) {
        let mut before = snapshot.clone();
        before.aggregate();
        let mut after = before.clone();
        self.delete_from(&mut after);
        // A kind whose CRD the cluster lacks is taken to arrive with the files.
        for kind in self.touched(snapshot) {
            if *before.state(kind) == SyncState::Absent {
                after.set_state(kind, SyncState::Live);
            }
        }
        let is_read = |own: &&Manifest| {
            !snapshot.tables_of(own, kinds()).is_empty() || own.defines().is_some()
        };
        after.propose(
            &before,
            &Vec::from_iter(self.applied().filter(is_read)),
            kinds(),
        );
        if kyverno::follow_config_name(&mut after) {
            let config = [kyverno::CONFIG.kind()];
            after.set_state(config[0], SyncState::Live);
            after.propose(&before, &Vec::from_iter(self.applied()), &config);
        }
        // Files need not name their namespaces, so one that appears only now may well have been
        // there all along.
        if !before.catalog.is_live() {
            for namespace in implied(&after) {
                before.imply(&namespace);
            }
        }
        (before, after)
    }

    fn delete_from(&self, snapshot: &mut Snapshot) {
        match &self.deleted {
            Deleted::Manifests(deleted) => {
                for manifest in deleted {
                    for kind in snapshot.tables_of(manifest, kinds()) {
                        snapshot.remove(kind, &manifest.key);
                    }
                }
            }
            Deleted::AllBut(kept) => {
                // A namespace outlives the last object in it, unless its own manifest goes.
                let namespaces = implied(snapshot);
                *snapshot = kept.clone();
                for namespace in namespaces {
                    snapshot.imply(&namespace);
                }
            }
        }
    }
}

/// The inputs of each answer that can be computed on its own.
fn readers(snapshot: &Snapshot) -> impl Iterator<Item = Inputs> {
    let authority = Authority::LocalRbac;
    let sections = Section::ALL
        .into_iter()
        .filter(|section| !matches!(section, Section::Findings | Section::Webhooks));
    let sections = sections.map(move |section| section.inputs(authority).clone());
    let finders = FINDERS.iter().map(move |finder| (finder.inputs)(authority));
    let guardrails = guardrail::all(snapshot).map(move |guardrail| {
        guardrail
            .inputs(authority)
            .and(guardrail::selection_inputs())
    });
    sections
        .chain(finders)
        .chain(guardrails)
        .chain([reach::inputs()])
}

fn implied(snapshot: &Snapshot) -> Vec<Name> {
    snapshot
        .namespaces()
        .filter(|namespace| namespace.implied)
        .map(|namespace| namespace.name.clone())
        .collect()
}

/// What could not be read of all that was fetched for one side.
pub fn gaps(side: &Snapshot) -> Gaps {
    let fetched: Vec<Kind> = kinds()
        .iter()
        .copied()
        .filter(|&kind| *side.state(kind) != SyncState::NotFetched)
        .collect();
    &side.gaps(&fetched, &Scope::All) - &withheld(side)
}

/// The templates that changed, that may give policy, and that were not rendered whole.
pub fn held_back_edits(sides: [&Files; 2]) -> Gaps {
    let is_policy = |kind: &str| {
        [
            "Binding",
            "Configuration",
            "Policy",
            "Role",
            "Authentication",
            "Exception",
        ]
        .iter()
        .any(|end| kind.ends_with(end))
    };
    let [old, new] = sides.map(|files| {
        let templates = files.held_back.iter().filter(|own| own.may_be(is_policy));
        templates
            .map(|own| (&own.file.text, own))
            .collect::<BTreeMap<_, _>>()
    });
    let changed = old
        .iter()
        .chain(&new)
        .filter(|(text, _)| old.contains_key(*text) != new.contains_key(*text));
    changed.map(|(_, template)| Gap::new(template)).collect()
}
