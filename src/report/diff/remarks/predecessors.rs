//! The workload that a new one takes the place of, under another name or in another namespace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::workloads::{Pod, images};
use crate::{
    base::Name,
    report::diff::objects::{Edit, Id},
};

/// What a workload can keep when it is renamed or moved, the most telling first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness<'a> {
    Pods(&'a Name, Pod),
    Images(&'a Name, BTreeSet<&'a str>),
    Name(&'a Name, &'a Name),
    /// An application that is renamed throughout keeps only its namespace and its kind.
    Place(&'a Name, &'a Name),
}

/// The workloads that go.
pub struct Predecessors<'a>(BTreeMap<Likeness<'a>, (&'a Id, &'a Value)>);

impl<'a> Predecessors<'a> {
    pub fn new(edits: &[Edit<'a>]) -> Self {
        let gone = edits.iter().filter(|edit| edit.new.is_none());
        let gone = gone.filter_map(|edit| Some((edit.id, edit.old?)));
        let filed = gone.flat_map(|(id, old)| likenesses(id, old).map(move |own| (own, (id, old))));
        Self(filed.collect())
    }

    pub fn of(&self, id: &'a Id, new: &'a Value) -> Option<(&'a Id, &'a Value)> {
        likenesses(id, new).find_map(|own| self.0.get(&own).copied())
    }
}

fn likenesses<'a>(id: &'a Id, object: &'a Value) -> impl Iterator<Item = Likeness<'a>> {
    let home = &id.key.namespace;
    Pod::of(id, object).into_iter().flat_map(move |pod| {
        [
            Likeness::Pods(home, pod),
            Likeness::Images(home, images(id, object)),
            Likeness::Name(&id.kind, &id.key.name),
            Likeness::Place(home, &id.kind),
        ]
    })
}
