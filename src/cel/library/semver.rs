//! Semantic versions.

use ::cel::Value;

use super::{Function, comparer, method, opaque, opaque_types};
use crate::cel::meter::error;

/// Build metadata is dropped, since it takes no part in comparisons.
#[derive(Debug, PartialEq, Eq)]
struct Semver(::semver::Version);

opaque_types!(Semver => "kubernetes.Semver");

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("semver", |args| {
        Some(parse(args)?.map(opaque).ok_or_else(|| error("the string is not a valid semantic version")))
    }),
    ("isSemver", |args| Some(Ok(parse(args)?.is_some().into()))),
    ("major", |args| method(args, |Semver(version)| version.major as i64)),
    ("minor", |args| method(args, |Semver(version)| version.minor as i64)),
    ("patch", |args| method(args, |Semver(version)| version.patch as i64)),
    ("compareTo", |args| comparer(args, |Semver(a), Semver(b)| a.cmp(b) as i64)),
    ("isLessThan", |args| comparer(args, |Semver(a), Semver(b)| a < b)),
    ("isGreaterThan", |args| comparer(args, |Semver(a), Semver(b)| a > b)),
];

/// The outer `None` is "no such overload".
fn parse(args: &[Value]) -> Option<Option<Semver>> {
    let text = match args {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => text.to_string(),
        [Value::String(text), Value::Bool(true)] => normalize(text),
        _ => return None,
    };
    Some(
        text.parse().ok().map(|version| Semver(::semver::Version { build: ::semver::BuildMetadata::EMPTY, ..version })),
    )
}

/// Drops a leading `v` and leading zeros, and fills in a missing minor or patch number.
fn normalize(text: &str) -> String {
    let trim = |part: &str| match part.trim_start_matches('0') {
        rest if part.len() > 1 && !rest.starts_with(|c: char| c.is_ascii_digit()) => format!("0{rest}"),
        _ if part.len() <= 1 => part.to_owned(),
        rest => rest.to_owned(),
    };
    let mut parts: Vec<String> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(trim).collect();
    if !parts.iter().any(|part| part.contains(['+', '-'])) {
        parts.resize(3, "0".into());
    }
    parts.join(".")
}
