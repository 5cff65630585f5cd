//! Regular expressions, and the string functions whose result can be far larger than their input.

use std::{cell::LazyCell, collections::BTreeSet};

use ::cel::{
    ExecutionError, ResolveResult,
    Value::{self, Int, List, String as Text},
};
use regex::{Regex, RegexBuilder};

use super::{Called, Function};
use crate::{
    base::text::join,
    cel::meter::{METER, charge, error, give_up},
};

const MAX_PATTERN_PROGRAM: usize = 1 << 20;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("@matches", |args| search(args, is_match)),
    ("find", |args| search(args, first_match)),
    ("findAll", find_all),
    ("@replace", replace),
    ("@join", join_strings),
    ("@formatArguments", format_arguments),
];

fn is_match(pattern: &Regex, text: &str) -> ResolveResult {
    Ok(pattern.is_match(text).into())
}

fn first_match(pattern: &Regex, text: &str) -> ResolveResult {
    Ok(pattern.find(text).map_or("", |found| found.as_str()).into())
}

fn find_all(args: &[Value]) -> Called {
    let (args, most) = with_limit(args, 2)?;
    search(args, |pattern, text| {
        let mut matches = Vec::new();
        for found in pattern.find_iter(text).take(most) {
            // Each match may have searched all the rest of the text, so each pays for the whole of
            // it.
            charge(1, 8 * text.len() as u64)?;
            matches.push(found.as_str());
        }
        Ok(matches.into())
    })
}

fn replace(args: &[Value]) -> Called {
    let ([Text(text), Text(old), Text(new)], most) = with_limit(args, 3)? else {
        return None;
    };
    let growth = text.matches(old.as_str()).take(most).count() as u64 * new.len() as u64;
    Some(charge(0, growth).map(|()| text.replacen(old.as_str(), new, most).into()))
}

fn join_strings(args: &[Value]) -> Called {
    let (items, separator) = match args {
        [List(items)] => (items, ""),
        [List(items), Text(separator)] => (items, separator.as_str()),
        _ => return None,
    };
    let mut texts = Vec::with_capacity(items.len());
    for item in items.iter() {
        let Text(text) = item else { return None };
        texts.push(text.as_str());
    }
    let growth = texts.len() as u64 * separator.len() as u64;
    Some(charge(0, growth).map(|()| texts.join(separator).into()))
}

/// Kubernetes' `format` quotes the strings inside a list or map, and the crate's does not. So those
/// arguments are turned into text before the crate sees them.
fn format_arguments(args: &[Value]) -> Called {
    let [List(items)] = args else { return None };
    let formatted: Result<Vec<_>, _> = items.iter().map(format_argument).collect();
    Some(formatted.map(Value::from))
}

fn format_argument(argument: &Value) -> ResolveResult {
    match argument {
        List(_) | Value::Map(_) => quoted(argument)
            .map(Value::from)
            .ok_or_else(|| give_up("format() of this list or map")),
        _ => Ok(argument.clone()),
    }
}

/// Splits off an optional last argument that limits a count; a negative one is no limit.
fn with_limit(args: &[Value], required: usize) -> Option<(&[Value], usize)> {
    match args.split_at_checked(required)? {
        (args, []) => Some((args, usize::MAX)),
        (args, [Int(most)]) => Some((args, usize::try_from(*most).unwrap_or(usize::MAX))),
        _ => None,
    }
}

fn quoted(value: &Value) -> Option<String> {
    Some(match value {
        Text(text) => format!("{text:?}"),
        Int(number) => number.to_string(),
        Value::UInt(number) => number.to_string(),
        Value::Float(number) => format!("{number:.6}"),
        Value::Bool(flag) => flag.to_string(),
        Value::Null => "null".into(),
        List(items) => {
            let items: Vec<String> = items.iter().map(quoted).collect::<Option<_>>()?;
            format!("[{}]", items.join(", "))
        }
        Value::Map(map) => {
            let entries = map
                .map
                .iter()
                .map(|(key, item)| Some((quoted(&key.into())?, quoted(item)?)));
            let mut entries = entries.collect::<Option<Vec<_>>>()?;
            entries.sort();
            format!(
                "{{{}}}",
                join(
                    entries.iter().map(|(key, item)| format!("{key}:{item}")),
                    ", "
                )
            )
        }
        _ => return None,
    })
}

fn search(args: &[Value], find: impl Fn(&Regex, &str) -> ResolveResult) -> Called {
    let [Text(text), Text(pattern)] = args else {
        return None;
    };
    let steps = (text.len() as u64 + 1) * (pattern.len() as u64 + 1);
    Some(
        charge(steps / 40, steps)
            .and_then(|()| compile(as_in_go(pattern, text)))
            .and_then(|pattern| find(&pattern, text)),
    )
}

fn compile(pattern: String) -> Result<Regex, ExecutionError> {
    if let Some(known) = METER.with_borrow(|meter| meter.patterns.get(&pattern).cloned()) {
        return Ok(known);
    }
    charge(0, MAX_PATTERN_PROGRAM as u64)?;
    // The two dialects differ at the edges, so a pattern that we refuse is not known to be wrong.
    let built = RegexBuilder::new(&pattern)
        .size_limit(MAX_PATTERN_PROGRAM)
        .build();
    let regex = built.map_err(|cause| match cause {
        regex::Error::Syntax(text) if text.contains("unclosed") || text.contains("look-around") => {
            error("invalid regular expression")
        }
        _ => give_up("the regular expression is too large, or in a dialect that we lack"),
    })?;
    METER.with_borrow_mut(|meter| meter.patterns.insert(pattern, regex.clone()));
    Ok(regex)
}

/// In Go the Perl classes are ASCII, and an escaped `<` or `>` is just that character.
///
/// Go keeps a Unicode class once, where we compile it anew for each repetition. So that it stays
/// small, it is narrowed to what can occur in this text.
fn as_in_go(pattern: &str, text: &str) -> String {
    let alphabet = LazyCell::new(|| blocks_of(text));
    let mut translated = String::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            translated.push(c);
            continue;
        }
        match chars.next() {
            Some('d') => translated.push_str("[0-9]"),
            Some('D') => translated.push_str("[^0-9]"),
            Some('w') => translated.push_str("[0-9A-Za-z_]"),
            Some('W') => translated.push_str("[^0-9A-Za-z_]"),
            Some('s') => translated.push_str(r"[\t\n\f\r ]"),
            Some('S') => translated.push_str(r"[^\t\n\f\r ]"),
            Some('b') => translated.push_str(r"(?-u:\b)"),
            Some(sign @ ('p' | 'P')) => {
                let rest = chars.as_str();
                let length = match rest.chars().next() {
                    Some('{') => rest.find('}').map_or(rest.len(), |close| close + 1),
                    letter => letter.map_or(0, char::len_utf8),
                };
                let (name, rest) = rest.split_at(length);
                translated += &format!(r"[\{sign}{name}&&{}]", *alphabet);
                chars = rest.chars();
            }
            Some(angle @ ('<' | '>')) => translated.push(angle),
            Some(other) => translated.extend(['\\', other]),
            None => translated.push('\\'),
        }
    }
    translated
}

/// A class of the blocks of 128 characters that the text uses. Most texts give the same one.
fn blocks_of(text: &str) -> String {
    let used = text.chars().map(|c| u32::from(c) & !0x7f);
    let starts: BTreeSet<u32> = used.chain([0]).collect();
    let ranges = starts
        .iter()
        .map(|start| format!(r"\x{{{start:x}}}-\x{{{:x}}}", start | 0x7f));
    format!("[{}]", join(ranges, ""))
}
