//! The latest snapshot of a watched cluster, shared between those who fill it and those who read it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use crate::{
    access::RbacView,
    base::{Key, SyncState},
    catalog::Catalog,
    kube_io::watch::{Heartbeat, Sink, Watch},
    snapshot::{Edit, Kind, Object, Snapshot},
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
    /// Nothing in it is trusted to be current until a watcher runs on it.
    pub fn new(snapshot: Snapshot) -> Self {
        let heartbeat = Heartbeat::default();
        let rbac = Arc::new(RbacView::new(heartbeat.clone()));
        Self(Arc::new(Shared {
            latest: watch::Sender::new(Arc::new(snapshot)),
            editing: Mutex::new(()),
            rbac,
            heartbeat,
        }))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.latest.borrow().clone()
    }

    /// A quick look at the latest snapshot. Writers wait meanwhile.
    pub fn with_snapshot<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        read(&self.0.latest.borrow())
    }

    /// The latest snapshot, if these kinds are neither half-synced nor cut off.
    pub fn current(&self, kinds: &[Kind]) -> Option<Arc<Snapshot>> {
        self.is_awake().then(|| self.snapshot()).filter(|snapshot| !snapshot.is_syncing(kinds))
    }

    /// Waits until [`current`](Self::current) has a snapshot.
    pub async fn synced(&self, kinds: &[Kind]) -> Arc<Snapshot> {
        let mut changes = self.subscribe();
        loop {
            if let Some(snapshot) = self.current(kinds) {
                return snapshot;
            }
            // The sender lives in `self`, so this cannot fail.
            changes.changed().await.ok();
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.latest.subscribe()
    }

    pub fn edit(&self, change: impl FnOnce(&mut Edit<'_>)) {
        let _one_at_a_time = self.0.editing.lock();
        let mut snapshot = Snapshot::clone(&self.snapshot());
        if snapshot.edit(change) {
            self.0.rbac.publish(&snapshot.rbac, snapshot.is_live(Kind::RBAC));
            self.0.latest.send_replace(Arc::new(snapshot));
        }
    }

    pub fn is_awake(&self) -> bool {
        self.0.heartbeat.is_awake(Instant::now())
    }

    pub fn rbac_view(&self) -> Arc<RbacView> {
        self.0.rbac.clone()
    }

    pub fn watcher(
        &self,
        client: kube::Client,
        kinds: &[Kind],
        namespace: &str,
        errors: prometheus::IntCounterVec,
    ) -> Arc<crate::kube_io::watch::Watcher<Self>> {
        let settings = self.snapshot().settings.clone();
        let label = |kind: Kind| match kind {
            Kind::MeshConfig => "configmaps/istio".into(),
            Kind::KyvernoConfig => "configmaps/kyverno".into(),
            _ => kind.resource(),
        };
        let watches = kinds.iter().map(|&kind| Watch::new(kind, kind.target(&settings, namespace), label(kind)));
        crate::kube_io::watch::Watcher::new(client, self.clone(), watches.collect(), self.0.heartbeat.clone(), errors)
    }
}

fn read(kind: Kind, key: &Key, mut object: Value) -> Object {
    let object = kind.read(key, &mut object);
    if let Some(crate::snapshot::Unreadable(cause)) = object.get() {
        tracing::warn!(object = kind.title(key), cause, "object is unreadable");
    }
    object
}

impl Sink for LiveSnapshot {
    type Kind = Kind;
    type Listed = Vec<(Key, Object)>;

    fn set_catalog(&self, catalog: Arc<Catalog>) {
        self.edit(|edit| edit.set_catalog(catalog));
    }

    fn collect(&self, &kind: &Kind, listed: &mut Self::Listed, key: Key, object: Value) {
        let object = read(kind, &key, object);
        // Sharing what did not change keeps a relist from doubling memory.
        let known = self.snapshot().objects(kind).get(&key).filter(|known| **known == object).cloned();
        listed.push((key, known.unwrap_or(object)));
    }

    fn reset(&self, &kind: &Kind, listed: Self::Listed, state: SyncState) {
        self.edit(|edit| {
            edit.replace(kind, listed);
            edit.set_state(kind, state);
        });
    }

    fn apply(&self, &kind: &Kind, key: Key, object: Option<Value>) {
        let object = object.map(|object| read(kind, &key, object));
        self.edit(|edit| edit.put(kind, &key, object));
    }

    fn set_state(&self, &kind: &Kind, state: SyncState) {
        self.edit(|edit| edit.set_state(kind, state));
    }

    fn count(&self, &kind: &Kind) -> usize {
        self.snapshot().objects(kind).len()
    }
}
