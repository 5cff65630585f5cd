//! The two snapshots that `diff` compares, and what must be read to build them.

use crate::{
    base::{Gaps, Name, SyncState},
    effective::{FINDERS, Section},
    guardrail,
    manifest::Manifest,
    report::status,
    snapshot::{Authority, Inputs, Kind, NAMESPACES, RBAC, Scope, Snapshot},
};

/// What is applied, and what is deleted with it.
pub struct Proposal {
    pub applied: Vec<Manifest>,
    pub deleted: Deleted,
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
    /// Leaves out the manifests that can have no effect that we know of.
    pub fn new(snapshot: &Snapshot, mut applied: Vec<Manifest>, deleted: Deleted) -> Self {
        applied.retain(|manifest| {
            !snapshot.tables_of(manifest, kinds()).is_empty() || manifest.defines().is_some()
        });
        Self { applied, deleted }
    }

    fn touched(&self, snapshot: &Snapshot) -> Vec<Kind> {
        let deleted = match &self.deleted {
            Deleted::Manifests(deleted) => deleted.as_slice(),
            Deleted::AllBut(_) => &[],
        };
        let mut touched = Vec::new();
        for kind in self
            .applied
            .iter()
            .chain(deleted)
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
    pub fn wanted(&mut self, snapshot: &Snapshot) -> Vec<Kind> {
        let (before, after) = self.sides(snapshot);
        let mut touched = self.touched(snapshot);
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
        let mut wanted = [touched.clone(), guardrail::selection_inputs().kinds()].concat();
        if RBAC.iter().any(|kind| touched.contains(kind)) {
            wanted.extend(RBAC);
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
    pub fn sides(&mut self, snapshot: &Snapshot) -> (Snapshot, Snapshot) {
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
        after.propose(&before, &mut self.applied, kinds());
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
        .filter(|&section| section != Section::Findings);
    let sections = sections.map(move |section| section.inputs(authority).clone());
    let finders = FINDERS.iter().map(move |finder| (finder.inputs)(authority));
    let guardrails = guardrail::all(snapshot).map(move |guardrail| {
        guardrail
            .inputs(authority)
            .and(guardrail::selection_inputs())
    });
    sections.chain(finders).chain(guardrails)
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
    side.gaps(&fetched, &Scope::All)
}
