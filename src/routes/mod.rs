//! Indirect access: who can obtain a right by way of other rights.
//!
//! An [asset](asset::Asset) is something that one can get hold of: a right, a role, a service
//! account, a node. [`ways`] says how each is obtained from others, and a [`search`] goes backwards
//! from a [`Goal`] until it finds nobody new.
//!
//! A route is what RBAC and Pod Security allow. An admission policy may still refuse one of its
//! writes.

mod asset;
mod chain;
mod change;
pub mod findings;
mod found;
mod holders;
mod scope;
mod search;
mod spread;
mod sweeps;
#[cfg(test)]
mod tests;
mod ways;
mod world;

use std::sync::LazyLock;

pub use chain::{Step, sentence};
pub use change::{Change, Gain};
pub use holders::{Holder, Holders, Question};

use crate::{
    base::text::join,
    model::core::Exists,
    policy::{executor::derived, workloads},
    rbac::{Action, Rule, allows_some},
    snapshot::{Kind, NAMESPACES, RBAC, Table},
};

/// Only the names of Secrets, and only commands read them: those of the files, or the few on a cluster
/// that a route [turns on](Holders::token_secrets).
pub static SECRETS: Table<Exists> = Table::namespaced("", "Secret", "secrets");

/// What routes are computed from, in every namespace.
pub fn kinds() -> &'static [Kind] {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        let own = RBAC.into_iter().chain([NAMESPACES.kind()]);
        let of_gitops = derived::kinds().iter().copied();
        own.chain(workloads::kinds()).chain(of_gitops).collect()
    });
    &KINDS
}

/// What is wanted, in whatever namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    ClusterAdmin,
    /// Any one of these, which differ only in their verbs.
    Any(Vec<Action>),
}

impl Goal {
    fn actions(&self) -> &[Action] {
        match self {
            Self::ClusterAdmin => &[],
            Self::Any(actions) => actions,
        }
    }

    fn is_in(&self, rule: &Rule) -> bool {
        let mut actions = self.actions().iter();
        actions.any(|action| allows_some(rule, action))
    }

    /// Whether it is one of these verbs on this resource of the core group.
    fn asks(&self, verbs: &[&str], resource: &str) -> bool {
        self.actions().iter().any(|action| {
            action.group.is_empty()
                && action.rule_resource() == resource
                && verbs.contains(&action.verb.as_str())
        })
    }

    /// Such as `get or list secrets in shop`. The namespace is empty for cluster-wide, and `None` for
    /// any.
    pub fn words(&self, namespace: Option<&str>) -> String {
        let Some(first) = self.actions().first() else {
            return "become cluster-admin".into();
        };
        let verbs = join(self.actions().iter().map(|own| &own.verb), " or ");
        let action = Action {
            verb: verbs.into(),
            ..first.clone()
        };
        action
            .namespace(namespace.unwrap_or("any namespace"))
            .to_string()
    }

    fn reads_secrets(&self) -> bool {
        self.asks(&["get", "list", "watch"], "secrets")
    }
}
