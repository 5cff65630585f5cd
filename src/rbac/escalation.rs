//! Kubernetes' rule that nobody may hand out rights that they do not hold.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/#privilege-escalation-prevention-and-bootstrapping>

use std::{collections::BTreeSet, fmt};

use super::{
    Action, Binding, GROUP, Identity, Oracle, Rbac, RbacWrite, Role, Rule,
    rights::{Held, MAX_RIGHTS, compact},
    role_title,
    rules::split,
};
use crate::base::{Gap, Key, Name, Truth, text::some_of};

/// A write that the escalation check refuses, or might.
#[derive(Debug, PartialEq)]
pub struct Escalation {
    /// The `escalate` or `bind` right that would let the write through whatever it hands out.
    pub override_right: Action,
    pub cause: Cause,
}

#[derive(Debug, PartialEq)]
pub enum Cause {
    /// The writer lacks these rules, in the namespace of the write.
    Missing(Vec<Rule>),
    NoSuchRole(Key),
    Unknown(Gap),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(rules) => write!(
                f,
                "it grants rights that the writer lacks: {}",
                some_of(rules, 20, "; ")
            ),
            Self::NoSuchRole(role) => write!(f, "{} does not exist", role_title(role)),
            Self::Unknown(gap) => gap.fmt(f),
        }
    }
}

/// Checks the writes of one apply.
pub struct Checker<'a> {
    who: &'a Identity,
    /// What the writer holds is read from here, so no impersonation is needed.
    before: &'a Rbac,
    /// A binding finds its role here, since the two may arrive together.
    after: Rbac,
    oracle: &'a dyn Oracle,
    /// Server-side apply names the object in its URL even when it creates it; a POST does not.
    pub creates_by_name: bool,
    /// How many more rights may be compared.
    budget: usize,
}

impl<'a> Checker<'a> {
    pub fn new<'w>(
        who: &'a Identity,
        rbac: &'a Rbac,
        writes: impl IntoIterator<Item = &'w RbacWrite>,
        oracle: &'a dyn Oracle,
    ) -> Self {
        Self {
            who,
            before: rbac,
            after: rbac.after(writes),
            oracle,
            creates_by_name: false,
            budget: MAX_RIGHTS,
        }
    }

    pub fn renew_budget(&mut self) {
        self.budget = MAX_RIGHTS;
    }

    pub fn check(&mut self, write: &RbacWrite) -> Result<(), Box<Escalation>> {
        if self.who.is_privileged() {
            return Ok(());
        }
        let held = match write {
            RbacWrite::Role(role) => self.holds_role(role),
            RbacWrite::Binding(binding) => self.holds_bound_role(binding),
        };
        let Err(cause) = held else { return Ok(()) };
        let override_right = self.override_right(write);
        let cause = match self.oracle.allows(self.who, override_right.clone()) {
            Truth::Yes => return Ok(()),
            Truth::No => cause,
            Truth::Unknown(gap) => Cause::Unknown(gap),
        };
        Err(Box::new(Escalation {
            override_right,
            cause,
        }))
    }

    fn override_right(&self, write: &RbacWrite) -> Action {
        let resource = |role: &Key| {
            if role.is_cluster() {
                "clusterroles"
            } else {
                "roles"
            }
        };
        match write {
            RbacWrite::Role(role) => {
                let named = self.creates_by_name || self.before.role(&role.key).is_some();
                Action::resource("escalate", GROUP, resource(&role.key))
                    .namespace(&role.key.namespace)
                    .name(if named { &role.key.name } else { "" })
            }
            RbacWrite::Binding(binding) => Action::resource("bind", GROUP, resource(&binding.role))
                .namespace(&binding.key.namespace)
                .name(&binding.role.name),
        }
    }

    fn holds_role(&mut self, role: &Role) -> Result<(), Cause> {
        // An aggregation rule can gather anything, so setting or dropping one takes every right
        // there is.
        if role.is_aggregated()
            || self
                .before
                .role(&role.key)
                .is_some_and(|old| old.is_aggregated())
        {
            self.holds(&everything(), &role.key.namespace)
        } else {
            self.holds(&role.rules, &role.key.namespace)
        }
    }

    fn holds_bound_role(&mut self, binding: &Binding) -> Result<(), Cause> {
        match self.after.role(&binding.role).cloned() {
            Some(role) => self.holds(&role.rules, &binding.key.namespace),
            None => Err(Cause::NoSuchRole(binding.role.clone())),
        }
    }

    fn holds(&mut self, rules: &[Rule], namespace: &str) -> Result<(), Cause> {
        let held = Held::new(self.before, self.who, namespace);
        let mut missing = BTreeSet::new();
        for right in rules
            .iter()
            .filter(|rule| !held.has_same(rule))
            .flat_map(split)
        {
            if self.budget == 0 {
                return Err(Cause::Unknown(Gap::new(format_args!(
                    "more than {MAX_RIGHTS} single rights are handed out, which is too many to compare"
                ))));
            }
            self.budget -= 1;
            if !held.covers(&right) {
                missing.insert(right);
            }
        }
        if missing.is_empty() {
            Ok(())
        } else {
            Err(Cause::Missing(compact(missing)))
        }
    }
}

fn everything() -> [Rule; 2] {
    let all = || Box::from([Name::new("*")]);
    [
        Rule {
            verbs: all(),
            api_groups: all(),
            resources: all(),
            ..Rule::default()
        },
        Rule {
            verbs: all(),
            non_resource_urls: all(),
            ..Rule::default()
        },
    ]
}
