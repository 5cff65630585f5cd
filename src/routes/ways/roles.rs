//! The ways round the escalation check: `bind` and `escalate`.

use std::collections::BTreeSet;

use super::{Asset, Names, Needs, Ways, What};
use crate::{
    base::Key,
    rbac::{Objects, Power, Subject},
    routes::{asset::Login, search::RIGHT},
};

fn rewriting(role: Key) -> Asset {
    What::Rewriting(role.clone()).at(&role.namespace)
}

impl Ways<'_, '_> {
    fn bindings(&self) -> Objects {
        if self.namespace.is_empty() {
            Objects::ClusterRoleBindings
        } else {
            Objects::RoleBindings
        }
    }

    fn by_binding(&mut self, permit: Asset, deed: &'static str) {
        let create = What::Creating(self.bindings(), Names::Some).at(self.namespace);
        self.add(Needs::Both([permit, create]), deed);
    }

    pub(super) fn role(&mut self, role: &Key) {
        let bind = self.power_over(Power::Bind(Objects::of_role(role)), &role.name);
        self.by_binding(bind.clone(), "bind {} to itself");
        let join = What::Joining(role.clone()).at(self.namespace);
        self.add(Needs::Both([bind, join]), "add itself to a binding of {}");
    }

    /// A binding's role cannot be changed, but its subjects can.
    pub(super) fn joining(&mut self, role: &Key) {
        let edit = Power::Edit(self.bindings());
        for binding in self.world.scope(self.namespace).bindings(role) {
            let right = self.power_over(edit, &binding.key.name);
            self.by(right, "");
        }
    }

    pub(super) fn admin(&mut self) {
        self.by_power(Power::Everything, Names::All, "");
        if self.namespace.is_empty() {
            let masters = Asset::subject(Subject::group("system:masters"), Login::AnyHow);
            self.by(masters, "");
            // Its binding, if it has one, is the plainer reason.
            self.as_detour(RIGHT + 1);
        } else {
            self.by(What::Admin.cluster_wide(), "");
        }
        let bind = self.power(Power::Bind(Objects::ClusterRoles), Names::All);
        self.by_binding(bind, "bind cluster-admin to itself");

        // Anybody who may write bindings may bind a role that has no rules.
        for home in BTreeSet::from(["", self.namespace]) {
            let some_role = rewriting(Key::new(home, ""));
            self.by_binding(
                some_role,
                "bind an empty role to itself, and put every right in it",
            );
        }

        for role in self.world.scope(self.namespace).roles.keys() {
            self.by_escalating(role.clone());
        }
    }

    fn by_escalating(&mut self, role: Key) {
        let having = What::Role(role.clone(), Login::AnyHow).at(self.namespace);
        let stored = self.world.snapshot.rbac.role(&role);
        let is_aggregated = stored.is_some_and(|own| own.is_aggregated());
        let both = Needs::Both([rewriting(role.clone()), having.clone()]);
        self.add(both, "put every right in that role");
        let join = What::Joining(role.clone()).at(self.namespace);
        let deed = "empty that role, join its binding, and put every right in it";
        self.add(Needs::Both([rewriting(role), join]), deed);
        if is_aggregated {
            let both = Needs::Both([rewriting(Key::default()), having]);
            self.add(both, "have every right aggregated into that role");
        }
    }

    /// With no name it is some role that one can have bound first.
    pub(super) fn rewriting(&mut self, role: &Key) {
        let kind = Objects::of_role(role);
        let escalate = Power::Escalate(kind);
        let mut names = vec![role.name.clone()];
        if role.name.is_empty() {
            names.extend(self.world.names(escalate, self.namespace));
        }
        for name in &names {
            let rights = [escalate, Power::Edit(kind)].map(|power| self.power_over(power, name));
            self.add(Needs::Together(rights), "");
        }
        let forging = What::Forging(kind).at(self.namespace);
        let needs_only_creating = if role.name.is_empty() {
            // A new ClusterRole can be aggregated into one that is bound already.
            role.is_cluster()
        } else {
            self.world.snapshot.rbac.role(role).is_none()
        };
        if needs_only_creating {
            self.by(forging, "");
        } else {
            let names = self.plainest(Power::Delete(kind), &role.name);
            let delete = What::Deleting(kind, names).at(self.namespace);
            self.add(Needs::Both([forging, delete]), "make the role anew");
        }
    }

    pub(super) fn forging(&mut self, kind: Objects) {
        let both = [Power::Escalate(kind), Power::Create(kind)];
        self.add(
            Needs::Together(both.map(|power| self.power(power, Names::All))),
            "",
        );
    }
}
