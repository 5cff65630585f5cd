//! The `authorizer` library: immutable builders that end in `check`.
//!
//! It follows `pkg/cel/library/authz.go` of `k8s.io/apiserver`.

use std::{fmt, sync::Arc};

use ::cel::Value::{self, String as Text};
use serde_json::json;

use super::{
    library::{Called, Function, get, opaque, opaque_types},
    meter::{METER, charge_check, error, give_up, go_without},
};
use crate::{
    base::names::{is_dns_label, is_dns_subdomain},
    rbac::{Action, Decision, Identity, Question, Selectors, SharedOracle},
};

#[derive(Clone, Copy, Debug)]
pub enum ServiceAccountGroups {
    /// All three, so that a grant to everybody is seen.
    Real,
    /// Without `system:authenticated`, as in the API server's admission policies.
    AsInAdmission,
}

#[derive(Clone)]
pub struct Authorizer {
    pub oracle: SharedOracle,
    pub who: Identity,
    pub accounts: ServiceAccountGroups,
}

impl fmt::Debug for Authorizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("authorizer")
    }
}

impl PartialEq for Authorizer {
    fn eq(&self, other: &Self) -> bool {
        self.who == other.who
    }
}

impl Eq for Authorizer {}

#[derive(Debug, PartialEq, Eq)]
struct Group(Authorizer, Arc<String>);

/// A resource or a path.
#[derive(Debug, PartialEq, Eq)]
struct Check(Authorizer, Action);

#[derive(Debug, PartialEq, Eq)]
struct Decided(Decision);

opaque_types! {
    Authorizer => "kubernetes.authorization.Authorizer",
    Group => "kubernetes.authorization.GroupCheck",
    Check => "kubernetes.authorization.ResourceCheck",
    Decided => "kubernetes.authorization.Decision",
}

impl Authorizer {
    pub(super) fn into_value(self) -> Value {
        opaque(self)
    }

    pub(super) fn about(&self, action: Action) -> Value {
        opaque(Check(self.clone(), action))
    }
}

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("serviceAccount", service_account),
    ("path", path),
    ("group", group),
    ("resource", resource),
    ("subresource", |args| narrow(args, Action::subresource)),
    ("namespace", |args| narrow(args, Action::namespace)),
    ("name", |args| narrow(args, Action::name)),
    ("fieldSelector", |args| narrow(args, with_field_selector)),
    ("labelSelector", |args| narrow(args, with_label_selector)),
    ("check", |args| {
        with_text(args).map(|(builder, verb)| check(builder, verb))
    }),
    ("allowed", |args| {
        decided(args, |decision| Value::Bool(decision.allowed()))
    }),
    ("reason", |args| {
        decided(args, |decision| decision.reason().into())
    }),
    ("errored", |args| {
        decided(args, |decision| {
            Value::Bool(authorizer_error(decision).is_some())
        })
    }),
    ("error", |args| {
        decided(args, |decision| {
            authorizer_error(decision).unwrap_or_default().into()
        })
    }),
];

/// The receiver and the argument of a method that takes one string.
fn with_text<T: 'static>(args: &[Value]) -> Option<(&T, &Arc<String>)> {
    let [this, Text(text)] = args else {
        return None;
    };
    Some((get(this)?, text))
}

fn path(args: &[Value]) -> Called {
    let (authorizer, path) = with_text::<Authorizer>(args)?;
    if path.trim().is_empty() {
        return Some(Err(error("path must not be empty")));
    }
    Some(Ok(authorizer.about(Action::path("", path))))
}

fn group(args: &[Value]) -> Called {
    let (authorizer, group) = with_text::<Authorizer>(args)?;
    Some(Ok(opaque(Group(authorizer.clone(), group.clone()))))
}

fn resource(args: &[Value]) -> Called {
    let (Group(authorizer, group), resource) = with_text(args)?;
    if resource.trim().is_empty() {
        return Some(Err(error("resource must not be empty")));
    }
    Some(Ok(authorizer.about(Action::resource("", group, resource))))
}

fn service_account(args: &[Value]) -> Called {
    let [this, Text(namespace), Text(name)] = args else {
        return None;
    };
    let authorizer: &Authorizer = get(this)?;
    if !is_dns_subdomain(name) || !is_dns_label(namespace) {
        return Some(Err(error("invalid service account namespace or name")));
    }
    let real = Identity::service_account(namespace, name);
    let who = match authorizer.accounts {
        ServiceAccountGroups::Real => real,
        ServiceAccountGroups::AsInAdmission => Identity::user(
            real.name(),
            real.groups()
                .iter()
                .filter(|group| *group != "system:authenticated"),
        ),
    };
    Some(Ok(opaque(Authorizer {
        who,
        ..authorizer.clone()
    })))
}

/// A method of a resource check. A path check has none of them.
fn narrow(args: &[Value], change: impl Fn(Action, &str) -> Action) -> Called {
    let (Check(authorizer, action), text) = with_text(args)?;
    if action.path.is_some() {
        return None;
    }
    Some(Ok(authorizer.about(change(action.clone(), text))))
}

fn with_field_selector(action: Action, text: &str) -> Action {
    let label = action
        .selectors
        .as_ref()
        .and_then(|selectors| selectors.label.clone());
    with_selectors(
        action,
        Selectors {
            field: raw_selector(text),
            label,
        },
    )
}

fn with_label_selector(action: Action, text: &str) -> Action {
    let field = action
        .selectors
        .as_ref()
        .and_then(|selectors| selectors.field.clone());
    with_selectors(
        action,
        Selectors {
            field,
            label: raw_selector(text),
        },
    )
}

fn with_selectors(action: Action, selectors: Selectors) -> Action {
    if selectors == Selectors::default() {
        return Action {
            selectors: None,
            ..action
        };
    }
    Action {
        selectors: Some(Arc::new(selectors)),
        ..action
    }
}

/// The selector as a review spells it. An empty one is no selector.
fn raw_selector(text: &str) -> Option<String> {
    if text.is_empty() {
        return None;
    }
    Some(json!({"rawSelector": text}).to_string())
}

fn check(Check(authorizer, action): &Check, verb: &str) -> ::cel::ResolveResult {
    charge_check()?;
    let version = if action.path.is_none() { "*" } else { "" }.into();
    let question = Question::new(
        &authorizer.who,
        Action {
            verb: verb.into(),
            version,
            ..action.clone()
        },
    );
    let decision = authorizer
        .oracle
        .ask(&question)
        .map_err(|gap| match authorizer.accounts {
            ServiceAccountGroups::Real => go_without(gap),
            ServiceAccountGroups::AsInAdmission => give_up(gap),
        })?;
    if decision.allowed() {
        METER.with_borrow_mut(|meter| meter.allowed.push(question));
    } else if let Some(cause) = authorizer_error(&decision)
        && matches!(authorizer.accounts, ServiceAccountGroups::Real)
    {
        // Guardrails use real groups, and mostly assert `!allowed()`. A failed authorizer also says
        // "not allowed", so it would make them pass.
        return Err(give_up(format!("an authorizer failed: {cause}")));
    }
    Ok(opaque(Decided(decision)))
}

/// A review reports a selector that does not parse, whereas CEL drops it without a word.
fn authorizer_error(decision: &Decision) -> Option<&str> {
    decision
        .evaluation_error()
        .filter(|error| !error.split("; ").all(is_about_selector))
}

fn is_about_selector(part: &str) -> bool {
    part.ends_with("Selector ignored due to parse error")
}

fn decided(args: &[Value], read: impl Fn(&Decision) -> Value) -> Called {
    let [this] = args else { return None };
    get(this).map(|Decided(decision)| Ok(read(decision)))
}
