//! From a place in a CEL expression to the same place in its file, where YAML may have quoted, folded
//! and indented it.

use std::ops::Range;

use serde_json::Value;

use crate::{cel, finding::Finding, yaml::Step};

/// How far a file may stray from the expression between two of its characters.
const SLACK_BYTES: usize = 400;

/// `field` is the place of the expression's key. `None` for a finding of another sort, or if the
/// expression is not written there.
pub fn in_expression(
    finding: &Finding,
    object: &Value,
    file: &str,
    field: &Range<usize>,
) -> Option<Range<usize>> {
    let source = finding
        .path
        .0
        .iter()
        .fold(object, |parent, step| match step {
            Step::Field(name) => &parent[name.as_str()],
            Step::Index(index) => &parent[index],
        });
    let source = source.as_str()?;
    let (before, rest) = source.split_at(cel::offset_in(source, &finding.message)?);
    let find = |text: &str, from: usize| {
        let near = file.get(from..file.floor_char_boundary(from + SLACK_BYTES + text.len()))?;
        Some(from + near.find(text)?)
    };
    let mut cursor = field.end;
    for c in before.chars().filter(|c| !c.is_whitespace()) {
        cursor = find(c.encode_utf8(&mut [0; 4]), cursor)? + c.len_utf8();
    }
    let token = first_token(rest);
    find(token, cursor).map(|start| start..start + token.len())
}

/// A word, what a string holds, or else one character.
fn first_token(text: &str) -> &str {
    let quoted = ['\'', '"']
        .iter()
        .find_map(|&quote| text.strip_prefix(quote)?.split([quote, '\\', '\n']).next());
    let word = text
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next();
    let token = quoted.or(word).filter(|own| !own.is_empty());
    token.unwrap_or(&text[..text.ceil_char_boundary(1)])
}
