//! Regular expressions, and the string functions whose result can be far larger than their input.

use ::cel::{
    ExecutionError, ResolveResult,
    Value::{self, Int, List, String as Text},
};
use regex::{Regex, RegexBuilder};

use super::{Called, Function, patterns};
use crate::cel::meter::{METER, charge, error, give_up};

const MAX_PATTERN_PROGRAM: usize = 1 << 20;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("@matches", |args| search(args, is_match)),
    ("find", |args| search(args, first_match)),
    ("findAll", find_all),
    ("@replace", replace),
    ("@join", join_strings),
    ("@indexOf", |args| {
        position(args, |text, part, start| {
            Some(start + text[start..].find(part)?)
        })
    }),
    ("@lastIndexOf", |args| {
        position(args, |text, part, start| {
            text[..text.floor_char_boundary(start + part.len())].rfind(part)
        })
    }),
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

/// A search from an offset. `find` counts in bytes, and CEL in characters.
fn position(args: &[Value], find: fn(&str, &str, usize) -> Option<usize>) -> Called {
    let [Text(text), Text(part), Int(offset)] = args else {
        return None;
    };
    if part.is_empty() {
        return Some(Ok(Int(*offset)));
    }
    let Ok(offset) = usize::try_from(*offset) else {
        return Some(Err(error("index out of range")));
    };
    let found = text
        .char_indices()
        .nth(offset)
        .and_then(|(start, _)| find(text, part, start));
    Some(Ok(Int(
        found.map_or(-1, |at| text[..at].chars().count() as i64)
    )))
}

/// Splits off an optional last argument that limits a count; a negative one is no limit.
fn with_limit(args: &[Value], required: usize) -> Option<(&[Value], usize)> {
    match args.split_at_checked(required)? {
        (args, []) => Some((args, usize::MAX)),
        (args, [Int(most)]) => Some((args, usize::try_from(*most).unwrap_or(usize::MAX))),
        _ => None,
    }
}

fn search(args: &[Value], find: impl Fn(&Regex, &str) -> ResolveResult) -> Called {
    let [Text(text), Text(pattern)] = args else {
        return None;
    };
    let steps = (text.len() as u64 + 1) * (pattern.len() as u64 + 1);
    Some(
        charge(steps / 40, steps)
            .and_then(|()| {
                patterns::translate(pattern, text)
                    .map_err(|why| error(format!("error parsing regexp: {why}")))
            })
            .and_then(compile)
            .and_then(|pattern| find(&pattern, text)),
    )
}

fn compile(pattern: String) -> Result<Regex, ExecutionError> {
    if let Some(known) = METER.with_borrow(|meter| meter.patterns.get(&pattern).cloned()) {
        return Ok(known);
    }
    charge(0, MAX_PATTERN_PROGRAM as u64)?;
    let built = RegexBuilder::new(&pattern)
        .size_limit(MAX_PATTERN_PROGRAM)
        .build();
    let regex = built.map_err(|_| {
        give_up("the regular expression is too large, or in a dialect that we lack")
    })?;
    METER.with_borrow_mut(|meter| meter.patterns.insert(pattern, regex.clone()));
    Ok(regex)
}
