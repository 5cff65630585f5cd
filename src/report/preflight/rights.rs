//! The rights that a write takes: to make its requests, and to hand out what it does.

use std::{borrow::Cow, sync::Arc};

use super::{Outcome, outcome::Cause, world::World};
use crate::{
    base::{Gap, Gaps, Key, Truth},
    catalog::Resource,
    crd::method::Method,
    finding::ObjectRef,
    manifest::Manifest,
    policy::executor::{
        deployer::{Deployer, Found, Placed},
        marks::Marks,
    },
    rbac::{
        Action, Decision, Identity, Oracle, Question, Rbac, RbacWrite, Rule, SharedOracle,
        escalation::{self, Checker, Escalation, Naming},
        rights::{granted_in, rule_for},
    },
    report::lint::Arriving,
    snapshot::{RBAC, Scope},
    storage,
};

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

impl World<'_> {
    /// A dry run is sent as kubectl would send it, and so vouches for no other request.
    fn deployer(&self) -> Cow<'_, Deployer> {
        if !self.is_dry_run {
            return Cow::Borrowed(self.apply.deployer);
        }
        let method = match self.apply.method {
            storage::Method::Apply => Method::Apply,
            storage::Method::ServerSide { .. } => Method::ServerSide,
            storage::Method::Replace => Method::Replace,
        };
        Cow::Owned(Deployer {
            method: Some(method),
            ..Deployer::default()
        })
    }

    pub(super) fn check_access(
        &self,
        manifest: &Manifest,
        resource: &Resource,
        found: Found,
        outcome: &mut Outcome,
    ) {
        if manifest.key.name.is_empty() && self.apply.is_kubectl() {
            return self.check_action(resource.action("create", "", &manifest.key), outcome);
        }
        let deployer = self.deployer();
        let object = Placed {
            resource,
            key: &manifest.key,
            marks: Marks::of(deployer.method, &manifest.value),
            has_version: manifest.value["metadata"]["resourceVersion"].is_string(),
        };
        for request in deployer.to_write(object, found) {
            self.check_action(request.action, outcome);
        }
    }

    /// What Helm writes for itself, as one more object.
    pub(super) fn check_release(&self) -> Option<Outcome> {
        let namespace = self.apply.namespace;
        let requests = self.apply.deployer.for_itself(namespace);
        let storage = &requests.first()?.action.namespace;
        let mut outcome =
            Outcome::new("Secret", &Key::new(storage.clone(), "sh.helm.release.v1.*"));
        for request in requests {
            self.check_action(request.action, &mut outcome);
        }
        Some(outcome)
    }

    fn check_action(&self, action: Action, outcome: &mut Outcome) {
        let access = &mut outcome.access;
        match self.oracle.allows(self.apply.who, action.clone()) {
            Truth::Yes => {}
            Truth::No if access.missing.contains(&action.to_string()) => {}
            Truth::No => {
                access.missing.push(action.to_string());
                access.fix.push((granted_in(&action), rule_for(&action)));
            }
            Truth::Unknown(why) => access
                .unknown
                .push(Gap::new(format_args!("{action}: {why}"))),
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
        checker.naming = match self.apply.method {
            _ if self.apply.deployer.method == Some(Method::Ocm) => Naming::Never,
            storage::Method::ServerSide { .. } => Naming::Always,
            storage::Method::Apply | storage::Method::Replace => Naming::IfStored,
        };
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
