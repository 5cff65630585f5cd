//! The labels of pods that any selector looks at. Pods that differ only in others fare alike.

use std::collections::HashSet;

use crate::{
    base::{Key, Labels},
    model::network::{Direction, Peer},
    policy::{
        mesh::{self, AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS},
        network::{NETWORK_POLICIES, RuleOf, foreign},
        workloads::{ORDINAL_LABELS, SERVICES},
    },
    snapshot::Snapshot,
};

const ANYWHERE: &str = "";

/// Each label, with the namespace in which it is looked at.
#[derive(Default)]
pub struct Selectors<'a>(HashSet<(&'a str, &'a str)>);

impl<'a> Selectors<'a> {
    pub fn of(snapshots: &[&'a Snapshot]) -> Self {
        let mut all = Self::default();
        for snapshot in snapshots {
            all.of_network(snapshot);
            all.of_others(snapshot);
        }
        all
    }

    fn add(&mut self, namespace: &'a str, keys: impl Iterator<Item = &'a str>) {
        self.0.extend(keys.map(|key| (namespace, key)));
    }

    fn of_network(&mut self, snapshot: &'a Snapshot) {
        for (key, policy) in snapshot.all(&NETWORK_POLICIES) {
            self.add(&key.namespace, policy.pods.keys());
            let rules = Direction::BOTH
                .into_iter()
                .flat_map(|own| RuleOf::all(policy, own));
            for peer in rules.flat_map(|own| &own.rule.peers) {
                match peer {
                    Peer::Pods {
                        namespaces: None,
                        pods,
                    } => self.add(&key.namespace, pods.keys()),
                    Peer::Pods { pods, .. } => self.add(ANYWHERE, pods.keys()),
                    Peer::Block(_) => {}
                }
            }
        }
        for (key, policy) in foreign::POLICIES
            .iter()
            .flat_map(|table| snapshot.all(table))
        {
            self.add(
                &key.namespace,
                policy.subjects.iter().flat_map(|own| own.pods.keys()),
            );
        }
    }

    fn of_others(&mut self, snapshot: &'a Snapshot) {
        let mut add = |(key, selector): (&'a Key, &'a Labels)| {
            let is_root = key.namespace == mesh::root_namespace(snapshot);
            let place = if is_root { ANYWHERE } else { &key.namespace };
            self.add(place, selector.keys().map(String::as_str));
        };
        snapshot
            .all(&SERVICES)
            .for_each(|(key, own)| add((key, &own.selector)));
        snapshot
            .all(&PEER_AUTHENTICATIONS)
            .for_each(|(key, own)| add((key, &own.selector)));
        snapshot
            .all(&AUTHORIZATION_POLICIES)
            .for_each(|(key, own)| add((key, &own.attachment.selector)));
        snapshot
            .all(&REQUEST_AUTHENTICATIONS)
            .for_each(|(key, own)| add((key, &own.attachment.selector)));
    }

    pub fn read(&self, namespace: &str, key: &str) -> bool {
        [namespace, ANYWHERE]
            .iter()
            .any(|place| self.0.contains(&(*place, key)))
    }

    /// Whether they select single pods of a StatefulSet there.
    pub fn tell_ordinals_apart(&self, namespace: &str) -> bool {
        ORDINAL_LABELS.iter().any(|key| self.read(namespace, key))
    }
}
