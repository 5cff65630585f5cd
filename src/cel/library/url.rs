//! URLs, split as Go splits them: nothing is normalized, so the `url` crate's browser rules would not do.

use std::{collections::HashMap, sync::LazyLock};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::Regex;

use super::{Function, method, opaque_types, parser, tester};

#[derive(Debug, PartialEq, Eq)]
pub struct Url {
    scheme: String,
    host: String,
    port: String,
    path: String,
    query: String,
}

opaque_types!(Url => "kubernetes.URL");

const ESCAPED_IN_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("url", |args| parser(args, "URL", parse)),
    ("isURL", |args| tester(args, |text| parse(text).is_some())),
    ("getScheme", |args| method(args, |url: &Url| url.scheme.to_lowercase())),
    ("getHost", |args| method(args, |url: &Url| format!("{}{}", url.host, url.port))),
    ("getHostname", |args| method(args, |url: &Url| url.host.trim_matches(['[', ']']).to_owned())),
    ("getPort", |args| method(args, |url: &Url| url.port.trim_start_matches(':').to_owned())),
    ("getEscapedPath", |args| method(args, |url: &Url| utf8_percent_encode(&url.path, ESCAPED_IN_PATH).to_string())),
    ("getQuery", |args| {
        method(args, |url: &Url| {
            let mut query: HashMap<String, Vec<String>> = HashMap::new();
            for (key, value) in form_urlencoded::parse(url.query.as_bytes()).into_owned() {
                query.entry(key).or_default().push(value);
            }
            query
        })
    }),
];

/// An absolute URL, or an absolute path.
pub fn parse(text: &str) -> Option<Url> {
    static URL: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"(?x)^(?:(?<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?
              (?://(?:[^/?\#\ ]*@)?(?<host>\[[^\]/]*\]|[^:/?\#\ \\^`{|}%]*)(?<port>:[0-9]*)?)?
              (?<path>/(?:[^?\#%]|%[0-9A-Fa-f]{2})*)?(?<opaque>[^?\#]*)(?:\?(?<query>[^\#]*))?(?:\#.*)?$",
        )
        .ok()
    });
    let found = URL.as_ref()?.captures(text).filter(|_| !text.contains(|c: char| c.is_ascii_control()))?;
    let part = |name: &str| found.name(name).map_or("", |group| group.as_str()).to_owned();
    let hierarchical = found.name("host").or(found.name("path")).is_some();
    let sound = if hierarchical { part("opaque").is_empty() } else { found.name("scheme").is_some() };
    sound.then(|| Url {
        scheme: part("scheme"),
        host: part("host"),
        port: part("port"),
        path: part("path"),
        query: part("query"),
    })
}
