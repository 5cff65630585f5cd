//! Lists the callers of one destination after another.

use std::{collections::BTreeSet, rc::Rc};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{Access, End, Group, Map, Sources, link, regions};
use crate::{
    base::{Name, Truth},
    crd::effective_policy::DataPlane,
    model::network::Direction,
};

/// Where many workloads are open to many, but not to all, the answer itself is too large.
const MAX_CONNECTIONS: usize = 1_000_000;

pub const EVERYONE: &str = "*";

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

pub struct Listing<'a> {
    map: &'a Map<'a>,
    names: Vec<Rc<str>>,
    pub found: Connections,
}

impl<'a> Listing<'a> {
    pub fn new(map: &'a Map<'a>) -> Self {
        let names = map.nodes.iter().map(|node| node.pod().full_name().into());
        Self {
            names: names.collect(),
            map,
            found: Connections::default(),
        }
    }

    pub fn of_node(&mut self, position: usize, asked: &Access) -> Result<()> {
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

    pub fn of_address(&mut self, address: End<'_>, asked: &Access) -> Result<()> {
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
