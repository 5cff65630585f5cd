//! NetworkPolicy, with the API server's defaults, and the policies of other network engines.

mod block;
mod foreign;
mod written;

use std::{fmt, ops::RangeInclusive};

pub use block::Block;
pub use foreign::ForeignPolicy;

use super::{
    port::{Port, Protocol},
    workload::ContainerPort,
};
use crate::base::{Key, Name, Selector, text::join};

pub const GROUP: &str = "networking.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Ingress,
    Egress,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    /// The field of a policy that holds its rules.
    pub fn field(self) -> &'static str {
        match self {
            Self::Ingress => "ingress",
            Self::Egress => "egress",
        }
    }

    /// The field of a rule that holds its peers.
    pub fn preposition(self) -> &'static str {
        match self {
            Self::Ingress => "from",
            Self::Egress => "to",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct NetworkPolicy {
    pub key: Key,
    pub pods: Selector,
    /// By [`Direction`]: `None` for one that it does not isolate.
    rules: [Option<Vec<Rule>>; 2],
    /// It has rules for this direction, which `policyTypes` leaves out.
    pub ignored: Option<Direction>,
    /// It has only egress rules, and its author named no `policyTypes`.
    pub shuts_ingress_by_default: bool,
}

impl NetworkPolicy {
    /// `None` if it does not isolate its pods in this direction.
    pub fn rules(&self, direction: Direction) -> Option<&[Rule]> {
        self.rules[direction as usize].as_deref()
    }
}

/// An empty list stands for any.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub peers: Vec<Peer>,
    pub ports: Vec<Ports>,
}

#[derive(Debug, PartialEq)]
pub enum Peer {
    Pods {
        /// `None` for the policy's own.
        namespaces: Option<Selector>,
        pods: Selector,
    },
    Block(Block),
}

#[derive(Debug, PartialEq)]
pub enum Ports {
    Range(Protocol, RangeInclusive<u16>),
    /// A container port of the destination.
    Named(Protocol, Name),
}

pub const ALL_PORTS: RangeInclusive<u16> = 1..=u16::MAX;

impl Rule {
    /// `declared` are the destination's ports.
    pub fn has_port(&self, port: Port, declared: &[ContainerPort]) -> bool {
        let has = |ports: &Ports| {
            let range = ports.resolve(declared);
            range.is_some_and(|(protocol, range)| {
                protocol == port.protocol && range.contains(&port.number)
            })
        };
        self.ports.is_empty() || self.ports.iter().any(has)
    }

    pub fn allows_everything(&self) -> bool {
        self.peers.is_empty() && self.ports.is_empty()
    }

    pub fn show_peers(&self) -> String {
        if self.peers.is_empty() {
            "anywhere".into()
        } else {
            join(&self.peers, " or ")
        }
    }

    pub fn show_ports(&self) -> String {
        if self.ports.is_empty() {
            "any port".into()
        } else {
            join(&self.ports, ", ")
        }
    }

    /// Such as `from pods app=web on 8080/TCP`.
    pub fn show(&self, direction: Direction) -> String {
        let preposition = direction.preposition();
        format!(
            "{preposition} {} on {}",
            self.show_peers(),
            self.show_ports()
        )
    }
}

impl Ports {
    /// `None` for a name that the destination does not declare.
    pub fn resolve(&self, declared: &[ContainerPort]) -> Option<(Protocol, RangeInclusive<u16>)> {
        match self {
            Self::Range(protocol, range) => Some((*protocol, range.clone())),
            Self::Named(protocol, name) => {
                let mut named = declared.iter().filter(|own| own.name == *name);
                let number = named
                    .find(|own| own.port.protocol == *protocol)?
                    .port
                    .number;
                Some((*protocol, number..=number))
            }
        }
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(protocol, name) => write!(f, "{name}/{protocol}"),
            Self::Range(protocol, range) if *range == ALL_PORTS => write!(f, "any {protocol} port"),
            Self::Range(protocol, range) if range.start() == range.end() => {
                write!(f, "{}/{protocol}", range.start())
            }
            Self::Range(protocol, range) => {
                write!(f, "{}-{}/{protocol}", range.start(), range.end())
            }
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (namespaces, pods) = match self {
            Self::Block(block) => return block.fmt(f),
            Self::Pods { namespaces, pods } => (namespaces, pods),
        };
        if pods.selects_all() {
            f.write_str("any pod")?;
        } else {
            write!(f, "pods {pods}")?;
        }
        match namespaces {
            None if pods.selects_all() => f.write_str(" of its namespace"),
            None => Ok(()),
            Some(all) if all.selects_all() => f.write_str(" of any namespace"),
            Some(namespaces) => write!(f, " of namespaces {namespaces}"),
        }
    }
}
