//! Named string formats: `format.dns1123Label().validate(text)`.

use std::sync::Arc;

use ::cel::{Value, objects::OptionalValue};
use k8s_openapi::jiff::{Timestamp, civil::Date};

use super::{Function, get, opaque, opaque_types, url};
use crate::base::names::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

#[derive(Debug, PartialEq, Eq)]
struct Format(&'static str);

opaque_types!(Format => "kubernetes.NamedFormat");

type Test = fn(&str) -> bool;

const FORMATS: &[(&str, Test)] = &[
    ("format.dns1123Label", is_dns_label),
    ("format.dns1123Subdomain", is_dns_subdomain),
    ("format.dns1035Label", is_dns1035_label),
    ("format.dns1123LabelPrefix", |text| is_dns_label(&completed(text))),
    ("format.dns1123SubdomainPrefix", |text| is_dns_subdomain(&completed(text))),
    ("format.dns1035LabelPrefix", |text| is_dns1035_label(&completed(text))),
    ("format.qualifiedName", is_qualified_name),
    ("format.labelValue", is_label_value),
    ("format.uri", |text| url::parse(text).is_some()),
    ("format.uuid", |text| {
        let group = |rest: &'_ str, (index, length): (usize, usize)| -> Option<String> {
            let rest = rest.strip_prefix('-').filter(|_| index > 0).unwrap_or(rest);
            let (digits, rest) = rest.split_at_checked(length)?;
            digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| rest.to_owned())
        };
        let rest = [8, 4, 4, 4, 12].into_iter().enumerate().try_fold(text.to_owned(), |rest, next| group(&rest, next));
        rest.is_some_and(|rest| rest.is_empty())
    }),
    ("format.byte", |text| {
        let digits = text.strip_suffix("==").or(text.strip_suffix('=')).unwrap_or(text);
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
        !text.is_empty() && text.len().is_multiple_of(4) && digits.bytes().all(is_digit)
    }),
    ("format.date", |text| text.len() == 10 && text.parse::<Date>().is_ok()),
    ("format.datetime", |text| {
        matches!(text.as_bytes().get(10), Some(b'T' | b't')) && text.parse::<Timestamp>().is_ok()
    }),
];

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("format.named", |args| {
        let [Value::String(name)] = args else { return None };
        Some(Ok(optional(names().find(|known| known.strip_prefix("format.") == Some(name)).map(named))))
    }),
    // The server's complaints are worded differently; whether there are any is the same.
    ("validate", |args| {
        let [this, Value::String(text)] = args else { return None };
        let Format(name) = get(this)?;
        let valid = FORMATS.iter().any(|(known, test)| known == name && test(text));
        Some(Ok(optional(
            (!valid).then(|| vec![format!("must be a valid {}", name.trim_start_matches("format."))].into()),
        )))
    }),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|(name, _)| *name)
}

pub fn named(name: &'static str) -> Value {
    opaque(Format(name))
}

fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

fn is_dns1035_label(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

/// A prefix may end in a dash, since something will be appended.
fn completed(prefix: &str) -> String {
    prefix
        .strip_suffix('-')
        .filter(|rest| !rest.is_empty())
        .map_or_else(|| prefix.to_owned(), |rest| format!("{rest}a"))
}
