//! Every caller of some destinations.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Endpoint;
use crate::{
    base::Name,
    model::{network::ALL_PORTS, port::Protocol},
    reach::{
        Access, End, Map, Selectors,
        listing::{Connections, Listing},
    },
    snapshot::Snapshot,
};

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

/// Narrows the answer to some of a destination's ports.
#[derive(Clone, Copy, Default)]
pub struct Filter {
    pub port: Option<u16>,
    pub protocol: Option<Protocol>,
}

pub fn who_can_reach(
    snapshot: &Snapshot,
    destinations: &Destinations,
    filter: Filter,
) -> Result<Connections> {
    let map = Map::new(snapshot, &Selectors::of(&[snapshot]));
    let mut listing = Listing::new(&map);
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
