//! Argo CD's globs. A star crosses slashes and dots.

use globset::{GlobBuilder, GlobSet};
use regex::{Regex, RegexBuilder};
use wildmatch::WildMatch;

use crate::base::Name;

/// Whoever may write an AppProject chooses these, and they are kept compiled.
const MAX_BYTES: usize = 512;
const MAX_COMPILED_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub struct Pattern {
    pub text: Name,
    /// `None` if it is malformed.
    matcher: Option<Matcher>,
}

#[derive(Debug)]
enum Matcher {
    /// Nearly all are such, and take far less memory so.
    Wildcards(WildMatch),
    Glob(GlobSet),
    Regex(Regex),
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Pattern {
    pub fn glob(text: &str) -> Self {
        Self::new(text, || {
            if !text.contains(['[', '{', '\\']) {
                return Some(Matcher::Wildcards(WildMatch::new(text)));
            }
            let glob = GlobBuilder::new(text).empty_alternates(true).build().ok()?;
            GlobSet::builder().add(glob).build().ok().map(Matcher::Glob)
        })
    }

    /// Between slashes it is a regular expression.
    pub fn of_namespaces(text: &str) -> Self {
        match text.strip_prefix('/').and_then(|own| own.strip_suffix('/')) {
            Some(regex) => Self::new(text, || {
                let regex = RegexBuilder::new(regex)
                    .size_limit(MAX_COMPILED_BYTES)
                    .build();
                regex.ok().map(Matcher::Regex)
            }),
            None => Self::glob(text),
        }
    }

    fn new(text: &str, compile: impl FnOnce() -> Option<Matcher>) -> Self {
        Self {
            text: text.into(),
            matcher: (text.len() <= MAX_BYTES).then(compile).flatten(),
        }
    }

    pub fn is_malformed(&self) -> bool {
        self.matcher.is_none()
    }

    /// Whether it matches only its own text.
    pub fn is_literal(&self) -> bool {
        !self.text.contains(['*', '?', '[', '{', '\\', '/'])
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.matcher {
            Some(Matcher::Wildcards(wildcards)) => wildcards.matches(name),
            Some(Matcher::Glob(glob)) => glob.is_match(name),
            Some(Matcher::Regex(regex)) => regex.is_match(name),
            None => false,
        }
    }
}
