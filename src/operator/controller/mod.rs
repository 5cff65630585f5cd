//! Keeps the statuses of our resources equal to what the snapshot implies.
//!
//! snapshot changes → dispatch → queues → a reconciler for each kind → writer
//!
//! An EffectivePolicy takes its Executors' counts from their published statuses, so a slow Executor
//! holds up no namespace, and a restart changes nothing.

mod dispatch;
mod events;
mod executor;
mod gauges;
mod guardrail;
pub mod lease;
mod mirror;
mod namespace;
mod queue;
mod refresh;
mod state;
mod work;
mod writer;

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::Instant};
use tracing::warn;

pub use gauges::register_gauges;
pub use mirror::Hub;
pub use state::LeaderState;
pub use writer::Writer;

use self::{
    events::Events,
    queue::{Priority, Queue},
    work::{Queues, Work},
};
use crate::{
    access::{Cache, Lane, ReadSet},
    operator::metrics::Metrics,
    snapshot::Snapshot,
    source::{LiveSnapshot, openapi::OpenApi},
};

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
    pub hub: Option<Hub>,
}

struct Controller {
    shared: Shared,
    events: Events,
    openapi: OpenApi,
    queues: Queues,
}

/// Reconciles until it is dropped. It returns only if one of its tasks has died.
pub async fn run(shared: Shared) -> Result<Infallible> {
    let (events, sender) =
        Events::new(shared.client.clone(), shared.metrics.events_dropped.clone());
    let openapi = OpenApi::new(shared.client.clone());
    let queues = shared.state.lock().queues.clone();
    let controller = Arc::new(Controller {
        shared,
        events,
        openapi,
        queues: queues.clone(),
    });

    let mut tasks = JoinSet::new();
    tasks.spawn(sender);
    tasks.spawn(controller.clone().follow_changes());
    tasks.spawn(controller.clone().refresh());
    if let Some(hub) = controller.shared.hub.clone() {
        tasks.spawn(controller.clone().mirror(hub));
    }
    for (queue, urgent, routine) in [
        (queues.executors, 16, 8),
        (queues.namespaces, 4, 8),
        (queues.guardrails, 2, 1),
    ] {
        for (priority, workers) in [(Priority::Urgent, urgent), (Priority::Routine, routine)] {
            for _ in 0..workers {
                tasks.spawn(controller.clone().work_on(queue.clone(), priority));
            }
        }
        tasks.spawn(async move { queue.run_timers().await });
    }
    Ok(tasks
        .join_next()
        .await
        .context("the controller has no tasks")??)
}

impl Controller {
    fn live(&self) -> &LiveSnapshot {
        &self.shared.live
    }

    async fn follow_changes(self: Arc<Self>) -> Infallible {
        let mut changes = self.live().subscribe();
        let mut old = self.live().until(executor::can_start).await;
        self.add_all(dispatch::everything(&old));
        loop {
            // The sender lives in the snapshot that we hold, so this cannot fail.
            changes.changed().await.ok();
            let new = changes.borrow_and_update().clone();
            if old.rbac.generation() != new.rbac.generation() {
                let outdated = self.shared.state.lock().outdated_by(&new.rbac);
                self.add_all(outdated.into_iter().map(|work| (work, Priority::Urgent)));
                let unchecked = self.queues.executors.waiting(Priority::Routine);
                self.add_all(dispatch::contradicted_while_waiting(&old, &new, unchecked));
            }
            self.add_all(dispatch::changes(&old, &new));
            old = new;
        }
    }

    fn add_all(&self, all: impl IntoIterator<Item = (Work, Priority)>) {
        for (work, priority) in all {
            self.queues.add(work, priority);
        }
    }

    async fn work_on(self: Arc<Self>, queue: Arc<Queue<Work>>, priority: Priority) -> Infallible {
        let lane = match priority {
            Priority::Urgent => Lane::Change,
            Priority::Routine => Lane::Bulk,
        };
        loop {
            let work = queue.next(priority).await;
            let timer = self
                .shared
                .metrics
                .reconciles
                .with_label_values(&[work.kind().name()])
                .start_timer();
            let result = match &work {
                Work::Executor(key) => self.reconcile_executor(key, lane).await,
                Work::Namespace(name) => self.reconcile_namespace(name, lane).await,
                Work::Guardrail(name) => self.reconcile_guardrail(name).await,
            };
            timer.observe_duration();
            match result {
                Ok(()) => queue.succeeded(&work),
                Err(error) => {
                    let failures = queue.failed(&work, priority);
                    if failures.is_power_of_two() {
                        let object = work.object().to_string();
                        warn!(
                            object,
                            error = format!("{error:#}"),
                            failures,
                            "could not publish; retrying"
                        );
                    }
                }
            }
            // A run of reconciles that write nothing never waits, and would keep the thread to
            // itself.
            tokio::task::yield_now().await;
        }
    }

    /// Records what an evaluation read, so that an RBAC event can find it. If it is already out of
    /// date, this has it run again and returns false.
    fn record_reads(
        &self,
        work: &Work,
        read_set: ReadSet,
        can_start: fn(&Snapshot) -> bool,
    ) -> bool {
        if let Some(at) = read_set.recheck {
            self.queues.add_after(
                work.clone(),
                Priority::Urgent,
                at.saturating_duration_since(Instant::now()),
            );
        }
        // Read sets are checked under this lock, so either that check sees this one or we see its
        // snapshot.
        let mut state = self.shared.state.lock();
        let is_current = self
            .live()
            .current()
            .is_some_and(|latest| can_start(&latest) && read_set.holds(&latest.rbac));
        if !is_current {
            self.queues.add(work.clone(), Priority::Urgent);
        }
        state.record_reads(work, read_set);
        is_current
    }
}
