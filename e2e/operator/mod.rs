//! Watching and publishing.

mod cost;
mod crds;
mod repairs;
mod sources;
mod statuses;
