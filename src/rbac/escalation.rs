//! Kubernetes' rule that nobody may hand out rights that they do not hold.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/#privilege-escalation-prevention-and-bootstrapping>

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock},
};

use super::{
    Action, GROUP, Identity, Oracle, Rbac, RbacWrite, Role, Rule,
    index::ClusterRolesVersion,
    rights::{Held, MAX_RIGHTS, compact},
    role_title,
};
use crate::base::{Gap, Key, Name, Truth, text::some_of};

/// Any tenant can put ClusterRoles in an Executor, and a few that select each other gather far more
/// than they hold.
const AGGREGATION_STEPS: usize = 200_000;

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
    /// The same once it is aggregated, if that is needed and can be afforded.
    aggregated: OnceLock<Option<Rbac>>,
    pub naming: Naming,
}

/// When the request that writes a role has its name, so that `escalate` can be limited to that.
/// Server-side apply names the object in its URL even when it creates it; a POST does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Always,
    IfStored,
    Never,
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
    /// What this role gathers from those ClusterRoles, and from the ones that are written.
    GatheredBy(Key, ClusterRolesVersion),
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
            after: rbac.with(writes.into_iter().filter(is_role)),
            aggregated: OnceLock::new(),
            naming: Naming::IfStored,
        }
    }

    pub fn check(&self, write: &RbacWrite, oracle: &dyn Oracle) -> Result<(), Box<Escalation>> {
        if self.who.is_privileged() {
            return Ok(());
        }
        let Some(cause) = self.run(&self.comparison([write])).find_map(Result::err) else {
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
                let named = match self.naming {
                    Naming::Always => true,
                    Naming::IfStored => self.before.role(&role.key).is_some(),
                    Naming::Never => false,
                };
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
                Some(role) if role.is_aggregated() => {
                    Wanted::GatheredBy(role.key.clone(), self.before.cluster_roles_version())
                }
                Some(role) => Wanted::RulesOf(role.clone()),
                None => Wanted::NoSuchRole(binding.role.clone()),
            },
        }
    }
    /// For each write, whether the writer holds what it hands out. They share one budget.
    pub fn run(&self, comparison: &Comparison) -> impl Iterator<Item = Result<(), Cause>> {
        let mut budget = MAX_RIGHTS;
        comparison.wanted.iter().map(move |(right, wanted)| {
            let held = &comparison.held[&right.namespace];
            match wanted {
                Wanted::RulesOf(role) => holds(held, &role.rules, &mut budget),
                Wanted::GatheredBy(role, _) => holds(held, self.gathered_by(role)?, &mut budget),
                Wanted::Everything => holds(held, &everything(), &mut budget),
                Wanted::NoSuchRole(role) => Err(Cause::NoSuchRole(role.clone())),
            }
        })
    }
    fn gathered_by(&self, role: &Key) -> Result<&[Rule], Cause> {
        let aggregated = self.aggregated.get_or_init(|| {
            let mut rbac = self.after.clone();
            rbac.aggregate_within(AGGREGATION_STEPS).map(|_| rbac)
        });
        let role = aggregated.as_ref().and_then(|rbac| rbac.role(role));
        role.map(|role| &*role.rules).ok_or_else(|| {
            Cause::Unknown(Gap::new(
                "the ClusterRoles select too much to aggregate; narrow their selectors",
            ))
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
