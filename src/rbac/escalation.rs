//! Kubernetes' rule that nobody may hand out rights that they do not hold.

use std::{cell::Cell, collections::BTreeSet};

use super::{Action, Identity, Oracle, Question, Rbac, covers, rights::compact, split};
use crate::{
    base::{Key, Name, text::some_of},
    rbac::{Binding, GROUP, Role, Rule, role_title},
};

/// More single rights than this are not compared, for one Executor or one preflighted object.
pub const MAX_RIGHTS: usize = 100_000;

/// A write that hands out rights.
#[derive(Debug, PartialEq)]
pub enum RbacWrite {
    Role(Role),
    Binding(Binding),
}

impl std::fmt::Display for RbacWrite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Role(role) => f.write_str(&role_title(&role.key)),
            Self::Binding(binding) => binding.fmt(f),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Escalation {
    /// The `escalate` or `bind` right that would let the write through whatever it hands out.
    pub override_right: Action,
    pub verdict: Verdict,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    /// The writer lacks these rules, in the namespace of the waiver.
    Missing(Vec<Rule>),
    NoSuchRole(Key),
    Unknown(String),
}

impl Verdict {
    /// Why the write is not allowed.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Allowed => None,
            Self::Missing(rules) => {
                Some(format!("it grants rights that the writer lacks: {}", some_of(rules, 20, "; ")))
            }
            Self::NoSuchRole(role) => Some(format!("{} does not exist", role_title(role))),
            Self::Unknown(why) => Some(why.clone()),
        }
    }
}

pub struct Writer<'a> {
    pub who: &'a Identity,
    /// What the writer holds is read from here, so no impersonation is needed.
    pub rbac: &'a Rbac,
    /// The same, with the roles that arrive together with the write.
    pub arriving: &'a Rbac,
    pub oracle: &'a dyn Oracle,
    /// Server-side apply names the object in its URL even when it creates it; a POST does not.
    pub creates_by_name: bool,
    /// How many more rights may be compared.
    pub budget: Cell<usize>,
}

impl Writer<'_> {
    pub fn check(&self, rbac_write: &RbacWrite) -> Escalation {
        let resource = |role: &Key| if role.is_cluster() { "clusterroles" } else { "roles" };
        let (override_right, held) = match rbac_write {
            RbacWrite::Role(role) => {
                let old = self.rbac.role(&role.key);
                let name = if old.is_some() || self.creates_by_name { role.key.name.as_str() } else { "" };
                // An aggregation rule can gather anything, so setting or dropping one takes every right there is.
                let aggregates = !role.aggregates.is_empty() || old.is_some_and(|old| !old.aggregates.is_empty());
                let rules = if aggregates { &everything()[..] } else { &role.rules };
                let override_right = Action::resource("escalate", GROUP, resource(&role.key)).name(name);
                (override_right.namespace(&role.key.namespace), self.holds(rules, &role.key.namespace))
            }
            RbacWrite::Binding(Binding { key, role, .. }) => {
                let held = match self.arriving.role(role) {
                    Some(role) => self.holds(&role.rules, &key.namespace),
                    None => Verdict::NoSuchRole(role.clone()),
                };
                (Action::resource("bind", GROUP, resource(role)).name(&role.name).namespace(&key.namespace), held)
            }
        };
        if held == Verdict::Allowed || self.who.is_privileged() {
            return Escalation { override_right, verdict: Verdict::Allowed };
        }
        let verdict =
            match self.oracle.ask(&Question::new(self.who, override_right.clone())).and_then(|it| it.conclusive()) {
                Ok(true) => Verdict::Allowed,
                Ok(false) => held,
                Err(why) => Verdict::Unknown(why),
            };
        Escalation { override_right, verdict }
    }

    fn holds(&self, rules: &[Rule], namespace: &str) -> Verdict {
        let bindings = self.rbac.bindings_for(self.who, namespace);
        let held: Vec<&Rule> = bindings.flat_map(|(binding, _)| self.rbac.rules(binding)).collect();
        let mut missing = BTreeSet::new();
        for wanted in rules.iter().filter(|rule| !held.contains(rule)).flat_map(split) {
            if self.budget.replace(self.budget.get().saturating_sub(1)) == 0 {
                return Verdict::Unknown(format!(
                    "more than {MAX_RIGHTS} single rights are handed out, which is too many to compare"
                ));
            }
            if !held.iter().any(|rule| covers(rule, &wanted)) {
                missing.insert(wanted);
            }
        }
        if missing.is_empty() { Verdict::Allowed } else { Verdict::Missing(compact(missing)) }
    }
}

fn everything() -> [Rule; 2] {
    let all = || Box::from([Name::new("*")]);
    [
        Rule { verbs: all(), api_groups: all(), resources: all(), ..Rule::default() },
        Rule { verbs: all(), non_resource_urls: all(), ..Rule::default() },
    ]
}
