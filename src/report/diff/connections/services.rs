//! A Service that leads to other pods or ports than it did. No pod's own connections need change for
//! its callers to be cut off.

use std::collections::{BTreeMap, BTreeSet};

use super::{Comparison, blame, shift::Shift};
use crate::{
    base::{Key, Truth},
    model::{core::Service, port::Port},
    policy::workloads::SERVICES,
    reach::{Access, Asking, End, Link, Map, Node},
};

/// A Service on one side.
struct Front<'a> {
    key: &'a Key,
    service: &'a Service,
    backends: Vec<usize>,
    map: &'a Map<'a>,
}

impl<'a> Front<'a> {
    fn all(map: &'a Map<'a>) -> BTreeMap<&'a Key, Self> {
        let mut fronts = BTreeMap::new();
        for (position, node) in map.nodes.iter().enumerate() {
            for &(key, service) in &node.services {
                let front = fronts.entry(key).or_insert_with(|| Self {
                    key,
                    service,
                    backends: Vec::new(),
                    map,
                });
                front.backends.push(position);
            }
        }
        fronts
    }

    fn nodes(&self) -> impl Iterator<Item = &'a Node<'a>> {
        self.backends.iter().map(|&own| &self.map.nodes[own])
    }

    /// Where each of its ports leads.
    fn routes(&self) -> BTreeSet<(Port, String, Option<Port>)> {
        let of_node = |node: &'a Node<'a>| {
            let ports = self.service.ports.iter();
            ports.map(|own| {
                (
                    own.dialled(),
                    node.pod().full_name(),
                    own.target(&node.pod().ports),
                )
            })
        };
        self.nodes().flat_map(of_node).collect()
    }

    /// Those of these ports on which the caller is not surely refused by every backend.
    fn access(&self, caller: &Node<'_>, ports: &BTreeSet<Port>) -> Access {
        let open = self.service.ports.iter().filter(|&own| {
            let asking = Asking {
                service: Some((self.key, own)),
                ..Asking::anything()
            };
            let admits = |node: &Node<'_>| {
                let link = Link::new(End::Node(caller), End::Node(node), asking);
                let target = own.target(&node.pod().ports);
                target.is_some_and(|port| link.at(port).allowed != Truth::No)
            };
            ports.contains(&own.dialled()) && self.nodes().any(admits)
        });
        Access::of(open.map(|own| (own.protocol, own.port..=own.port)))
    }
}

impl Comparison<'_, '_> {
    pub(super) fn services(&mut self) {
        let sides = self.sides;
        let [old, new] = sides.maps.each_ref().map(Front::all);
        let both = new
            .values()
            .filter_map(|new| Some([old.get(new.key)?, new]));
        for fronts in both.filter(|[old, new]| old.routes() != new.routes()) {
            let [before, after] = fronts
                .map(|own| BTreeSet::from_iter(own.service.ports.iter().map(|own| own.dialled())));
            let kept = &before & &after;
            let key = fronts[1].key;
            let service = SERVICES.kind().object(key);
            let backends = fronts
                .iter()
                .rev()
                .flat_map(|own| own.nodes())
                .map(|own| own.pod().object());
            let cause =
                blame::first_edited(self.remarks, [service.clone()].into_iter().chain(backends));
            let cause = cause.unwrap_or(service);
            let name = format!("{}/service/{}", key.namespace, key.name);
            let callers = sides.callers_of(fronts.map(|own| own.backends.clone()));
            for group in sides.crowds.groups(&callers, usize::MAX) {
                let from = sides.nodes(group.first);
                let shifts =
                    Shift::between([0, 1].map(|side| fronts[side].access(from[side], &kept)));
                // A Service gives nobody a way to a pod that they did not have.
                for shift in shifts.iter().filter(|own| !own.is_opening) {
                    self.list(group, (&key.namespace, &name), shift, |_| cause.clone());
                }
            }
        }
    }
}
