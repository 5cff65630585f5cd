//! Semantic versions.

use ::cel::Value;

use super::{Called, Function, comparer, method, opaque, opaque_types};
use crate::cel::meter::error;

/// Build metadata is dropped, since it takes no part in comparisons.
#[derive(Debug, PartialEq, Eq)]
struct Semver(::semver::Version);

opaque_types!(Semver => "kubernetes.Semver");

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("semver", semver),
    ("isSemver", is_semver),
    ("major", |args| {
        method(args, |Semver(version)| version.major as i64)
    }),
    ("minor", |args| {
        method(args, |Semver(version)| version.minor as i64)
    }),
    ("patch", |args| {
        method(args, |Semver(version)| version.patch as i64)
    }),
    ("compareTo", |args| {
        comparer(args, |Semver(a), Semver(b)| a.cmp(b) as i64)
    }),
    ("isLessThan", |args| {
        comparer(args, |Semver(a), Semver(b)| a < b)
    }),
    ("isGreaterThan", |args| {
        comparer(args, |Semver(a), Semver(b)| a > b)
    }),
];

/// `semver(text)`, or `semver(text, normalize)`.
fn semver(args: &[Value]) -> Called {
    let version = parse(&text_to_parse(args)?);
    Some(
        version
            .map(opaque)
            .ok_or_else(|| error("the string is not a valid semantic version")),
    )
}

fn is_semver(args: &[Value]) -> Called {
    Some(Ok(parse(&text_to_parse(args)?).is_some().into()))
}

fn text_to_parse(args: &[Value]) -> Option<String> {
    match args {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => Some(text.to_string()),
        [Value::String(text), Value::Bool(true)] => Some(normalize(text)),
        _ => None,
    }
}

fn parse(text: &str) -> Option<Semver> {
    let mut version: ::semver::Version = text.parse().ok()?;
    version.build = ::semver::BuildMetadata::EMPTY;
    Some(Semver(version))
}

/// Drops a leading `v` and leading zeros, and fills in a missing minor or patch number.
fn normalize(text: &str) -> String {
    let mut parts: Vec<String> = text
        .strip_prefix('v')
        .unwrap_or(text)
        .splitn(3, '.')
        .map(without_leading_zeros)
        .collect();
    if !parts.iter().any(|part| part.contains(['+', '-'])) {
        parts.resize(3, "0".into());
    }
    parts.join(".")
}

/// `007` gives `7`, and `00-rc` gives `0-rc`.
fn without_leading_zeros(part: &str) -> String {
    if part.len() <= 1 {
        return part.to_owned();
    }
    let rest = part.trim_start_matches('0');
    if rest.starts_with(|c: char| c.is_ascii_digit()) {
        rest.to_owned()
    } else {
        format!("0{rest}")
    }
}
