//! The ways to fill a snapshot.

mod files;
mod live;
pub mod openapi;

pub use live::LiveSnapshot;
