//! Namespaces that come, go or are labelled anew.

use std::collections::BTreeSet;

use super::{Remark, Surroundings, marks::Marks, pod_security, selections::Labelled};
use crate::{
    base::Name,
    model::core::NAME_LABEL,
    report::diff::{
        Risk,
        objects::{Edit, Family, Sides},
    },
};

pub fn ending(name: &Name, around: &Surroundings<'_>) -> Remark {
    if around.occupied.contains(name) {
        Remark::new(Risk::Breaks, "deletes all that is in it")
    } else {
        Remark::new(Risk::Neutral, "ends it, and nothing is known to be in it")
    }
}

/// Those whose manifests go, and that have nothing left in them.
pub fn gone(edits: &[Edit<'_>], sides: &Sides<'_>) -> BTreeSet<Name> {
    let removed = edits
        .iter()
        .filter(|edit| edit.new.is_none() && edit.id.family() == Family::Namespace);
    let mut gone: BTreeSet<Name> = removed.map(|edit| edit.id.key.name.clone()).collect();
    if !gone.is_empty() {
        for id in sides.after.keys() {
            gone.remove(&id.key.namespace);
        }
    }
    gone
}

/// One that comes or goes is compared with a namespace that has no labels.
pub fn remarks(Edit { id, old, new }: Edit<'_>, around: &Surroundings<'_>) -> Vec<Remark> {
    let [before, after] = [old, new].map(|object| {
        let mut marks = object.map(Marks::of).unwrap_or_default();
        marks
            .labels
            .insert(NAME_LABEL.into(), id.key.name.to_string());
        marks
    });
    let labels = [&before.labels, &after.labels];
    let mut remarks = pod_security::of_labels(labels);
    remarks.extend(around.workloads.stopped(&id.key.name, labels));
    remarks.extend(before.switched(&after));
    if new.is_none() {
        remarks.push(Remark::new(Risk::Breaks, "deletes all that is in it"));
    }
    if old.is_none() && around.before.namespace(&id.key.name).is_none() {
        remarks.push(Remark::new(Risk::Neutral, "is new"));
        remarks.extend(
            around
                .selections
                .by_selectors(Labelled::Namespace, id, [&before, &after]),
        );
    } else {
        remarks.extend(
            around
                .selections
                .remarks(Labelled::Namespace, id, [&before, &after]),
        );
    }
    remarks
}
