//! Which statuses a change to the snapshot can alter, and how soon each must be looked at.
//!
//! RBAC events are not routed here: they reach a status through the read set of its last
//! evaluation.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{
    Work, executor,
    queue::Priority::{self, Routine, Urgent},
};
use crate::{
    base::{Key, Name},
    effective::EFFECTIVE_POLICIES,
    guardrail::{self, GUARDRAILS},
    policy::executor::{EXECUTORS, PUBLISHED},
    report::status,
    snapshot::{Authority, NAMESPACES, RBAC, Snapshot},
};

/// Every status. An Executor whose published status local RBAC contradicts goes first, and then
/// those that have none.
pub fn everything(snapshot: &Snapshot) -> Vec<(Work, Priority)> {
    let mut executors: Vec<&Key> = snapshot.keys(EXECUTORS.kind()).collect();
    executors.sort_by_cached_key(|key| is_published(snapshot, key));
    let mut work = Vec::new();
    for key in executors {
        let priority = if executor::is_contradicted(snapshot, key) {
            Urgent
        } else {
            Routine
        };
        work.push((Work::Executor(key.clone()), priority));
    }
    work.extend(
        snapshot
            .keys(GUARDRAILS.kind())
            .map(|key| (Work::Guardrail(key.name.clone()), Routine)),
    );
    let namespaces = snapshot.keys(NAMESPACES.kind()).map(|key| &key.name);
    // If namespaces cannot be listed, what is published must still be withdrawn.
    let published = snapshot
        .keys(EFFECTIVE_POLICIES.kind())
        .map(|key| &key.namespace);
    work.extend(
        namespaces
            .chain(published)
            .map(|name| (Work::Namespace(name.clone()), Routine)),
    );
    work
}

pub fn changes(old: &Snapshot, new: &Snapshot) -> Vec<(Work, Priority)> {
    // While Executors cannot start, their workers wait anyway, and the last table to arrive brings
    // us back.
    let mut work = if foundations_changed(old, new) && executor::can_start(new) {
        everything(new)
    } else {
        Vec::new()
    };
    let executors = executor_changes(old, new);
    let first_checks = namespaces_of_first_checks(&executors);
    work.extend(
        executors
            .into_iter()
            .map(|(key, priority)| (Work::Executor(key.clone()), priority)),
    );

    let guardrails = new
        .changed_keys(old, GUARDRAILS.kind())
        .chain(new.changed_keys(old, guardrail::PUBLISHED.kind()));
    work.extend(guardrails.map(|key| (Work::Guardrail(key.name.clone()), Urgent)));

    let affected = status::affected(old, new, Authority::Cache);
    for name in affected.directly {
        let priority = if first_checks.contains(&name) {
            Routine
        } else {
            Urgent
        };
        work.push((Work::Namespace(name), priority));
    }
    // Our own writes come back here too, and end as reconciles that write nothing.
    let overwritten = new
        .changed_keys(old, EFFECTIVE_POLICIES.kind())
        .map(|key| key.namespace.clone());
    work.extend(
        affected
            .indirectly
            .into_iter()
            .chain(overwritten)
            .map(|name| (Work::Namespace(name), Routine)),
    );
    work
}

/// What every reconciler rests on, whatever its inputs.
fn foundations_changed(old: &Snapshot, new: &Snapshot) -> bool {
    let ours = [
        EXECUTORS.kind(),
        GUARDRAILS.kind(),
        EFFECTIVE_POLICIES.kind(),
    ];
    let mut kinds = RBAC.into_iter().chain(ours).chain([NAMESPACES.kind()]);
    !new.has_same_catalog(old) || kinds.any(|kind| !new.has_same_state(old, kind))
}

/// A first check can wait behind other first checks. A change to what is published cannot.
fn executor_changes<'a>(old: &'a Snapshot, new: &'a Snapshot) -> Vec<(&'a Key, Priority)> {
    let changed = new
        .changed_keys(old, EXECUTORS.kind())
        .chain(new.changed_keys(old, PUBLISHED.kind()));
    changed
        .map(|key| {
            (
                key,
                if is_published(old, key) {
                    Urgent
                } else {
                    Routine
                },
            )
        })
        .collect()
}

/// These come by the thousand at a cold start, and must not hold up the namespaces where policy
/// changes.
fn namespaces_of_first_checks(executors: &[(&Key, Priority)]) -> BTreeSet<Name> {
    let mut namespaces: BTreeSet<Name> = executors
        .iter()
        .map(|(key, _)| key.namespace.clone())
        .collect();
    for (key, _) in executors.iter().filter(|(_, priority)| *priority == Urgent) {
        namespaces.remove(&key.namespace);
    }
    namespaces
}

fn is_published(snapshot: &Snapshot, key: &Key) -> bool {
    snapshot
        .get(&PUBLISHED, key)
        .is_some_and(|published| published.summary.is_some())
}

/// After a restart an Executor can wait long for its first check, and has no read set until then.
/// These are the ones that an RBAC event has made wrong meanwhile.
pub fn contradicted_while_waiting(
    old: &Snapshot,
    new: &Snapshot,
    waiting: Vec<Work>,
) -> Vec<(Work, Priority)> {
    let is_contradicted = |work: &Work| {
        let Work::Executor(key) = work else {
            return false;
        };
        let Some(Ok(requirements)) = new
            .get(&EXECUTORS, key)
            .map(|executor| &executor.requirements)
        else {
            return false;
        };
        let is_touched = requirements.hands_out_rights()
            || new
                .rbac
                .changed_since(old.rbac.generation(), &requirements.who);
        is_touched && executor::is_contradicted(new, key)
    };
    waiting
        .into_iter()
        .filter(is_contradicted)
        .map(|work| (work, Urgent))
        .collect()
}
