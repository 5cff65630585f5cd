//! Every workload, and which callers are worth judging one by one.
//!
//! Most rules are about a few workloads, which an index finds. The callers that no rule about a
//! destination names differ only in a handful of traits, so they fall into crowds, and one member
//! speaks for each. The cost grows with what the rules name, not with the number of pairs.

mod index;

use std::{hash::Hash, rc::Rc, sync::LazyLock};

use foldhash::HashMap;

use super::{Area, Asking, End, Link, Node, Selectors, ways::TUNNEL};
use crate::{
    base::{Gap, Labels, Name},
    crd::effective_policy::DataPlane,
    model::{
        core::Namespace,
        network::{Direction, Peer},
        workload::Workload,
    },
    policy::{
        mesh::coverage,
        network::{Gate, RuleOf},
        workloads::Pod,
    },
    snapshot::Snapshot,
};
use index::{Index, Picked};

pub struct Map<'a> {
    /// In order of their namespaces.
    pub nodes: Vec<Node<'a>>,
    /// A workload that no policy names, such as the next one to be made.
    pub stranger: Node<'a>,
    pub crowds: Crowds,
    index: Index,
    /// For each distinct peer of an egress rule, the nodes that have it.
    senders: Vec<Vec<usize>>,
    /// For each node, those of the peers that name it.
    named_by: Vec<Vec<usize>>,
    /// The nodes whose egress lets something through to a workload that it does not name.
    roaming: Vec<usize>,
    on_host: Vec<usize>,
}

/// The callers that may reach one destination.
#[derive(Default)]
pub struct Sources {
    /// Those to judge one by one, in order.
    pub named: Vec<usize>,
    /// Whether any of the rest may.
    pub has_crowds: bool,
}

/// Positions, grouped by a key.
pub struct Crowds {
    members: Vec<Vec<usize>>,
    pub of: Vec<usize>,
}

/// Callers that fare alike.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub first: usize,
    all: &'a [usize],
    but: &'a [usize],
}

impl<'a> Map<'a> {
    pub fn new(snapshot: &'a Snapshot, selectors: &Selectors<'_>) -> Self {
        let areas = snapshot.namespaces().map(|own| Area::new(snapshot, own));
        let mut nodes = Vec::from_iter(areas.flat_map(|area| area.nodes(selectors)));
        if nodes.iter().any(|node| node.member.is_in_doubt) && !coverage::is_in_evidence(snapshot) {
            nodes
                .iter_mut()
                .for_each(|node| node.member.is_in_doubt = false);
        }
        let mut map = Self {
            stranger: stranger(snapshot),
            crowds: Crowds::by(std::iter::empty::<()>()),
            index: Index::new(&nodes),
            senders: Vec::new(),
            named_by: vec![Vec::new(); nodes.len()],
            roaming: Vec::new(),
            on_host: (0..nodes.len())
                .filter(|&own| nodes[own].pod().spec.host_network)
                .collect(),
            nodes,
        };
        map.file_egress();
        map
    }

    fn pick(&self, peer: &Peer, of: &RuleOf<'_>) -> Picked {
        self.index
            .of_peer(&self.nodes, peer, &of.policy.key.namespace)
    }

    /// What a gate's rules name, and those of them that are about more than that.
    fn survey(&self, gate: &Gate<'a>) -> (Vec<Rc<[usize]>>, Vec<RuleOf<'a>>) {
        let (mut named, mut general) = (Vec::new(), Vec::new());
        for rule in gate.rules() {
            let picks = Vec::from_iter(rule.rule.peers.iter().map(|peer| self.pick(peer, &rule)));
            if picks.is_empty() || picks.iter().any(|own| own.is_general) {
                general.push(rule);
            }
            named.extend(
                picks
                    .into_iter()
                    .map(|own| own.nodes)
                    .filter(|own| !own.is_empty()),
            );
        }
        (named, general)
    }

    fn file_egress(&mut self) {
        let mut peers: HashMap<*const usize, usize> = HashMap::default();
        let mut traits = Vec::new();
        for (position, node) in self.nodes.iter().enumerate() {
            let (named, general) = self.survey(&node.egress);
            for targets in named {
                // The index keeps one list for each distinct peer.
                let peer = *peers.entry(targets.as_ptr()).or_insert_with(|| {
                    targets
                        .iter()
                        .for_each(|&own| self.named_by[own].push(self.senders.len()));
                    self.senders.push(Vec::new());
                    self.senders.len() - 1
                });
                self.senders[peer].push(position);
            }
            if !node.egress.is_shut() || !general.is_empty() {
                self.roaming.push(position);
            }
            let general =
                Vec::from_iter(general.iter().map(|own| own.rule.show(Direction::Egress)));
            traits.push((Traits::of(node), general));
        }
        self.crowds = Crowds::by(traits);
    }

    /// It takes whichever of three supersets is the smallest.
    pub fn sources(&self, destination: usize) -> Sources {
        let node = &self.nodes[destination];
        let (admitted, general) = self.survey(&node.ingress);
        let authorized = self.authorized(node);
        let admitted = Vec::from_iter(admitted.iter().map(|own| &**own));
        let senders = Vec::from_iter(
            self.named_by[destination]
                .iter()
                .map(|&own| &*self.senders[own]),
        );
        let all_named = admitted
            .iter()
            .chain(&senders)
            .copied()
            .chain(authorized.iter().map(|own| &**own));
        let mut choices = vec![(Vec::from_iter(all_named), true)];
        // Each end of a connection through a waypoint sees only the waypoint.
        if node.any_waypoint().is_none() && node.area.services_gap.is_none() {
            if node.ingress.is_shut() && general.is_empty() {
                choices.push(([admitted, vec![&self.on_host]].concat(), false));
            }
            if !node.pod().spec.host_network {
                choices.push(([senders, vec![&self.roaming]].concat(), false));
            }
        }
        let cost = |(lists, has_crowds): &(Vec<&[usize]>, bool)| {
            let crowds = if *has_crowds {
                self.crowds.members.len()
            } else {
                0
            };
            crowds + lists.iter().map(|own| own.len()).sum::<usize>()
        };
        let (lists, has_crowds) = choices.into_iter().min_by_key(cost).unwrap_or_default();
        Sources::new(lists.concat(), destination, has_crowds)
    }

    fn authorized(&self, node: &Node<'_>) -> Vec<Rc<[usize]>> {
        let mut named = Vec::new();
        for policy in &node.authorizer.policies {
            let home = &policy.attachment.key.namespace;
            for test in policy.tests().filter(|test| test.attribute.is_of_caller()) {
                let values = test.values.iter();
                named.extend(
                    values.map(|value| self.index.of_value(&self.nodes, test, value, home)),
                );
            }
        }
        named
    }
}

/// For any request, by any way.
pub fn link<'a>(source: End<'a>, destination: End<'a>) -> Link<'a> {
    Link::new(source, destination, Asking::anything())
}

fn stranger(snapshot: &Snapshot) -> Node<'_> {
    static NOWHERE: LazyLock<Namespace> = LazyLock::new(|| Namespace {
        implied: false,
        ..Namespace::implied("*")
    });
    static BARE: LazyLock<Workload> = LazyLock::new(Workload::default);
    let mut node =
        Area::new(snapshot, &NOWHERE).node(Pod::new("Pod", &"*".into(), &NOWHERE, &BARE));
    node.egress = Gate::open(Direction::Egress);
    node
}

/// All that a link reads of a caller that no rule names, but for its general egress rules.
#[derive(PartialEq, Eq, Hash)]
struct Traits<'a> {
    plane: DataPlane,
    flags: [bool; 5],
    gaps: [&'a Option<Gap>; 2],
    annotations: &'a Labels,
    /// The DestinationRules of its own namespace that are for it.
    client_tls: Option<(&'a Name, Vec<bool>)>,
}

impl<'a> Traits<'a> {
    fn of(node: &'a Node<'_>) -> Self {
        let (pod, own_rules) = (node.pod(), &node.area.client_tls[0]);
        Self {
            plane: node.member.plane,
            flags: [
                node.member.is_in_doubt,
                node.egress.is_isolated(),
                pod.spec.host_network,
                pod.addresses.is_empty(),
                // Any rule may be about a waypoint.
                node.egress
                    .rules()
                    .any(|own| own.rule.has_port(TUNNEL, &[])),
            ],
            gaps: [&node.egress.doubt, &node.area.client_tls_gap],
            annotations: &pod.annotations,
            client_tls: (!own_rules.is_empty())
                .then(|| (&pod.namespace.name, own_rules.selecting(&pod.labels))),
        }
    }
}

impl Sources {
    /// The destination is among the named, so that no crowd counts it.
    pub fn new(mut named: Vec<usize>, destination: usize, has_crowds: bool) -> Self {
        named.push(destination);
        named.sort_unstable();
        named.dedup();
        Self { named, has_crowds }
    }
}

impl Crowds {
    pub fn by<K: Eq + Hash>(keys: impl IntoIterator<Item = K>) -> Self {
        let mut numbers: HashMap<K, usize> = HashMap::default();
        let (mut members, mut of) = (Vec::new(), Vec::new());
        for (position, key) in keys.into_iter().enumerate() {
            let number = *numbers.entry(key).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            members[number].push(position);
            of.push(number);
        }
        Self { members, of }
    }

    /// Each named source alone, and what is left of each crowd.
    pub fn groups<'a>(&'a self, sources: &'a Sources, destination: usize) -> Vec<Group<'a>> {
        let named = sources.named.chunks(1).filter(|own| **own != [destination]);
        let crowds = self.members.iter().filter(|_| sources.has_crowds);
        let groups = named
            .map(|own| (own, &[][..]))
            .chain(crowds.map(|own| (&**own, &*sources.named)));
        let groups = groups.filter_map(|(all, but)| {
            let first = Group { first: 0, all, but }.members().next()?;
            Some(Group { first, all, but })
        });
        groups.collect()
    }
}

impl<'a> Group<'a> {
    pub fn len(self) -> usize {
        let left_out = self
            .but
            .iter()
            .filter(|own| self.all.binary_search(own).is_ok());
        self.all.len() - left_out.count()
    }

    pub fn members(self) -> impl Iterator<Item = usize> + use<'a> {
        let all = self.all.iter().copied();
        all.filter(move |own| self.but.binary_search(own).is_err())
    }
}
