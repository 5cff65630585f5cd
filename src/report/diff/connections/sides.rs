//! The workloads that are there before a change and after it.

use std::collections::BTreeMap;

use super::blame;
use crate::{
    finding::ObjectRef,
    reach::{Crowds, Map, Node, Sources},
    report::diff::remarks::Remarks,
};

/// Up to so many changed callers are simply all tried.
const FEW: usize = 32;

/// A workload is a position in `pairs`.
pub struct Sides<'a> {
    pub maps: &'a [Map<'a>; 2],
    pairs: Vec<[usize; 2]>,
    /// On each side, the workload of a node.
    workloads: [BTreeMap<usize, usize>; 2],
    /// For each workload, the edit that changes it as a caller.
    pub edits: Vec<Option<ObjectRef>>,
    /// In order. Between two of the others nothing can differ.
    pub changed: Vec<usize>,
    pub crowds: Crowds,
}

impl<'a> Sides<'a> {
    pub fn new(maps: &'a [Map<'a>; 2], remarks: &Remarks) -> Self {
        let [old, new] = maps.each_ref().map(|map| &map.nodes);
        let positions: BTreeMap<_, usize> = old.iter().map(Node::key).zip(0..).collect();
        let pair = |(node, own): (&Node<'_>, usize)| Some([*positions.get(&node.key())?, own]);
        let pairs = Vec::from_iter(new.iter().zip(0..).filter_map(pair));
        let nodes = || pairs.iter().map(|&[one, other]| [&old[one], &new[other]]);
        let edits = Vec::from_iter(nodes().map(|own| blame::of_caller(remarks, own)));
        // The kind of edit decides the risk, so the member that speaks for a crowd must share it.
        let crowd = |(pair, edit): (&[usize; 2], &Option<ObjectRef>)| {
            let crowds = [0, 1].map(|side| maps[side].crowds.of[pair[side]]);
            (crowds, edit.as_ref().map(blame::is_policy))
        };
        let changed = nodes()
            .zip(0..)
            .filter(|([one, other], _)| !one.is_like(other));
        Self {
            crowds: Crowds::by(pairs.iter().zip(&edits).map(crowd)),
            workloads: [0, 1].map(|side| pairs.iter().map(|own| own[side]).zip(0..).collect()),
            changed: changed.map(|(_, workload)| workload).collect(),
            maps,
            edits,
            pairs,
        }
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn nodes(&self, workload: usize) -> [&'a Node<'a>; 2] {
        [0, 1].map(|side| &self.maps[side].nodes[self.pairs[workload][side]])
    }

    /// The callers whose access to a workload may differ.
    pub fn callers(&self, destination: usize) -> Sources {
        let is_changed = |workload: &usize| self.changed.binary_search(workload).is_ok();
        if !is_changed(&destination) && self.changed.len() <= FEW {
            return Sources::new(self.changed.clone(), destination, false);
        }
        let mut sources = self.callers_of(self.pairs[destination].map(|own| vec![own]));
        sources
            .named
            .retain(|own| sources.has_crowds || is_changed(own) || is_changed(&destination));
        Sources::new(sources.named, destination, sources.has_crowds)
    }

    /// Those that may reach any of these nodes, on either side.
    pub fn callers_of(&self, nodes: [Vec<usize>; 2]) -> Sources {
        let mut all = Sources::default();
        for (side, nodes) in nodes.into_iter().enumerate() {
            for sources in nodes.into_iter().map(|own| self.maps[side].sources(own)) {
                let named = sources.named.iter();
                all.named
                    .extend(named.filter_map(|own| self.workloads[side].get(own)));
                all.has_crowds |= sources.has_crowds;
            }
        }
        all.named.sort_unstable();
        all.named.dedup();
        all
    }
}
