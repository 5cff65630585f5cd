//! The rights that a write takes: to make its requests, and to hand out what it does.

use std::sync::Arc;

use super::{Outcome, outcome::Cause, world::World};
use crate::{
    base::{Gap, Gaps, Key, Truth},
    catalog::Resource,
    finding::ObjectRef,
    manifest::Manifest,
    rbac::{
        Action, Decision, Identity, Oracle, Question, Rbac, RbacWrite, Rule, SharedOracle,
        escalation::{self, Checker, Escalation},
        rights::rule_for,
    },
    report::lint::Arriving,
    snapshot::{RBAC, Scope},
    storage::Method,
};

/// The groups whose objects can be replaced without their `resourceVersion`, which kubectl would
/// otherwise have to get.
const UNCONDITIONAL: [&str; 8] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

/// What a write finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Nothing,
    Other,
    Same,
    Unknown,
}

/// Access once earlier writes have changed RBAC.
#[derive(Clone)]
pub struct InOrder {
    today: SharedOracle,
    before: Rbac,
    after: Rbac,
    /// Why they may have given the user more than we can see.
    unseen: Option<Gap>,
}

impl InOrder {
    pub fn new(today: &SharedOracle, rbac: &Rbac) -> Self {
        Self {
            today: today.clone(),
            before: rbac.clone(),
            after: rbac.clone(),
            unseen: None,
        }
    }

    pub fn after(
        &mut self,
        who: &Identity,
        write: &RbacWrite,
        rbac: &Rbac,
        unread: Gaps,
    ) -> SharedOracle {
        self.after = rbac.clone();
        if let (RbacWrite::Binding(binding), Some(gap)) = (write, unread.first())
            && binding.subjects.iter().any(|subject| who.is(subject))
        {
            self.unseen = Some(Gap::new(format_args!("{binding} may grant it: {gap}")));
        }
        Arc::new(self.clone())
    }
}

impl Oracle for InOrder {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let arriving = Arriving {
            server: &*self.today,
            before: &self.before,
            after: &self.after,
        };
        match (arriving.ask(question), &self.unseen) {
            (Ok(decision), _) if decision.allowed() => Ok(decision),
            (_, Some(gap)) => Err(gap.clone()),
            (answer, None) => answer,
        }
    }
}

fn verbs(method: Method, manifest: &Manifest, found: Found) -> &'static [&'static str] {
    let has_version = manifest.value["metadata"]["resourceVersion"].is_string();
    let needs_no_get = has_version
        || UNCONDITIONAL.contains(&manifest.group())
        || manifest.kind() == "StorageClass";
    match (method, found) {
        _ if manifest.key.name.is_empty() => &["create"],
        (Method::Apply, Found::Nothing) => &["get", "create"],
        (Method::Apply, Found::Other) => &["get", "patch"],
        (Method::Apply, Found::Same | Found::Unknown) => &["get"],
        (Method::ServerSide { .. }, Found::Nothing) => &["patch", "create"],
        (Method::ServerSide { .. }, _) => &["patch"],
        (Method::Replace, Found::Nothing) => &["create"],
        (Method::Replace, Found::Unknown) => &[],
        (Method::Replace, _) if needs_no_get => &["update"],
        (Method::Replace, _) => &["get", "update"],
    }
}

impl World<'_> {
    pub(super) fn check_access(
        &self,
        manifest: &Manifest,
        resource: &Resource,
        found: Found,
        outcome: &mut Outcome,
    ) {
        let (method, key) = (self.apply.method, &manifest.key);
        for &verb in verbs(method, manifest, found) {
            // Server-side apply creates through the object's own URL.
            let is_named = matches!(method, Method::ServerSide { .. }) && !key.name.is_empty();
            let action = Action {
                verb: verb.into(),
                ..resource.action(if is_named { "patch" } else { verb }, "", key)
            };
            match self.oracle.allows(self.apply.who, action.clone()) {
                Truth::Yes => {}
                Truth::No => {
                    outcome.access.missing.push(action.to_string());
                    outcome
                        .access
                        .fix
                        .push((key.namespace.clone(), rule_for(&action)));
                }
                Truth::Unknown(why) => outcome
                    .access
                    .unknown
                    .push(Gap::new(format_args!("{action}: {why}"))),
            }
        }
    }

    pub(super) fn check_escalation(&self, write: &RbacWrite, outcome: &mut Outcome) {
        let role = match write {
            RbacWrite::Binding(binding) => Some(role_object(&binding.role)),
            RbacWrite::Role(_) => None,
        };
        let refused_role = role
            .as_ref()
            .and_then(|role| self.refused.get(role)?.as_ref());
        if let Some(role) = refused_role {
            outcome.refuse(Cause::Earlier, format!("it needs {role}, which is refused"));
        }
        let mut checker = Checker::new(self.apply.who, &self.snapshot.rbac, refused_role);
        checker.creates_by_name = matches!(self.apply.method, Method::ServerSide { .. });
        let Err(escalation) = checker.check(write, &*self.oracle) else {
            return;
        };

        let unread = self
            .snapshot
            .gaps(&RBAC, &Scope::of(&write.key().namespace));
        let check = &mut outcome.escalation;
        match (&escalation.cause, unread.first(), &role) {
            (_, Some(gap), Some(role)) if self.changed.contains(role) => {
                return check.unknown.push(Gap::new(format_args!(
                    "its role is written first, and {gap}"
                )));
            }
            (_, Some(gap), _) | (escalation::Cause::Unknown(gap), ..) => {
                return check.unknown.push(gap.clone());
            }
            (cause @ escalation::Cause::NoSuchRole(_), _, Some(role))
                if !self.is_dry_run && self.listed.contains(role) =>
            {
                // Moving it is the cure, and not a right.
                return check
                    .missing
                    .push(format!("{cause} yet; put it before its binding"));
            }
            (cause, ..) => check.missing.push(cause.to_string()),
        }
        let namespace = escalation.override_right.namespace.clone();
        let rules = narrowest_fix(write, *escalation).into_iter();
        check
            .fix
            .extend(rules.map(|rule| (namespace.clone(), rule)));
    }
}

fn role_object(role: &Key) -> ObjectRef {
    ObjectRef::new(
        if role.is_cluster() {
            "ClusterRole"
        } else {
            "Role"
        },
        role,
    )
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
        escalation::Cause::Missing(rules) if !takes_every_right && rules.iter().all(fits) => rules,
        _ => vec![rule_for(&override_right)],
    }
}
