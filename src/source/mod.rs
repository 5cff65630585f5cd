//! The ways to fill a snapshot: from files, by fetching what one answer needs, or by watching.

pub mod dry_run;
pub mod files;
pub mod kinds;
mod live;
mod loader;
pub mod openapi;
#[cfg(test)]
mod tests;

pub use live::LiveSnapshot;
pub use loader::Loader;
