//! A grant that holds in every namespace. If it is only half of a way, it matters only where those
//! who can use it have some other right.

use super::{Extent, Side};
use crate::{
    rbac::{Binding, Subject, SubjectKind},
    routes::{asset::Asset, ways::are_only_halves},
};

impl Side<'_, '_> {
    /// Follows whoever can get the role of a ClusterRoleBinding, or become one of its subjects.
    pub(super) fn follow_holders(&mut self, asset: Asset) {
        if self.spread.extent == Extent::Cluster
            || self.core_has(&asset)
            || !self.followed.insert(asset.clone())
        {
            return;
        }
        match self.outsiders_with(asset) {
            Some(holders) if self.are_allowed(&holders) => {}
            Some(holders) => holders.iter().for_each(|own| self.follow_rights_of(own)),
            None => self.widen(Extent::Cluster),
        }
    }

    fn follow_rights_of(&mut self, holder: &Subject) {
        // The accounts in it have bindings of their own.
        if let (SubjectKind::Group, Some(home)) = (holder.kind, holder.home()) {
            self.reach(&home);
        }
        let rbac = &self.world.snapshot.rbac;
        for (binding, _) in rbac.all_bindings_for(&holder.identity()) {
            if !self.is_of_use(binding) {
                continue;
            }
            if !binding.key.is_cluster() {
                self.reach(&binding.key.namespace);
            } else if self.may_complete_a_way(binding) {
                self.widen(Extent::Cluster);
            }
        }
    }

    /// Along with the cluster-wide bindings that were followed before, whoever has those.
    fn may_complete_a_way(&mut self, binding: &Binding) -> bool {
        let role = self.world.snapshot.rbac.role(&binding.role);
        if let Some(role) = role {
            self.halves.extend(role.powers().iter());
        }
        role.is_some_and(|role| self.has_goal(role))
            || !are_only_halves(&self.halves, self.world.goal)
            || self.may_be_rewritten(&binding.role)
    }
}
