//! Unquoted scalars as kubectl types them, which is by YAML 1.1: `no` is false, and `010` is 8.

use serde_json::{Number, Value};

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let plain = text.replace('_', "");
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x" | "0X") => (16, &unsigned[2..]),
        Some("0o" | "0O") => (8, &unsigned[2..]),
        Some("0b" | "0B") => (2, &unsigned[2..]),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')).map(i128::from);
    if let Some(integer) =
        magnitude.and_then(|magnitude| Number::from_i128(if plain.starts_with('-') { -magnitude } else { magnitude }))
    {
        return Some(integer);
    }
    // kubectl goes on to JSON, where a whole float is written as an integer.
    match plain.parse::<f64>().ok()? {
        float if float.fract() == 0.0 && float.abs() < 1e18 => Some((float as i64).into()),
        float => Number::from_f64(float),
    }
}
