//! Namespaces that come, go or are labelled anew.

use std::collections::BTreeSet;

use super::{Remark, Surroundings, Twin, marks::Marks, selections::Labelled};
use crate::{
    base::{Labels, Name},
    model::core::NAME_LABEL,
    report::diff::{
        Risk,
        objects::{Edit, Family, Sides},
    },
};

const POD_SECURITY: &str = "pod-security.kubernetes.io";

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
    let mut remarks = pod_security(&before.labels, &after.labels);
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

fn pod_security(before: &Labels, after: &Labels) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for mode in ["enforce", "warn", "audit"] {
        let [old, new] = [before, after].map(|labels| {
            let label = |suffix, absent| {
                labels
                    .get(&format!("{POD_SECURITY}/{mode}{suffix}"))
                    .map_or(absent, String::as_str)
            };
            (label("", "privileged"), label("-version", "latest"))
        });
        let (what, risk, old, new) = match Risk::of_strictness(level(old.0), level(new.0)) {
            Risk::Neutral if new.0 != "privileged" => (
                "version",
                Risk::of_strictness(version(old.1), version(new.1)),
                old.1,
                new.1,
            ),
            risk => ("level", risk, old.0, new.0),
        };
        let verb = match risk {
            Risk::Weakens => "lowers",
            Risk::Tightens => "raises",
            _ => continue,
        };
        let text = format!("{verb} Pod Security's {mode} {what} from {old} to {new}");
        remarks.push(Remark::new(risk, text).with_twin(Twin::PodSecurity));
    }
    remarks
}

/// The API server takes a level or version that it does not know for the strictest.
fn level(name: &str) -> usize {
    ["privileged", "baseline"]
        .iter()
        .position(|&own| own == name)
        .unwrap_or(usize::MAX)
}

fn version(name: &str) -> u32 {
    name.strip_prefix("v1.")
        .and_then(|minor| minor.parse().ok())
        .unwrap_or(u32::MAX)
}
