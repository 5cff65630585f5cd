//! Keeps a [`LiveSnapshot`] current: one reflector per kind, and a poll of discovery.
//!
//! kube's `watcher` is not used, because it hides what freshness rests on: it swallows bookmarks and reconnects,
//! and fails a whole list for one unparsable object.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, TryStreamExt};
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    base::{Key, Name},
    kube_io::{
        discovery::Discovery,
        list::{Collection, Failure, describe, parse_object},
    },
    operator::metrics::WatchMetrics,
    snapshot::{Kind, SyncState, Unreadable},
    source::LiveSnapshot,
};

/// The server ends each watch after this long, so one that outlives it is dead.
const WATCH_SECONDS: u64 = 25;
const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const DISCOVERY_PERIOD: Duration = Duration::from_secs(2);
/// A server that is starting refuses all sorts of things, so a refusal is believed only once it has lasted.
const REFUSAL_GRACE: Duration = Duration::from_secs(8);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Watcher {
    pub client: Client,
    pub view: LiveSnapshot,
    pub kinds: &'static [Kind],
    /// Empty for all namespaces.
    pub namespace: Name,
    pub metrics: WatchMetrics,
}

impl Watcher {
    /// Ends only if a reflector panics. Nothing is trusted after that, since nothing keeps the view awake.
    pub async fn run(self) -> anyhow::Result<Infallible> {
        loop {
            self.view.stay_awake();
            let mut tasks = JoinSet::new();
            tasks.spawn(self.clone().discover());
            for &kind in self.kinds {
                tasks.spawn(self.clone().reflect(kind));
            }
            loop {
                if let Ok(Some(Err(panic))) = timeout(Duration::from_millis(500), tasks.join_next()).await {
                    return Err(panic.into());
                }
                if !self.view.is_awake(Instant::now()) {
                    break;
                }
                self.view.stay_awake();
            }
            warn!("the process was paused; listing everything again");
            tasks.shutdown().await;
            self.view.edit(|edit| self.kinds.iter().for_each(|&kind| edit.set_state(kind, SyncState::Syncing)));
        }
    }

    async fn discover(self) -> Infallible {
        let mut discovery = Discovery::new(self.client.clone());
        let (mut unpublished, mut failing) = (false, false);
        loop {
            let step = async {
                unpublished |= discovery.poll().await?;
                if unpublished && (!self.view.snapshot().catalog.is_live() || discovery.server_is_up().await) {
                    discovery.poll().await?;
                    let catalog = Arc::new(discovery.catalog()?);
                    self.view.edit(|edit| edit.set_catalog(catalog));
                    unpublished = false;
                }
                anyhow::Ok(())
            };
            let result = step.await;
            if let (Err(error), false) = (&result, failing) {
                warn!(error = format!("{error:#}"), "discovery failed; retrying");
            }
            failing = result.is_err();
            sleep(DISCOVERY_PERIOD).await;
        }
    }

    async fn reflect(self, kind: Kind) -> Infallible {
        let (mut retry, mut refused_since) = (FIRST_RETRY, None);
        loop {
            let collection = self.served(kind).await;
            let started = Instant::now();
            let Err(failure) = self.follow(kind, &collection).await;
            self.metrics.failed(kind);
            let (was_live, others_live) = self.view.with_snapshot(|it| (it.is_live(&[kind]), it.is_live(Kind::RBAC)));
            if was_live {
                // Only a list shows when we have caught up, so a broken watch is never resumed.
                self.set_state(kind, SyncState::Syncing, Some(&failure));
                // A watch that breaks as soon as it opens must still back off.
                if started.elapsed() > LAST_RETRY {
                    (retry, refused_since) = (FIRST_RETRY, None);
                }
            }
            // A kind that alone gets no answer has failed. If nothing answers, it is the server that is away.
            let grace = failure.code().map(|_| REFUSAL_GRACE).or(others_live.then_some(WATCH_DEADLINE));
            refused_since = grace.map(|_| refused_since.unwrap_or_else(Instant::now));
            let believed = refused_since.zip(grace).map(|(since, grace)| since.elapsed() >= grace);
            if believed == Some(true) {
                self.set_state(kind, collection.state_after(&failure, "list and watch"), Some(&failure));
            }
            sleep(retry).await;
            retry = (retry * 2).min(if believed == Some(false) && !was_live { FIRST_RETRY * 5 } else { LAST_RETRY });
        }
    }

    /// Waits until the cluster serves the kind, and holds it absent meanwhile.
    async fn served(&self, kind: Kind) -> Collection {
        let mut seen = None;
        loop {
            let snapshot = self.view.snapshot();
            let catalog = &snapshot.catalog;
            if catalog.is_live() && !seen.replace(catalog.clone()).is_some_and(|seen| Arc::ptr_eq(&seen, catalog)) {
                if let Some(resource) = catalog.serving(kind) {
                    if *snapshot.state(kind) == SyncState::Absent {
                        self.set_state(kind, SyncState::Syncing, None);
                    }
                    return Collection::of(kind, resource, &snapshot.settings, &self.namespace);
                }
                self.set_state(kind, SyncState::Absent, None);
            }
            drop(snapshot);
            // Polled, so that absent kinds are not woken by every event of the others.
            sleep(Duration::from_millis(if seen.is_some() { 250 } else { 10 })).await;
        }
    }

    fn set_state(&self, kind: Kind, source: SyncState, cause: Option<&Failure>) {
        let old = self.view.snapshot().state(kind).clone();
        if old.label() == source.label() {
            return;
        }
        match cause {
            Some(cause) => {
                warn!(resource = kind.resource(), state = source.label(), cause = cause.to_string(), "watch is down")
            }
            None => tracing::debug!(resource = kind.resource(), state = source.label(), "watch changed state"),
        }
        self.view.edit(|edit| {
            if source != SyncState::Syncing {
                edit.replace(kind, Vec::new());
            }
            edit.set_state(kind, source);
        });
    }

    /// Lists, and then watches until something goes wrong.
    async fn follow(&self, kind: Kind, collection: &Collection) -> Result<Infallible, Failure> {
        let known = self.view.snapshot().objects(kind).clone();
        let mut objects = Vec::new();
        let each = |key: Key, mut object| {
            let object = read(kind, &key, &mut object);
            // Sharing what did not change keeps a relist from doubling memory.
            let object = known.get(&key).filter(|old| **old == object).cloned().unwrap_or(object);
            objects.push((key, object));
        };
        let mut version = collection.list(&self.client, each).await?;
        drop(known);
        let mut listed = Some(objects);
        loop {
            let watch = self.watch(kind, collection, &mut version, &mut listed);
            timeout(WATCH_DEADLINE, watch).await.map_err(|_| Failure::unreachable("the connection went silent"))??;
        }
    }

    async fn watch(
        &self,
        kind: Kind,
        collection: &Collection,
        version: &mut String,
        listed: &mut Option<Vec<(Key, crate::snapshot::Object)>>,
    ) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let request = collection.request(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &WATCH_SECONDS.to_string()),
        ])?;
        let opened = Instant::now();
        let mut lines = std::pin::pin!(self.client.request_stream(request).await.map_err(describe)?.lines());
        self.metrics.heard(kind);
        // A list is trusted only once its watch is open, because the right to watch is a separate one.
        if let Some(objects) = listed.take() {
            info!(resource = kind.resource(), objects = objects.len(), "synced");
            self.view.edit(|edit| {
                edit.replace(kind, objects);
                edit.set_state(kind, SyncState::Live);
            });
        }
        while let Some(line) = lines.try_next().await.map_err(Failure::unreachable)? {
            let event: Event<'_> = serde_json::from_str(&line).map_err(Failure::unreachable)?;
            if event.r#type == "ERROR" {
                return Err(
                    serde_json::from_str(event.object.get()).map_or_else(Failure::unreachable, Failure::Answered)
                );
            }
            let mut object = parse_object(event.object);
            object["metadata"]["resourceVersion"].as_str().unwrap_or_default().clone_into(version);
            self.metrics.heard(kind);
            if event.r#type != "BOOKMARK" {
                let key = Key::of(&object);
                let object = (event.r#type != "DELETED").then(|| read(kind, &key, &mut object));
                self.view.edit(|edit| edit.put(kind, &key, object));
            }
        }
        // The server hangs up early when it stops or when we fall behind, and then events may be waiting.
        if opened.elapsed() < Duration::from_secs(WATCH_SECONDS - 3) {
            return Err(Failure::unreachable("the server ended the watch early"));
        }
        Ok(())
    }
}

fn read(kind: Kind, key: &Key, object: &mut serde_json::Value) -> crate::snapshot::Object {
    let object = kind.read(key, object);
    if let Some(Unreadable(cause)) = object.get() {
        warn!(object = kind.title(key), cause, "object is unreadable");
    }
    object
}
