//! What stands in the way of one write.

use serde::Serialize;

use super::Method;
use crate::{
    base::{Gap, Name, Truth},
    manifest::Manifest,
    policy::admission::vap::{Request, Verdict},
    rbac::{
        Action, Oracle, Rbac, RbacWrite, Rule,
        escalation::{Cause, Checker, Escalation},
        rights::rule_for,
    },
};

#[derive(Serialize)]
pub struct Outcome {
    pub kind: String,
    pub namespace: Name,
    pub name: Name,
    pub operation: Option<&'static str>,
    pub allowed: Truth,
    pub access: Check,
    pub escalation: Check,
    pub admission: Verdict,
    /// What else stands in the way.
    pub errors: Vec<String>,
    /// The rules that would supply what is missing, each with its namespace.
    #[serde(skip)]
    pub(super) fix: Vec<(Name, Rule)>,
}

#[derive(Serialize)]
pub struct Check {
    pub allowed: Truth,
    pub missing: Vec<String>,
    pub unknown: Vec<Gap>,
}

impl Check {
    fn new(allowed: Truth) -> Self {
        Self {
            allowed,
            missing: Vec::new(),
            unknown: Vec::new(),
        }
    }

    fn add_missing(&mut self, right: String) {
        self.allowed = Truth::No;
        self.missing.push(right);
    }

    fn add_unknown(&mut self, gap: Gap) {
        self.allowed = self.allowed.clone().and(Truth::Unknown(gap.clone()));
        self.unknown.push(gap);
    }
}

impl Outcome {
    pub(super) fn new(manifest: &Manifest, operation: &'static str, admission: Verdict) -> Self {
        Self {
            kind: manifest.kind().into(),
            namespace: manifest.key.namespace.clone(),
            name: manifest.key.name.clone(),
            operation: Some(operation),
            allowed: Truth::Yes,
            access: Check::new(Truth::Yes),
            escalation: Check::new(Truth::Yes),
            admission,
            errors: Vec::new(),
            fix: Vec::new(),
        }
    }

    /// Of a write that cannot be put as a request at all.
    pub(super) fn unknown(manifest: &Manifest, gap: Gap) -> Self {
        let unknown = Truth::Unknown(gap.clone());
        let mut outcome = Self::new(manifest, "", Verdict::new(unknown.clone()));
        outcome.operation = None;
        outcome.escalation.allowed = unknown;
        outcome.access.add_unknown(gap);
        outcome.conclude()
    }

    pub(super) fn conclude(self) -> Self {
        let parts = [
            &self.access.allowed,
            &self.escalation.allowed,
            &self.admission.allowed,
        ];
        let allowed = Truth::all(parts.into_iter().cloned()).and(self.errors.is_empty().into());
        Self { allowed, ..self }
    }

    pub(super) fn check_access(
        &mut self,
        request: &Request<'_>,
        method: Method,
        oracle: &dyn Oracle,
    ) {
        let is_named = !request.key.name.is_empty();
        let verbs = if is_named {
            verbs(method, request.old_object.is_some())
        } else {
            &["create"]
        };
        for &verb in verbs {
            // Server-side apply creates through the object's own URL.
            let url_of = if method == Method::ServerSide && is_named {
                "patch"
            } else {
                verb
            };
            let action = Action {
                verb: verb.into(),
                ..request.resource.action(url_of, "", request.key)
            };
            match oracle.allows(request.who, action.clone()) {
                Truth::Yes => {}
                Truth::No => {
                    self.access.add_missing(action.to_string());
                    self.fix
                        .push((request.key.namespace.clone(), rule_for(&action)));
                }
                Truth::Unknown(why) => self
                    .access
                    .add_unknown(Gap::new(format_args!("{action}: {why}"))),
            }
        }
    }

    pub(super) fn check_escalation(
        &mut self,
        checker: &Checker<'_>,
        oracle: &dyn Oracle,
        rbac: &Rbac,
        write: &RbacWrite,
    ) {
        if let RbacWrite::Binding(new) = write
            && rbac
                .binding(&new.key)
                .is_some_and(|old| old.role != new.role)
        {
            self.errors
                .push("roleRef cannot be changed; delete the binding first".into());
        }
        let Err(escalation) = checker.check(write, oracle) else {
            return;
        };
        if let Cause::Unknown(_) = escalation.cause {
            return self.escalation.add_unknown(Gap::new(&escalation.cause));
        }
        self.escalation.add_missing(escalation.cause.to_string());
        let namespace = escalation.override_right.namespace.clone();
        self.fix.extend(
            narrowest_fix(write, *escalation)
                .into_iter()
                .map(|rule| (namespace.clone(), rule)),
        );
    }
}

fn verbs(method: Method, exists: bool) -> &'static [&'static str] {
    match (method, exists) {
        (Method::Apply, false) => &["get", "create"],
        (Method::Apply, true) => &["get", "patch"],
        (Method::ServerSide, false) => &["patch", "create"],
        (Method::ServerSide, true) => &["patch"],
        (Method::Replace, false) => &["create"],
        (Method::Replace, true) => &["get", "update"],
    }
}

/// Holding the rules is the narrower grant, unless it is every right there is, or no Role can hold
/// them.
fn narrowest_fix(
    write: &RbacWrite,
    Escalation {
        override_right,
        cause,
    }: Escalation,
) -> Vec<Rule> {
    let takes_every_right = matches!(write, RbacWrite::Role(role) if role.is_aggregated());
    let fits =
        |rule: &Rule| override_right.namespace.is_empty() || rule.non_resource_urls.is_empty();
    match cause {
        Cause::Missing(rules) if !takes_every_right && rules.iter().all(fits) => rules,
        _ => vec![rule_for(&override_right)],
    }
}
