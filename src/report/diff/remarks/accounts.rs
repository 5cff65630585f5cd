//! What a workload gains or loses by running as another service account.

use std::{cell::Cell, collections::BTreeMap};

use super::{Remark, Selections, marks::has_cloud_identity, workloads::DEFAULT_ACCOUNT};
use crate::{
    base::{Key, Name},
    rbac::{Identity, Rbac, Rule, rights::lacking},
    report::diff::{
        Risk,
        causes::title,
        objects::{Id, Sides},
        rights::{BUDGET, powers},
    },
    snapshot::Snapshot,
};

pub struct Accounts<'a> {
    sides: &'a Sides<'a>,
    before: &'a Rbac,
    after: &'a Rbac,
    budget: Cell<usize>,
}

impl<'a> Accounts<'a> {
    pub fn new(sides: &'a Sides<'a>, before: &'a Snapshot, after: &'a Snapshot) -> Self {
        Self {
            sides,
            before: &before.rbac,
            after: &after.rbac,
            budget: Cell::new(BUDGET),
        }
    }

    /// A new workload has no `old` account, and is compared with one that names none.
    pub fn remark(
        &self,
        namespace: &str,
        old: Option<&str>,
        new: &str,
        selections: &Selections<'_>,
    ) -> Option<Remark> {
        let [was, is] = [old.unwrap_or(DEFAULT_ACCOUNT), new]
            .map(|name| Identity::service_account(namespace, name));
        let runs = format!("runs as ServiceAccount {namespace}/{new}");
        let gained = self.only_held((self.after, &is), (self.before, &was));
        if !gained.is_empty() {
            return Some(Remark::new(
                Risk::Weakens,
                format!("{runs}, which {}", powers(&gained)),
            ));
        }
        let mut bound = self.after.all_bindings_for(&is);
        if let Some((binding, _)) = bound.find(|(own, _)| self.after.role(&own.role).is_none()) {
            let text = format!("{runs}, whose role {} is not known", binding.role.name);
            return Some(Remark::new(Risk::Unknown, text));
        }
        let id = Id {
            group: Name::default(),
            kind: "ServiceAccount".into(),
            key: Key::new(namespace, new),
        };
        if self
            .sides
            .after
            .get(&id)
            .is_some_and(|own| has_cloud_identity(own))
        {
            return Some(Remark::new(
                Risk::Unknown,
                format!("{runs}, which has rights in a cloud"),
            ));
        }
        for name in old.into_iter().chain([new]) {
            if let Some(policy) = selections.naming_account(namespace, name) {
                let text = format!("{runs}, and {} names {name}", title(&policy.object()));
                return Some(Remark::new(Risk::Unknown, text));
            }
        }
        old?;
        Some(
            match self.only_held((self.before, &was), (self.after, &is))[..] {
                [] => Remark::new(Risk::Neutral, format!("{runs}, which has the same rights")),
                _ => Remark::new(Risk::Tightens, format!("{runs}, which has fewer rights")),
            },
        )
    }

    /// The rights, anywhere, that the one has and the other lacks.
    fn only_held(
        &self,
        (rbac, who): (&Rbac, &Identity),
        (others, other): (&Rbac, &Identity),
    ) -> Vec<Rule> {
        let mut by_namespace: BTreeMap<&Name, Vec<&Rule>> = BTreeMap::new();
        for (binding, _) in rbac.all_bindings_for(who) {
            by_namespace
                .entry(&binding.key.namespace)
                .or_default()
                .extend(rbac.rules(binding));
        }
        let mut budget = self.budget.get();
        let mut only = Vec::new();
        for (namespace, rules) in by_namespace {
            only.extend(lacking(
                others,
                other,
                namespace,
                rules.into_iter(),
                &mut budget,
            ));
        }
        self.budget.set(budget);
        only
    }
}
