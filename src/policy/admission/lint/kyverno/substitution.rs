//! The syntax of `{{ }}` variables, and of the JMESPath inside them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::base::text::clip;

const MAX_NESTING: usize = 16;
const MAX_JMESPATH_BYTES: usize = 16 * 1024;

/// What an inner variable becomes for the one around it: valid as a name, and as JSON.
pub const INNER_VARIABLE: &str = "null";

/// A variable with no other inside it. The first group is the backslash that escapes it.
static INNERMOST: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(\\?)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}").ok());

pub fn has_variable(text: &str) -> bool {
    text.contains("{{")
}

/// The text inside each variable that is not escaped, the inner ones first.
pub fn variables_in(text: &str) -> Vec<String> {
    let mut variables = Vec::new();
    substitute(text, INNER_VARIABLE, |variable| {
        variables.push(variable.to_owned())
    });
    variables
}

/// The text with `blank` in the place of each variable, escaped or not.
pub fn blank_variables(text: &str, blank: &str) -> String {
    substitute(text, blank, |_| {})
}

/// Replaces variables from the inside out, and visits those that are not escaped.
fn substitute(text: &str, blank: &str, mut visit: impl FnMut(&str)) -> String {
    let mut text = text.to_owned();
    let Some(innermost) = INNERMOST.as_ref() else {
        return text;
    };
    for _ in 0..MAX_NESTING {
        if !has_variable(&text) {
            break;
        }
        let replaced = innermost.replace_all(&text, |captures: &Captures<'_>| {
            let is_escaped = !captures[1].is_empty();
            if !is_escaped {
                visit(captures[2].trim_start_matches('-').trim());
            }
            blank
        });
        text = replaced.into_owned();
    }
    text
}

pub fn parse_jmespath(text: &str) -> Result<(), String> {
    if text.len() > MAX_JMESPATH_BYTES {
        return Err("it is longer than the limit of 16 KiB".into());
    }
    // The parser recurses once for each bracket, and any byte may be one.
    let stack = (1 << 20) + text.len() * (8 << 10);
    stacker::maybe_grow(stack, stack, || match jmespath::parse(text) {
        Ok(_) => Ok(()),
        Err(error) => Err(clip(&error.reason.to_string(), 120)),
    })
}
