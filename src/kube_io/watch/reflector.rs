//! Lists one collection and watches it, and says at every moment whether the copy can be trusted.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt, TryStreamExt};
use http::{HeaderValue, header::ACCEPT_ENCODING};
use kube::core::params::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{
    Sink, Watch, Watcher,
    retry::{Cause, Health, LONGEST_WAIT, Retry},
};
use crate::{
    base::{Key, SyncState, aside},
    kube_io::{Collection, Failure, list::parse_object},
};

/// The server is asked to end each watch after this long.
const WATCH_SECONDS: u32 = 25;
/// So a watch that outlives this is dead.
pub const WATCH_DEADLINE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
/// And one that ends sooner than this was cut off: the server is stopping, or we fell behind.
const SHORTEST_WATCH: Duration = Duration::from_secs(WATCH_SECONDS as u64 - 3);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<S: Sink> Watcher<S> {
    pub(super) async fn reflect(&self, watch: &Watch<S::Kind>) -> Infallible {
        let mut retry = Retry::default();
        loop {
            let collection = self.wait_until_served(watch).await;
            let started = Instant::now();
            let Err(failure) = self.follow(watch, &collection).await;
            self.errors.with_label_values(&[&watch.label]).inc();

            if watch.state() == SyncState::Live {
                warn!(
                    resource = watch.label,
                    state = "syncing",
                    cause = failure.to_string(),
                    "watch is down"
                );
                // Only a list shows when we have caught up, so a broken watch is never resumed.
                self.set_state(watch, SyncState::Relisting);
                // A watch that breaks as soon as it opens must still back off.
                if started.elapsed() > LONGEST_WAIT {
                    retry = Retry::default();
                }
            }
            if retry.failed(self.cause_of(&failure), Instant::now()) == Health::Failed {
                let state = collection.state_after(&failure, "list and watch");
                if state.label() != watch.state().label() {
                    warn!(
                        resource = watch.label,
                        state = state.label(),
                        cause = failure.to_string(),
                        "watch is down"
                    );
                    self.reset(watch, S::Listed::default(), state);
                }
            }
            sleep(retry.next_wait()).await;
        }
    }

    fn cause_of(&self, failure: &Failure) -> Cause {
        if failure.code().is_some() {
            Cause::Refused
        } else if self
            .watches
            .iter()
            .any(|other| other.state() == SyncState::Live)
        {
            Cause::SilentAlone
        } else {
            Cause::ServerAway
        }
    }

    /// Holds the kind absent while the cluster does not serve it.
    async fn wait_until_served(&self, watch: &Watch<S::Kind>) -> Collection {
        let mut catalogs = self.catalog.subscribe();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            if let Some(collection) = watch.target.served_by(&catalog) {
                if watch.state() == SyncState::Absent {
                    self.set_state(watch, SyncState::NotFetched);
                }
                return collection;
            }
            if catalog.is_live() {
                let state = watch.target.unserved_state(&catalog);
                self.reset(watch, S::Listed::default(), state);
            }
            // The sender lives in `self`, so this cannot fail.
            catalogs.changed().await.ok();
        }
    }

    /// Lists, and then watches until something goes wrong.
    async fn follow(
        &self,
        watch: &Watch<S::Kind>,
        collection: &Collection,
    ) -> Result<Infallible, Failure> {
        let mut listed = S::Listed::default();
        let collect = |key, object| self.sink.collect(&watch.kind, &mut listed, key, object);
        let mut version = collection.list(&self.client, collect).await?;
        let mut unpublished = Some(listed);
        loop {
            let opened = Instant::now();
            let one_watch = async {
                let events = self.open(collection, &version).await?;
                *watch.last_heard.lock() = Some(Instant::now());
                // A list is trusted only once its watch is open, because the right to watch is a
                // separate one.
                if let Some(listed) = unpublished.take() {
                    self.reset(watch, listed, SyncState::Live);
                    info!(
                        resource = watch.label,
                        objects = self.sink.count(&watch.kind),
                        "synced"
                    );
                }
                self.apply_events(watch, events, &mut version).await
            };
            timeout(WATCH_DEADLINE, one_watch)
                .await
                .map_err(|_| Failure::unreachable("the connection went silent"))??;
            if opened.elapsed() < SHORTEST_WATCH {
                return Err(Failure::unreachable("the server ended the watch early"));
            }
        }
    }

    async fn open(
        &self,
        collection: &Collection,
        version: &str,
    ) -> Result<impl AsyncBufRead + use<S>, Failure> {
        let params = WatchParams {
            field_selector: collection.field_selector(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let request = if collection.only_metadata {
            collection.requests().watch_metadata(&params, version)
        } else {
            collection.requests().watch(&params, version)
        };
        let mut request = request.map_err(Failure::unreachable)?;
        // From 1.37 the server gzips each event apart. With kube's `gzip` feature on, only the
        // first would be decoded.
        request
            .headers_mut()
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(self.client.request_stream(request).await?)
    }

    async fn apply_events(
        &self,
        watch: &Watch<S::Kind>,
        events: impl AsyncBufRead,
        version: &mut String,
    ) -> Result<(), Failure> {
        let mut lines = pin!(events.lines());
        while let Some(line) = lines.try_next().await.map_err(Failure::unreachable)? {
            aside(|| self.apply_event(watch, &line, version))?;
        }
        Ok(())
    }

    fn apply_event(
        &self,
        watch: &Watch<S::Kind>,
        line: &str,
        version: &mut String,
    ) -> Result<(), Failure> {
        let event: Event<'_> = serde_json::from_str(line).map_err(Failure::unreachable)?;
        if event.r#type == "ERROR" {
            let status = serde_json::from_str(event.object.get()).map_err(Failure::unreachable)?;
            return Err(Failure::Answered(status));
        }
        let object = parse_object(event.object);
        object["metadata"]["resourceVersion"]
            .as_str()
            .unwrap_or_default()
            .clone_into(version);
        *watch.last_heard.lock() = Some(Instant::now());
        match event.r#type {
            "BOOKMARK" => {}
            "DELETED" => self.sink.apply(&watch.kind, Key::of(&object), None),
            _ => self.sink.apply(&watch.kind, Key::of(&object), Some(object)),
        }
        Ok(())
    }

    /// The lock is held while the sink is told, so that nobody who has heard from it finds the old
    /// state in metrics.
    pub(super) fn set_state(&self, watch: &Watch<S::Kind>, state: SyncState) {
        let mut current = watch.state.lock();
        self.sink.set_state(&watch.kind, state.clone());
        *current = state;
    }

    fn reset(&self, watch: &Watch<S::Kind>, listed: S::Listed, state: SyncState) {
        let mut current = watch.state.lock();
        aside(|| self.sink.reset(&watch.kind, listed, state.clone()));
        *current = state;
    }
}
