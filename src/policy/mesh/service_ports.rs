//! A policy names the port that the workload listens on, but people write the Service's.

use std::collections::{BTreeMap, BTreeSet};

use super::{Member, findings::finding};
use crate::{
    base::{Key, LabelIndex, Labels, SelectorIndex, requirements, selects},
    finding::{Finding, Rule},
    model::{core::Service, istio::PeerAuthentication, port::Port, workload::ContainerPort},
    policy::workloads::SERVICES,
    snapshot::Snapshot,
};

/// The ports of all the Services that have one selector.
#[derive(Default)]
struct Front<'a> {
    targets: BTreeSet<u16>,
    /// For each port, the first Service that has it, and its target.
    by_port: BTreeMap<u16, (&'a Key, u16)>,
}

impl<'a> Front<'a> {
    /// `declared` is by one of its pods. Without one, a named target port may be any number.
    fn add(&mut self, key: &'a Key, service: &Service, declared: &[ContainerPort]) {
        for entry in &service.ports {
            let Some(Port { number: target, .. }) = entry.target(declared) else {
                continue;
            };
            self.targets.insert(target);
            self.by_port.entry(entry.port).or_insert((key, target));
        }
    }
}

pub(super) fn find(
    snapshot: &Snapshot,
    namespace: &str,
    policies: &[&PeerAuthentication],
    members: &[Member<'_>],
) -> Vec<Finding> {
    if policies.is_empty() {
        return Vec::new();
    }
    let mut fronts: BTreeMap<&Labels, Front<'_>> = BTreeMap::new();
    let pods = LabelIndex::new(members.iter().map(|member| &member.pod.labels));
    for (key, service) in snapshot.within(&SERVICES, namespace) {
        if !service.selector.is_empty() {
            let backend = pods
                .candidates(&requirements(&service.selector))
                .map(|position| &members[position].pod)
                .find(|pod| selects(&service.selector, &pod.labels));
            fronts.entry(&service.selector).or_default().add(
                key,
                service,
                backend.map_or(&[], |pod| &pod.ports),
            );
        }
    }
    let (selectors, fronts): (Vec<_>, Vec<_>) = fronts.into_iter().unzip();
    let own_selectors: Vec<_> = policies.iter().map(|policy| &policy.selector).collect();

    // A Service may front a policy's pods if the one selector is a part of the other.
    let mut fronts_of = vec![Vec::new(); policies.len()];
    let in_policies = parts(&selectors, &own_selectors);
    let in_fronts = parts(&own_selectors, &selectors)
        .into_iter()
        .map(|(policy, front)| (front, policy));
    for (front, policy) in in_policies.into_iter().chain(in_fronts) {
        fronts_of[policy].push(&fronts[front]);
    }
    let mut found = Vec::new();
    for (policy, fronts) in policies.iter().zip(fronts_of) {
        let ports = policy.ports.keys();
        found.extend(ports.filter_map(|&port| mistaken(policy, port, &fronts)));
    }
    found
}

/// The positions of each selector, and of each set of labels that it selects.
fn parts(selectors: &[&Labels], wholes: &[&Labels]) -> Vec<(usize, usize)> {
    let index = SelectorIndex::new(selectors.iter().copied().map(requirements));
    let mut pairs = Vec::new();
    for (whole, labels) in wholes.iter().enumerate() {
        let candidates = index.candidates(labels).into_iter();
        let parts = candidates.filter(|&part| selects(selectors[part], labels));
        pairs.extend(parts.map(|part| (part, whole)));
    }
    pairs
}

fn mistaken(policy: &PeerAuthentication, port: u16, fronts: &[&Front<'_>]) -> Option<Finding> {
    if fronts.iter().any(|front| front.targets.contains(&port)) {
        return None;
    }
    let with_port = fronts.iter().filter_map(|front| front.by_port.get(&port));
    let (service, target) = with_port.min()?;
    let message = format!(
        "{port} is the port of Service {service}, but the workload listens on its targetPort, {target}"
    );
    Some(finding(
        Rule::ServicePort,
        policy,
        &["spec", "portLevelMtls", &port.to_string()],
        message,
    ))
}
