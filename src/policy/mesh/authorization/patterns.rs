//! How a value in a policy matches text. Each field has its own quirks, which are Istio's.

use wildmatch::WildMatch;

use crate::model::istio::{MeshConfig, authorization::Attribute};

/// The identity in a workload's certificate.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    /// `TRUSTDOMAIN/ns/NAMESPACE/sa/ACCOUNT`.
    pub principal: &'a str,
    pub namespace: &'a str,
    pub account: &'a str,
}

/// Which workloads a value can name, as far as its form shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Named<'a> {
    /// In this namespace, those with this service account.
    Account(&'a str, &'a str),
    Namespace(&'a str),
    Pattern,
    /// All that have an identity, or none.
    Alike,
}

impl<'a> Named<'a> {
    /// `home` is the policy's namespace.
    pub fn by(attribute: &Attribute, value: &'a str, home: &'a str) -> Self {
        let is_plain = |part: &str| !part.contains('*');
        match attribute {
            _ if value == "*" => Self::Alike,
            Attribute::ServiceAccount => {
                let (namespace, name) = account(value, home);
                Self::Account(namespace, name)
            }
            Attribute::Namespace if is_plain(value) => Self::Namespace(value),
            Attribute::Namespace => Self::Pattern,
            Attribute::Principal => match Vec::from_iter(value.split('/'))[..] {
                [_, "ns", namespace, "sa", name] if is_plain(namespace) && is_plain(name) => {
                    Self::Account(namespace, name)
                }
                [_, "ns", namespace, _, ..] if is_plain(namespace) => Self::Namespace(namespace),
                _ if is_plain(value) => Self::Alike,
                _ => Self::Pattern,
            },
            _ => Self::Alike,
        }
    }

    pub fn namespace(self) -> Option<&'a str> {
        match self {
            Self::Account(namespace, _) | Self::Namespace(namespace) => Some(namespace),
            Self::Pattern | Self::Alike => None,
        }
    }
}

/// Exact, `prefix*`, `*suffix`, or `*` for anything but nothing. Any other star is literal.
pub fn text(pattern: &str, text: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(""), _) => !text.is_empty(),
        (Some(suffix), _) => text.ends_with(suffix),
        (_, Some(prefix)) => text.starts_with(prefix),
        _ => text == pattern,
    }
}

/// Whether the pattern has a star that [`text`] takes literally.
pub fn has_literal_star(pattern: &str) -> bool {
    let rest = pattern
        .strip_prefix('*')
        .or_else(|| pattern.strip_suffix('*'));
    rest.unwrap_or(pattern).contains('*')
}

/// On a sidecar, a value of five parts may name the trust domain by an alias, or as `cluster.local`.
pub fn principal(pattern: &str, identity: Identity<'_>, config: &MeshConfig) -> bool {
    let rewritten = pattern.split_once('/').filter(|(domain, _)| {
        pattern.split('/').count() == 5
            && *domain != "*"
            && (*domain == MeshConfig::DEFAULT_TRUST_DOMAIN || trust_domain(domain, config))
    });
    match (rewritten, identity.principal.split_once('/')) {
        (Some((_, rest)), Some((_, own))) => match rest.strip_suffix('*') {
            Some(prefix) => own.starts_with(prefix),
            None => own == rest,
        },
        _ => text(pattern, identity.principal),
    }
}

pub fn trust_domain(pattern: &str, config: &MeshConfig) -> bool {
    let aliases = config.trust_domain_aliases.iter().map(|own| own.as_str());
    let mut domains = aliases.chain([config.trust_domain()]);
    domains.any(|domain| text(pattern, domain))
}

/// On a sidecar a star works anywhere, and is held against the whole identity.
pub fn namespace(pattern: &str, identity: Identity<'_>) -> bool {
    if pattern.contains('*') {
        WildMatch::new(&format!("*/ns/{pattern}/*")).matches(identity.principal)
    } else {
        pattern == identity.namespace
    }
}

/// `home` is the policy's namespace.
pub fn account<'a>(pattern: &'a str, home: &'a str) -> (&'a str, &'a str) {
    pattern.split_once('/').unwrap_or((home, pattern))
}

/// The pattern is cut at its last slash, and each part is held against its own.
pub fn request_principal(pattern: &str, issuer: &str, subject: &str) -> bool {
    match pattern.rsplit_once('/') {
        Some((of_issuer, of_subject)) if pattern.starts_with('*') => {
            text(of_issuer, issuer) && of_subject == subject
        }
        Some((of_issuer, of_subject)) => {
            let prefix = of_subject.strip_suffix('*');
            of_issuer == issuer
                && prefix.map_or(of_subject == subject, |own| subject.starts_with(own))
        }
        None if pattern.starts_with('*') => text(pattern, subject),
        None => pattern.ends_with('*') && text(pattern, issuer),
    }
}

pub fn is_template(pattern: &str) -> bool {
    pattern.contains("{*}") || pattern.contains("{**}")
}

/// In a template `{*}` is one segment that is not empty, and `{**}` is any text.
pub fn path(pattern: &str, path: &str) -> bool {
    if !is_template(pattern) {
        return text(pattern, path);
    }
    let (head, tail) = match pattern.split_once("{**}") {
        Some((head, tail)) => (head, Some(tail)),
        None => (pattern, None),
    };
    let mut literals = head.split("{*}");
    let mut rest = path.strip_prefix(literals.next().unwrap_or_default());
    for literal in literals {
        rest = rest.and_then(|rest| {
            let (segment, after) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            after.strip_prefix(literal).filter(|_| !segment.is_empty())
        });
    }
    rest.is_some_and(|rest| tail.map_or(rest.is_empty(), |tail| rest.ends_with(tail)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_star_wins_and_any_other_is_literal() {
        let matching = ["*", "/a*", "*/b", "/a/b"];
        assert!(matching.iter().all(|pattern| text(pattern, "/a/b")));
        assert!(
            !["*a*", "/*/b", "/A/b"]
                .iter()
                .any(|pattern| text(pattern, "/a/b"))
        );
        assert!(!text("*", ""));
    }

    #[test]
    fn a_template_counts_segments() {
        for (pattern, given, expected) in [
            ("/a/{*}", "/a/b", true),
            ("/a/{*}", "/a/", false),
            ("/a/{*}", "/a/b/c", false),
            ("/a/{**}", "/a/", true),
            ("/a/{**}", "/a", false),
            ("/{*}/b/{**}/z", "/a/b/c/d/z", true),
            ("/{*}/b/{**}/z", "/a/b/z", false),
        ] {
            assert_eq!(path(pattern, given), expected, "{pattern} {given}");
        }
    }

    #[test]
    fn issuer_and_subject_match_separately() {
        let matches = |pattern| request_principal(pattern, "https://id/realm", "alice");
        assert!(
            [
                "*",
                "https://id/realm/*",
                "https://id/realm/al*",
                "*/alice",
                "*ice",
                "https*"
            ]
            .into_iter()
            .all(matches)
        );
        assert!(!["https://id/*", "*/ice", "alice"].into_iter().any(matches));
    }
}
