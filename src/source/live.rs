//! The latest snapshot of a watched cluster, shared between those who fill it and those who read
//! it.

use std::{io, sync::Arc};

use kube::Client;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};
use tracing::warn;

use super::kinds;
use crate::{
    access::RbacView,
    base::{Key, SyncState},
    catalog::Catalog,
    kube_io::{
        Target,
        watch::{Heartbeat, Sink, Watch, Watcher},
    },
    model::Settings,
    policy::{admission::kyverno, mesh},
    snapshot::{Entry, Kind, RBAC, Snapshot},
};

#[derive(Clone)]
pub struct LiveSnapshot(Arc<Shared>);

struct Shared {
    latest: watch::Sender<Arc<Snapshot>>,
    editing: Mutex<()>,
    rbac: Arc<RbacView>,
    heartbeat: Heartbeat,
}

impl LiveSnapshot {
    /// Nothing in it is fetched until a watcher runs on it.
    pub fn new(settings: Settings) -> Self {
        let heartbeat = Heartbeat::default();
        Self(Arc::new(Shared {
            latest: watch::Sender::new(Arc::new(Snapshot::new(settings, Arc::default()))),
            editing: Mutex::new(()),
            rbac: Arc::new(RbacView::new(heartbeat.clone())),
            heartbeat,
        }))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.latest.borrow().clone()
    }

    /// The latest snapshot, unless the process was paused and its watches only seem to be live.
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        self.is_awake().then(|| self.snapshot())
    }

    /// Waits for a [current](Self::current) snapshot that is ready.
    pub async fn until(&self, is_ready: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        let mut changes = self.subscribe();
        loop {
            if let Some(snapshot) = self.current().filter(|snapshot| is_ready(snapshot)) {
                return snapshot;
            }
            // The sender lives in `self`, so this cannot fail.
            changes.changed().await.ok();
        }
    }

    /// Waits until none of these kinds is being listed.
    pub async fn synced(&self, kinds: &[Kind]) -> Arc<Snapshot> {
        self.until(|snapshot| !snapshot.is_syncing(kinds)).await
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.latest.subscribe()
    }

    /// Keeps our own load from passing for a pause.
    pub fn spawn_witness(&self) -> io::Result<()> {
        self.0.heartbeat.spawn_witness()
    }

    pub fn is_awake(&self) -> bool {
        self.0.heartbeat.is_awake(Instant::now())
    }

    pub fn rbac_view(&self) -> Arc<RbacView> {
        self.0.rbac.clone()
    }

    /// Watches these kinds, in one namespace or in all. Tables that read the same objects share a
    /// watch.
    pub fn watcher(
        &self,
        client: Client,
        kinds: &[Kind],
        namespace: Option<&str>,
        errors: IntCounterVec,
    ) -> Arc<Watcher<Self>> {
        let settings = self.snapshot().settings.clone();
        let mut targets: Vec<(Target, Vec<Kind>)> = Vec::new();
        for &kind in kinds {
            let target = kinds::target(kind, &settings, namespace);
            match targets.iter_mut().find(|(known, _)| *known == target) {
                Some((_, readers)) => readers.push(kind),
                None => targets.push((target, vec![kind])),
            }
        }
        let watches = targets.into_iter().map(|(target, readers)| {
            let label = label(readers[0]);
            Watch::new(readers, target, label)
        });
        Watcher::new(
            client,
            self.clone(),
            watches.collect(),
            self.0.heartbeat.clone(),
            errors,
        )
    }

    fn edit(&self, change: impl FnOnce(&mut Snapshot)) {
        let _one_at_a_time = self.0.editing.lock();
        let old = self.snapshot();
        let mut new = Snapshot::clone(&old);
        change(&mut new);
        if new.differs_from(&old) {
            // The cache hears first, so that whoever sees this snapshot gets no answer from before
            // it.
            self.0.rbac.publish(&new.rbac, new.is_live(&RBAC));
            self.0.latest.send_replace(Arc::new(new));
        }
    }
}

/// A watch's name in metrics and logs.
fn label(kind: Kind) -> String {
    if kind == mesh::MESH_CONFIG.kind() {
        "configmaps/istio".into()
    } else if kind == kyverno::CONFIG.kind() {
        "configmaps/kyverno".into()
    } else if kind == kyverno::CONTROLLER.kind() {
        "deployments.apps/kyverno".into()
    } else if let Some(key) = kind.pinned(&Settings::default()) {
        format!("{}/{}", kind.resource(), key.name)
    } else {
        kind.resource()
    }
}

fn read(kinds: &[Kind], key: &Key, mut object: Value) -> Vec<Entry> {
    let mut entries = Vec::new();
    for kind in kinds {
        let entry = kind.read(key, &mut object);
        if let Some(cause) = entry.why_unreadable() {
            warn!(
                object = kind.object(key).to_string(),
                cause, "object is unreadable"
            );
        }
        entries.push(entry);
    }
    entries
}

/// The tables of one watch change together, so that no snapshot has an object's spec and status
/// from two versions.
impl Sink for LiveSnapshot {
    type Kind = Vec<Kind>;
    type Listed = Vec<Entry>;

    fn set_catalog(&self, catalog: Arc<Catalog>) {
        self.edit(|snapshot| snapshot.catalog = catalog);
    }

    fn collect(&self, kinds: &Vec<Kind>, listed: &mut Vec<Entry>, key: Key, object: Value) {
        let snapshot = self.snapshot();
        listed.extend(
            read(kinds, &key, object)
                .into_iter()
                .filter(Entry::is_kept)
                .map(|entry| snapshot.deduplicate(entry)),
        );
    }

    fn reset(&self, kinds: &Vec<Kind>, listed: Vec<Entry>, state: SyncState) {
        self.edit(|snapshot| {
            snapshot.replace(kinds, listed);
            for &kind in kinds {
                snapshot.set_state(kind, state.clone());
            }
        });
    }

    fn apply(&self, kinds: &Vec<Kind>, key: Key, object: Option<Value>) {
        match object.map(|object| read(kinds, &key, object)) {
            Some(entries) => {
                self.edit(|snapshot| entries.into_iter().for_each(|entry| snapshot.put(entry)))
            }
            None => {
                self.edit(|snapshot| kinds.iter().for_each(|&kind| snapshot.remove(kind, &key)))
            }
        }
    }

    fn set_state(&self, kinds: &Vec<Kind>, state: SyncState) {
        self.edit(|snapshot| {
            kinds
                .iter()
                .for_each(|&kind| snapshot.set_state(kind, state.clone()))
        });
    }

    fn count(&self, kinds: &Vec<Kind>) -> usize {
        self.snapshot().count(kinds[0])
    }
}
