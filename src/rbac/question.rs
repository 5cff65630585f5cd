//! What is asked, and the answer.

use std::{fmt, sync::Arc};

use super::{Identity, Topic, qualified};
use crate::base::{Gap, Name, Truth};

/// A verb on a resource or on a non-resource URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Action {
    pub(crate) namespace: Name,
    pub(crate) group: Name,
    pub(crate) resource: Name,
    pub(crate) subresource: Name,
    pub(crate) name: Name,
    pub(crate) verb: Name,
    pub(crate) version: Name,
    pub(crate) path: Option<Arc<str>>,
    pub(crate) selectors: Option<Arc<Selectors>>,
}

/// Field and label selectors in the JSON form of a review. RBAC disregards them; other authorizers
/// may not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selectors {
    pub field: Option<String>,
    pub label: Option<String>,
}

impl Action {
    /// A verb on every object of a resource in every namespace. The core group is `""`.
    pub fn resource(verb: &str, group: &str, resource: &str) -> Self {
        Self {
            verb: verb.into(),
            group: group.into(),
            resource: resource.into(),
            ..Self::default()
        }
    }

    /// A verb, in lower case, on a non-resource URL such as `/metrics`.
    pub fn path(verb: &str, path: &str) -> Self {
        Self {
            verb: verb.into(),
            path: Some(path.into()),
            ..Self::default()
        }
    }

    /// Narrows the action to one namespace.
    #[must_use]
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    /// Narrows the action to one object.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Turns to a subresource, such as `log` or `scale`.
    #[must_use]
    pub fn subresource(self, subresource: &str) -> Self {
        Self {
            subresource: subresource.into(),
            ..self
        }
    }

    /// `pods` or `pods/log`, as a rule spells it.
    pub(crate) fn rule_resource(&self) -> Name {
        if self.subresource.is_empty() {
            self.resource.clone()
        } else {
            format!("{}/{}", self.resource, self.subresource).into()
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            return write!(f, "{} {path}", self.verb);
        }
        write!(
            f,
            "{} {}",
            self.verb,
            qualified(&self.rule_resource(), &self.group)
        )?;
        if !self.name.is_empty() {
            write!(f, " named {}", self.name)?;
        }
        if self.namespace.is_empty() {
            f.write_str(" cluster-wide")
        } else {
            write!(f, " in {}", self.namespace)
        }
    }
}

/// Everything that a SubjectAccessReview asks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub(crate) who: Identity,
    pub(crate) action: Action,
}

impl Question {
    /// May `who` do `action`?
    pub fn new(who: &Identity, action: Action) -> Self {
        Self {
            who: who.clone(),
            action,
        }
    }

    pub(crate) fn with_verb(&self, verb: &str) -> Self {
        let mut question = self.clone();
        question.action.verb = verb.into();
        question
    }

    pub(crate) fn equals_but_for_verb(&self, other: &Self) -> bool {
        // Every field is named, so that a new one cannot be left out.
        let Self { who, action } = self;
        let Action {
            namespace,
            group,
            resource,
            subresource,
            name,
            verb: _,
            version,
            path,
            selectors,
        } = action;
        *namespace == other.action.namespace
            && *name == other.action.name
            && *resource == other.action.resource
            && *group == other.action.group
            && *subresource == other.action.subresource
            && *version == other.action.version
            && *path == other.action.path
            && *selectors == other.action.selectors
            && *who == other.who
    }

    /// The parts of RBAC that answer it.
    pub(crate) fn topics(&self) -> impl Iterator<Item = Topic> {
        Topic::rights(&self.who, &self.action.namespace)
    }

    /// The bytes of text that a caller controls.
    pub(crate) fn text_len(&self) -> usize {
        let Action {
            namespace,
            group,
            resource,
            subresource,
            name,
            verb,
            version,
            path,
            selectors,
        } = &self.action;
        let names = [namespace, group, resource, subresource, name, verb, version];
        let names: usize = names
            .iter()
            .filter(|name| name.is_heap_allocated())
            .map(|name| name.len())
            .sum();
        let selectors = selectors
            .iter()
            .flat_map(|selectors| selectors.field.iter().chain(&selectors.label));
        let selectors: usize = selectors.map(|text| text.len() + size_of::<String>()).sum();
        self.who.text_len() + names + selectors + path.as_deref().map_or(0, str::len)
    }
}

/// What the authorizers decided. A request that failed is an error, never a decision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Decision {
    pub(crate) allowed: bool,
    pub(crate) denied: bool,
    pub(crate) reason: Name,
    pub(crate) evaluation_error: Name,
}

impl Decision {
    /// Whether the action is allowed.
    pub fn allowed(&self) -> bool {
        self.allowed
    }

    /// Whether an authorizer refused outright. If neither this nor [`allowed`](Self::allowed), none
    /// had an opinion.
    pub fn denied(&self) -> bool {
        self.denied
    }

    /// The API server's reason, which may be empty.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What went wrong in an authorizer on the way to this decision.
    pub fn evaluation_error(&self) -> Option<&str> {
        (!self.evaluation_error.is_empty()).then_some(&self.evaluation_error)
    }

    /// Whether it is allowed, unless the authorizer that might have allowed it failed.
    pub(crate) fn truth(&self) -> Truth {
        match self.evaluation_error() {
            Some(error) if !self.allowed => {
                Truth::Unknown(Gap::new(format_args!("an authorizer failed: {error}")))
            }
            _ => self.allowed.into(),
        }
    }
}
