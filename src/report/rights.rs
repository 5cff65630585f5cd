//! What RBAC grants: to whom, and through which binding.

use serde::Serialize;

use crate::{
    base::{Gaps, Name, Truth},
    rbac::{self, Decision, Identity, Question, Rbac, Rule, Subject, role_title},
};

pub const RBAC_ONLY: &str = "This is RBAC only. Other authorizers may allow more, and the group system:masters may do anything.";

/// A grant as every command shows it.
#[derive(Serialize)]
pub struct Grant<'a> {
    /// Where it holds: empty for everywhere.
    pub namespace: &'a Name,
    pub binding: String,
    pub role: String,
    pub subject: &'a Subject,
    pub rule: &'a Rule,
}

impl<'a> From<rbac::Grant<'a>> for Grant<'a> {
    fn from(
        rbac::Grant {
            binding,
            subject,
            rule,
        }: rbac::Grant<'a>,
    ) -> Self {
        let namespace = &binding.key.namespace;
        Self {
            namespace,
            binding: binding.to_string(),
            role: role_title(&binding.role),
            subject,
            rule,
        }
    }
}

/// The first rule of each binding is reason enough.
pub(super) fn one_per_binding<'a>(mut grants: Vec<rbac::Grant<'a>>) -> Vec<Grant<'a>> {
    grants.dedup_by_key(|grant| &grant.binding.key);
    grants.into_iter().map(Grant::from).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CanI<'a> {
    pub allowed: Truth,
    denied: bool,
    user: &'a str,
    action: String,
    reason: &'a str,
    evaluation_error: Option<&'a str>,
    pub grants: Vec<Grant<'a>>,
}

/// The decision is the answer, unless there are gaps behind it. RBAC only explains it.
pub fn can_i<'a>(
    rbac: &'a Rbac,
    question: &'a Question,
    decision: &'a Decision,
    gaps: &Gaps,
) -> CanI<'a> {
    let grants = if decision.allowed() {
        rbac.grants(question).collect()
    } else {
        Vec::new()
    };
    CanI {
        allowed: decision.truth().unless(gaps),
        denied: decision.denied(),
        user: question.who.name(),
        action: question.action.to_string(),
        reason: decision.reason(),
        evaluation_error: decision.evaluation_error(),
        grants: one_per_binding(grants),
    }
}

#[derive(Serialize)]
pub struct Rights<'a> {
    user: &'a str,
    groups: &'a [Name],
    pub rules: Vec<Grant<'a>>,
}

/// All that the user holds in one namespace, or with `None` in any.
pub fn rights<'a>(rbac: &'a Rbac, who: &'a Identity, namespace: Option<&str>) -> Rights<'a> {
    let holds_there = |binding: &rbac::Binding| {
        binding.key.is_cluster()
            || namespace.is_none_or(|namespace| binding.key.namespace == namespace)
    };
    let mut bindings: Vec<_> = rbac
        .all_bindings_for(who)
        .filter(|(binding, _)| holds_there(binding))
        .collect();
    bindings.sort_by_key(|(binding, _)| &binding.key);
    bindings.dedup_by_key(|(binding, _)| &binding.key);
    let mut rules = Vec::new();
    for (binding, subject) in bindings {
        // URLs belong to no namespace, so a RoleBinding cannot grant them.
        let granted = rbac
            .rules(binding)
            .iter()
            .filter(|rule| binding.key.is_cluster() || !rule.resources.is_empty());
        rules.extend(granted.map(|rule| {
            Grant::from(rbac::Grant {
                binding,
                subject,
                rule,
            })
        }));
    }
    Rights {
        user: who.name(),
        groups: who.groups(),
        rules,
    }
}
