//! JSON documents, one after another.

use std::collections::BTreeMap;

use serde_json::{Deserializer, Value, value::RawValue};

use crate::{
    base::Name,
    yaml::{
        Budget, Detail, Parsed, Span, Step,
        budget::{MAPPING_BYTES, VALUE_BYTES},
    },
};

/// `None` if the text is not JSON. It may then be YAML in flow style, whose parser also names
/// faults well.
pub fn documents(text: &str, detail: Detail, budget: &mut Budget) -> Option<Vec<Parsed>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let raw: Vec<&RawValue> = Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<_, _>>()
        .ok()?;
    Some(
        raw.into_iter()
            .map(|raw| document(text, raw, detail, budget))
            .collect(),
    )
}

fn document(text: &str, raw: &RawValue, detail: Detail, budget: &mut Budget) -> Parsed {
    budget.add_share_of(raw.get());
    budget.spend(weight(raw.get()), offset(text, raw))?;
    match serde_json::from_str::<Value>(raw.get()) {
        Ok(value) => Ok((value, span(text, raw, detail, 0))),
        Err(error) => {
            let cause = format!("the JSON is nested too deeply, or holds a bad number: {error}");
            Err((offset(text, raw), cause))
        }
    }
}

/// What sound JSON will take once it is parsed, told from its punctuation.
fn weight(json: &str) -> usize {
    let mut weight = json.len();
    let mut is_in_string = false;
    let mut bytes = json.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' if bytes.peek() != Some(&b'}') => weight += MAPPING_BYTES + VALUE_BYTES,
            b'[' | b',' | b':' => weight += VALUE_BYTES,
            _ => {}
        }
    }
    weight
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
        children,
        ..Span::at(start..start + 1)
    }
}
