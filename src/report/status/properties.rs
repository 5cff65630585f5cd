//! What must hold of every kind that a section declares, on random clusters.

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::{
    base::{SyncState, json::items},
    catalog::Catalog,
    finding::Rule,
    rbac::SharedOracle,
    snapshot::{Entry, NAMESPACES, Scope},
    testing::{
        NOW, forbidden,
        random::{self, NAMESPACE_NAMES, Object},
    },
};

fn facts<'a>(
    snapshot: &'a Snapshot,
    oracle: &'a SharedOracle,
    authority: Authority,
    name: &str,
) -> Option<Facts<'a>> {
    Some(Facts::new(
        Context {
            snapshot,
            oracle,
            authority,
            schemas: None,
            now: NOW,
        },
        snapshot.namespace(name)?,
    ))
}

type Statuses = [Value; NAMESPACE_NAMES.len()];

fn statuses(snapshot: &Snapshot, authority: Authority) -> Statuses {
    let oracle = snapshot.rbac.to_oracle();
    NAMESPACE_NAMES
        .map(|name| json!(facts(snapshot, &oracle, authority, name).map(|facts| status(&facts))))
}

#[derive(Debug)]
enum Edit {
    Put,
    Delete,
    Spoil,
    SetState(SyncState),
}

impl Edit {
    fn random(random: &mut Rng) -> Self {
        match random.usize(..10) {
            0..6 => Self::Put,
            6..8 => Self::Delete,
            8 => Self::Spoil,
            _ => Self::SetState(
                random
                    .choice([SyncState::Relisting, SyncState::Absent, forbidden()])
                    .unwrap(),
            ),
        }
    }

    fn apply(&self, object: &Object, snapshot: &mut Snapshot) {
        for kind in random::readers(object.kind) {
            match self {
                Self::Put => object.put(snapshot),
                Self::Delete => snapshot.remove(kind, &object.key),
                Self::Spoil => snapshot.put(Entry::unreadable(kind, &object.key)),
                Self::SetState(state) => snapshot.set_state(kind, state.clone()),
            }
        }
    }
}

/// Edits each kind until its objects have changed a status this often, so that no kind passes
/// untested.
const CHANGES_PER_KIND: usize = 6;
const MAX_CLUSTERS: usize = 500;

fn assert_changes_are_affected(authority: Authority, kinds: &[Kind]) {
    let mut random = Rng::with_seed(11);
    let mut pending: Vec<(Kind, usize)> = kinds.iter().map(|&kind| (kind, 0)).collect();
    for _ in 0..MAX_CLUSTERS {
        let old = random::filled(random::empty(&mut random), &random::objects(&mut random));
        let before = statuses(&old, authority);
        for (kind, changes) in &mut pending {
            let edit = Edit::random(&mut random);
            let object = Object::random(*kind, &mut random);
            let mut new = old.clone();
            edit.apply(&object, &mut new);
            let after = statuses(&new, authority);
            // Backwards, the same pair is a delete for a create, and a recovery for a failure.
            let both_ways = [
                affected(&old, &new, authority).all(),
                affected(&new, &old, authority).all(),
            ];
            for (index, name) in NAMESPACE_NAMES.into_iter().enumerate() {
                let (before, after) = (&before[index], &after[index]);
                let is_affected = both_ways.iter().all(|affected| affected.contains(name));
                assert!(
                    is_affected || before == after,
                    "{name} changed by {edit:?} of {object:?}\n{before}\n{after}"
                );
            }
            assert_guardrails_are_affected(&old, &new, authority, [&before, &after]);
            if before != after && matches!(edit, Edit::Put | Edit::Delete) {
                *changes += 1;
            }
        }
        pending.retain(|(_, changes)| *changes < CHANGES_PER_KIND);
        if pending.is_empty() {
            return;
        }
    }
    panic!("these kinds seldom change a status; mend templates.yaml: {pending:?}");
}

/// The webhook and `diff` go by each guardrail's own inputs.
fn assert_guardrails_are_affected(
    old: &Snapshot,
    new: &Snapshot,
    authority: Authority,
    statuses: [&Statuses; 2],
) {
    for guardrail in
        guardrail::all(old).filter(|&kept| guardrail::all(new).any(|other| other == kept))
    {
        let affected = guardrail.inputs(authority).affected(old, new).all();
        for (index, name) in NAMESPACE_NAMES.into_iter().enumerate() {
            let [before, after] = statuses.map(|statuses| {
                let results = items(&statuses[index]["guardrails"]).iter();
                Vec::from_iter(results.filter(|result| result["name"] == guardrail.name.as_str()))
            });
            assert!(
                before == after || affected.contains(name),
                "{name}: {before:?} became {after:?}"
            );
        }
    }
}

#[test]
fn a_namespace_whose_status_changes_is_among_those_affected() {
    assert_changes_are_affected(Authority::LocalRbac, kinds(Authority::LocalRbac));
}

#[test]
fn the_same_holds_in_the_operator_of_all_but_rbac_which_goes_by_read_sets() {
    let mut kinds = kinds(Authority::Cache).to_vec();
    kinds.retain(|kind| !RBAC.contains(kind));
    assert_changes_are_affected(Authority::Cache, &kinds);
}

/// The catalog with one of the resources that the templates name gone, moved or of the other scope.
fn redefine(catalog: &Catalog, random: &mut Rng) -> Catalog {
    let mut catalog = catalog.clone();
    let plural = random
        .choice(["pods", "nodes", "secrets", "rolebindings"])
        .unwrap();
    let resources = &mut catalog.resources;
    let position = resources.iter().position(|own| own.plural == plural);
    let mut resource = resources.remove(position.unwrap());
    resource.namespaced ^= random.bool();
    if random.bool() {
        resources.insert(random.usize(..resources.len()), resource);
    }
    catalog
}

#[test]
fn the_same_holds_of_a_change_to_the_catalog() {
    let mut random = Rng::with_seed(15);
    let mut changes = 0;
    for _ in 0..60 {
        // Most clusters have some policy that a change concerns, which would hide the others.
        let mut objects = random::objects(&mut random);
        objects.retain(|object| object.kind == NAMESPACES.kind() || random.usize(..4) == 0);
        let old = random::filled(random::empty(&mut random), &objects);
        let mut new = old.clone();
        new.catalog = redefine(&old.catalog, &mut random).into();
        let authority = Authority::LocalRbac;
        let [before, after] = [&old, &new].map(|snapshot| statuses(snapshot, authority));
        let both_ways =
            [(&old, &new), (&new, &old)].map(|(old, new)| affected(old, new, authority).all());
        for (index, name) in NAMESPACE_NAMES.into_iter().enumerate() {
            let (before, after) = (&before[index], &after[index]);
            let is_affected = both_ways.iter().all(|affected| affected.contains(name));
            assert!(is_affected || before == after, "{name}\n{before}\n{after}");
            changes += usize::from(before != after);
        }
    }
    assert!(changes > 20, "{changes}");
}

#[test]
fn no_index_or_kept_result_outlives_what_it_was_made_from() {
    let mut random = Rng::with_seed(16);
    let authority = Authority::LocalRbac;
    for _ in 0..6 {
        let mut objects = random::objects(&mut random);
        let mut empty = random::empty(&mut random);
        let mut edited = random::filled(empty.clone(), &objects);
        let whole_catalog = empty.catalog.clone();
        for &kind in kinds(authority) {
            let object = Object::random(kind, &mut random);
            object.put(&mut edited);
            objects.push(object);
            if random.usize(..8) == 0 {
                empty.catalog = redefine(&whole_catalog, &mut random).into();
                edited.catalog = empty.catalog.clone();
            }
            let fresh = random::filled(empty.clone(), &objects);
            assert_eq!(
                statuses(&edited, authority),
                statuses(&fresh, authority),
                "{kind:?}"
            );
        }
    }
}

/// The section, apart from the findings that say what is unreadable.
fn value(facts: &Facts<'_>, section: Section) -> Value {
    let mut value = facts.value(section);
    if let (Section::Findings, Value::Array(findings)) = (section, &mut value) {
        findings.retain(|finding| finding["rule"] != Rule::Unreadable.id());
    }
    value
}

#[test]
fn an_unreadable_object_changes_nothing_or_adds_a_gap() {
    let mut random = Rng::with_seed(12);
    let authority = Authority::LocalRbac;
    for _ in 0..12 {
        let objects = random::objects(&mut random);
        let whole = random::filled(random::empty(&mut random), &objects);
        let oracle = whole.rbac.to_oracle();
        let before = NAMESPACE_NAMES.map(|name| facts(&whole, &oracle, authority, name).unwrap());
        let results_before = before.each_ref().map(|facts| status(facts).guardrails);
        for object in &objects {
            let mut spoilt = whole.clone();
            Edit::Spoil.apply(object, &mut spoilt);
            let oracle = spoilt.rbac.to_oracle();
            for (before, results_before) in before.iter().zip(&results_before) {
                let name = &before.namespace.name;
                let Some(after) = facts(&spoilt, &oracle, authority, name) else {
                    assert!(
                        !spoilt
                            .gaps(&[NAMESPACES.kind()], &Scope::of(name))
                            .is_empty()
                    );
                    continue;
                };
                for section in Section::ALL
                    .into_iter()
                    .filter(|&section| after.gaps(section).is_empty())
                {
                    assert_eq!(
                        value(before, section),
                        value(&after, section),
                        "{section:?} of {name}, {object:?}"
                    );
                }
                let results = status(&after).guardrails;
                let counts_findings =
                    spoilt.unreadable_within(name).next().is_some() || name == "kube-system";
                for result in results.iter().filter(|result| result.result.is_met()) {
                    let may_differ = counts_findings && result.assertion == "section";
                    assert!(
                        may_differ || results_before.contains(result),
                        "{result:?} in {name}, {object:?}"
                    );
                }
                if results.len() != results_before.len() {
                    assert!(
                        !gaps(&after).is_empty(),
                        "a guardrail left {name} with no trace, {object:?}"
                    );
                }
            }
        }
    }
}

/// Stores what the inputs select and nothing else, as the CLI does.
fn fetch(inputs: &Inputs, namespace: &str, mut snapshot: Snapshot, objects: &[Object]) -> Snapshot {
    loop {
        let mut wanted = inputs.selections(&snapshot, namespace);
        wanted.push((NAMESPACES.kind(), Scope::of(namespace)));
        wanted.retain(|(kind, scope)| *snapshot.state_in(*kind, scope) == SyncState::NotFetched);
        let Some((kind, scope)) = wanted.pop() else {
            return snapshot;
        };
        let readers = random::readers(kind);
        for object in objects
            .iter()
            .filter(|object| readers.contains(&object.kind) && kind.is_in(&scope, &object.key))
        {
            object.put(&mut snapshot);
        }
        snapshot.set_state_in(kind, &scope, SyncState::Live);
    }
}

#[test]
fn a_section_reads_nothing_that_it_does_not_declare() {
    let mut random = Rng::with_seed(13);
    for _ in 0..15 {
        let objects = random::objects(&mut random);
        let empty = random::empty(&mut random);
        let whole = random::filled(empty.clone(), &objects);
        // It stands for the API server, which knows all RBAC.
        let oracle = whole.rbac.to_oracle();
        let authority = Authority::ApiServer;
        for name in NAMESPACE_NAMES {
            let expected = facts(&whole, &oracle, authority, name).unwrap();
            for section in Section::ALL {
                let part = fetch(section.inputs(authority), name, empty.clone(), &objects);
                let found = facts(&part, &oracle, authority, name).unwrap();
                assert_eq!(
                    found.value(section),
                    expected.value(section),
                    "{section:?} of {name}"
                );
                assert_eq!(*found.gaps(section), Gaps::new(), "{section:?} of {name}");
            }
        }
    }
}
