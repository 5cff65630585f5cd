//! The library's copy of RBAC, fed as a watcher would feed it.

use serde_json::Value;

use super::*;
use crate::{
    access::store::{Kind, Store},
    base::SyncState,
    kube_io::watch::Sink,
};

const KINDS: [Kind; 4] = [
    Kind::Role,
    Kind::ClusterRole,
    Kind::RoleBinding,
    Kind::ClusterRoleBinding,
];

fn janes_binding() -> (Key, Value) {
    let subjects = json!([{"kind": "User", "name": "jane"}]);
    (
        Key::new("shop", "jane"),
        json!({"roleRef": {"kind": "ClusterRole", "name": "all"}, "subjects": subjects}),
    )
}

fn list(store: &Store, kind: Kind, object: Option<(Key, Value)>) {
    let mut listed = Default::default();
    if let Some((key, object)) = object {
        store.collect(&kind, &mut listed, key, object);
    }
    store.reset(&kind, listed, SyncState::Live);
}

fn unsynced() -> Store {
    let heartbeat = Heartbeat::default();
    heartbeat.start();
    Store {
        state: tokio::sync::watch::Sender::default(),
        view: Arc::new(RbacView::new(heartbeat)),
    }
}

/// It holds Jane's binding.
fn synced() -> Store {
    let store = unsynced();
    for kind in KINDS {
        list(
            &store,
            kind,
            (kind == Kind::RoleBinding).then(janes_binding),
        );
    }
    store
}

/// How many bindings the cache sees, if it trusts what it sees.
fn bindings(store: &Store) -> Option<usize> {
    store.view.trusted().map(|rbac| rbac.bindings().count())
}

#[tokio::test(start_paused = true)]
async fn nothing_is_trusted_until_all_four_kinds_are_listed() {
    let store = unsynced();
    for kind in KINDS {
        assert_eq!(bindings(&store), None);
        list(&store, kind, None);
    }
    assert_eq!(bindings(&store), Some(0));
}

#[tokio::test(start_paused = true)]
async fn one_broken_watch_ends_trust() {
    for kind in KINDS {
        let store = synced();
        store.set_state(&kind, SyncState::Relisting);
        assert_eq!(bindings(&store), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_given_up_on_is_not_trusted_to_be_empty() {
    let store = synced();
    store.reset(
        &Kind::RoleBinding,
        Default::default(),
        SyncState::Forbidden(crate::base::Gap::new("no right")),
    );
    assert_eq!(bindings(&store), None);
}

#[tokio::test(start_paused = true)]
async fn an_event_reaches_the_view() {
    let (store, (key, binding)) = (synced(), janes_binding());
    store.apply(&Kind::RoleBinding, key.clone(), None);
    assert_eq!(bindings(&store), Some(0));
    store.apply(&Kind::RoleBinding, key, Some(binding));
    assert_eq!(bindings(&store), Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_list_drops_what_was_deleted_of_its_own_kind() {
    let store = synced();
    list(&store, Kind::ClusterRoleBinding, None);
    assert_eq!(bindings(&store), Some(1));
    list(&store, Kind::RoleBinding, None);
    assert_eq!(bindings(&store), Some(0));
}
