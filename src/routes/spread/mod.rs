//! Where a change to the cluster can open or close a route. It follows routes forwards, a namespace
//! at a time, and errs on the side of too far.

mod allowed;
mod cluster_wide;
mod exits;
mod outsiders;

use std::{cell::OnceCell, collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

pub use self::allowed::Allowed;
use super::{
    Goal,
    asset::{Asset, Login, What},
    holders::Part,
    world::World,
};
use crate::{
    base::{Key, Name},
    policy::{executor::derived::loans, workloads::WORKLOADS},
    rbac::{Binding, Objects, Power, Role, Rule},
    snapshot::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, NAMESPACES, ROLE_BINDINGS, ROLES, Snapshot},
};

#[derive(Default)]
pub struct Spread {
    pub namespaces: BTreeSet<Name>,
    pub extent: Extent,
    /// A ClusterRoleBinding that is on some route gives something else.
    pub has_cluster_binding: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// No route changes.
    #[default]
    Nowhere,
    /// Any route that changes is to the goal in one of the namespaces, or in all at once.
    Namespaces,
    /// It may also go from one of them onto a node, and from there to any.
    Nodes,
    Cluster,
}

/// Follows the change in the cluster as it is on one side of it.
struct Side<'s, 'a> {
    world: World<'a>,
    other: &'a Snapshot,
    allowed: Option<Allowed<'s>>,
    /// Of this side, and of the other. Most changes never need them.
    cores: OnceCell<[Arc<Part>; 2]>,
    spread: &'s mut Spread,
    visited: BTreeSet<Name>,
    pending: Vec<Name>,
    /// Roles and subjects of ClusterRoleBindings.
    followed: HashSet<Asset>,
    /// The cluster-wide powers of all who can get those.
    halves: BTreeSet<Power>,
}

pub fn between(
    old: &Snapshot,
    new: &Snapshot,
    goal: &Goal,
    allowed: Option<Allowed<'_>>,
) -> Spread {
    let mut spread = Spread::default();
    if loans::may_differ(old, new) {
        spread.extent = Extent::Cluster;
    }
    for [snapshot, other] in [[new, old], [old, new]] {
        let mut side = Side {
            world: World::new(snapshot, goal),
            other,
            allowed,
            cores: OnceCell::new(),
            spread: &mut spread,
            visited: BTreeSet::new(),
            pending: Vec::new(),
            followed: HashSet::default(),
            halves: BTreeSet::new(),
        };
        side.start();
        side.follow();
    }
    spread
}

/// Whether the role may bind the ClusterRole, by its name.
fn names_to_bind(role: &Role, name: &Name) -> bool {
    let mut rules = role.rules.iter();
    role.powers().contains(&Power::Bind(Objects::ClusterRoles))
        && rules.any(|own| own.resource_names.contains(name))
}

impl Side<'_, '_> {
    fn widen(&mut self, extent: Extent) {
        self.spread.extent = self.spread.extent.max(extent);
    }

    fn reach(&mut self, namespace: &Name) {
        self.widen(Extent::Namespaces);
        if self.visited.insert(namespace.clone()) {
            self.spread.namespaces.insert(namespace.clone());
            self.pending.push(namespace.clone());
        }
    }

    fn start(&mut self) {
        let (snapshot, other) = (self.world.snapshot, self.other);
        for table in [&ROLE_BINDINGS, &CLUSTER_ROLE_BINDINGS] {
            for binding in snapshot
                .changes_since(other, table)
                .filter_map(|own| own.new)
            {
                if self.serves_only_the_allowed(binding) {
                    // It may still let others into the core.
                    self.widen(Extent::Namespaces);
                } else {
                    self.grant(binding, None);
                }
            }
        }
        for table in [&ROLES, &CLUSTER_ROLES] {
            for change in snapshot.changes_since(other, table) {
                self.edit_role(change.key, change.old, change.new);
            }
        }
        let other_world = World::new(other, self.world.goal);
        for change in snapshot.changes_since(other, &NAMESPACES) {
            let name = &change.key.name;
            let admits = [&self.world, &other_world].map(|own| own.admits_privileged_pods(name));
            if change.old.is_none() || admits[0] != admits[1] {
                self.reach(name);
            }
        }
        for change in WORKLOADS
            .iter()
            .flat_map(|own| snapshot.changes_since(other, own))
        {
            let [old, new] =
                [change.old, change.new].map(|own| own.map(|own| (&own.account, own.holds_node)));
            if old != new {
                self.reach(&change.key.namespace);
            }
        }
    }

    fn is_on_a_route(&self, rule: &Rule, role: &Role) -> bool {
        self.world.goal.is_in(rule) || role.powers().iter().any(|power| power.is_in(rule))
    }

    fn rules_on_routes<'r>(&self, role: Option<&'r Role>) -> BTreeSet<&'r Rule> {
        let rules = role
            .iter()
            .flat_map(|role| role.rules.iter().map(move |rule| (rule, *role)));
        let kept = rules.filter(|(rule, role)| self.is_on_a_route(rule, role));
        kept.map(|(rule, _)| rule).collect()
    }

    fn edit_role(&mut self, key: &Key, old: Option<&Role>, new: Option<&Role>) {
        let shape = |role: Option<&Role>| role.map(Role::is_aggregated);
        let is_reshaped = shape(old) != shape(new) && self.may_be_rewritten(key);
        if !is_reshaped && self.rules_on_routes(old) == self.rules_on_routes(new) {
            return;
        }
        let rbac = &self.world.snapshot.rbac;
        // A role is had by its bindings, and by those of the roles that may bind it.
        let mut seen = BTreeSet::from([key]);
        let mut pending = vec![key];
        while let Some(role) = pending.pop() {
            if !role.is_cluster() {
                self.reach(&role.namespace);
                continue;
            }
            for binding in rbac.bindings_of(role) {
                self.grant(binding, None);
            }
            let binders = rbac.roles().filter(|own| names_to_bind(own, &role.name));
            pending.extend(binders.map(|own| &own.key).filter(|own| seen.insert(own)));
        }
    }

    fn has_goal(&self, role: &Role) -> bool {
        role.rules.iter().any(|rule| self.world.goal.is_in(rule))
    }

    fn is_of_use(&mut self, binding: &Binding) -> bool {
        let role = self.world.snapshot.rbac.role(&binding.role);
        role.is_some_and(|role| !role.powers().is_empty() || self.has_goal(role))
            || self.may_be_rewritten(&binding.role)
    }

    /// Follows a binding that has changed, or whose accounts of this namespace can be had anew.
    fn grant(&mut self, binding: &Binding, home: Option<&Name>) {
        if !self.is_of_use(binding) {
            return;
        }
        if !binding.key.is_cluster() {
            return self.reach(&binding.key.namespace);
        }
        self.widen(Extent::Namespaces);
        if home.is_none() {
            self.spread.has_cluster_binding = true;
            // Not only its subjects: others may be able to add themselves to it.
            let role = What::Role(binding.role.clone(), Login::AnyHow);
            return self.follow_holders(role.cluster_wide());
        }
        let subjects = binding.subjects.iter();
        for subject in subjects.filter(|own| own.home().as_ref() == home) {
            self.follow_holders(Asset::being(subject));
        }
    }
}
