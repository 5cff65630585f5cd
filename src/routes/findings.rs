//! Those who are cluster-admin, and those who can become it.

use std::sync::Arc;

use super::{
    Goal, Holder, Holders, Question, Step, kinds,
    spread::{self, Extent},
};
use crate::{
    base::Name,
    finding::{Finding, Path, Rule},
    policy::grants,
    rbac::{Binding, Subject},
    snapshot::{Input, Place, Snapshot, home_of},
};

const GOAL: &Goal = &Goal::ClusterAdmin;

pub fn question(snapshot: &Snapshot) -> Question<'_> {
    Question {
        snapshot,
        goal: GOAL,
    }
}

/// About the binding that the holder's route starts from. Whoever may read a namespace's status must not
/// learn the rest of the route, so the message does not have it.
pub fn about(holder: Holder<'_>) -> Option<(Finding, Vec<Step>)> {
    let subject = holder.subject;
    let binding = starting_point(holder)?;
    let route = holder.route();
    let (rule, message) = match &route[..] {
        [only] if only.is_the_goal() => (Rule::ClusterAdmin, format!("{subject} is cluster-admin")),
        steps => {
            let first = steps
                .iter()
                .find(|own| own.binding.as_ref() == Some(binding))?;
            let right = first.does();
            (
                Rule::RouteToClusterAdmin,
                format!("{subject} can become cluster-admin, since it may {right}"),
            )
        }
    };
    let index = binding
        .subjects
        .iter()
        .position(|own| own.normalized() == *subject);
    let path = index.map(|index| Path::of(&["subjects"]).index(index));
    let finding = Finding::new(rule, grants::object_of(binding), message);
    Some((finding.at(path.unwrap_or_default()), route))
}

fn starting_point<'h>(holder: Holder<'h>) -> Option<&'h Arc<Binding>> {
    // kubeadm's administrator is in this group.
    let is_kubeadm = |binding: &Binding| {
        binding.key.name == "kubeadm:cluster-admins"
            && *holder.subject == Subject::group(binding.key.name.clone())
    };
    holder
        .first_binding()
        .filter(|own| !holder.is_built_in && !is_kubeadm(own))
}

/// For a status: those whose routes start from a binding that is at home in the namespace. It leaves
/// out one that gets onto a node, or to a controller, only by way of another namespace, whose own
/// status then has that route.
pub fn in_namespace(snapshot: &Snapshot, namespace: &str) -> Vec<Finding> {
    let holders: Holders<'_> = question(snapshot).holders_starting_in(namespace);
    let is_here =
        |own: &Holder<'_>| starting_point(*own).is_some_and(|own| home_of(&own.key) == namespace);
    let found = holders.iter().filter(is_here).filter_map(about);
    found.map(|(finding, _)| finding).collect()
}

pub fn input() -> Input {
    Input::new(Place::Anywhere, kinds().iter().copied()).felt_in(readers)
}

fn readers<'a>(old: &'a Snapshot, new: &'a Snapshot) -> Vec<&'a Name> {
    let spread = spread::between(old, new, GOAL, None);
    if spread.extent == Extent::Nowhere {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|snapshot| question(snapshot).core());
    let may_start_anywhere = !after.found.cuts.is_empty();
    if !after.is_like(&before, GOAL) || (may_start_anywhere && spread.extent == Extent::Cluster) {
        return new.namespaces().map(|own| &own.name).collect();
    }
    let reached = spread.namespaces.iter().filter(|_| may_start_anywhere);
    reached
        .filter_map(|name| Some(&new.namespace(name)?.name))
        .collect()
}
