//! Which statuses a change to the snapshot can alter, and how soon each must be looked at.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Work,
    doubts::Ground::{self, Contradicted, Unexamined},
    executor,
    queue::Priority::{self, Routine, Urgent},
    readers::Readers,
};
use crate::{
    base::{Change, Key, Name},
    effective::EFFECTIVE_POLICIES,
    guardrail::{self, GUARDRAILS},
    policy::executor::{Allowance, EXECUTORS, PUBLISHED, PublishedExecutor},
    rbac::{Effect, Topic},
    report::status,
    snapshot::{Authority, NAMESPACES, RBAC, Snapshot},
};
use Order::{Doubt, Examine, Reconcile, Verify};

/// A doubt comes before the order that clears it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Doubt(Ground),
    Verify,
    Examine(Priority),
    Reconcile(Priority),
}

type Orders = Vec<(Work, Order)>;

/// Every status, with the Executors that have none first. Examining them brings forward those that
/// local RBAC denies or contradicts.
pub fn everything(snapshot: &Snapshot) -> Orders {
    let mut executors: Vec<&Key> = snapshot.keys(EXECUTORS.kind()).collect();
    executors.sort_by_cached_key(|key| is_published(snapshot, key));
    let executors = executors.into_iter().cloned().map(Work::Executor);
    let guardrails = snapshot.keys(GUARDRAILS.kind());
    let guardrails = guardrails.map(|key| Work::Guardrail(key.name.clone()));
    let namespaces = snapshot.keys(NAMESPACES.kind()).map(|key| &key.name);
    // If namespaces cannot be listed, what is published must still be withdrawn.
    let published = snapshot.keys(EFFECTIVE_POLICIES.kind());
    let namespaces: BTreeSet<&Name> = namespaces
        .chain(published.map(|key| &key.namespace))
        .collect();

    let mut orders = Vec::from_iter(guardrails.map(|work| (work, Reconcile(Routine))));
    // A namespace is examined before its Executors, which can be slow.
    for work in namespaces.into_iter().cloned().map(Work::Namespace) {
        orders.extend(
            [Verify, Examine(Routine), Reconcile(Routine)].map(|order| (work.clone(), order)),
        );
    }
    for work in executors {
        orders.extend([(work.clone(), Examine(Routine)), (work, Reconcile(Routine))]);
    }
    orders
}

/// Those who read the parts of RBAC that have changed.
pub fn readers(readers: &Readers, touched: BTreeMap<Topic, Effect>) -> Orders {
    let mut worst: BTreeMap<&Work, Effect> = BTreeMap::new();
    for (topic, effect) in touched {
        for work in readers.of(topic) {
            let known = worst.entry(work).or_insert(effect);
            *known = effect.max(*known);
        }
    }
    let mut orders = Vec::new();
    for (work, effect) in worst {
        // A grant can break a guardrail, but no Executor.
        if effect == Effect::MayRevoke || matches!(work, Work::Namespace(_)) {
            orders.push((work.clone(), Doubt(Unexamined)));
        }
        orders.push((work.clone(), Examine(Urgent)));
    }
    orders
}

/// What follows from every change but those to RBAC.
pub fn changes(old: &Snapshot, new: &Snapshot) -> Orders {
    // While Executors cannot start, their workers wait anyway, and the last table to arrive brings
    // us back.
    let mut orders = if foundations_changed(old, new) && executor::can_start(new) {
        everything(new)
    } else {
        Vec::new()
    };
    for change in new.changes_since(old, &PUBLISHED) {
        orders.extend(of_executor(&change));
    }
    let reconcile = |key: &Key| (Work::Executor(key.clone()), Reconcile(Routine));
    orders.extend(crossing_the_limit(old, new).map(reconcile));
    let redefined = new.redefined_since(old, &EXECUTORS);
    orders.extend(redefined.into_iter().map(reconcile));

    let guardrails = new
        .changed_keys(old, GUARDRAILS.kind())
        .chain(new.changed_keys(old, guardrail::PUBLISHED.kind()));
    orders.extend(guardrails.map(|key| (Work::Guardrail(key.name.clone()), Reconcile(Urgent))));
    orders.extend(of_holders(old, new));
    orders.extend(of_namespaces(old, new));
    let policies = new.changed_keys(old, EFFECTIVE_POLICIES.kind());
    orders.extend(policies.map(|key| (Work::Namespace(key.namespace.clone()), Verify)));
    orders
}

/// What every reconciler rests on, whatever its inputs.
fn foundations_changed(old: &Snapshot, new: &Snapshot) -> bool {
    let ours = [
        EXECUTORS.kind(),
        GUARDRAILS.kind(),
        EFFECTIVE_POLICIES.kind(),
    ];
    let mut kinds = RBAC.into_iter().chain(ours).chain([NAMESPACES.kind()]);
    new.catalog.is_live() != old.catalog.is_live()
        || kinds.any(|kind| !new.has_same_state(old, kind))
}

fn of_executor(Change { key, old, new }: &Change<'_, PublishedExecutor>) -> Orders {
    let executor = Work::Executor(Key::clone(key));
    let mut orders = Vec::new();
    if let Some(new) = new {
        if new.says_yes() && new.summary.is_none() {
            orders.push((executor.clone(), Doubt(Contradicted)));
        } else if new.says_yes() && !old.is_some_and(PublishedExecutor::says_yes) {
            orders.push((executor.clone(), Verify));
        }
        if new.authorized() != Some(true) && old.is_some_and(|old| old.authorized() == Some(true)) {
            orders.push((Work::Namespace(key.namespace.clone()), Doubt(Contradicted)));
        }
    }
    // A first check can wait behind other first checks, unless somebody waits for it.
    let is_awaited = new.is_some_and(|new| new.request != new.observed_request);
    if is_awaited || old.is_some_and(|old| old.has_status()) {
        orders.push((executor, Reconcile(Urgent)));
    } else {
        if new.is_some_and(|new| !new.has_status()) {
            orders.push((executor.clone(), Examine(Routine)));
        }
        orders.push((executor, Reconcile(Routine)));
    }
    orders
}

/// The Executors that a change to their neighbours pushes past the namespace's limit, or lets back.
fn crossing_the_limit<'a>(old: &'a Snapshot, new: &'a Snapshot) -> impl Iterator<Item = &'a Key> {
    let changed = new.changed_keys(old, EXECUTORS.kind());
    let namespaces: BTreeSet<&Name> = changed.map(|key| &key.namespace).collect();
    namespaces.into_iter().flat_map(move |namespace| {
        let [before, after] = [old, new].map(|snapshot| Allowance::of(snapshot, namespace));
        new.within(&EXECUTORS, namespace)
            .filter(move |(key, own)| {
                before.refusal(key, own).is_some() != after.refusal(key, own).is_some()
            })
            .map(|(key, _)| key)
    })
}

/// A new route can break an assertion that lists holders, as a grant can one that asks.
fn of_holders(old: &Snapshot, new: &Snapshot) -> Orders {
    let mut orders = Vec::new();
    for guardrail in guardrail::all(new) {
        for assertion in guardrail
            .assertions()
            .iter()
            .filter(|own| own.lists_holders())
        {
            let inputs = guardrail.listing_inputs(assertion);
            for work in inputs
                .affected(old, new)
                .all()
                .into_iter()
                .map(Work::Namespace)
            {
                let published = new.get(&EFFECTIVE_POLICIES, &work.key());
                if published.is_none_or(|own| own.may_pass(&guardrail.name, &assertion.name)) {
                    orders.extend([(work.clone(), Doubt(Unexamined)), (work, Examine(Urgent))]);
                }
            }
        }
    }
    orders
}

fn of_namespaces(old: &Snapshot, new: &Snapshot) -> Orders {
    let first_checks = namespaces_of_first_checks(old, new);
    let affected = status::affected(old, new, Authority::Cache);
    let (waiting, urgent): (Vec<_>, Vec<_>) =
        (affected.directly.into_iter()).partition(|name| first_checks.contains(name));
    // Our own writes come back here too, and end as reconciles that write nothing.
    let overwritten = new
        .changed_keys(old, EFFECTIVE_POLICIES.kind())
        .map(|key| key.namespace.clone());
    let routine = waiting
        .into_iter()
        .chain(affected.indirectly)
        .chain(overwritten);
    let urgent = urgent.into_iter().map(|name| (name, Urgent));
    urgent
        .chain(routine.map(|name| (name, Routine)))
        .map(|(name, priority)| (Work::Namespace(name), Reconcile(priority)))
        .collect()
}

/// These come by the thousand at a cold start, and must not hold up the namespaces where policy
/// changes.
fn namespaces_of_first_checks<'a>(old: &'a Snapshot, new: &'a Snapshot) -> BTreeSet<&'a Name> {
    let (later, first): (Vec<_>, Vec<_>) = new
        .changed_keys(old, PUBLISHED.kind())
        .partition(|key| is_published(old, key));
    let mut namespaces: BTreeSet<&Name> = first.iter().map(|key| &key.namespace).collect();
    for key in later {
        namespaces.remove(&key.namespace);
    }
    namespaces
}

fn is_published(snapshot: &Snapshot, key: &Key) -> bool {
    let stored = snapshot.get(&PUBLISHED, key);
    stored.is_some_and(PublishedExecutor::has_status)
}
