//! The operator's copy of RBAC, fed as a watcher would feed it.

use super::*;
use crate::{
    base::SyncState,
    kube_io::{
        scripted,
        watch::{Sink, error_counter},
    },
    snapshot::{Kind, Snapshot},
    source::LiveSnapshot,
};

/// Its watcher hears nothing from the server, and only keeps the heartbeat going.
async fn unsynced() -> LiveSnapshot {
    let live = LiveSnapshot::new(Snapshot::default());
    let client = scripted::client(|_| std::future::pending());
    let errors = error_counter(&Registry::default()).unwrap();
    tokio::spawn(live.watcher(client, &[], "", errors).run());
    tokio::task::yield_now().await;
    live
}

#[tokio::test(start_paused = true)]
async fn rbac_is_trusted_only_while_all_four_kinds_are_live() {
    let live = unsynced().await;
    let is_trusted = || live.rbac_view().trusted().is_some();
    for kind in Kind::RBAC {
        assert!(!is_trusted());
        live.reset(kind, Vec::new(), SyncState::Live);
    }
    for kind in Kind::RBAC {
        assert!(is_trusted());
        live.set_state(kind, SyncState::Relisting);
        assert!(!is_trusted());
        live.reset(kind, Vec::new(), SyncState::Live);
    }
}
