//! Kyverno's ways to spell a kind, from `Pod` to `apps/v1/Deployment/scale`.

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::{
    base::{Name, split_api_version},
    catalog::{Catalog, Resource},
};

/// Matching can take the square of the text's length. No name, label or kind that a cluster accepts
/// comes near this.
const MAX_MATCHED_BYTES: usize = 512;

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// `*` and `?`, as in Kyverno.
pub fn glob(pattern: &str, text: &str) -> bool {
    if is_glob(pattern) {
        pattern == "*" || (text.len() <= MAX_MATCHED_BYTES && WildMatch::new(pattern).matches(text))
    } else {
        pattern == text
    }
}

/// Each part may be a glob.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Name")]
pub struct KindPattern {
    pub group: Name,
    pub version: Name,
    pub kind: Name,
    pub subresource: Name,
}

impl<T: AsRef<str>> From<T> for KindPattern {
    fn from(text: T) -> Self {
        let mut parts: Vec<&str> = text.as_ref().split('/').collect();
        // A subresource may also follow a dot, as in `Pod.status`. Only the last part is cut, since
        // groups have dots.
        let last = parts.pop().unwrap_or_default();
        parts.extend(last.split('.'));
        let (group, version, kind, subresource) = match parts[..] {
            [kind] => ("*", "*", kind, ""),
            ["*", subresource] if subresource == subresource.to_lowercase() => {
                ("*", "*", "*", subresource)
            }
            [version, kind] if is_version(version) => ("*", version, kind, ""),
            [kind, subresource] => ("*", "*", kind, subresource),
            [version, kind, subresource] if is_version(version) => {
                ("*", version, kind, subresource)
            }
            [group, version, kind] => (group, version, kind, ""),
            [group, version, kind, subresource] => (group, version, kind, subresource),
            _ => ("", "", "", ""),
        };
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            subresource: subresource.into(),
        }
    }
}

fn is_version(part: &str) -> bool {
    part == "*"
        || part
            .strip_prefix('v')
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl KindPattern {
    /// The kind of a generate rule or a mutate target, whose `apiVersion` is a separate field.
    pub fn of_target(api_version: &str, kind: &str) -> Self {
        if api_version.is_empty() {
            return kind.into();
        }
        // In a pattern `v1/Pod` is of any group, but as an `apiVersion`, `v1` means the core group.
        let (group, _) = split_api_version(api_version);
        Self {
            group: group.into(),
            ..Self::from(format!("{api_version}/{kind}"))
        }
    }

    /// Whether it selects all that `other` does. A group or version that `other` leaves open is
    /// taken to agree.
    pub fn covers(&self, other: &Self) -> bool {
        glob(&self.kind, &other.kind)
            && glob(&self.subresource, &other.subresource)
            && (other.group == "*" || glob(&self.group, &other.group))
            && (other.version == "*" || glob(&self.version, &other.version))
    }

    /// Whether every known kind that it selects is of the other's group, as a core Service is not
    /// of Knative's.
    pub fn stays_in(&self, other: &Self, catalog: &Catalog) -> bool {
        glob(&other.group, &self.group)
            || self
                .resources(catalog)
                .all(|resource| glob(&other.group, &resource.group))
    }

    pub fn is_wildcard(&self) -> bool {
        is_glob(&self.kind)
    }

    pub fn resources<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Resource> {
        catalog.resources.iter().filter(|resource| {
            glob(&self.kind, &resource.kind)
                && glob(&self.group, &resource.group)
                && (resource.versions.is_empty()
                    || resource
                        .versions
                        .iter()
                        .any(|version| glob(&self.version, version)))
        })
    }

    /// A kind that the catalog lacks may still have a CRD that we were not shown.
    pub fn is_known_to_be_absent(&self, catalog: &Catalog) -> bool {
        let group = if is_glob(&self.group) {
            "*"
        } else {
            &self.group
        };
        self.resources(catalog).next().is_none()
            && (catalog.knows_all_of(group) || self.kind.starts_with(char::is_lowercase))
    }

    /// `None` if the kind is unknown, or names resources of both scopes.
    pub fn is_namespaced(&self, catalog: &Catalog) -> Option<bool> {
        let mut scopes = self.resources(catalog).map(|resource| resource.namespaced);
        let first = scopes.next()?;
        if scopes.all(|scope| scope == first) {
            Some(first)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_the_longest_label_key_but_no_text_that_cannot_be_a_name() {
        let matches = |bytes| glob("*a?", &"a".repeat(bytes));
        assert_eq!([317, 500_000].map(matches), [true, false]);
    }
}
