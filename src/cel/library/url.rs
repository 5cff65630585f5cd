//! URLs, split as Go splits them: nothing is normalized, so the `url` crate's browser rules would
//! not do.

use std::{collections::HashMap, sync::LazyLock};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use regex::Regex;

use super::{Function, method, opaque_types, parser, tester};
use crate::base::pattern;

#[derive(Debug, Default, PartialEq, Eq)]
struct Url {
    scheme: String,
    user: String,
    host: String,
    /// With its colon.
    port: String,
    path: String,
    /// What follows the scheme of such as `mailto:a@b`.
    opaque: String,
    query: String,
    fragment: String,
}

opaque_types!(Url => "kubernetes.URL");

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("url", |args| parser(args, "URL", parse)),
    ("isURL", |args| tester(args, is_url)),
    ("getScheme", |args| {
        method(args, |url: &Url| url.scheme.clone())
    }),
    ("getHost", |args| {
        method(args, |url: &Url| format!("{}{}", url.host, url.port))
    }),
    ("getHostname", |args| {
        method(args, |url: &Url| {
            url.host.trim_matches(['[', ']']).to_owned()
        })
    }),
    ("getPort", |args| {
        method(args, |url: &Url| {
            url.port.trim_start_matches(':').to_owned()
        })
    }),
    ("getEscapedPath", |args| method(args, Url::escaped_path)),
    ("getQuery", |args| method(args, Url::query_values)),
];

impl Url {
    /// As it was written, if that needs no more escapes.
    fn escaped_path(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.~$&+,/:;=@!'()*[]%".contains(c);
        if self.path.chars().all(is_plain) {
            return self.path.clone();
        }
        let decoded: Vec<u8> = percent_decode_str(&self.path).collect();
        percent_encode(&decoded, ESCAPED_IN_PATH).to_string()
    }

    /// Go drops a pair that has a semicolon or a broken escape.
    fn query_values(&self) -> HashMap<String, Vec<String>> {
        let pairs = self
            .query
            .split('&')
            .filter(|pair| !pair.contains(';') && has_sound_escapes(pair));
        let mut values: HashMap<String, Vec<String>> = HashMap::new();
        for (key, value) in
            pairs.flat_map(|pair| form_urlencoded::parse(pair.as_bytes()).into_owned())
        {
            values.entry(key).or_default().push(value);
        }
        values
    }
}

fn has_sound_escapes(text: &str) -> bool {
    let mut escapes = text.split('%').skip(1);
    escapes.all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

/// Whether it may stand in a request, where `#` is a character like any other.
pub fn is_url(text: &str) -> bool {
    split(text).is_some()
}

fn parse(text: &str) -> Option<Url> {
    let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
    let url = split(before).filter(|_| is_url(text))?;
    Some(Url {
        fragment: fragment.into(),
        ..url
    })
}

/// An absolute URL, or an absolute path.
fn split(text: &str) -> Option<Url> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let url = r"(?x)^(?:(?<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?
            (?://(?<user>[A-Za-z0-9._:~!$&'()*+,;=%@-]*@)?(?<host>\[[^\]/]*\]|[^:/?\#@\ \\^`{|}%\[]*)(?<port>:[0-9]*)?)?
            (?<path>/[^?]*)?(?<opaque>[^?]*)(?:\?(?<query>.*))?$";
        pattern(url)
    });
    if text == "*" {
        return Some(Url {
            path: text.into(),
            ..Url::default()
        });
    }
    let found = URL.captures(text)?;
    let part = |name: &str| {
        found
            .name(name)
            .map_or("", |group| group.as_str())
            .to_owned()
    };
    // Text that is neither host nor path is sound only straight after a scheme.
    let is_sound = match found.name("host").or(found.name("path")) {
        Some(_) => part("opaque").is_empty() && has_sound_escapes(&part("path")),
        None => found.name("scheme").is_some(),
    };
    (is_sound && !text.contains(|c: char| c.is_ascii_control())).then(|| Url {
        scheme: part("scheme").to_lowercase(),
        user: part("user"),
        host: part("host"),
        port: part("port"),
        path: part("path"),
        opaque: part("opaque"),
        query: part("query"),
        fragment: String::new(),
    })
}
