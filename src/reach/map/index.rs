//! Finds the nodes that a peer or an identity in a rule is about, without trying them all.

use std::{cell::RefCell, collections::BTreeMap, net::IpAddr, rc::Rc};

use foldhash::HashMap;

use crate::{
    base::{LabelIndex, Labels, Requirement, Truth},
    model::{
        core::NAME_LABEL,
        istio::authorization::{Attribute, Test},
        network::{Block, Peer},
    },
    policy::{
        mesh::authorization::{Enforcer, patterns::Named},
        network::{Other, selects_peer},
    },
    reach::Node,
};

/// No label has a space in its key.
const IMPLIED: &str = "implied namespace";

/// The nodes that something tells from the rest.
#[derive(Clone)]
pub struct Picked {
    pub nodes: Rc<[usize]>,
    /// It may be about the rest too, though about all of them alike.
    pub is_general: bool,
}

pub struct Index {
    /// Of each node's labels and its namespace's.
    labels: LabelIndex,
    addresses: BTreeMap<IpAddr, Vec<usize>>,
    with_address: usize,
    /// By namespace, and then by service account.
    identities: HashMap<String, HashMap<String, Vec<usize>>>,
    /// Policies repeat each other, across namespaces too.
    picked: RefCell<HashMap<String, Picked>>,
}

fn of_namespace(key: &str) -> String {
    format!("namespace {key}")
}

impl Index {
    pub fn new(nodes: &[Node<'_>]) -> Self {
        let mut addresses: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut identities: HashMap<String, HashMap<String, Vec<usize>>> = HashMap::default();
        let mut labels = LabelIndex::default();
        for (position, node) in nodes.iter().enumerate() {
            let pod = node.pod();
            let inherited = pod.namespace.labels.iter();
            let mut all =
                Labels::from_iter(inherited.map(|(key, own)| (of_namespace(key), own.clone())));
            all.extend(pod.labels.clone());
            all.extend(
                pod.namespace
                    .implied
                    .then(|| (IMPLIED.into(), String::new())),
            );
            labels.push(&all);
            for address in &pod.addresses {
                addresses.entry(*address).or_default().push(position);
            }
            let accounts = identities
                .entry(pod.namespace.name.to_string())
                .or_default();
            accounts
                .entry(pod.spec.account.to_string())
                .or_default()
                .push(position);
        }
        Self {
            with_address: addresses.values().map(Vec::len).sum(),
            picked: RefCell::default(),
            labels,
            addresses,
            identities,
        }
    }

    fn remembered(&self, key: String, pick: impl FnOnce() -> Picked) -> Picked {
        self.picked
            .borrow_mut()
            .entry(key)
            .or_insert_with(pick)
            .clone()
    }

    /// `home` is the policy's namespace.
    pub fn of_peer(&self, nodes: &[Node<'_>], peer: &Peer, home: &str) -> Picked {
        let (namespaces, pods) = match peer {
            Peer::Block(block) => return self.of_block(block),
            Peer::Pods { namespaces, pods } => (namespaces, pods),
        };
        let place = if namespaces.is_none() { home } else { "" };
        self.remembered(format!("{place}: {peer}"), || {
            let of_place = match namespaces {
                Some(selector) => selector.requirements(),
                None => vec![(NAME_LABEL, vec![home])],
            };
            let keys = Vec::from_iter(of_place.iter().map(|(key, _)| of_namespace(key)));
            let of_place = keys
                .iter()
                .zip(of_place)
                .map(|(key, (_, values))| (&**key, values));
            let meeting = |more: Vec<Requirement<'_>>| {
                Vec::from_iter(
                    self.labels
                        .candidates(&[pods.requirements(), more].concat()),
                )
            };
            let mut found = meeting(of_place.collect());
            if namespaces
                .iter()
                .flat_map(|own| own.keys())
                .any(|key| key != NAME_LABEL)
            {
                found.extend(meeting(vec![(IMPLIED, vec![""])]));
            }
            found.sort_unstable();
            found.dedup();
            let truth =
                |&position: &usize| selects_peer(peer, home, Other::Pod(nodes[position].pod()));
            let is_everyone =
                found.len() == nodes.len() && found.iter().all(|own| truth(own) == Truth::Yes);
            found.retain(|own| !is_everyone && truth(own) != Truth::No);
            Picked {
                nodes: found.into(),
                is_general: is_everyone,
            }
        })
    }

    fn of_block(&self, block: &Block) -> Picked {
        self.remembered(block.to_string(), || {
            let range = self
                .addresses
                .range(block.cidr.network()..=block.cidr.broadcast());
            let inside = range.filter(|(address, _)| block.contains(address));
            let mut found = Vec::from_iter(inside.flat_map(|(_, nodes)| nodes).copied());
            let is_everyone = !found.is_empty() && found.len() == self.with_address;
            found.retain(|_| !is_everyone);
            Picked {
                nodes: found.into(),
                is_general: is_everyone || block.may_hold_pods(),
            }
        })
    }

    /// Those for which one value of a test may come out unlike it does for the rest.
    pub fn of_value(
        &self,
        nodes: &[Node<'_>],
        test: &Test,
        value: &str,
        home: &str,
    ) -> Rc<[usize]> {
        let attribute = &test.attribute;
        if let Attribute::SourceIp | Attribute::RemoteIp = attribute {
            return Block::parse(value).map_or_else(Rc::default, |own| self.of_block(&own).nodes);
        }
        let accounts = |namespace: &str| self.identities.get(namespace).into_iter();
        let is_named = |node: &Node<'_>, enforcer: Enforcer| {
            enforcer.names(attribute, value, home, node.identity(), node.area.config)
        };
        let pick = || -> Rc<[usize]> {
            match Named::by(attribute, value, home) {
                Named::Alike => Rc::default(),
                Named::Account(namespace, name) => accounts(namespace)
                    .filter_map(|own| own.get(name))
                    .flatten()
                    .copied()
                    .collect(),
                Named::Namespace(name) => accounts(name)
                    .flat_map(HashMap::values)
                    .flatten()
                    .copied()
                    .collect(),
                Named::Pattern => {
                    let matches =
                        |node| [Enforcer::Http, Enforcer::Ztunnel].map(|own| is_named(node, own));
                    let all = Vec::from_iter(nodes.iter().map(matches));
                    let is_alike = all.iter().all(|own| *own == all[0]);
                    (0..all.len())
                        .filter(|&own| !is_alike && all[own].contains(&true))
                        .collect()
                }
            }
        };
        let key = format!(
            "{attribute:?} {value} in {}",
            if value.contains(['/', '*']) { "" } else { home }
        );
        self.remembered(key, || Picked {
            nodes: pick(),
            is_general: false,
        })
        .nodes
    }
}
