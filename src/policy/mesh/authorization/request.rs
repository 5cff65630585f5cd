//! An HTTP request, as far as it is known.

use percent_encoding::percent_decode_str;

use crate::model::istio::Normalization;

/// The default one stands for any.
#[derive(Default)]
pub struct Request {
    pub method: Option<String>,
    pub path: Option<String>,
    pub host: Option<String>,
    pub headers: Vec<(String, String)>,
    pub token: Option<Token>,
}

/// One whose signature is valid.
pub struct Token {
    pub issuer: String,
    pub subject: String,
    /// A key that is repeated makes a list.
    pub claims: Vec<(String, String)>,
}

impl Request {
    /// Whether a header or a token that is not given is absent.
    pub fn is_complete(&self) -> bool {
        self.method.is_some() && self.path.is_some()
    }

    /// Whether anything shows that the connection carries HTTP.
    pub fn is_http(&self) -> bool {
        [&self.method, &self.path, &self.host]
            .iter()
            .any(|part| part.is_some())
            || !self.headers.is_empty()
            || self.token.is_some()
    }

    /// Envoy joins the values of a header that is repeated.
    pub fn header(&self, name: &str) -> Option<String> {
        let own = self
            .headers
            .iter()
            .filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let values = Vec::from_iter(own.map(|(_, value)| value.as_str()));
        (!values.is_empty()).then(|| values.join(","))
    }

    pub fn host(&self) -> Option<String> {
        self.host.clone().or_else(|| self.header("host"))
    }

    /// What a policy's `paths` are held against.
    pub fn normal_path(&self, normalization: Normalization) -> Option<String> {
        let mut path = self.path.as_ref()?.split(['?', '#']).next()?.to_owned();
        if normalization >= Normalization::Base {
            let decodes_slashes = normalization == Normalization::DecodeAndMergeSlashes;
            path = without_dot_segments(&decoded(&path, decodes_slashes).replace('\\', "/"));
        }
        while normalization >= Normalization::MergeSlashes && path.contains("//") {
            path = path.replace("//", "/");
        }
        Some(path)
    }
}

impl Token {
    pub fn claim(&self, name: &str) -> Vec<&str> {
        match name {
            "iss" => vec![&self.issuer],
            "sub" => vec![&self.subject],
            _ => {
                let own = self.claims.iter().filter(|(key, _)| key == name);
                own.map(|(_, value)| value.as_str()).collect()
            }
        }
    }
}

/// Only the characters that need no escape are decoded.
fn decoded(path: &str, decodes_slashes: bool) -> String {
    let is_plain = |letter: char| {
        letter.is_ascii_alphanumeric()
            || "-._~".contains(letter)
            || (decodes_slashes && "/\\".contains(letter))
    };
    let mut result = String::new();
    let mut rest = path;
    while let Some(position) = rest.find('%') {
        result += &rest[..position];
        let escape = rest.get(position..position + 3).unwrap_or("%");
        let letter = percent_decode_str(escape).decode_utf8_lossy();
        let taken = if letter.chars().all(is_plain) {
            result += &letter;
            escape.len()
        } else {
            result.push('%');
            1
        };
        rest = &rest[position + taken..];
    }
    result + rest
}

/// As in RFC 3986, where an empty segment counts.
fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => _ = kept.pop(),
            other => kept.push(other),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use super::{Normalization::*, Request};

    #[test]
    fn a_path_is_normalized_as_far_as_the_mesh_asks() {
        for (normalization, path, expected) in [
            (None, "/a/../%62?c", "/a/../%62"),
            (Base, "/a/%2e%2E/%62/.", "/b/"),
            (Base, "/a//../b%2Fc%é%", "/a/b%2Fc%é%"),
            (Base, "/../a\\b", "/a/b"),
            (MergeSlashes, "///a//../b%2f", "/a/b%2f"),
            (DecodeAndMergeSlashes, "/a%2f%2Fb%5cc", "/a/b/c"),
        ] {
            let request = Request {
                path: Some(path.into()),
                ..Request::default()
            };
            assert_eq!(request.normal_path(normalization).unwrap(), expected);
        }
    }
}
