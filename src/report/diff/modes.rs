//! Which of a namespace's workloads and ports change their mTLS mode.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{Labels, selects, show_labels},
    crd::effective_policy::Mode,
    finding::ObjectRef,
    policy::mesh::{PEER_AUTHENTICATIONS, Resolved, Winners},
};

/// Up to this many selectors in a namespace, pods that carry two of them are considered too.
const MAX_PAIRED_SELECTORS: usize = 64;

pub struct Changed {
    pub subject: String,
    /// Before and after.
    pub modes: [Option<Mode>; 2],
    /// Those that set the mode or select the workload, on either side.
    pub policies: Vec<ObjectRef>,
}

/// Before and after. `None` where the namespace is not in the mesh.
struct Sides<'a>([Option<Winners<'a>>; 2]);

/// Probes the namespace, each selector on either side, each pair of them, and each port that is
/// named.
pub fn changed<'a>(old: Option<&Resolved<'a>>, new: Option<&Resolved<'a>>) -> Vec<Changed> {
    if old == new {
        return Vec::new();
    }
    let sides = Sides([old, new].map(|side| side.cloned().map(Winners::new)));
    let mut changes = Vec::new();
    for (labels, parts) in sides.probes() {
        for port in sides.ports(&labels) {
            let [before, after] = sides.modes(&labels, port);
            // A pair is news only if it fares unlike either of its parts.
            if before != after
                && parts
                    .iter()
                    .all(|part| sides.modes(part, port) != [before, after])
            {
                changes.push(Changed {
                    subject: subject(&labels, port),
                    modes: [before, after],
                    policies: sides.policies(&labels, port),
                });
            }
        }
    }
    changes
}

impl<'a> Sides<'a> {
    fn modes(&self, labels: &Labels, port: Option<u16>) -> [Option<Mode>; 2] {
        let mode = |side: &Winners<'_>| side.resolved.under(side.of(labels), port).mode;
        self.0.each_ref().map(|side| side.as_ref().map(mode))
    }

    fn policies(&self, labels: &Labels, port: Option<u16>) -> Vec<ObjectRef> {
        let policies = self.0.iter().rev().flatten().flat_map(|side| {
            let winner = side.of(labels);
            [side.resolved.under(winner, port).source, winner]
        });
        policies
            .flatten()
            .map(|own| PEER_AUTHENTICATIONS.kind().object(&own.key))
            .collect()
    }

    /// The ports that a winner names, and `None` for all others.
    fn ports(&self, labels: &Labels) -> BTreeSet<Option<u16>> {
        let winners = self.0.iter().flatten().filter_map(|side| side.of(labels));
        winners
            .flat_map(|winner| winner.ports.keys().copied().map(Some))
            .chain([None])
            .collect()
    }

    /// The labels of pods to try. A pair of selectors comes with the two that it was made of.
    fn probes(&self) -> BTreeMap<Labels, Vec<&'a Labels>> {
        let policies = self
            .0
            .iter()
            .flatten()
            .flat_map(|side| &side.resolved.workloads);
        let selectors: BTreeSet<&Labels> = policies.map(|policy| &policy.selector).collect();
        let mut probes = BTreeMap::from([(Labels::new(), Vec::new())]);
        probes.extend(
            selectors
                .iter()
                .map(|&selector| (selector.clone(), Vec::new())),
        );
        if selectors.len() > MAX_PAIRED_SELECTORS {
            return probes;
        }
        for &one in &selectors {
            for &other in &selectors {
                let both: Labels = one.clone().into_iter().chain(other.clone()).collect();
                if selects(one, &both) {
                    probes.entry(both).or_insert_with(|| vec![one, other]);
                }
            }
        }
        probes
    }
}

fn subject(labels: &Labels, port: Option<u16>) -> String {
    let workload = if labels.is_empty() {
        "namespace".into()
    } else {
        format!("workload {}", show_labels(labels))
    };
    match port {
        Some(port) => format!("{workload} port {port}"),
        None => workload,
    }
}
