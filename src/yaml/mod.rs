//! YAML and JSON as kubectl reads them, with the position of each value.

mod budget;
mod builder;
mod json;
mod scalar;
mod span;

use anyhow::{Result, anyhow};
use serde_json::Value;

pub use budget::{ALLOWANCE, Budget};
pub use span::{Detail, File, Span, Step};

use crate::base::json::drop_nulls;

/// How deeply values may nest.
const MAX_DEPTH: usize = 100;

/// For the text that an object carries, which anybody may have stored.
const MAX_EMBEDDED_BYTES: usize = 16 << 20;

/// The offset of a fault in the file, and its cause.
type Fault = (usize, String);

pub type Parsed = Result<(Value, Span), Fault>;

pub fn documents(text: &str, detail: Detail, budget: &mut Budget) -> Vec<Parsed> {
    json::documents(text, detail, budget)
        .unwrap_or_else(|| builder::documents(text, detail, budget))
}

/// Parses YAML or JSON that an object carries as a string.
pub fn parse_embedded(text: &str) -> Result<Value> {
    parse_first(text, Budget::fixed(MAX_EMBEDDED_BYTES))
}

/// The first document that holds anything.
pub fn parse_first(text: &str, mut budget: Budget) -> Result<Value> {
    for document in builder::documents(text, Detail::Objects, &mut budget) {
        let (mut value, _) = document.map_err(|(_, cause)| anyhow!(cause))?;
        if !value.is_null() {
            drop_nulls(&mut value);
            return Ok(value);
        }
    }
    Ok(Value::Null)
}
