//! Kubernetes' rule that nobody may hand out rights that they do not hold.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/#privilege-escalation-prevention-and-bootstrapping>

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{
    Action, GROUP, Identity, Oracle, Rbac, RbacWrite, Role, Rule,
    rights::{Held, MAX_RIGHTS, compact},
    role_title,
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
    /// Server-side apply names the object in its URL even when it creates it; a POST does not.
    pub creates_by_name: bool,
}

/// All that is read of RBAC to tell whether a writer holds what some writes hand out. It is quick to
/// gather and to tell from another, and may be slow to run.
#[derive(Clone, PartialEq)]
pub struct Comparison {
    /// For each write, the right that would override the check, and what it hands out in that
    /// right's namespace.
    wanted: Vec<(Action, Wanted)>,
    held: BTreeMap<Name, Held>,
}

#[derive(Clone, PartialEq)]
enum Wanted {
    RulesOf(Arc<Role>),
    Everything,
    NoSuchRole(Key),
}

impl<'a> Checker<'a> {
    pub fn new<'w>(
        who: &'a Identity,
        rbac: &'a Rbac,
        writes: impl IntoIterator<Item = &'w RbacWrite>,
    ) -> Self {
        let is_role = |write: &&RbacWrite| matches!(write, RbacWrite::Role(_));
        Self {
            who,
            before: rbac,
            after: rbac.after(writes.into_iter().filter(is_role)),
            creates_by_name: false,
        }
    }

    pub fn check(&self, write: &RbacWrite, oracle: &dyn Oracle) -> Result<(), Box<Escalation>> {
        if self.who.is_privileged() {
            return Ok(());
        }
        let Some(cause) = self.comparison([write]).run().find_map(Result::err) else {
            return Ok(());
        };
        let override_right = self.override_right(write);
        let cause = match oracle.allows(self.who, override_right.clone()) {
            Truth::Yes => return Ok(()),
            Truth::No => cause,
            Truth::Unknown(gap) => Cause::Unknown(gap),
        };
        Err(Box::new(Escalation {
            override_right,
            cause,
        }))
    }

    /// The `escalate` or `bind` right that lets the write through whatever it hands out.
    pub fn override_right(&self, write: &RbacWrite) -> Action {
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

    pub fn comparison<'w>(&self, writes: impl IntoIterator<Item = &'w RbacWrite>) -> Comparison {
        let mut wanted = Vec::new();
        let mut held = BTreeMap::new();
        for write in writes {
            let namespace = &write.key().namespace;
            wanted.push((self.override_right(write), self.wanted(write)));
            held.entry(namespace.clone())
                .or_insert_with(|| Held::new(self.before, self.who, namespace));
        }
        Comparison { wanted, held }
    }

    fn wanted(&self, write: &RbacWrite) -> Wanted {
        match write {
            RbacWrite::Role(role) => {
                let mut versions = [role].into_iter().chain(self.before.role(&role.key));
                // An aggregation rule can gather anything, so setting or dropping one takes every
                // right there is.
                if versions.any(|version| version.is_aggregated()) {
                    Wanted::Everything
                } else {
                    Wanted::RulesOf(role.clone())
                }
            }
            RbacWrite::Binding(binding) => match self.after.role(&binding.role) {
                Some(role) => Wanted::RulesOf(role.clone()),
                None => Wanted::NoSuchRole(binding.role.clone()),
            },
        }
    }
}

impl Comparison {
    /// For each write, whether the writer holds what it hands out. They share one budget.
    pub fn run(&self) -> impl Iterator<Item = Result<(), Cause>> {
        let mut budget = MAX_RIGHTS;
        self.wanted.iter().map(move |(right, wanted)| {
            let held = &self.held[&right.namespace];
            match wanted {
                Wanted::RulesOf(role) => holds(held, &role.rules, &mut budget),
                Wanted::Everything => holds(held, &everything(), &mut budget),
                Wanted::NoSuchRole(role) => Err(Cause::NoSuchRole(role.clone())),
            }
        })
    }
}

fn holds(held: &Held, rules: &[Rule], budget: &mut usize) -> Result<(), Cause> {
    let compared: Result<Vec<_>, _> = held.compare(rules, budget).collect();
    match compared.map(|missing| compact(missing.into_iter().flatten())) {
        Ok(missing) if missing.is_empty() => Ok(()),
        Ok(missing) => Err(Cause::Missing(missing)),
        Err(_) => Err(Cause::Unknown(Gap::new(format_args!(
            "more than {MAX_RIGHTS} single rights are handed out, which is too many to compare"
        )))),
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
