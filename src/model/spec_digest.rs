//! Tells whether a policy was edited, for the kinds whose rules are not kept.

use serde_json::{Value, json};

use crate::base::json::digest;

/// A digest of what a policy's spec says, whatever the order of its lists, its messages and the
/// names of its rules.
pub fn spec_digest(spec: &Value) -> u64 {
    digest_under("", spec)
}

/// Parts are summed, since a sum knows no order. Lists and objects start from different numbers, so
/// that an empty one of each differ.
fn digest_under(parent: &str, value: &Value) -> u64 {
    match value {
        Value::Array(items) => {
            let parts = items
                .iter()
                .map(|item| digest(&digest_under(parent, item).into()));
            parts.fold(1, u64::wrapping_add)
        }
        Value::Object(fields) => {
            let counted = fields
                .iter()
                .filter(|(field, _)| !is_wording(parent, field));
            let parts =
                counted.map(|(field, value)| digest(&json!([field, digest_under(field, value)])));
            parts.fold(2, u64::wrapping_add)
        }
        scalar => digest(scalar),
    }
}

fn is_wording(parent: &str, field: &str) -> bool {
    matches!(field, "message" | "messageExpression") || (parent == "rules" && field == "name")
}
