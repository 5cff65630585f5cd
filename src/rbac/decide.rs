//! The decision of the API server's RBAC authorizer, in its words, which CEL expressions can read.

use std::sync::Arc;

use super::{Action, Binding, Decision, Identity, Question, Rbac, Role, Subject, rules::allows};
use crate::base::{Key, Name, text::join};

/// All that decides what one user may do in one namespace. Finding it is most of a decision's
/// cost, so several questions can share it.
pub(super) struct Standing<'a> {
    is_privileged: bool,
    bound: Vec<Bound<'a>>,
}

struct Bound<'a> {
    binding: &'a Binding,
    subject: &'a Subject,
    role: Option<&'a Arc<Role>>,
}

impl Rbac {
    pub fn decide(&self, question: &Question) -> Decision {
        let Question { who, action } = question;
        self.standing(who, &action.namespace).decide(action)
    }

    pub(super) fn standing<'a>(&'a self, who: &'a Identity, namespace: &'a str) -> Standing<'a> {
        let bound = self
            .bindings_for(who, namespace)
            .map(|(binding, subject)| Bound {
                binding,
                subject,
                role: self.role(&binding.role),
            });
        Standing {
            is_privileged: who.is_privileged(),
            bound: bound.collect(),
        }
    }
}

impl Standing<'_> {
    pub fn decide(&self, action: &Action) -> Decision {
        let (allowed, reason) = if self.is_privileged {
            (true, Name::default())
        } else if let Some(bound) = self.bound.iter().find(|bound| bound.allows(action)) {
            (true, bound.reason())
        } else {
            (false, self.missing_roles())
        };
        Decision {
            allowed,
            reason,
            ..Decision::default()
        }
    }

    fn missing_roles(&self) -> Name {
        let dangling = self.bound.iter().filter(|bound| bound.role.is_none());
        let mut missing: Vec<&Key> = dangling.map(|bound| &bound.binding.role).collect();
        missing.dedup();
        let errors = missing.iter().map(|role| {
            let kind = if role.is_cluster() {
                "clusterrole"
            } else {
                "role"
            };
            format!("{kind}.rbac.authorization.k8s.io {:?} not found", role.name)
        });
        match missing.len() {
            0 => Name::default(),
            1 => format!("RBAC: {}", join(errors, "")).into(),
            _ => format!("RBAC: [{}]", join(errors, ", ")).into(),
        }
    }
}

impl Bound<'_> {
    fn allows(&self, action: &Action) -> bool {
        self.role
            .is_some_and(|role| role.rules.iter().any(|rule| allows(rule, action)))
    }

    fn reason(&self) -> Name {
        let Self {
            binding, subject, ..
        } = self;
        let cluster = |key: &Key| if key.is_cluster() { "Cluster" } else { "" };
        let backwards = |name: &str, namespace: &str| match namespace {
            "" => name.to_owned(),
            _ => format!("{name}/{namespace}"),
        };

        smol_str::format_smolstr!(
            "RBAC: allowed by {}RoleBinding {:?} of {}Role {:?} to {:?} {:?}",
            cluster(&binding.key),
            backwards(&binding.key.name, &binding.key.namespace),
            cluster(&binding.role),
            binding.role.name,
            subject.kind,
            backwards(&subject.name, &subject.namespace),
        )
    }
}
