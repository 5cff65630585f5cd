//! Go's edges of the conversions. Each function settles those, and leaves any other argument for the
//! crate to convert.

use std::sync::LazyLock;

use ::cel::{
    ResolveResult,
    Value::{self, String as Text},
};
use regex::Regex;

use super::{Called, Function};
use crate::{
    base::pattern,
    cel::meter::{error, give_up},
};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("@for.bool", |args| prepare(args, for_bool)),
    ("@for.double", |args| prepare(args, for_double)),
    ("@for.duration", |args| prepare(args, for_duration)),
    ("@for.int", |args| prepare(args, for_int)),
    ("@for.string", |args| {
        prepare(args, |value| Some(Ok(as_go_prints(value)?.into())))
    }),
    ("@for.timestamp", |args| prepare(args, for_timestamp)),
    ("@for.uint", |args| prepare(args, for_uint)),
    ("@inUtc", |args| prepare(args, in_utc)),
];

fn prepare(args: &[Value], settle: fn(&Value) -> Called) -> Called {
    let [value] = args else { return None };
    settle(value).or_else(|| Some(Ok(value.clone())))
}

fn refuse(what: &str) -> ResolveResult {
    Err(error(format!(
        "type conversion error from 'string' to '{what}'"
    )))
}

fn for_bool(value: &Value) -> Called {
    let Text(text) = value else { return None };
    Some(match text.as_str() {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true.into()),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false.into()),
        _ => refuse("bool"),
    })
}

fn for_double(value: &Value) -> Called {
    let Text(text) = value else { return None };
    if text.contains(['_', 'x', 'X'])
        && text
            .trim_start_matches(['+', '-'])
            .starts_with(|c: char| c.is_ascii_digit())
    {
        return Some(Err(give_up(
            "double() of a number with a base or separators",
        )));
    }
    let overflows = text.parse().is_ok_and(f64::is_infinite) && !text.contains(['i', 'I']);
    overflows.then(|| refuse("double"))
}

fn for_duration(value: &Value) -> Called {
    static DURATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[+-]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)([nuµμm]?s|m|h))+)$"));
    let Text(text) = value else { return None };
    Some(if DURATION.is_match(text) {
        Ok(text.replace(['µ', 'μ'], "u").into())
    } else {
        refuse("duration")
    })
}

fn for_int(value: &Value) -> Called {
    let Value::Duration(duration) = value else {
        return None;
    };
    Some(Ok(duration.num_nanoseconds()?.into()))
}

fn for_timestamp(value: &Value) -> Called {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)^\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)$")
    });
    let Text(text) = value else { return None };
    (!TIME.is_match(text)).then(|| refuse("timestamp"))
}

fn for_uint(value: &Value) -> Called {
    matches!(value, Text(text) if text.starts_with('+')).then(|| refuse("uint"))
}

fn in_utc(value: &Value) -> Called {
    let Value::Timestamp(time) = value else {
        return None;
    };
    Some(Ok(Value::Timestamp(time.to_utc().fixed_offset())))
}

/// `None` for a value that is neither a double nor a timestamp.
pub fn as_go_prints(value: &Value) -> Option<String> {
    match value {
        Value::Float(number) => Some(shortest(*number)),
        Value::Timestamp(time) => {
            let seconds = time.format("%Y-%m-%dT%H:%M:%S%.9f").to_string();
            let zone = time.format("%:z").to_string().replace("+00:00", "Z");
            Some(format!(
                "{}{zone}",
                seconds.trim_end_matches('0').trim_end_matches('.')
            ))
        }
        _ => None,
    }
}

/// Go's `%g`.
fn shortest(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
