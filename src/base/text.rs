//! Keeps text from users' objects inert and bounded wherever we write it.

use std::fmt::Display;

/// Whether a terminal or an editor would act on the character instead of showing it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control and direction characters, newlines included.
pub fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Escapes, in JSON text, the active characters that JSON itself leaves as they are.
pub fn escape_json_controls(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        // The API server reads an apply patch as YAML, which refuses the last two as well.
        if c != '\n' && (is_active(c) || matches!(c, '\u{fffe}' | '\u{ffff}')) {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A short digest that is the same on every machine, for names that must be unique and stable.
pub fn short_digest(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    join(
        digest.as_ref()[..4]
            .iter()
            .map(|byte| format!("{byte:02x}")),
        "",
    )
}

/// Cuts the text to at most `limit` bytes, marking the cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!(
        "{}...",
        &text[..text.floor_char_boundary(limit.saturating_sub(3))]
    )
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// Lists the first `shown` items and counts the rest.
pub fn some_of(
    items: impl IntoIterator<Item = impl Display>,
    shown: usize,
    separator: &str,
) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(shown), separator);
    match items.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}

/// `1 check`, `2 checks`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = clip(word, 64).to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|known| (strsim::osa_distance(&word, &known.to_lowercase()), known));
    let (distance, nearest) = scored.min()?;
    (distance <= 2).then_some(nearest)
}

/// `; did you mean pods?`, or nothing if no candidate is near.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates)
        .map(|guess| format!("; did you mean {guess}?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_spelled_out() {
        assert_eq!(
            escape_controls("a\x1b[2J\n\u{9b}\u{202e}é"),
            "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é"
        );
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("ééééé", 8), "éé...");
        assert_eq!(clip("short", 8), "short");
    }
}
