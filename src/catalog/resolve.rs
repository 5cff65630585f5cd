//! The one place where a name that a person wrote becomes a resource.

use std::{borrow::Cow, fmt};

use super::{Catalog, Resource};
use crate::base::{Gap, Name, split_api_version, text::nearest};

/// Kubernetes authorizes verbs such as `impersonate` and `sign` on these, with no namespace, but
/// serves none.
const UNSERVED: [&str; 5] = ["users", "groups", "uids", "userextras", "signers"];

/// A name that the catalog does not have.
#[derive(Debug)]
pub struct Unresolved {
    cause: String,
    pub suggestion: Option<Name>,
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match &self.suggestion {
            Some(guess) => write!(f, "; did you mean {guess}?"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Unresolved {}

impl From<Unresolved> for Gap {
    fn from(unresolved: Unresolved) -> Self {
        Self::new(unresolved)
    }
}

/// What `RESOURCE[/NAME]` stands for.
pub struct Target<'a> {
    pub resource: Cow<'a, Resource>,
    /// Empty for every object.
    pub name: &'a str,
    /// Why the resource had to be taken as it was written.
    pub unresolved: Option<Unresolved>,
}

impl Catalog {
    /// The resource of a manifest.
    pub fn of_manifest(&self, api_version: &str, kind: &str) -> Result<&Resource, Unresolved> {
        let (group, version) = split_api_version(api_version);
        let resource = self
            .by_kind(group, kind)
            .filter(|resource| resource.serves(version));
        resource.ok_or_else(|| self.unresolved(&format!("{api_version}/{kind}"), group, kind))
    }

    /// The resource as an RBAC rule spells it. RBAC also guards what is not served, so there always
    /// is one.
    pub fn of_rule(&self, group: &str, plural: &str) -> Cow<'_, Resource> {
        match self.by_plural(group, plural) {
            Some(served) => Cow::Borrowed(served),
            None => Cow::Owned(Resource {
                group: group.into(),
                plural: plural.into(),
                namespaced: !is_unserved(group, plural),
                ..Resource::default()
            }),
        }
    }

    /// Resolves a kind, plural, singular or short name, alone, as `name.group`,
    /// `name.version.group`, `version/Kind` or `group/version/Kind`. As in kubectl, the first group
    /// that has a bare name wins.
    pub fn resolve(&self, text: &str) -> Result<&Resource, Unresolved> {
        if let Some((prefix, kind)) = text.rsplit_once('/') {
            return self
                .of_manifest(prefix, kind)
                .or_else(|unresolved| self.by_kind(prefix, kind).ok_or(unresolved));
        }
        let (name, qualifier) = match text.split_once('.') {
            Some((name, qualifier)) => (name, Some(qualifier)),
            None => (text, None),
        };
        let candidates = || {
            self.resources
                .iter()
                .filter(|resource| qualifier.is_none_or(|qualifier| is_in(resource, qualifier)))
        };
        candidates()
            .find(|resource| answers_to(resource, name))
            .or_else(|| {
                candidates().find(|resource| resource.short_names.iter().any(|short| short == name))
            })
            .ok_or_else(|| self.unresolved(text, qualifier.unwrap_or_default(), name))
    }

    /// The resource that a name which is no plural was most likely meant for.
    pub fn meant_by(&self, name: &str) -> Option<&Resource> {
        let plurals = self.resources.iter().map(|own| own.plural.as_str());
        let exactly = self.resolve(name).ok();
        exactly.or_else(|| self.resolve(nearest(name, plurals)?).ok())
    }

    /// Resolves `RESOURCE[/NAME]`, as `kubectl auth can-i` takes it.
    pub fn target<'a>(&'a self, text: &'a str) -> Result<Target<'a>, Unresolved> {
        let served = |resource, name| Target {
            resource: Cow::Borrowed(resource),
            name,
            unresolved: None,
        };
        let as_a_whole = match self.resolve(text) {
            Ok(resource) => return Ok(served(resource, "")),
            Err(unresolved) => unresolved,
        };
        let (head, name) = text.rsplit_once('/').unwrap_or((text, ""));
        let unresolved = match self.resolve(head) {
            Ok(resource) => return Ok(served(resource, name)),
            Err(unresolved) => unresolved,
        };
        // A kind can be mapped only by discovery, whereas a plural can be asked as it is written.
        if head.contains('/')
            || head.starts_with(char::is_uppercase)
            || name.starts_with(char::is_uppercase)
        {
            return Err(as_a_whole);
        }
        let (plural, group) = head.split_once('.').unwrap_or((head, ""));
        let expected = plural == "*" || is_unserved(group, plural);
        // Taken as it is written it would be in the core group, where the answer may be another.
        if !expected
            && group.is_empty()
            && let Some(stale) = self.stale_groups.first()
        {
            return Err(self.unresolved(head, stale, plural));
        }
        Ok(Target {
            resource: self.of_rule(group, plural),
            name,
            unresolved: (!expected).then_some(unresolved),
        })
    }

    fn unresolved(&self, text: &str, group: &str, name: &str) -> Unresolved {
        let plainly = |cause| Unresolved {
            cause,
            suggestion: None,
        };
        if self.stale_groups.iter().any(|stale| stale == group) {
            return plainly(format!(
                "{text} could not be looked up: the API server of {group} is not answering"
            ));
        }
        if let Some(other) = self.by_kind(group, name) {
            return plainly(format!(
                "{text} is not served; its versions are {}",
                other.versions.join(", ")
            ));
        }
        let known = self
            .resources
            .iter()
            .flat_map(|resource| [resource.plural.as_str(), resource.kind.as_str()]);
        Unresolved {
            cause: if self.is_live() {
                format!("the cluster does not serve {text}")
            } else {
                format!("{text} is not built in, and no CRD among the files defines it")
            },
            suggestion: nearest(name, known)
                .filter(|guess| !guess.eq_ignore_ascii_case(name))
                .map(Name::new),
        }
    }
}

pub fn is_unserved(group: &str, plural: &str) -> bool {
    UNSERVED.contains(&plural) && (group.is_empty() || group.ends_with(".k8s.io"))
}

/// `qualifier` is `group` or `version.group`.
fn is_in(resource: &Resource, qualifier: &str) -> bool {
    resource.group == qualifier
        || qualifier
            .split_once('.')
            .is_some_and(|(version, group)| resource.group == group && resource.serves(version))
}

fn answers_to(resource: &Resource, name: &str) -> bool {
    [&resource.plural, &resource.singular, &resource.kind]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_resolves() {
        let catalog = Catalog::built_in();
        for text in [
            "deploy",
            "Deployment",
            "deployments.apps",
            "deployment.v1.apps",
            "apps/v1/Deployment",
            "apps/Deployment",
        ] {
            assert_eq!(
                catalog.resolve(text).unwrap().plural,
                "deployments",
                "{text}"
            );
        }
        assert_eq!(catalog.resolve("events").unwrap().group, "");
        assert_eq!(catalog.resolve("v1/Pod").unwrap().plural, "pods");
    }

    #[test]
    fn a_name_that_is_not_served_is_refused_with_the_nearest() {
        let catalog = Catalog::built_in();
        assert!(catalog.resolve("apps/v9/Deployment").is_err());
        assert_eq!(
            catalog.resolve("secrest").unwrap_err().suggestion.unwrap(),
            "Secret"
        );
    }

    #[test]
    fn users_have_no_namespace_however_they_are_named() {
        let catalog = Catalog::built_in();
        let target = catalog.target("users/jane").unwrap();
        assert_eq!(
            (target.name, &target.resource),
            ("jane", &catalog.of_rule("", "users"))
        );
        assert!(!target.resource.namespaced && target.unresolved.is_none());
    }

    #[test]
    fn an_unknown_plural_is_asked_as_written_but_an_unknown_kind_is_not() {
        let catalog = Catalog::built_in();
        let target = catalog.target("widgets.example.com").unwrap();
        assert!(target.resource.namespaced && target.unresolved.is_some());
        assert!(catalog.target("Widget").is_err());
    }
}
