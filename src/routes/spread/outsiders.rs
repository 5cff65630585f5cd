//! Who a change can matter to. The *core* has the goal in every namespace anyway, so that only the
//! rights of *outsiders* need following.

use std::{collections::BTreeSet, sync::Arc};

use super::Side;
use crate::{
    base::Key,
    rbac::{Objects, Power, Subject},
    routes::{
        Question,
        asset::{Asset, Names},
        holders::{NO_NAMESPACES, Part},
        search::Within,
        world::World,
    },
};

const BIND_CLUSTER_ROLES: Power = Power::Bind(Objects::ClusterRoles);

impl Side<'_, '_> {
    /// Whether all that it can do leads to the goal in every namespace anyway.
    pub(super) fn is_in_core(&self, subject: &Subject) -> bool {
        self.core_has(&Asset::being(subject))
    }

    pub(super) fn core_has(&self, asset: &Asset) -> bool {
        self.cores()[0].found.has(asset)
    }

    fn cores(&self) -> &[Arc<Part>; 2] {
        let World { snapshot, goal, .. } = self.world;
        let search = || [snapshot, self.other].map(|snapshot| Question { snapshot, goal }.core());
        self.cores.get_or_init(search)
    }

    /// Whether it is outside the core on either side. The change may be what puts it in.
    fn is_outsider(&self, subject: &Subject) -> bool {
        let asset = Asset::being(subject);
        self.cores().iter().any(|core| !core.found.has(&asset))
    }

    /// Those outside this side's core who can get the asset. `None` if that may be anybody.
    pub(super) fn outsiders_with(&self, asset: Asset) -> Option<Vec<Subject>> {
        let World { snapshot, goal, .. } = self.world;
        let (within, core) = (Within::Only(&NO_NAMESPACES), &self.cores()[0]);
        let part = Question { snapshot, goal }.search(asset, within, Some(core));
        let outsiders = part.subjects().filter(|own| !self.is_in_core(own));
        let outsiders = Vec::from_iter(outsiders.cloned());
        let is_bounded = part.found.cuts.is_empty() && !outsiders.iter().any(Subject::is_everyone);
        is_bounded.then_some(outsiders)
    }

    /// Whether an outsider has the power by a binding of this place.
    pub(super) fn has_outsider(&mut self, power: Power, namespace: &str) -> bool {
        let scope = self.world.scope(namespace);
        let mut subjects = scope.grants(power).flat_map(|binding| &binding.subjects);
        subjects.any(|subject| self.is_outsider(subject))
    }

    pub(super) fn may_be_rewritten(&mut self, role: &Key) -> bool {
        let escalate = Power::Escalate(Objects::of_role(role));
        let mut places = BTreeSet::from(["", &role.namespace]).into_iter();
        places.any(|own| self.has_outsider(escalate, own) || self.may_be_bound(escalate, own))
    }

    /// Whether an outsider may be able to bind a role that has the power, in this place.
    pub(super) fn may_be_bound(&mut self, power: Power, namespace: &str) -> bool {
        let scope = self.world.scope(namespace);
        let roles = Vec::from_iter(scope.holders(power, &Names::Some));
        let is_bindable = !roles.is_empty()
            && (!namespace.is_empty()
                || roles.iter().any(|role| self.is_named_to_bind(&role.key))
                || self.may_bind_any());
        let mut binds = [Objects::Roles, Objects::ClusterRoles]
            .map(Power::Bind)
            .into_iter();
        is_bindable
            && binds.any(|bind| self.has_outsider(bind, namespace) || self.has_outsider(bind, ""))
    }

    fn is_named_to_bind(&mut self, role: &Key) -> bool {
        self.world.is_named(BIND_CLUSTER_ROLES, "", &role.name)
    }

    /// Whether an outsider may have `bind` on every ClusterRole. That is no way into the core for one
    /// who can only join some ClusterRoleBindings.
    fn may_bind_any(&mut self) -> bool {
        let scope = self.world.scope("");
        scope.holders(BIND_CLUSTER_ROLES, &Names::All).any(|role| {
            let bindings = scope.bindings(&role.key).iter();
            let mut subjects = bindings.flat_map(|binding| &binding.subjects);
            subjects.any(|own| self.is_outsider(own)) || self.is_named_to_bind(&role.key)
        })
    }
}
