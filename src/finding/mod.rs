//! What is wrong with an object, and where in it.

mod node;
mod rule;

pub use node::{Node, show_path};
pub use rule::Rule;
