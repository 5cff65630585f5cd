//! Whether one end can reach another, and who can reach a workload.

mod endpoint;
mod layers;
mod question;
mod sources;
#[cfg(test)]
mod tests;

pub use endpoint::Endpoint;
pub use layers::{Layer, Layers};
pub use question::{Answer, Question, Route, can_reach};
pub use sources::{Destinations, Filter, who_can_reach};

pub use crate::reach::listing::{Connection, Connections, EVERYONE};
