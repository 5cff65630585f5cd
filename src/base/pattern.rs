//! Regular expressions that are written in our own source.

use regex::Regex;

/// Never for a user's text, which is why it must be static.
pub fn pattern(text: &'static str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}
