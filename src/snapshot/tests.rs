use serde_json::json;

use super::*;
use crate::{base::Read, testing::forbidden};

#[derive(Debug, PartialEq)]
struct Size(u64);

impl Read for Size {
    fn read(_: &Key, object: &serde_json::Value) -> anyhow::Result<Self> {
        crate::base::field(object, "size").map(Self)
    }
}

static WIDGETS: Table<Size> = Table::namespaced("example.com", "Widget", "widgets");
static SAME_WIDGETS: Table<Size> = Table::namespaced("example.com", "Widget", "widgets");
static KINDS: [Kind; 1] = [WIDGETS.kind()];

fn key(text: &str) -> Key {
    let (namespace, name) = text.split_once('/').unwrap();
    Key::new(namespace, name)
}

fn widget(place: &str, size: impl serde::Serialize) -> Entry {
    WIDGETS.kind().read(&key(place), &mut json!({"size": size}))
}

fn holding(entries: impl IntoIterator<Item = Entry>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.replace(&KINDS, entries.into_iter().collect());
    snapshot.set_state(WIDGETS.kind(), SyncState::Live);
    snapshot
}

fn gaps_in(snapshot: &Snapshot, namespace: &str) -> usize {
    snapshot.gaps(&KINDS, &Scope::of(namespace)).len()
}

#[test]
fn a_table_that_nobody_fetched_is_a_gap() {
    assert_eq!(gaps_in(&Snapshot::default(), "a"), 1);
}

#[test]
fn a_fetch_of_one_namespace_says_nothing_of_the_others() {
    let mut snapshot = Snapshot::default();
    snapshot.set_state_in(WIDGETS.kind(), &Scope::of("a"), SyncState::Live);
    assert_eq!(
        [
            gaps_in(&snapshot, "a"),
            gaps_in(&snapshot, "b"),
            snapshot.unlisted(&KINDS).len()
        ],
        [0, 1, 1]
    );
}

#[test]
fn an_object_that_becomes_unreadable_leaves_a_gap_and_not_its_old_self() {
    let mut snapshot = holding([widget("a/x", 1)]);
    snapshot.put(widget("a/x", "large"));
    assert_eq!(snapshot.get(&WIDGETS, &key("a/x")), None);
    assert!(snapshot.contains(WIDGETS.kind(), &key("a/x")));
    assert_eq!([gaps_in(&snapshot, "a"), gaps_in(&snapshot, "b")], [1, 0]);
}

#[test]
fn mending_the_object_closes_the_gap() {
    let mut snapshot = holding([widget("a/x", "large")]);
    snapshot.put(widget("a/x", 2));
    assert_eq!(
        (snapshot.get(&WIDGETS, &key("a/x")), gaps_in(&snapshot, "a")),
        (Some(&Size(2)), 0)
    );
}

#[test]
fn two_tables_of_one_resource_are_apart() {
    let snapshot = holding([widget("a/x", 1)]);
    assert_eq!(
        [
            snapshot.count(WIDGETS.kind()),
            snapshot.count(SAME_WIDGETS.kind())
        ],
        [1, 0]
    );
}

#[test]
fn a_namespace_does_not_take_in_those_that_begin_like_it() {
    let snapshot = holding([widget("a/x", 1), widget("a-b/x", 2), widget("ab/x", 3)]);
    assert_eq!(
        Vec::from_iter(snapshot.within(&WIDGETS, "a").map(|(_, size)| size)),
        [&Size(1)]
    );
}

#[test]
fn a_relist_shows_as_just_what_it_found() {
    let old = holding([
        widget("a/same", 1),
        widget("a/edited", 1),
        widget("a/gone", 1),
        widget("a/spoilt-gone", "x"),
    ]);
    let mut new = old.clone();
    new.replace(
        &KINDS,
        vec![
            widget("a/same", 1),
            widget("a/edited", 2),
            widget("a/new", 1),
        ],
    );
    let changed: Vec<_> = new
        .changed_keys(&old, WIDGETS.kind())
        .map(|key| key.name.as_str())
        .collect();
    assert_eq!(changed, ["edited", "gone", "new", "spoilt-gone"]);
}

#[test]
fn an_edit_that_changes_nothing_is_seen_as_none() {
    let old = holding([widget("a/x", 1), widget("a/y", "large")]);
    let mut new = old.clone();
    new.replace(&KINDS, vec![widget("a/x", 1), widget("a/y", "large")]);
    new.remove(WIDGETS.kind(), &key("a/never"));
    new.set_state(WIDGETS.kind(), SyncState::Live);
    assert!(!new.differs_from(&old));
}

#[test]
fn a_relist_that_began_and_ended_between_two_snapshots_still_shows() {
    let old = holding([]);
    let mut new = old.clone();
    new.set_state(WIDGETS.kind(), SyncState::Relisting);
    new.set_state(WIDGETS.kind(), SyncState::Live);
    assert!(!new.has_same_state(&old, WIDGETS.kind()));
}

#[test]
fn only_a_relist_is_assumed_to_find_nothing_new() {
    for (state, gaps) in [
        (SyncState::Relisting, 0),
        (SyncState::NotFetched, 1),
        (forbidden(), 1),
    ] {
        let mut snapshot = holding([]);
        snapshot.set_state(WIDGETS.kind(), state);
        assert_eq!(gaps_in(&snapshot.assuming_relisted(), "a"), gaps);
    }
}
