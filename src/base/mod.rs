//! What every layer shares. Nothing here knows of any policy.

mod key;
pub mod rate;
pub mod text;

pub use key::*;
