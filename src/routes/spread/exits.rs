//! The routes that lead out of a namespace that a change has reached.

use super::{Extent, Side};
use crate::{
    base::Name,
    policy::workloads,
    rbac::{Identity, Objects, Power, Subject},
    routes::asset::{Asset, Names, What},
};

impl Side<'_, '_> {
    /// Whether a binding of the namespace lets somebody write such objects, or could be made to.
    fn may_write(&mut self, namespace: &str, objects: &[Objects]) -> bool {
        let verbs = [Power::Create, Power::Edit, Power::Delete, Power::DeleteAll];
        let mut writes = objects.iter().flat_map(|&own| verbs.map(|verb| verb(own)));
        writes.any(|power| self.is_granted(power, namespace)) || self.may_override(namespace)
    }

    /// Whether somebody may have `bind` or `escalate` in the namespace.
    pub(super) fn may_override(&mut self, namespace: &str) -> bool {
        let roles = [Objects::Roles, Objects::ClusterRoles].into_iter();
        let mut overrides = roles.flat_map(|own| [Power::Bind(own), Power::Escalate(own)]);
        overrides.any(|power| self.is_granted(power, namespace) || self.has_outsider(power, ""))
    }

    fn is_granted(&mut self, power: Power, namespace: &str) -> bool {
        self.world.scope(namespace).grants(power).next().is_some()
    }

    pub(super) fn follow(&mut self) {
        let rbac = &self.world.snapshot.rbac;
        if !self.pending.is_empty() {
            let every_account = Identity::user("", ["system:serviceaccounts"]);
            for (binding, _) in rbac.all_bindings_for(&every_account) {
                self.grant(binding, None);
            }
        }
        while self.spread.extent < Extent::Cluster
            && let Some(namespace) = self.pending.pop()
        {
            for binding in rbac.bindings_abroad(&namespace) {
                self.grant(binding, Some(&namespace));
            }
            self.follow_gitops(&namespace);
            if self.unlocks_groups(&namespace) {
                self.widen(Extent::Cluster);
            }
            if self.leads_to_other_pods(&namespace) {
                self.widen(Extent::Nodes);
            }
        }
    }

    /// A group can be impersonated only along with a user, and an account of any namespace will do.
    fn unlocks_groups(&mut self, namespace: &str) -> bool {
        let power = Power::ImpersonateGroups;
        if !self.has_outsider(power, "") && !self.may_be_bound(power, "") {
            return false;
        }
        let assets = [
            Asset::right(power, Names::Some, ""),
            What::Impersonating.at(namespace),
        ];
        let [Some(of_groups), Some(of_accounts)] = assets.map(|own| self.outsiders_with(own))
        else {
            return true;
        };
        let overlap =
            |one: &Subject, other: &Subject| one.identity().is(other) || other.identity().is(one);
        (of_groups.iter()).any(|one| of_accounts.iter().any(|other| overlap(one, other)))
    }

    fn follow_gitops(&mut self, namespace: &Name) {
        use Objects::{Applications, HelmReleases, Kustomizations, Projects, Repositories};
        let lenders = self.world.lenders();
        let mut accounts = Vec::new();
        if self.may_write(namespace, &[Repositories]) {
            accounts.extend(lenders.syncing_from(namespace));
        }
        if self.may_write(namespace, &[Kustomizations, HelmReleases]) {
            accounts.extend(lenders.flux_controllers());
        }
        for account in accounts {
            if !self.is_in_core(&Subject::account(account.clone())) {
                self.reach(&account.namespace);
            }
        }
        if self.may_write(namespace, &[Applications, Projects])
            && lenders.has_argo_for(self.world.snapshot, namespace)
        {
            self.widen(Extent::Cluster);
        }
    }

    fn leads_to_other_pods(&mut self, namespace: &str) -> bool {
        let has_pods = workloads::exist(self.world.snapshot);
        let starts_pods = self.may_write(namespace, &[Objects::Pods, Objects::Workloads])
            || self.has_outsider(Power::Debug, namespace)
            || [Objects::Pods, Objects::Workloads, Objects::MutatingWebhooks]
                .into_iter()
                .flat_map(|own| [Power::Create(own), Power::Edit(own)])
                .chain([Power::Debug])
                .any(|power| self.has_outsider(power, ""));
        let may_break_out = self.world.admits_privileged_pods(namespace)
            || self.may_write(namespace, &[Objects::Namespaces])
            || self.has_outsider(Power::Edit(Objects::Namespaces), "")
            || self.has_outsider(Power::Create(Objects::Volumes), "");
        let has_open_pod = !self.world.workloads(namespace).holding_nodes.is_empty();
        let reaches_a_node = has_open_pod || (has_pods && starts_pods && may_break_out);
        reaches_a_node && !self.core_has(&What::Node.cluster_wide())
    }
}
