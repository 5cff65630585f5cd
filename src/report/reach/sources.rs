//! Every caller of some destinations.

use std::{collections::BTreeSet, rc::Rc};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Endpoint;
use crate::{
    base::{Name, Truth},
    crd::effective_policy::DataPlane,
    model::{
        network::{ALL_PORTS, Direction},
        port::Protocol,
    },
    reach::{Access, End, Group, Map, Selectors, Sources, link, regions},
    snapshot::Snapshot,
};

/// Where many workloads are open to many, but not to all, the answer itself is too large.
const MAX_CONNECTIONS: usize = 1_000_000;

pub const EVERYONE: &str = "*";

pub enum Destinations {
    One(Endpoint),
    Namespace(Name),
    All,
}

impl Destinations {
    pub fn namespace(&self) -> Option<&Name> {
        match self {
            Self::One(endpoint) => endpoint.namespace(),
            Self::Namespace(name) => Some(name),
            Self::All => None,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Connections {
    /// In order of their destinations.
    pub connections: Vec<Connection>,
    /// The destinations that nobody can reach.
    pub unreachable: Vec<Rc<str>>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub notes: BTreeSet<String>,
    /// How many workloads each namespace has.
    #[serde(skip)]
    pub sizes: foldhash::HashMap<Name, usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    pub source: Rc<str>,
    pub destination: Rc<str>,
    /// Whether anything gets through, on any port.
    pub allowed: Truth,
    pub ports: Rc<Access>,
    /// The source is every workload, but not every address outside the cluster.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_cluster_only: bool,
}

/// Narrows the answer to some of a destination's ports.
#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub port: Option<u16>,
    pub protocol: Option<Protocol>,
}

struct Listing<'a> {
    map: &'a Map<'a>,
    names: Vec<Rc<str>>,
    found: Connections,
}

pub fn who_can_reach(
    snapshot: &Snapshot,
    destinations: &Destinations,
    filter: Filter,
) -> Result<Connections> {
    let map = Map::new(snapshot, &Selectors::of(&[snapshot]));
    let mut listing = Listing {
        names: map
            .nodes
            .iter()
            .map(|node| node.pod().full_name().into())
            .collect(),
        map: &map,
        found: Connections::default(),
    };
    let within = |namespace: &Name| {
        let start = map.nodes.partition_point(|node| node.key().0 < namespace);
        start..map.nodes.partition_point(|node| node.key().0 <= namespace)
    };

    let asked = filter.ports();
    match destinations {
        Destinations::All => {
            (0..map.nodes.len()).try_for_each(|own| listing.of_node(own, &asked))?
        }
        Destinations::Namespace(name) => {
            within(name).try_for_each(|own| listing.of_node(own, &asked))?
        }
        Destinations::One(Endpoint::Address(address)) => {
            listing.of_address(End::Address(address), &asked)?
        }
        Destinations::One(endpoint @ Endpoint::Object(key, _)) => {
            let neighbours = within(&key.namespace);
            let found = endpoint.find(snapshot, &map.nodes[neighbours.clone()])?;
            let of_service = found.service_ports(filter.port, filter.protocol)?;
            for position in found.nodes.iter().map(|own| neighbours.start + own) {
                let declared = &map.nodes[position].pod().ports;
                let targets = of_service
                    .iter()
                    .flat_map(|own| found.targets(own, declared));
                let targets = BTreeSet::from_iter(targets).into_iter();
                let targets =
                    Access::of(targets.map(|own| (own.protocol, own.number..=own.number)));
                listing.of_node(
                    position,
                    if found.service.is_some() {
                        &targets
                    } else {
                        &asked
                    },
                )?;
            }
        }
    }
    for node in &map.nodes {
        *listing.found.sizes.entry(node.key().0.clone()).or_default() += 1;
    }
    Ok(listing.found)
}

impl Filter {
    fn ports(self) -> Access {
        let numbers = self.port.map_or(ALL_PORTS, |port| port..=port);
        // As in can-reach, a port alone is TCP's.
        let protocol = self.protocol.or(self.port.map(|_| Protocol::Tcp));
        let protocols = Protocol::ALL
            .into_iter()
            .filter(|own| protocol.is_none_or(|given| given == *own));
        Access::of(protocols.map(|protocol| (protocol, numbers.clone())))
    }
}

impl<'a> Listing<'a> {
    fn of_node(&mut self, position: usize, asked: &Access) -> Result<()> {
        let map = self.map;
        let node = &map.nodes[position];
        if node.member.plane == DataPlane::Sidecar {
            self.found
                .notes
                .extend(node.member.revision.note(node.area.snapshot));
        }
        let of_note = node.ports_of_note();
        let asked = if *asked == Access::everything() {
            &of_note
        } else {
            asked
        };
        let outside = regions(&[node], Direction::Ingress)
            .into_iter()
            .map(|region| {
                let access = link(End::Address(&region.sample), End::Node(node)).access(asked);
                (region.to_string(), access)
            });
        let sources = map.sources(position);
        let groups = map.crowds.groups(&sources, position);
        let name = self.names[position].clone();
        // Only where the crowds count is each workload in some group.
        let has_all = sources.has_crowds || sources.named.len() == map.nodes.len();
        self.list(
            name,
            End::Node(node),
            &groups,
            has_all,
            outside.collect(),
            asked,
        )
    }

    fn of_address(&mut self, address: End<'_>, asked: &Access) -> Result<()> {
        let everyone = Sources {
            named: (0..self.map.nodes.len()).collect(),
            has_crowds: false,
        };
        let groups = self.map.crowds.groups(&everyone, usize::MAX);
        self.list(
            address.to_string().into(),
            address,
            &groups,
            true,
            Vec::new(),
            asked,
        )
    }

    fn list(
        &mut self,
        destination: Rc<str>,
        end: End<'_>,
        groups: &[Group<'_>],
        has_all: bool,
        outside: Vec<(String, Access)>,
        asked: &Access,
    ) -> Result<()> {
        let access = |node| link(End::Node(node), end).access(asked);
        let inside = Vec::from_iter(
            groups
                .iter()
                .map(|group| Rc::new(access(&self.map.nodes[group.first]))),
        );
        let of_stranger = Rc::new(if has_all {
            access(&self.map.stranger)
        } else {
            Access::default()
        });
        let all = || inside.iter().chain([&of_stranger]);
        let least = all().min_by_key(|own| (own.port_count(), own.allowed()));
        let common =
            least.filter(|least| !least.is_empty() && all().all(|own| own.includes(least)));
        let is_news =
            |own: &Access| !own.is_empty() && common.is_none_or(|common| **common != *own);

        let before = self.found.connections.len();
        let row = |source: Rc<str>, ports: &Rc<Access>| Connection {
            source,
            destination: destination.clone(),
            allowed: ports.allowed(),
            ports: ports.clone(),
            in_cluster_only: false,
        };
        let is_open_outside =
            common.is_some_and(|common| outside.iter().all(|(_, own)| own.includes(common)));
        self.found
            .connections
            .extend(common.map(|common| Connection {
                in_cluster_only: !is_open_outside,
                ..row(EVERYONE.into(), common)
            }));
        let mut callers = Vec::new();
        for (group, access) in groups.iter().zip(&inside).filter(|(_, own)| is_news(own)) {
            callers.extend(group.members().map(|member| (member, access)));
        }
        callers.sort_unstable_by_key(|(member, _)| *member);
        let rows = callers
            .into_iter()
            .map(|(member, access)| row(self.names[member].clone(), access));
        self.found.connections.extend(rows);
        for (name, access) in outside {
            if is_news(&access) || !(access.is_empty() || is_open_outside) {
                self.found
                    .connections
                    .push(row(name.into(), &Rc::new(access)));
            }
        }
        if self.found.connections.len() == before {
            self.found.unreachable.push(destination);
        }
        ensure!(
            self.found.connections.len() <= MAX_CONNECTIONS,
            "there are more than {MAX_CONNECTIONS} connections; ask about one namespace or workload at a time"
        );
        Ok(())
    }
}
