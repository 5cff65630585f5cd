//! The workloads and Services that the mesh and the network both act on.

use std::net::IpAddr;

use smol_str::format_smolstr;

use crate::{
    base::{Key, Labels, Name, SelectorIndex, requirements, selects},
    finding::ObjectRef,
    model::{
        core::{Namespace, Service},
        workload::{ContainerPort, Workload, has_template, stands_alone},
    },
    snapshot::{Input, Kind, Place, Scope, Snapshot, Table},
};

const ARGO: &str = "argoproj.io";

const fn table(group: &'static str, name: &'static str, plural: &'static str) -> Table<Workload> {
    Table::namespaced(group, name, plural).only(stands_alone)
}

/// A pod, a ReplicaSet or a Job that another of these owns is not kept, so a rollout changes no
/// table.
pub static WORKLOADS: [Table<Workload>; 9] = [
    table("batch", "CronJob", "cronjobs"),
    table("apps", "DaemonSet", "daemonsets"),
    table("apps", "Deployment", "deployments"),
    table("batch", "Job", "jobs"),
    table("", "Pod", "pods"),
    table("apps", "ReplicaSet", "replicasets"),
    table("", "ReplicationController", "replicationcontrollers"),
    // Files have no ReplicaSets to stand for it, as a cluster has.
    Table::namespaced(ARGO, "Rollout", "rollouts")
        .only(has_template)
        .view_of("apps"),
    table("apps", "StatefulSet", "statefulsets"),
];

pub static SERVICES: Table<Service> = Table::namespaced("", "Service", "services");

/// The labels that tell the pods of a StatefulSet apart.
pub const ORDINAL_LABELS: [&str; 2] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];
const MAX_ORDINALS: usize = 1000;

pub fn kinds() -> [Kind; WORKLOADS.len()] {
    WORKLOADS.each_ref().map(Table::kind)
}

/// Whether any namespace has one.
pub fn exist(snapshot: &Snapshot) -> bool {
    kinds().into_iter().any(|kind| snapshot.count(kind) > 0)
}

pub fn input(place: Place) -> Input {
    Input::new(place, kinds())
}

/// The pods of one workload, as a policy sees them.
#[derive(Clone)]
pub struct Pod<'a> {
    pub kind: &'a str,
    pub name: Name,
    pub namespace: &'a Namespace,
    pub labels: Labels,
    pub annotations: Labels,
    pub ports: Vec<ContainerPort>,
    /// Empty if they are not known.
    pub addresses: Vec<IpAddr>,
    /// The names of the pods that it is known to stand for.
    pub replicas: Vec<Name>,
    pub spec: &'a Workload,
}

impl<'a> Pod<'a> {
    pub fn new(kind: &'a str, name: &Name, namespace: &'a Namespace, spec: &'a Workload) -> Self {
        let mut labels = spec.labels.unpack();
        for &key in generated_labels(kind) {
            labels.entry(key.into()).or_insert_with(|| name.to_string());
        }
        Self {
            kind,
            name: name.clone(),
            namespace,
            labels,
            annotations: spec.annotations.unpack(),
            ports: spec.ports.to_vec(),
            addresses: Vec::from_iter(spec.address),
            replicas: Vec::new(),
            spec,
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// Such as `deployment/web`.
    pub fn short_name(&self) -> Name {
        format_smolstr!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    /// Such as `shop/deployment/web`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace.name, self.short_name())
    }

    pub fn object(&self) -> ObjectRef {
        let key = Key::new(self.namespace.name.clone(), self.name.clone());
        ObjectRef::new(self.kind, &key)
    }

    /// Each pod of a StatefulSet, for when a selector tells them apart. Any other workload stays
    /// whole.
    pub fn split_if(self, is_by_pod: bool) -> Vec<Self> {
        if !is_by_pod || self.kind != "StatefulSet" {
            return vec![self];
        }
        let ordinals = self.spec.ordinals.clone().take(MAX_ORDINALS);
        let pods = ordinals.map(|index| {
            let name = format_smolstr!("{}-{index}", self.name);
            let values = [name.to_string(), index.to_string()];
            let mut pod = Self {
                kind: "Pod",
                name,
                ..self.clone()
            };
            pod.labels
                .extend(ORDINAL_LABELS.map(String::from).into_iter().zip(values));
            pod
        });
        pods.collect()
    }
}

/// Those that a controller adds to its pods. Only a Job's name can be foretold, so the others get the
/// workload's name too, for the selectors that ask whether they exist.
fn generated_labels(kind: &str) -> &'static [&'static str] {
    match kind {
        "CronJob" | "Job" => &[
            "batch.kubernetes.io/controller-uid",
            "batch.kubernetes.io/job-name",
            "controller-uid",
            "job-name",
        ],
        "DaemonSet" | "StatefulSet" => &["controller-revision-hash"],
        "Deployment" => &["pod-template-hash"],
        "Rollout" => &["rollouts-pod-template-hash"],
        _ => &[],
    }
}

/// Whether a controller adds the label to its pods, with a value that no template shows.
pub fn is_generated(key: &str) -> bool {
    let mut generated = WORKLOADS
        .iter()
        .flat_map(|own| generated_labels(own.kind().name()));
    ORDINAL_LABELS.contains(&key) || generated.any(|own| *own == key)
}

/// In order of their kinds and names.
pub fn pods<'a>(snapshot: &'a Snapshot, namespace: &'a Namespace) -> impl Iterator<Item = Pod<'a>> {
    WORKLOADS.iter().flat_map(move |table| {
        let workloads = snapshot.within(table, &namespace.name);
        workloads.map(move |(key, spec)| Pod::new(table.kind().name(), &key.name, namespace, spec))
    })
}

/// Whether a workload that the snapshot lacks does not exist. Files with none in the namespace are
/// taken to hold only its policies.
pub fn are_known(snapshot: &Snapshot, namespace: &str) -> bool {
    let has_any = |kind| snapshot.keys_within(kind, namespace).next().is_some();
    snapshot.gaps(&kinds(), &Scope::of(namespace)).is_empty()
        && (snapshot.catalog.is_live() || kinds().into_iter().any(has_any))
}

/// The Services of one namespace that select pods.
pub struct Services<'a> {
    /// Oldest first.
    all: Vec<(&'a Key, &'a Service)>,
    index: SelectorIndex,
}

impl<'a> Services<'a> {
    pub fn of(snapshot: &'a Snapshot, namespace: &str) -> Self {
        let mut all = Vec::from_iter(snapshot.within(&SERVICES, namespace));
        all.retain(|(_, service)| !service.selector.is_empty());
        all.sort_by_key(|(_, service)| service.created);
        let selectors = all.iter().map(|(_, own)| requirements(&own.selector));
        Self {
            index: SelectorIndex::new(selectors),
            all,
        }
    }

    /// Oldest first.
    pub fn selecting(&self, labels: &Labels) -> Vec<(&'a Key, &'a Service)> {
        let candidates = self.index.candidates(labels).into_iter();
        candidates
            .map(|position| self.all[position])
            .filter(|(_, service)| selects(&service.selector, labels))
            .collect()
    }
}
