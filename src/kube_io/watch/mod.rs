//! Keeps a [`Sink`] current: a reflector for each collection, and a poll of discovery.
//!
//! kube-runtime's `watcher` is not used, because it hides what freshness rests on: it reconnects
//! without saying that the stream had ended, and reports a list as done before its watch is open.

mod heartbeat;
mod reflector;
mod retry;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use serde_json::Value;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tracing::warn;

pub use heartbeat::Heartbeat;

use super::{Target, discovery::Discovery};
use crate::{
    base::{Key, SyncState},
    catalog::Catalog,
    metrics::{self, Registry, Sample},
};

const DISCOVERY_PERIOD: Duration = Duration::from_secs(2);

/// Where watched objects go.
pub trait Sink: Send + Sync + 'static {
    /// What the sink files one collection's objects under.
    type Kind: Send + Sync;
    /// The objects of a list that is still under way.
    type Listed: Default + Send;

    fn set_catalog(&self, catalog: Arc<Catalog>);
    fn collect(&self, kind: &Self::Kind, listed: &mut Self::Listed, key: Key, object: Value);
    /// Makes the kind hold exactly these objects, which finds the deletes that a watch missed.
    fn reset(&self, kind: &Self::Kind, listed: Self::Listed, state: SyncState);
    /// Stores an object, or deletes it.
    fn apply(&self, kind: &Self::Kind, key: Key, object: Option<Value>);
    /// Changes the state, and keeps the objects.
    fn set_state(&self, kind: &Self::Kind, state: SyncState);
    fn count(&self, kind: &Self::Kind) -> usize;
}

/// One collection that is watched.
pub struct Watch<K> {
    kind: K,
    target: Target,
    /// Its name in metrics and logs.
    label: String,
    state: Mutex<SyncState>,
    last_heard: Mutex<Option<Instant>>,
}

impl<K> Watch<K> {
    pub fn new(kind: K, target: Target, label: String) -> Self {
        Self {
            kind,
            target,
            label,
            state: Mutex::default(),
            last_heard: Mutex::default(),
        }
    }

    fn state(&self) -> SyncState {
        self.state.lock().clone()
    }
}

pub struct Watcher<S: Sink> {
    client: Client,
    sink: S,
    watches: Vec<Watch<S::Kind>>,
    heartbeat: Heartbeat,
    catalog: watch::Sender<Arc<Catalog>>,
    errors: IntCounterVec,
}

/// The counter that every watcher of a process shares.
pub fn error_counter(registry: &Registry) -> metrics::Result<IntCounterVec> {
    registry.counters(
        "watch_errors_total",
        "Failed lists and broken watches.",
        &["resource"],
    )
}

impl<S: Sink> Watcher<S> {
    pub fn new(
        client: Client,
        sink: S,
        watches: Vec<Watch<S::Kind>>,
        heartbeat: Heartbeat,
        errors: IntCounterVec,
    ) -> Arc<Self> {
        Arc::new(Self {
            client,
            sink,
            watches,
            heartbeat,
            catalog: watch::Sender::default(),
            errors,
        })
    }

    /// Ends only if a reflector panics. Nothing is trusted after that, since the heartbeat stops.
    pub async fn run(self: Arc<Self>) -> anyhow::Result<Infallible> {
        loop {
            self.heartbeat.start();
            let mut tasks = JoinSet::new();
            tasks.spawn(self.clone().discover());
            for index in 0..self.watches.len() {
                let watcher = self.clone();
                tasks.spawn(async move { watcher.reflect(&watcher.watches[index]).await });
            }
            while self.heartbeat.beat() {
                if let Ok(Some(Err(panic))) = timeout(heartbeat::PERIOD, tasks.join_next()).await {
                    return Err(panic.into());
                }
            }
            warn!("the process was paused; listing everything again");
            tasks.shutdown().await;
            for watch in self
                .watches
                .iter()
                .filter(|watch| watch.state() == SyncState::Live)
            {
                self.set_state(watch, SyncState::Relisting);
            }
        }
    }

    async fn discover(self: Arc<Self>) -> Infallible {
        let mut discovery = Discovery::new(self.client.clone());
        let mut unpublished = false;
        let mut warned = false;
        loop {
            match self.update_catalog(&mut discovery, &mut unpublished).await {
                Ok(()) => warned = false,
                Err(_) if warned => {}
                Err(error) => {
                    warn!(error = format!("{error:#}"), "discovery failed; retrying");
                    warned = true;
                }
            }
            sleep(DISCOVERY_PERIOD).await;
        }
    }

    async fn update_catalog(
        &self,
        discovery: &mut Discovery,
        unpublished: &mut bool,
    ) -> anyhow::Result<()> {
        *unpublished |= discovery.poll().await?;
        let is_first = !self.catalog.borrow().is_live();
        if *unpublished && (is_first || discovery.server_is_up().await) {
            // What was polled above may be from before the server was up.
            discovery.poll().await?;
            let catalog = Arc::new(discovery.catalog()?);
            // The sink has it first, so that no kind is live there before the catalog knows it.
            self.sink.set_catalog(catalog.clone());
            self.catalog.send_replace(catalog);
            *unpublished = false;
        }
        Ok(())
    }

    pub fn register_gauges(self: &Arc<Self>, registry: &Registry) -> metrics::Result<()> {
        let watcher = self.clone();
        registry.gauges(
            "watch_state",
            "1 for the state that each watch is in.",
            ["resource", "state"],
            move || {
                let samples = watcher.watches.iter().flat_map(|watch| {
                    let current = watch.state().label();
                    SyncState::LABELS.map(|state| {
                        (
                            [watch.label.clone(), state.into()],
                            f64::from(state == current),
                        )
                    })
                });
                samples.collect()
            },
        )?;
        let watcher = self.clone();
        let help = "Time since the server was last heard on a watch.";
        registry.gauges("watch_silence_seconds", help, ["resource"], move || {
            watcher.sample_served(|watch| {
                watch
                    .last_heard
                    .lock()
                    .map(|heard| heard.elapsed().as_secs_f64())
            })
        })?;
        let watcher = self.clone();
        registry.gauges(
            "watch_objects",
            "Objects in the snapshot.",
            ["resource"],
            move || watcher.sample_served(|watch| Some(watcher.sink.count(&watch.kind) as f64)),
        )
    }

    fn sample_served(&self, read: impl Fn(&Watch<S::Kind>) -> Option<f64>) -> Vec<Sample<1>> {
        let served = self
            .watches
            .iter()
            .filter(|watch| watch.state() != SyncState::Absent);
        served
            .filter_map(|watch| Some(([watch.label.clone()], read(watch)?)))
            .collect()
    }
}
