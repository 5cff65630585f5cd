//! Labels and annotations, which switch engines on and off and decide which policies select an
//! object.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Pod, Remark, Surroundings, selections::Labelled};
use crate::{
    base::Labels,
    manifest::LAST_APPLIED,
    report::diff::{
        Risk,
        objects::{DELIVERY, Edit, Family, Id},
    },
};

/// What the keys start with that give a pod or a service account rights in a cloud.
const CLOUD_IDENTITIES: [&str; 4] = [
    "azure.workload.identity/",
    "eks.amazonaws.com/role-arn",
    "iam.amazonaws.com/",
    "iam.gke.io/",
];
/// The same, of those that an engine acts on.
const SWITCHES: [&str; 10] = [
    "admission.gatekeeper.sh/",
    "ambient.istio.io/",
    "config.linkerd.io/default-inbound-policy",
    "config.linkerd.io/skip-",
    "container.apparmor.security.beta.kubernetes.io/",
    "istio.io/",
    "openshift.io/sa.scc",
    "scheduler.alpha.kubernetes.io/",
    "sidecar.istio.io/interceptionMode",
    "traffic.sidecar.istio.io/",
];
const MESH_KEYS: [&str; 5] = [
    "istio-injection",
    "istio.io/dataplane-mode",
    "istio.io/rev",
    "linkerd.io/inject",
    "sidecar.istio.io/inject",
];

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marks {
    pub labels: Labels,
    annotations: Labels,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mesh {
    Out,
    Unsaid,
    In,
}

/// A key, with its value before and after.
pub type Changed<'a> = (&'a str, [Option<&'a str>; 2]);

impl Marks {
    pub fn of(object: &Value) -> Self {
        let [labels, mut annotations] = ["labels", "annotations"].map(|field| {
            let entries = object["metadata"][field].as_object().into_iter().flatten();
            let set = entries.filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| {
                (
                    key.clone(),
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), String::from),
                )
            })
            .collect::<Labels>()
        });
        annotations.remove(LAST_APPLIED);
        Self {
            labels,
            annotations,
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .or(self.annotations.get(key))
            .map(String::as_str)
    }

    pub fn changed<'a>(&'a self, new: &'a Self) -> BTreeSet<Changed<'a>> {
        let maps = [
            (&self.labels, &new.labels),
            (&self.annotations, &new.annotations),
        ];
        let entries = maps.into_iter().flat_map(|(old, new)| {
            let keys = old.keys().chain(new.keys());
            keys.map(move |key| {
                (
                    key.as_str(),
                    [old, new].map(|own| own.get(key).map(String::as_str)),
                )
            })
        });
        entries.filter(|(_, [old, new])| old != new).collect()
    }

    fn mesh(&self) -> Mesh {
        let values: Vec<&str> = MESH_KEYS.iter().filter_map(|key| self.get(key)).collect();
        if values
            .iter()
            .any(|value| ["disabled", "false", "none"].contains(value))
        {
            Mesh::Out
        } else if values.is_empty() {
            Mesh::Unsaid
        } else {
            Mesh::In
        }
    }

    /// What the engines make of the change.
    pub fn switched(&self, new: &Self) -> Vec<Remark> {
        let risk = Risk::of_strictness(self.mesh(), new.mesh());
        let mut remarks = Vec::new();
        for changed @ (key, _) in self.changed(new) {
            let change = in_words(changed);
            match (MESH_KEYS.contains(&key), risk) {
                (true, Risk::Weakens) => remarks.push(Remark::new(
                    risk,
                    format!("takes pods out of the mesh: it {change}"),
                )),
                (true, Risk::Tightens) => remarks.push(Remark::new(
                    risk,
                    format!("brings pods into the mesh: it {change}"),
                )),
                (is_mesh_key, _) if is_mesh_key || is_switch(key) => {
                    remarks.push(Remark::new(Risk::Unknown, change))
                }
                _ => {}
            }
        }
        remarks
    }
}

pub fn in_words((key, values): Changed<'_>) -> String {
    match values {
        [Some(old), Some(new)] => format!("changes {key} from {old} to {new}"),
        [None, Some(new)] => format!("sets {key} to {new}"),
        [_, None] => format!("removes {key}"),
    }
}

fn is_switch(key: &str) -> bool {
    is_cloud_identity(key) || SWITCHES.iter().any(|start| key.starts_with(start))
}

fn is_cloud_identity(key: &str) -> bool {
    CLOUD_IDENTITIES.iter().any(|start| key.starts_with(start))
}

pub fn has_cloud_identity(object: &Value) -> bool {
    Marks::of(object)
        .annotations
        .keys()
        .any(|key| is_cloud_identity(key))
}

/// Whether policies must be searched for one that selects the object otherwise than before.
pub fn are_changed(Edit { id, old, new }: Edit<'_>) -> bool {
    let marks = |object: &Value| (Marks::of(object), Pod::of(id, object).map(|pod| pod.marks));
    match (id.family(), old, new) {
        (Family::Namespace | Family::Other, Some(old), Some(new)) => marks(old) != marks(new),
        (Family::Namespace, None, Some(new)) => !Marks::of(new).labels.is_empty(),
        (Family::Other, None, Some(new)) => Pod::of(id, new).is_some(),
        _ => false,
    }
}

/// The annotations that decide whether a deployer applies the object at all.
pub fn of_delivery(Edit { old, new, .. }: Edit<'_>) -> Vec<Remark> {
    let (Some(old), Some(new)) = (old, new) else {
        return Vec::new();
    };
    let [before, after] = [old, new].map(Marks::of);
    let changed = before
        .changed(&after)
        .into_iter()
        .filter(|(key, _)| DELIVERY.contains(key));
    changed
        .map(|own| Remark::new(Risk::Unknown, in_words(own)))
        .collect()
}

/// For the object's own metadata.
pub fn of_object(
    id: &Id,
    old: Option<&Value>,
    new: &Value,
    around: &Surroundings<'_>,
) -> Vec<Remark> {
    let [before, after] = [old.map(Marks::of).unwrap_or_default(), Marks::of(new)];
    let mut remarks = Vec::new();
    if id.is("", "ServiceAccount") {
        let identities = before
            .changed(&after)
            .into_iter()
            .filter(|(key, _)| is_cloud_identity(key));
        remarks.extend(identities.map(|own| Remark::new(Risk::Unknown, in_words(own))));
    }
    if old.is_some() {
        remarks.extend(
            around
                .selections
                .remarks(Labelled::Object, id, [&before, &after]),
        );
    }
    remarks
}
