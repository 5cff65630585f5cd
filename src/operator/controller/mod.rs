//! Keeps the statuses of our resources equal to what the snapshot implies.
//!
//! snapshot changes → dispatch → queues → a reconciler for each kind → writer
//!
//! An EffectivePolicy takes its Executors' counts from their published statuses, so a slow Executor holds up no
//! namespace, and a restart changes nothing.

mod dispatch;
mod events;
mod executor;
mod guardrail;
pub mod lease;
pub mod mirror;
mod namespace;
mod queue;
mod refresh;
mod state;
mod writer;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::warn;

use events::Events;
use queue::{Priority, Queue};
pub use state::LeaderState;
pub use writer::Writer;

use crate::{
    access::{Cache, Lane, ReadSet},
    base::Key,
    operator::metrics::Metrics,
    snapshot::Kind,
    source::{LiveSnapshot, openapi::OpenApi},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(15);

/// An object whose status is ours to keep: the kind, and its key. A namespace's is that of its EffectivePolicy.
type Work = (Kind, Key);

/// What outlives a term as leader.
#[derive(Clone)]
pub struct Shared {
    pub client: Client,
    pub cache: Cache,
    pub live: LiveSnapshot,
    pub writer: Arc<Writer>,
    pub state: Arc<Mutex<LeaderState>>,
    pub metrics: Metrics,
    pub refreshes_per_second: u32,
    pub hub: Option<mirror::Hub>,
}

struct Controller {
    shared: Shared,
    events: Events,
    openapi: OpenApi,
    /// One for each of `Kind::OURS`, so that no kind's backlog holds up another's.
    queues: [Arc<Queue<Key>>; 3],
}

/// Reconciles until it is dropped. It returns only if one of its tasks has died.
pub async fn run(shared: Shared) -> Result<Infallible> {
    let mut tasks = JoinSet::new();
    let (events, sender) = Events::new(shared.client.clone(), shared.metrics.events_dropped.clone());
    let openapi = OpenApi::new(shared.client.clone());
    let queues = shared.state.lock().queues.clone();
    let controller = Arc::new(Controller { shared, events, openapi, queues });
    tasks.spawn(sender);
    tasks.spawn(controller.clone().dispatch());
    tasks.spawn(controller.clone().refresh());
    if let Some(hub) = controller.shared.hub.clone() {
        tasks.spawn(controller.clone().mirror(hub));
    }
    let pools = [(Kind::Executor, 16, 8), (Kind::EffectivePolicy, 4, 8), (Kind::Guardrail, 2, 1)];
    for (kind, urgent, routine) in pools {
        for priority in [vec![Priority::Urgent; urgent], vec![Priority::Routine; routine]].concat() {
            tasks.spawn(controller.clone().work(kind, priority));
        }
    }
    Ok(tasks.join_next().await.context("the controller has no tasks")??)
}

impl Controller {
    fn view(&self) -> &LiveSnapshot {
        &self.shared.live
    }

    fn queue(&self, kind: Kind) -> &Arc<Queue<Key>> {
        &self.queues[kind as usize - Kind::OURS[0] as usize]
    }

    async fn work(self: Arc<Self>, kind: Kind, priority: Priority) -> Infallible {
        let queue = self.queue(kind);
        let lane = if priority == Priority::Urgent { Lane::Change } else { Lane::Bulk };
        let durations = self.shared.metrics.reconciles.with_label_values(&[kind.name()]);
        loop {
            let key = queue.next(priority).await;
            let started = Instant::now();
            let result = match kind {
                Kind::Executor => self.reconcile_executor(&key, lane).await,
                Kind::Guardrail => self.reconcile_guardrail(&key).await,
                _ => self.reconcile_namespace(&key, lane).await,
            };
            durations.observe(started.elapsed().as_secs_f64());
            let failures = queue.done(&key, result.is_ok());
            if let Err(error) = result {
                if failures.is_power_of_two() {
                    warn!(
                        object = kind.title(&key),
                        error = format!("{error:#}"),
                        failures,
                        "could not publish; retrying"
                    );
                }
                queue.add_at(
                    key,
                    priority,
                    Instant::now() + (FIRST_RETRY * 2u32.pow(failures.min(10))).min(LAST_RETRY),
                );
            }
            // A run of reconciles that write nothing never waits, and would keep the thread to itself.
            tokio::task::yield_now().await;
        }
    }

    /// Files what an evaluation read. Returns false, and has it run again, if it is already out of date.
    fn record_reads(&self, (kind, key): Work, read_set: ReadSet, inputs: &[Kind]) -> bool {
        if let Some(at) = read_set.recheck {
            self.queue(kind).add_at(key.clone(), Priority::Urgent, at.into());
        }
        // The dispatcher checks ledgers under this lock, so either it sees this one or we see its snapshot.
        let mut state = self.shared.state.lock();
        let current = self.view().current(inputs).is_some_and(|snapshot| read_set.holds(&snapshot.rbac));
        if !current {
            self.queue(kind).add(key.clone(), Priority::Urgent);
        }
        state.record_reads((kind, key), read_set);
        current
    }
}
