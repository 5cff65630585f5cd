//! A live snapshot, fed as a watcher would feed it.

use serde_json::json;

use super::*;
use crate::{
    base::{Key, SyncState, Truth},
    kube_io::{
        scripted,
        watch::{Sink, error_counter},
    },
    metrics::Registry,
    model::Settings,
    policy::executor::{EXECUTORS, PUBLISHED},
    rbac::{Action, Identity, Oracle},
    snapshot::RBAC,
    testing::snapshot,
};

#[test]
fn the_installed_cluster_role_may_list_and_watch_every_kind() {
    let installed = snapshot(include_str!("../../config/default/rbac.yaml"));
    let operator = Identity::service_account("inforce-system", "inforce");
    // Every cluster serves `apps`, so what is only a view of that is never watched.
    for kind in kinds::watched()
        .iter()
        .filter(|kind| kind.view_of() != Some("apps"))
    {
        let Key { namespace, name } = kind.pinned(&installed.settings).unwrap_or_default();
        for verb in ["list", "watch"] {
            let action = Action::resource(verb, kind.group(), kind.plural())
                .namespace(&namespace)
                .name(&name);
            let allowed = installed.rbac.allows(&operator, action.clone());
            assert_eq!(
                allowed,
                Truth::Yes,
                "let the chart's ClusterRole {action}, and run make generate"
            );
        }
    }
}

/// Its watcher hears nothing from the server, and only keeps the heartbeat going.
async fn unsynced() -> LiveSnapshot {
    let live = LiveSnapshot::new(Settings::default());
    let client = scripted::client(|_| std::future::pending());
    let errors = error_counter(&Registry::default()).unwrap();
    tokio::spawn(live.watcher(client, &[], None, errors).run());
    tokio::task::yield_now().await;
    live
}

#[tokio::test(start_paused = true)]
async fn rbac_is_trusted_only_while_all_four_kinds_are_live() {
    let live = unsynced().await;
    let is_trusted = || live.rbac_view().trusted().is_some();
    for kind in RBAC {
        assert!(!is_trusted());
        live.reset(&vec![kind], Vec::new(), SyncState::Live);
    }
    for kind in RBAC {
        assert!(is_trusted());
        live.set_state(&vec![kind], SyncState::Relisting);
        assert!(!is_trusted());
        live.reset(&vec![kind], Vec::new(), SyncState::Live);
    }
}

#[tokio::test(start_paused = true)]
async fn one_object_feeds_two_tables_and_wakes_readers_only_if_either_changes() {
    let live = unsynced().await;
    let kinds = vec![EXECUTORS.kind(), PUBLISHED.kind()];
    let store = |version| {
        let object =
            json!({"metadata": {"resourceVersion": version}, "spec": {"serviceAccountName": "ci"}});
        live.apply(&kinds, Key::new("shop", "job"), Some(object));
    };
    store("1");
    let old = live.snapshot();
    let changes = live.subscribe();
    store("1");
    assert!(!changes.has_changed().unwrap());
    store("2");
    let changed = kinds
        .iter()
        .map(|&kind| live.snapshot().changed_keys(&old, kind).count());
    assert_eq!(Vec::from_iter(changed), [0, 1]);
}
