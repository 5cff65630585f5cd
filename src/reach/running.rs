//! The pods that run. A template says what the next pod will be, but one that was started before its
//! namespace joined the mesh has no sidecar.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;

use super::Selectors;
use crate::{
    base::{Key, Name, Read},
    model::workload::{Workload, controller, has_ended},
    policy::{
        mesh::{Member, Roll},
        workloads::Pod,
    },
    snapshot::{Snapshot, Table},
};

/// Only commands read it, since it changes with every rollout.
pub static PODS: Table<Replica> = Table::namespaced("", "Pod", "pods").only(is_replica);

/// A pod that a controller owns.
#[derive(Debug, PartialEq)]
pub struct Replica {
    pub spec: Workload,
    /// The kind and name of each workload that may stand for it.
    owners: Vec<(Name, Name)>,
}

fn is_replica(pod: &Value) -> bool {
    controller(pod).is_some() && !has_ended(pod)
}

impl Read for Replica {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let (kind, name) = controller(object).unwrap_or_default();
        let mut owners = vec![(kind.into(), name.into())];
        // A Deployment names its ReplicaSets after itself, and so does a CronJob its Jobs.
        let above = match kind {
            "ReplicaSet" => Some("Deployment"),
            "Job" => Some("CronJob"),
            _ => None,
        };
        if let Some((kind, (name, _))) = above.zip(name.rsplit_once('-')) {
            owners.push((kind.into(), name.into()));
        }
        Ok(Self {
            spec: Workload::read(key, object)?,
            owners,
        })
    }
}

/// The running pods that have no template, or another mode than theirs, each with its workload.
pub fn unlike_in_mesh<'a>(
    snapshot: &'a Snapshot,
    roll: &Roll<'a>,
    templates: &[Member<'a>],
) -> Vec<(Member<'a>, Option<Name>)> {
    let mut templates = templates.to_vec();
    let strays = compare(snapshot, roll, &Selectors::default(), &mut templates).into_iter();
    let standing = |member: &Member<'_>| (member.plane, member.weakest());
    strays
        .filter(|stray| {
            stray
                .of
                .is_none_or(|own| standing(&templates[own]) != standing(&stray.member))
        })
        .map(|stray| {
            (
                stray.member,
                stray.of.map(|own| templates[own].pod.short_name()),
            )
        })
        .collect()
}

/// A running pod that is unlike its template, or has none.
pub struct Stray<'a> {
    pub member: Member<'a>,
    /// The position of its workload.
    pub of: Option<usize>,
}

/// Gives each workload the addresses of the running pods that are like it, and returns the rest.
pub fn compare<'a>(
    snapshot: &'a Snapshot,
    roll: &Roll<'a>,
    selectors: &Selectors<'_>,
    workloads: &mut [Member<'a>],
) -> Vec<Stray<'a>> {
    let name = |member: &Member<'_>| (Name::new(member.pod.kind), member.pod.name.clone());
    let positions: HashMap<(Name, Name), usize> = workloads.iter().map(name).zip(0..).collect();
    let mut strays = Vec::new();
    for (key, replica) in snapshot.within(&PODS, &roll.namespace.name) {
        let member = roll.member(Pod::new("Pod", &key.name, roll.namespace, &replica.spec));
        // The pods of a StatefulSet may each have an entry.
        let mut owners = replica.owners.iter().cloned().chain([name(&member)]);
        let of = owners.find_map(|owner| positions.get(&owner).copied());
        match of.map(|position| &mut workloads[position]) {
            // One with no address yet can neither call nor be called.
            Some(template)
                if replica.spec.address.is_none() || is_like(&member, template, selectors) =>
            {
                template.pod.addresses.extend(replica.spec.address);
                template.pod.replicas.push(key.name.clone());
            }
            _ => strays.push(Stray { member, of }),
        }
    }
    strays
}

fn is_like(replica: &Member<'_>, template: &Member<'_>, selectors: &Selectors<'_>) -> bool {
    let (own, stated) = (&replica.pod, &template.pod);
    let is_alike = |key: &String| {
        own.label(key) == stated.label(key) || !selectors.read(&own.namespace.name, key)
    };
    replica.plane == template.plane
        && replica.revision.name == template.revision.name
        && (&own.spec.account, own.spec.host_network)
            == (&stated.spec.account, stated.spec.host_network)
        && own.annotations == stated.annotations
        && stated
            .spec
            .ports
            .iter()
            .all(|port| own.ports.contains(port))
        && own.labels.keys().chain(stated.labels.keys()).all(is_alike)
}
