//! URLs, split as Go splits them: nothing is normalized, so the `url` crate's browser rules would
//! not do.

use std::{collections::HashMap, sync::LazyLock};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::Regex;

use super::{Function, method, opaque_types, parser, tester};

#[derive(Debug, PartialEq, Eq)]
pub struct Url {
    scheme: String,
    host: String,
    /// With its colon.
    port: String,
    path: String,
    query: String,
}

opaque_types!(Url => "kubernetes.URL");

const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("url", |args| parser(args, "URL", parse)),
    ("isURL", |args| tester(args, |text| parse(text).is_some())),
    ("getScheme", |args| {
        method(args, |url: &Url| url.scheme.to_lowercase())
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
    ("getEscapedPath", |args| {
        method(args, |url: &Url| {
            utf8_percent_encode(&url.path, ESCAPED_IN_PATH).to_string()
        })
    }),
    ("getQuery", |args| method(args, Url::query_values)),
];

impl Url {
    fn query_values(&self) -> HashMap<String, Vec<String>> {
        let mut values: HashMap<String, Vec<String>> = HashMap::new();
        for (key, value) in form_urlencoded::parse(self.query.as_bytes()).into_owned() {
            values.entry(key).or_default().push(value);
        }
        values
    }
}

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
    if text.contains(|c: char| c.is_ascii_control()) {
        return None;
    }
    let found = URL.as_ref()?.captures(text)?;
    let part = |name: &str| {
        found
            .name(name)
            .map_or("", |group| group.as_str())
            .to_owned()
    };
    // Text that is neither host nor path is sound only straight after a scheme, as in `mailto:a@b`.
    let hierarchical = found.name("host").or(found.name("path")).is_some();
    let sound = if hierarchical {
        part("opaque").is_empty()
    } else {
        found.name("scheme").is_some()
    };
    if !sound {
        return None;
    }
    Some(Url {
        scheme: part("scheme"),
        host: part("host"),
        port: part("port"),
        path: part("path"),
        query: part("query"),
    })
}
