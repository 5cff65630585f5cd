//! Policies that do other than their authors meant, which shows only beside the workloads.

mod authorization;
mod callers;
mod elsewhere;
mod members;
mod network;
mod peers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{Area, Node, Selectors};
use crate::{
    base::{Key, text::some_of},
    finding::{Finding, Path, Rule, Severity},
    model::core::Namespace,
    policy::{
        Context, Finder, LooksAt,
        mesh::{self, AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS},
        network::NETWORK_POLICIES,
        workloads::{self, is_generated},
    },
    snapshot::{Kind, Snapshot},
};
use elsewhere::Elsewhere;

const SHOWN_WORKLOADS: usize = 3;

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Relations(&[
        NETWORK_POLICIES.kind(),
        AUTHORIZATION_POLICIES.kind(),
        PEER_AUTHENTICATIONS.kind(),
        REQUEST_AUTHENTICATIONS.kind(),
    ]),
    // The rights written for 0.1.0 cover few of these, and must still do for a guardrail on findings.
    inputs: |_| super::inputs().and(elsewhere::inputs()).unless_forbidden(),
    find,
};

/// One namespace, and what has been found in it.
struct Survey<'s, 'a> {
    snapshot: &'a Snapshot,
    namespace: &'a Namespace,
    area: &'s Area<'a>,
    nodes: &'s [Node<'a>],
    /// Whether those are all that there are.
    knows_pods: bool,
    elsewhere: &'s Elsewhere<'a>,
    found: Vec<Finding>,
}

fn find(Context { snapshot, .. }: Context<'_>, name: &str) -> Vec<Finding> {
    let has_mesh = mesh::members::is_installed(snapshot);
    let has_network = snapshot
        .keys_within(NETWORK_POLICIES.kind(), name)
        .next()
        .is_some();
    let Some(namespace) = snapshot.namespace(name).filter(|_| has_mesh || has_network) else {
        return Vec::new();
    };
    let area = Area::new(snapshot, namespace);
    let mut survey = Survey {
        snapshot,
        namespace,
        area: &area,
        nodes: &area.nodes(&Selectors::default()),
        knows_pods: workloads::are_known(snapshot, name),
        elsewhere: &Elsewhere::new(snapshot, namespace),
        found: Vec::new(),
    };
    survey.network_policies();
    if has_mesh && area.mtls_gap.is_none() {
        survey.members();
    }
    if has_mesh && area.authorization_gap.is_none() {
        survey.authorization();
    }
    survey.found
}

impl<'s, 'a> Survey<'s, 'a> {
    fn flag(&mut self, rule: Rule, kind: Kind, key: &Key, path: Path, message: impl AsRef<str>) {
        self.found
            .push(Finding::new(rule, kind.object(key), message).at(path));
    }

    /// Makes a note of the last finding.
    fn soften(&mut self) {
        if let Some(last) = self.found.last_mut() {
            last.severity = Severity::Info;
        }
    }

    /// The nodes under each key that they give.
    fn grouped<K: Ord, I: IntoIterator<Item = K>>(
        &self,
        keys: impl Fn(&'s Node<'a>) -> I,
    ) -> BTreeMap<K, Vec<&'s Node<'a>>> {
        let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
        for node in self.nodes {
            for key in keys(node) {
                groups.entry(key).or_default().push(node);
            }
        }
        groups
    }
}

fn names(nodes: &[&Node<'_>]) -> String {
    some_of(
        nodes.iter().map(|node| node.pod().short_name()),
        SHOWN_WORKLOADS,
        ", ",
    )
}
