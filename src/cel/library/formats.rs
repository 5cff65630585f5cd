//! Named string formats: `format.dns1123Label().validate(text)`.

use std::sync::LazyLock;

use ::cel::Value;
use k8s_openapi::jiff::civil::Date;
use regex::Regex;

use super::{Called, Function, get, opaque, opaque_types, optional, url};
use crate::base::{
    names::{is_dns_label, is_dns_subdomain, is_dns1035_label, is_label_value, is_qualified_name},
    pattern,
};

#[derive(Debug, PartialEq, Eq)]
struct Format(&'static str);

opaque_types!(Format => "kubernetes.NamedFormat");

const DATE_LENGTH: usize = "2006-01-02".len();

type Test = fn(&str) -> bool;

const FORMATS: &[(&str, Test)] = &[
    ("format.dns1123Label", is_dns_label),
    ("format.dns1123Subdomain", is_dns_subdomain),
    ("format.dns1035Label", is_dns1035_label),
    ("format.dns1123LabelPrefix", |text| {
        is_dns_label(&completed(text))
    }),
    ("format.dns1123SubdomainPrefix", |text| {
        is_dns_subdomain(&completed(text))
    }),
    ("format.dns1035LabelPrefix", |text| {
        is_dns1035_label(&completed(text))
    }),
    ("format.qualifiedName", is_qualified_name),
    ("format.labelValue", is_label_value),
    ("format.uri", |text| url::is_url(text)),
    ("format.uuid", is_uuid),
    ("format.byte", is_base64),
    ("format.date", is_date),
    ("format.datetime", is_datetime),
];

pub const FUNCTIONS: &[(&str, Function)] =
    &[("format.named", find_by_name), ("validate", validate)];

pub fn names() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().map(|(name, _)| *name)
}

pub fn named(name: &'static str) -> Value {
    opaque(Format(name))
}

fn find_by_name(args: &[Value]) -> Called {
    let [Value::String(name)] = args else {
        return None;
    };
    let found = names().find(|known| known.strip_prefix("format.") == Some(name));
    Some(Ok(optional(found.map(named))))
}

/// Gives a list of complaints, or none. The server words its complaints differently, but has them
/// in the same cases.
fn validate(args: &[Value]) -> Called {
    let [this, Value::String(text)] = args else {
        return None;
    };
    let Format(name) = get(this)?;
    if FORMATS
        .iter()
        .any(|(known, test)| known == name && test(text))
    {
        return Some(Ok(optional(None)));
    }
    let complaint = format!("must be a valid {}", name.trim_start_matches("format."));
    Some(Ok(optional(Some(vec![complaint].into()))))
}

/// Five groups of hexadecimal digits. Each dash between them may be left out.
fn is_uuid(text: &str) -> bool {
    let mut rest = text;
    for (index, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        if index > 0 {
            rest = rest.strip_prefix('-').unwrap_or(rest);
        }
        match rest.split_at_checked(length) {
            Some((group, after)) if group.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                rest = after
            }
            _ => return false,
        }
    }
    rest.is_empty()
}

fn is_base64(text: &str) -> bool {
    let digits = text
        .strip_suffix("==")
        .or(text.strip_suffix('='))
        .unwrap_or(text);
    !text.is_empty() && text.len().is_multiple_of(4) && digits.bytes().all(is_base64_digit)
}

fn is_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

fn is_date(text: &str) -> bool {
    text.len() == DATE_LENGTH && text.parse::<Date>().is_ok()
}

fn is_datetime(text: &str) -> bool {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?i)^t([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?(z|[+-][0-9]{2}:[0-9]{2})$";
        pattern(time)
    });
    text.split_at_checked(DATE_LENGTH)
        .is_some_and(|(date, time)| is_date(date) && TIME.is_match(time))
}

/// A prefix may end in a dash, since something will be appended.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-') {
        Some(rest) if !rest.is_empty() => format!("{rest}a"),
        _ => prefix.to_owned(),
    }
}
