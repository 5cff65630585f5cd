//! One sentence for each object that has an effect.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Risk;
use crate::{
    base::{
        Name,
        text::{clip, counted, join, some_of},
    },
    finding::ObjectRef,
};

const SHOWN_CLAUSES: usize = 4;
const SHOWN_PLACES: usize = 4;
const MAX_CLAUSE_BYTES: usize = 400;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cause {
    /// The worst of its effects.
    pub risk: Risk,
    pub object: String,
    pub summary: String,
}

/// What follows the object's name in its sentence.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clause {
    pub risk: Risk,
    /// It follows from what another clause says, and so comes after that.
    is_consequence: bool,
    pub text: String,
}

impl Clause {
    pub fn new(risk: Risk, text: impl AsRef<str>) -> Self {
        Self {
            risk,
            is_consequence: false,
            text: clip(text.as_ref(), MAX_CLAUSE_BYTES),
        }
    }

    pub fn consequence(risk: Risk, text: impl AsRef<str>) -> Self {
        Self {
            is_consequence: true,
            ..Self::new(risk, text)
        }
    }
}

/// Each clause with the namespaces, other than the object's own, in which it holds.
#[derive(Default)]
pub struct Causes(BTreeMap<ObjectRef, BTreeMap<Clause, BTreeSet<Name>>>);

impl Causes {
    pub fn add(&mut self, object: ObjectRef, clause: Clause, place: Option<Name>) {
        let clauses = self.0.entry(object).or_default();
        clauses.entry(clause).or_default().extend(place);
    }

    pub fn risks_of(&self, object: &ObjectRef) -> BTreeSet<Risk> {
        let clauses = self.0.get(object).into_iter().flat_map(BTreeMap::keys);
        clauses.map(|clause| clause.risk).collect()
    }

    pub fn finish(self, is_removed: impl Fn(&ObjectRef) -> bool) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (object, clauses) in self.0 {
            let Some(risk) = clauses.keys().map(|clause| clause.risk).min() else {
                continue;
            };
            let placed = clauses.iter().map(|(clause, places)| match places.len() {
                0 => clause.text.clone(),
                _ => format!("{} in {}", clause.text, some_of(places, SHOWN_PLACES, ", ")),
            });
            let removing = if is_removed(&object) { "Removing " } else { "" };
            let mut effects = join(placed.take(SHOWN_CLAUSES), "; ");
            if clauses.len() > SHOWN_CLAUSES {
                effects += &format!(
                    "; and has {}",
                    counted(clauses.len() - SHOWN_CLAUSES, "other effect")
                );
            }
            causes.push(Cause {
                risk,
                summary: format!("{removing}{} {effects}", title(&object)),
                object: object.to_string(),
            });
        }
        causes.sort();
        causes
    }
}

/// `RoleBinding shop/ci`.
pub fn title(object: &ObjectRef) -> String {
    format!("{} {}", object.kind, object.key)
}
