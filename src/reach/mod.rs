//! Connections through every layer: the caller's egress, the destination's ingress, mTLS and
//! authorization.
//!
//! A [`Node`] is a workload with all the policies on it. A [`Link`] joins two ends, and is the only
//! place where a connection is judged. A [`Map`] has every node, and picks the links worth judging.

mod access;
mod addresses;
mod findings;
mod link;
pub mod listing;
mod map;
mod node;
pub mod running;
mod selectors;
mod ways;

pub use access::{Access, Span};
pub use addresses::regions;
pub use findings::FINDER;
pub use link::{Asking, End, Link, Outcome};
pub use map::{Crowds, Group, Map, Sources, link};
pub use node::{Area, Node};
pub use selectors::Selectors;

use crate::{
    policy::{
        mesh::{self, DESTINATION_RULES},
        network,
        workloads::{self, SERVICES},
    },
    snapshot::{Input, Inputs, Place},
};

/// What the nodes of a namespace are made from.
pub fn inputs() -> Inputs {
    let own = [
        workloads::input(Place::Own),
        Input::new(Place::Own, [SERVICES.kind()]),
    ];
    policy_inputs().and(own)
}

fn policy_inputs() -> Inputs {
    network::inputs()
        .and(mesh::mtls_inputs())
        .and(mesh::attached::policy_inputs())
}

/// The same, with what only the commands read: the running pods, which show addresses and real
/// sidecars, and DestinationRules.
pub fn command_inputs() -> Inputs {
    inputs()
        .and(client_tls_inputs())
        .and([Input::new(Place::Own, [running::PODS.kind()])])
}

fn client_tls_inputs() -> Inputs {
    let places = [Place::Own, Place::Root(mesh::root_namespace)];
    Inputs::from(places.map(|place| Input::new(place, [DESTINATION_RULES.kind()])))
}
