//! Watching and publishing.

mod crds;
mod repairs;
mod sources;
mod statuses;
