//! What kubectl and the API server make of a manifest on its way to storage, for when there is no
//! server to ask. Admission policies see the result, not the manifest.
//!
//! In the server's order: [`merge`] with the stored object, [`decode`], the [`plugins`] that every
//! cluster runs, [`prepare`], and [`validate`].

mod decode;
mod defaults;
mod edit;
mod managed;
pub mod merge;
pub mod plugins;
pub mod pods;
mod system;
#[cfg(test)]
mod tests;
mod validation;

use serde_json::Value;

pub use decode::decode;
pub use managed::{conflicts, overwrites};
pub use system::{Role, as_stored, is_from_server, prepare, with_unknowns};
pub use validation::{check_fields, check_network_policy, validate};

use crate::schema::{Definition, Shape};

/// How kubectl writes an object.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Apply,
    ServerSide {
        force: bool,
    },
    /// `create`, or `replace` if it exists.
    Replace,
}

impl Method {
    pub fn field_manager(self, exists: bool) -> &'static str {
        match self {
            Self::Apply => managed::CLIENT_SIDE,
            Self::ServerSide { .. } => managed::KUBECTL,
            Self::Replace if exists => "kubectl-replace",
            Self::Replace => "kubectl-create",
        }
    }
}

/// What is known of a kind's fields.
#[derive(Clone, Copy)]
pub enum Typing<'a> {
    BuiltIn(Shape<'static>),
    Custom(Definition<'a>),
    Unknown,
}

impl<'a> Typing<'a> {
    pub fn of(object: &Value, definition: Option<Definition<'a>>) -> Self {
        let built_in = shape_of(object).map(Self::BuiltIn);
        built_in
            .or(definition.map(Self::Custom))
            .unwrap_or(Self::Unknown)
    }
}

fn shape_of(object: &Value) -> Option<Shape<'static>> {
    Shape::built_in(object["apiVersion"].as_str()?, object["kind"].as_str()?)
}
