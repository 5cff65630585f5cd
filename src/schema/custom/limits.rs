//! The keywords of a schema that bound one value.

use std::{
    collections::HashSet,
    net::{Ipv4Addr, Ipv6Addr},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::{Timestamp, civil::Date};
use regex::Regex;
use serde_json::Value;

use crate::{
    base::{json::items, text::join},
    cel::patterns,
    finding::{Findings, Node, Rule},
};

/// A message for each limit that the value breaks.
pub fn broken(value: &Value, schema: &Value) -> Vec<String> {
    let mut broken = Vec::new();
    let choices = items(&schema["enum"]);
    if !choices.is_empty() && !choices.contains(value) {
        let shown = |own: &Value| own.as_str().map_or_else(|| own.to_string(), String::from);
        broken.push(format!(
            "{value} is not one of {}",
            join(choices.iter().map(shown), ", ")
        ));
    }
    match value {
        Value::String(text) => {
            broken.extend(size(text.chars().count(), schema, "Length", "characters"));
            broken.extend(spelling(text, schema));
        }
        Value::Number(number) => broken.extend(number.as_f64().and_then(|own| range(own, schema))),
        Value::Array(list) => broken.extend(size(list.len(), schema, "Items", "items")),
        Value::Object(fields) => {
            broken.extend(size(fields.len(), schema, "Properties", "fields"));
            let required = items(&schema["required"]).iter().filter_map(Value::as_str);
            let missing = required.filter(|&name| !fields.contains_key(name));
            broken.extend(missing.map(|name| format!("{name} is required")));
        }
        Value::Null | Value::Bool(_) => {}
    }
    broken
}

fn size(size: usize, schema: &Value, keyword: &str, units: &str) -> Option<String> {
    let limit = |end: &str| schema[format!("{end}{keyword}")].as_u64();
    let size = size as u64;
    if let Some(least) = limit("min").filter(|&least| size < least) {
        return Some(format!("has {size} {units}, and needs at least {least}"));
    }
    let most = limit("max").filter(|&most| size > most)?;
    Some(format!("has {size} {units}, and may have at most {most}"))
}

fn range(number: f64, schema: &Value) -> Option<String> {
    let is_past = |bound: f64, beyond: bool, exclusive: &str| {
        beyond || (number == bound && schema[exclusive] == true)
    };
    if let Some(least) = schema["minimum"].as_f64()
        && is_past(least, number < least, "exclusiveMinimum")
    {
        return Some(format!("{number} is too small; the bound is {least}"));
    }
    if let Some(most) = schema["maximum"].as_f64()
        && is_past(most, number > most, "exclusiveMaximum")
    {
        return Some(format!("{number} is too large; the bound is {most}"));
    }
    if schema["format"] == "int32" && !(i32::MIN.into()..=i32::MAX.into()).contains(&number) {
        return Some(format!("{number} does not fit in 32 bits"));
    }
    let factor = schema["multipleOf"].as_f64()?;
    let times = number / factor;
    ((times - times.round()).abs() > 1e-9).then(|| format!("{number} is no multiple of {factor}"))
}

fn spelling(text: &str, schema: &Value) -> Option<String> {
    // The API server refuses a CRD with a pattern that does not compile.
    if let Some(pattern) = schema["pattern"].as_str()
        && let Ok(translated) = patterns::translate(pattern, text)
        && Regex::new(&translated).is_ok_and(|regex| !regex.is_match(text))
    {
        return Some(format!("{text:?} does not match {pattern}"));
    }
    let format = schema["format"].as_str()?;
    let fits = match format {
        "date-time" => text.parse::<Timestamp>().is_ok(),
        "date" => text.parse::<Date>().is_ok(),
        "byte" => BASE64_STANDARD.decode(text).is_ok(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.parse::<ipnet::IpNet>().is_ok(),
        _ => true,
    };
    (!fits).then(|| format!("{text:?} is not of the format {format}"))
}

/// For a list that stands for a set or a map.
pub fn check_unique(findings: &mut Findings, list: &Node<'_>, schema: &Value) {
    let keys = items(&schema["x-kubernetes-list-map-keys"]).iter();
    let keys: Vec<&str> = keys.filter_map(Value::as_str).collect();
    let message = match schema["x-kubernetes-list-type"].as_str() {
        Some("set") => "an earlier item is the same".into(),
        Some("map") => format!("an earlier item has this {}", keys.join(" and ")),
        _ => return,
    };
    let mut seen = HashSet::new();
    for item in list.items() {
        let identity: Vec<&Value> = if keys.is_empty() {
            vec![item.value]
        } else {
            keys.iter().map(|&key| &item.value[key]).collect()
        };
        if !seen.insert(identity) {
            findings.flag(Rule::PolicySchema, &item, &message);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pattern_means_what_it_does_in_go() {
        let fits =
            |text: &str, pattern: &str| spelling(text, &json!({"pattern": pattern})).is_none();
        assert!(fits("cafe", r"^\w+$"));
        assert!(!fits("café", r"^\w+$"));
        assert!(fits("&", "^[a&&b]$"));
        assert!(!fits("{b}", "^{a}$"));
    }
}
