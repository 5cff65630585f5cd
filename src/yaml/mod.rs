//! YAML and JSON as kubectl reads them, with the position of each value.

mod builder;
mod json;
mod scalar;
mod span;

use anyhow::{Result, anyhow};
use serde_json::Value;

pub use span::{Detail, File, Span, Step};

use crate::base::json::drop_nulls;

/// How deeply values may nest.
const MAX_DEPTH: usize = 100;

/// A parsed document, or the offset and cause of its fault.
pub type Parsed = Result<(Value, Span), (usize, String)>;

pub fn documents(text: &str, detail: Detail) -> Vec<Parsed> {
    json::documents(text, detail).unwrap_or_else(|| builder::documents(text, detail))
}

/// Parses YAML or JSON that an object carries as a string.
pub fn parse_embedded(text: &str) -> Result<Value> {
    for document in builder::documents(text, Detail::Objects) {
        let (mut value, _) = document.map_err(|(_, cause)| anyhow!(cause))?;
        if !value.is_null() {
            drop_nulls(&mut value);
            return Ok(value);
        }
    }
    Ok(Value::Null)
}
