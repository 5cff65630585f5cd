//! `format`, in the version of cel-go's string library that Kubernetes has.

use ::cel::{
    ExecutionError,
    Value::{self, Int, List, String as Text, UInt},
};

use super::{Called, Function, conversions::as_go_prints};
use crate::{
    base::text::join,
    cel::meter::{error, give_up},
};

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

pub const FUNCTIONS: &[(&str, Function)] = &[("@format", format)];

fn format(args: &[Value]) -> Called {
    let [Text(template), List(values)] = args else {
        return None;
    };
    Some(fill(template, values).map(Value::from))
}

fn fill(mut template: &str, values: &[Value]) -> Result<String, ExecutionError> {
    let mut values = values.iter();
    let mut text = String::new();
    while let Some((plain, clause)) = template.split_once('%') {
        text += plain;
        let (precision, rest) = match clause.strip_prefix('.') {
            Some(rest) => rest.split_at(
                rest.find(|c: char| !c.is_ascii_digit())
                    .unwrap_or(rest.len()),
            ),
            None => ("", clause),
        };
        let mut rest = rest.chars();
        match rest
            .next()
            .ok_or_else(|| error("unexpected end of string"))?
        {
            '%' => text.push('%'),
            verb => {
                let value = values
                    .next()
                    .ok_or_else(|| error("too few arguments for format"))?;
                text += &print(verb, precision.parse().unwrap_or(DEFAULT_PRECISION), value)?;
            }
        }
        template = rest.as_str();
    }
    Ok(text + template)
}

fn print(verb: char, precision: usize, value: &Value) -> Result<String, ExecutionError> {
    let integer = match value {
        Int(number) => Some(i128::from(*number)),
        UInt(number) => Some(i128::from(*number)),
        Value::Bool(flag) if verb == 'b' => Some(i128::from(*flag)),
        _ => None,
    };
    let sign = if integer < Some(0) { "-" } else { "" };
    Ok(match (verb, integer.map(i128::unsigned_abs), value) {
        ('s', ..) => plain(value).ok_or_else(|| give_up("format() of this value"))?,
        ('d', Some(size), _) => format!("{sign}{size}"),
        ('b', Some(size), _) => format!("{sign}{size:b}"),
        ('o', Some(size), _) => format!("{sign}{size:o}"),
        ('x', Some(size), _) => format!("{sign}{size:x}"),
        ('x', _, Text(text)) => hexadecimal(text.as_bytes()),
        ('x', _, Value::Bytes(bytes)) => hexadecimal(bytes),
        ('X', ..) => print('x', precision, value)?.to_uppercase(),
        ('f', _, Value::Float(number)) if number.is_finite() && precision <= MAX_PRECISION => {
            grouped(*number, precision)
        }
        ('e' | 'f', _, Value::Float(_) | Text(_)) => {
            return Err(give_up("format() of this number"));
        }
        _ => {
            return Err(error(format!(
                "error during formatting: %{verb} does not take this value"
            )));
        }
    })
}

fn hexadecimal(bytes: &[u8]) -> String {
    join(bytes.iter().map(|byte| format!("{byte:02x}")), "")
}

/// With a comma between thousands, as in American English.
fn grouped(number: f64, precision: usize) -> String {
    let mut text = format!("{number:.precision$}");
    let first_digit = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

fn plain(value: &Value) -> Option<String> {
    match value {
        Text(text) => Some(text.to_string()),
        Value::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok(),
        Value::Duration(duration) => Some(format!("{}s", duration.as_seconds_f64())),
        other => as_go_prints(other).or_else(|| quoted(other)),
    }
}

/// As it stands inside a list or a map.
fn quoted(value: &Value) -> Option<String> {
    Some(match value {
        Text(text) => format!("{text:?}"),
        Int(number) => number.to_string(),
        UInt(number) => number.to_string(),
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
