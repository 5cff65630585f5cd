//! Regular expressions, and the string functions whose result can be far larger than their input.

use std::sync::Arc;

use ::cel::{
    ExecutionError,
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
    ("@matches", |args| search(args, |pattern, text| Ok(pattern.is_match(text).into()))),
    ("find", |args| search(args, |pattern, text| Ok(pattern.find(text).map_or("", |found| found.as_str()).into()))),
    ("findAll", |args| {
        let (args, most) = with_limit(args, 2)?;
        search(args, |pattern, text| {
            // Each match may have searched all the rest of the text.
            let charged = pattern
                .find_iter(text)
                .take(most)
                .map(|found| charge(0, 1, 8 * text.len() as u64).map(|()| found.as_str()));
            charged.collect::<Result<Vec<_>, _>>().map(Value::from)
        })
    }),
    ("@replace", |args| {
        let ([Text(text), Text(old), Text(new)], most) = with_limit(args, 3)? else { return None };
        let growth = text.matches(old.as_str()).take(most).count() as u64 * new.len() as u64;
        Some(charge(0, 0, growth).map(|()| text.replacen(old.as_str(), new, most).into()))
    }),
    ("@join", |args| {
        let (items, separator) = match args {
            [List(items)] => (items, ""),
            [List(items), Text(separator)] => (items, separator.as_str()),
            _ => return None,
        };
        let texts = items.iter().map(|item| if let Text(text) = item { Some(text.as_str()) } else { None });
        let texts: Vec<&str> = texts.collect::<Option<_>>()?;
        Some(charge(0, 0, texts.len() as u64 * separator.len() as u64).map(|()| texts.join(separator).into()))
    }),
    // Kubernetes' version of `format` quotes the strings inside a list or map; the crate's does not.
    ("@formatArguments", |args| {
        let [List(items)] = args else { return None };
        let shown = |item: &Value| match item {
            List(_) | Value::Map(_) => {
                quoted(item).map(Value::from).ok_or_else(|| give_up("format() of this list or map"))
            }
            _ => Ok(item.clone()),
        };
        Some(items.iter().map(shown).collect::<Result<Vec<_>, _>>().map(Value::from))
    }),
];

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
        List(items) => format!("[{}]", join(items.iter().map(quoted).collect::<Option<Vec<_>>>()?, ", ")),
        Value::Map(map) => {
            let entries = map.map.iter().map(|(key, item)| Some((quoted(&key.into())?, quoted(item)?)));
            let mut entries = entries.collect::<Option<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", join(entries.iter().map(|(key, item)| format!("{key}:{item}")), ", "))
        }
        _ => return None,
    })
}

fn search(args: &[Value], find: impl Fn(&Regex, &str) -> ::cel::ResolveResult) -> Called {
    let [Text(text), Text(pattern)] = args else { return None };
    let steps = (text.len() as u64 + 1) * (pattern.len() as u64 + 1);
    Some(charge(0, steps / 40, steps).and_then(|()| compile(pattern)).and_then(|pattern| find(&pattern, text)))
}

fn compile(pattern: &Arc<String>) -> Result<Regex, ExecutionError> {
    if let Some(known) = METER.with_borrow(|meter| meter.patterns.get(pattern).cloned()) {
        return Ok(known);
    }
    charge(0, 0, MAX_PATTERN_PROGRAM as u64)?;
    // The two dialects differ at the edges, so a pattern that we refuse is not known to be wrong.
    let built = RegexBuilder::new(&as_in_go(pattern)).size_limit(MAX_PATTERN_PROGRAM).build();
    let regex = built.map_err(|cause| match cause {
        regex::Error::Syntax(text) if text.contains("unclosed") || text.contains("look-around") => {
            error("invalid regular expression")
        }
        _ => give_up("the regular expression is too large, or in a dialect that we lack"),
    })?;
    METER.with_borrow_mut(|meter| meter.patterns.insert(pattern.clone(), regex.clone()));
    Ok(regex)
}

/// In Go the Perl classes are ASCII, and an escaped `<` or `>` is just that character.
fn as_in_go(pattern: &str) -> String {
    let (mut translated, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('d')) => translated.push_str("[0-9]"),
            (_, Some('D')) => translated.push_str("[^0-9]"),
            (_, Some('w')) => translated.push_str("[0-9A-Za-z_]"),
            (_, Some('W')) => translated.push_str("[^0-9A-Za-z_]"),
            (_, Some('s')) => translated.push_str(r"[\t\n\f\r ]"),
            (_, Some('S')) => translated.push_str(r"[^\t\n\f\r ]"),
            (_, Some('b')) => translated.push_str(r"(?-u:\b)"),
            (_, Some(angle @ ('<' | '>'))) => translated.push(angle),
            (c, escaped) => translated.extend([c].into_iter().chain(escaped)),
        }
    }
    translated
}
