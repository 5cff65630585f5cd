//! JSON documents, one after another.

use std::collections::BTreeMap;

use serde_json::{Deserializer, Value, value::RawValue};

use crate::{
    base::Name,
    yaml::{Detail, Parsed, Span, Step},
};

/// `None` if the text is not JSON. It may then be YAML in flow style, whose parser also names
/// faults well.
pub fn documents(text: &str, detail: Detail) -> Option<Vec<Parsed>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let raw: Vec<&RawValue> = Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<_, _>>()
        .ok()?;
    Some(
        raw.into_iter()
            .map(|raw| document(text, raw, detail))
            .collect(),
    )
}

fn document(text: &str, raw: &RawValue, detail: Detail) -> Parsed {
    match serde_json::from_str::<Value>(raw.get()) {
        Ok(value) => Ok((value, span(text, raw, detail, 0))),
        Err(error) => {
            let cause = format!("the JSON is nested too deeply, or holds a bad number: {error}");
            Err((offset(text, raw), cause))
        }
    }
}

/// A raw value borrows from the text, so its address gives its position.
fn offset(text: &str, raw: &RawValue) -> usize {
    raw.get().as_ptr().addr() - text.as_ptr().addr()
}

fn span(text: &str, raw: &RawValue, detail: Detail, depth: usize) -> Span {
    let json = raw.get();
    let start = offset(text, raw);
    let child = |step: Step, raw: &RawValue| (step, span(text, raw, detail, depth + 1));
    let children = match json.as_bytes()[0] {
        b'{' | b'[' if !detail.reaches(depth) => Vec::new(),
        b'{' => {
            let fields: BTreeMap<Name, &RawValue> = serde_json::from_str(json).unwrap_or_default();
            fields
                .into_iter()
                .map(|(name, raw)| child(Step::Field(name), raw))
                .collect()
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items
                .into_iter()
                .enumerate()
                .map(|(index, raw)| child(Step::Index(index), raw))
                .collect()
        }
        _ => return Span::at(start..start + json.len()),
    };
    Span {
        range: start..start + 1,
        children,
    }
}
