//! Which of a namespace's workloads and ports change their mTLS mode.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{Labels, show_labels},
    policy::mesh::Resolved,
};

/// Up to this many selectors in a namespace, pods that carry two of them are considered too.
const MAX_PAIRED_SELECTORS: usize = 64;

/// Probes the namespace, each selector on either side, each pair of them, and each port that is named.
pub fn changed(old: Option<&Resolved>, new: Option<&Resolved>) -> Vec<(String, [Option<String>; 2])> {
    if old == new {
        return Vec::new();
    }
    let policies = || [old, new].into_iter().flatten().flat_map(Resolved::workloads);
    let transition =
        |labels: &Labels, port| [old, new].map(|side| side.map(|it| it.lookup(labels, port).mode.to_string()));
    let ports = |labels: &Labels| -> BTreeSet<Option<u16>> {
        let winners = [old, new]
            .into_iter()
            .flatten()
            .filter_map(|it| it.workloads().iter().find(|it| crate::base::selects(&it.selector, labels)));
        winners.flat_map(|winner| winner.ports.keys().copied().map(Some)).chain([None]).collect()
    };
    let selectors: BTreeSet<&Labels> = policies().map(|policy| &policy.selector).collect();
    let mut probes: BTreeMap<Labels, Vec<&Labels>> = selectors.iter().map(|it| ((*it).clone(), Vec::new())).collect();
    probes.insert(Labels::new(), Vec::new());
    for (one, other) in selectors
        .iter()
        .filter(|_| selectors.len() <= MAX_PAIRED_SELECTORS)
        .flat_map(|a| selectors.iter().map(move |b| (*a, *b)))
    {
        let both: Labels = one.clone().into_iter().chain(other.clone()).collect();
        if crate::base::selects(one, &both) {
            probes.entry(both).or_insert_with(|| vec![one, other]);
        }
    }
    let mut found = Vec::new();
    for (labels, parts) in &probes {
        for port in ports(labels) {
            let modes = transition(labels, port);
            if modes[0] != modes[1] && parts.iter().all(|part| transition(part, port) != modes) {
                let workload =
                    if labels.is_empty() { "namespace".into() } else { format!("workload {}", show_labels(labels)) };
                found.push((port.map_or(workload.clone(), |port| format!("{workload} port {port}")), modes));
            }
        }
    }
    found
}
