//! NetworkPolicy: which pods are isolated, and what each admits.
//!
//! <https://kubernetes.io/docs/concepts/services-networking/network-policies/>

pub mod foreign;
mod gate;
mod isolation;
mod near_miss;
#[cfg(test)]
mod tests;

pub use gate::{Gate, Gates, Opening, Other, RuleOf, Verdict, selects_peer};
pub use isolation::{doubts, isolation};

use crate::{
    model::network::{GROUP, NetworkPolicy},
    snapshot::{Input, Inputs, Kind, NAMESPACES, Place, Table},
};

pub static NETWORK_POLICIES: Table<NetworkPolicy> =
    Table::namespaced(GROUP, "NetworkPolicy", "networkpolicies");

pub fn kinds() -> impl Iterator<Item = Kind> {
    let foreign = foreign::POLICIES.iter().map(Table::kind);
    [NETWORK_POLICIES.kind()].into_iter().chain(foreign)
}

pub fn inputs() -> Inputs {
    Inputs::from([Input::new(Place::Own, kinds().chain([NAMESPACES.kind()]))])
}
