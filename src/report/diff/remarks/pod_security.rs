//! A namespace's Pod Security labels, and the workloads that a stricter one would stop.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Remark, Twin, marks::Marks};
use crate::{
    base::{
        Labels, Name,
        json::{group_and_kind, items},
        text::join,
    },
    policy::admission::pod_security::{Level, MODES, Standard},
    report::diff::{
        Risk,
        objects::{Edit, Family, Id, Sides},
    },
    storage::{self, Typing, pods},
};

/// What runs in each namespace that comes to enforce something else, once the change is applied.
pub struct Workloads<'a>(BTreeMap<&'a Name, Vec<(&'a Id, &'a Value)>>);

/// The namespaces in which a pod that was admitted may no longer be.
pub fn tightened<'a>(sides: &Sides<'a>) -> BTreeSet<&'a Name> {
    let is_tightened = |edit: &Edit<'_>| {
        let [old, new] = [edit.old, edit.new]
            .map(|own| Standard::of(&own.map(Marks::of).unwrap_or_default().labels, "enforce"));
        // A later version has more checks, but an earlier one allows fewer sysctls.
        new.level > old.level || (new.level != Level::Privileged && new.minor != old.minor)
    };
    let edits = sides
        .edits()
        .filter(|own| own.id.family() == Family::Namespace);
    edits
        .filter(is_tightened)
        .map(|own| &own.id.key.name)
        .collect()
}

impl<'a> Workloads<'a> {
    pub fn new(sides: &Sides<'a>) -> Self {
        let mut by_namespace: BTreeMap<_, _> = tightened(sides)
            .into_iter()
            .map(|name| (name, Vec::new()))
            .collect();
        for (&id, &object) in sides
            .after
            .iter()
            .filter(|(id, _)| pods::has_pods(&id.group, &id.kind))
        {
            // It is told of as its owner, unless that is of a kind that we do not know.
            let is_known = |owner: &Value| {
                let (group, kind) = group_and_kind(owner);
                pods::has_pods(group, kind)
            };
            if let Some(workloads) = by_namespace.get_mut(&id.key.namespace)
                && !items(&object["metadata"]["ownerReferences"])
                    .iter()
                    .any(is_known)
            {
                workloads.push((id, object));
            }
        }
        Self(by_namespace)
    }

    /// Running pods are left alone, so the failure comes with the next one.
    pub fn stopped(&self, namespace: &Name, labels: [&Labels; 2]) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for &(id, workload) in self.0.get(namespace).into_iter().flatten() {
            let pod = pods::started_by(workload).map(|own| own.pod);
            let pod = pod.as_ref().unwrap_or(workload);
            let pod = storage::as_stored(pod, Typing::of(pod, None), false);
            let [old, new] = labels.map(|own| Standard::of(own, "enforce").violations(&pod, None));
            let what = format!("{} {}", id.kind, id.key.name);
            match new {
                _ if old.is_ok_and(|violations| !violations.is_empty()) => {}
                Ok(violations) if violations.is_empty() => {}
                Ok(violations) => {
                    let checks = join(violations.iter().map(|own| own.check), ", ");
                    remarks.push(Remark::new(
                        Risk::Breaks,
                        format!("stops {what} at its next pod ({checks})"),
                    ));
                }
                Err(_) => remarks.push(Remark::new(
                    Risk::Unknown,
                    format!("may stop {what}, depending on the version of Kubernetes"),
                )),
            }
        }
        remarks
    }
}

pub fn of_labels(labels: [&Labels; 2]) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for (mode, _) in MODES {
        let [old, new] = labels.map(|own| Standard::of(own, mode));
        let age = |own: Standard| own.minor.unwrap_or(u32::MAX);
        let (what, risk, old, new) = match Risk::of_strictness(old.level, new.level) {
            Risk::Neutral if new.level != Level::Privileged => (
                "version",
                Risk::of_strictness(age(old), age(new)),
                old.version(),
                new.version(),
            ),
            risk => (
                "level",
                risk,
                old.level.name().into(),
                new.level.name().into(),
            ),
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
