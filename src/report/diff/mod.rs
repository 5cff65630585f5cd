//! What a change does to policy. Every changed object that can bear on it is reported, unless it is
//! shown to change nothing.
//!
//! Two comparisons make that up. That of the [`sections`] of each namespace's effective policy is
//! exact, but knows only what we evaluate. That of the [`objects`] themselves misses nothing, but
//! can often say only in which direction a policy moves, or not even that.

mod causes;
mod connections;
mod executors;
mod modes;
mod objects;
mod proposal;
mod remarks;
mod rights;
mod sections;
mod syncs;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

pub use causes::Cause;
pub use objects::{Id, Objects, Sides};
pub use proposal::{Deleted, Proposal, gaps, held_back_edits};
pub use remarks::{may_be_read, tightened, wants_neighbours, wants_rbac};

use crate::{base::Name, finding::ObjectRef, snapshot::Snapshot};
use causes::{Causes, Clause};
use remarks::Remarks;

/// The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    /// Something that was refused may now be allowed.
    Weakens,
    /// Something that is meant to work will not.
    Breaks,
    /// It may do either.
    Unknown,
    Tightens,
    Neutral,
}

impl Risk {
    /// Of a change in how strict something is.
    fn of_strictness<T: Ord>(before: T, after: T) -> Self {
        match after.cmp(&before) {
            std::cmp::Ordering::Less => Self::Weakens,
            std::cmp::Ordering::Equal => Self::Neutral,
            std::cmp::Ordering::Greater => Self::Tightens,
        }
    }

    /// Of the same change the other way round.
    fn reversed(self) -> Self {
        match self {
            Self::Weakens => Self::Tightens,
            Self::Tightens => Self::Weakens,
            other => other,
        }
    }

    pub fn may_be(self, feared: Self) -> bool {
        self == feared || (self == Self::Unknown && feared < Self::Unknown)
    }
}

impl std::fmt::Display for Risk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Mtls,
    Attached,
    Rights,
    Admission,
    /// A policy that stays in force but says something else, or an object that a policy reads.
    Edited,
    Executor,
    Guardrail,
    Finding,
    /// A policy that comes or goes, and that no other category shows.
    Policy,
    Namespace,
    Workload,
    /// One between two workloads, which opens or closes.
    Connection,
}

/// One effect. `before` or `after` is absent for something that appears or goes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub category: Category,
    pub subject: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Empty for what is cluster-wide.
    pub namespace: Name,
    pub risk: Risk,
}

#[derive(Serialize)]
pub struct Diff {
    /// A sentence for each object behind the changes, the worst first.
    pub causes: Vec<Cause>,
    pub changes: Vec<Change>,
    /// How many changed objects have no bearing on policy.
    pub unrelated: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

pub fn between(before: &Snapshot, after: &Snapshot, objects: &Sides<'_>, now: Timestamp) -> Diff {
    let remarks = Remarks::about(objects, before, after);
    let mut report = Report {
        changes: Vec::new(),
        causes: Causes::default(),
        gone: &remarks.gone,
    };
    rights::compare(before, after, &mut report);
    sections::compare(before, after, &remarks, now, &mut report);
    let unchecked = syncs::compare(before, after, objects, &mut report);
    remarks.add_to(&mut report);
    let note = connections::compare(before, after, &remarks, &mut report);
    let is_felt = |object: &&ObjectRef| !report.causes.risks_of(object).is_empty();
    let felt_elsewhere = remarks.unrelated.iter().filter(is_felt).count();
    report.changes.sort();
    report.changes.dedup();
    Diff {
        causes: report.causes.finish(|cause| remarks.is_removed(cause)),
        changes: report.changes,
        unrelated: remarks.unrelated.len() - felt_elsewhere,
        notes: note.into_iter().chain(unchecked).collect(),
    }
}

struct Report<'a> {
    changes: Vec<Change>,
    causes: Causes,
    /// The namespaces that go with all that is in them, which is one change and not many.
    gone: &'a BTreeSet<Name>,
}

impl Report<'_> {
    fn list(&mut self, change: Change) {
        if !self.gone.contains(&change.namespace) {
            self.changes.push(change);
        }
    }

    /// Lists the change, and says that the object has this effect in the change's namespace.
    fn explain(&mut self, change: Change, cause: ObjectRef, effect: String) {
        if !self.gone.contains(&change.namespace) {
            let is_at_home = [&cause.key.namespace, &cause.key.name].contains(&&change.namespace)
                && (cause.kind == "Namespace" || !cause.key.is_cluster());
            let place = (!is_at_home).then(|| change.namespace.clone());
            self.causes
                .add(cause, Clause::new(change.risk, effect), place);
            self.changes.push(change);
        }
    }
}
