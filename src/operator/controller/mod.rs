//! Keeps the statuses of our resources equal to what the snapshot implies.
//!
//! snapshot changes → dispatch → queues → a reconciler for each kind → writer
//!
//! An EffectivePolicy takes its Executors' counts from their published statuses, so a slow Executor
//! holds up no namespace, and a restart changes nothing.
//!
//! # Why no yes outlives its grounds
//!
//! 1. **Dispatch sees every snapshot that an evaluation sees,** because [`Controller::latest`] is
//!    the only way to one. So no change can come and go unnoticed.
//! 2. **An RBAC event finds its [`readers`]** by topic, and puts them in [doubt](doubts).
//! 3. **They are [examined](examine)** by local RBAC. That clears the doubt, or finds the yes
//!    contradicted, which only a new status clears.
//! 4. **A yes that arrives is [verified](verify)** against our last results, whoever wrote it.
//! 5. **A doubt that outlasts its grace is [withdrawn](withdraw),** by workers that evaluate
//!    nothing. The namespace above the Executor, and the guardrails above the namespace, then stop
//!    counting on it.
//!
//! So a slow evaluation can cost its own namespace a yes, but can keep none alive.

mod derive;
mod dispatch;
mod doubts;
mod events;
mod examine;
mod executor;
mod gauges;
mod guardrail;
pub mod lease;
mod namespace;
mod queue;
mod readers;
mod refresh;
mod state;
mod turn;
mod verify;
mod withdraw;
mod work;
mod writer;

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::warn;

pub use derive::Hub;
pub use gauges::register_gauges;
pub use state::LeaderState;
pub use writer::Writer;

use self::{
    dispatch::Order,
    events::Events,
    queue::{Priority, Queue},
    work::{Queues, Work},
};
use crate::{
    access::Cache,
    base::aside,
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
    pub derives_from_gitops: bool,
}

struct Controller {
    shared: Shared,
    events: Events,
    openapi: OpenApi,
    queues: Queues,
    /// The last snapshot whose changes were dispatched.
    dispatched: Mutex<Arc<Snapshot>>,
}

#[derive(Clone, Copy)]
enum Job {
    Reconcile,
    Withdraw,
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
        dispatched: Mutex::default(),
    });

    let mut tasks = JoinSet::new();
    tasks.spawn(sender);
    tasks.spawn(controller.clone().follow_changes());
    tasks.spawn(controller.clone().refresh());
    tasks.spawn(controller.clone().derive());
    for (queue, job, urgent, routine) in [
        (queues.executors, Job::Reconcile, 16, 8),
        (queues.namespaces, Job::Reconcile, 8, 8),
        (queues.guardrails, Job::Reconcile, 2, 1),
        (queues.withdrawals, Job::Withdraw, 8, 24),
    ] {
        for (priority, workers) in [(Priority::Urgent, urgent), (Priority::Routine, routine)] {
            for _ in 0..workers {
                tasks.spawn(controller.clone().work_on(queue.clone(), job, priority));
            }
        }
        tasks.spawn(async move { queue.run_timers().await });
    }
    for priority in [Priority::Urgent, Priority::Routine].repeat(3) {
        tasks.spawn(controller.clone().examine_all(priority));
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
        let first = self.live().until(executor::can_start).await;
        // Nothing is queued before this, so nothing has called `latest`.
        *self.dispatched.lock() = first.clone();
        aside(|| {
            self.shared.state.lock().readers.follow_published(&first);
            self.carry_out(dispatch::everything(&first));
        });
        drop(first);
        loop {
            aside(|| self.latest());
            // The sender lives in the snapshot that we hold, so this cannot fail.
            changes.changed().await.ok();
        }
    }

    /// The latest snapshot, once its changes are dispatched. Call it [`aside`].
    fn latest(&self) -> Arc<Snapshot> {
        let mut dispatched = self.dispatched.lock();
        let new = self.live().snapshot();
        let old = std::mem::replace(&mut *dispatched, new.clone());
        if !Arc::ptr_eq(&old, &new) {
            let touched = new.rbac.touched_since(&old.rbac);
            let orders = dispatch::readers(&self.shared.state.lock().readers, touched);
            self.carry_out(orders);
            self.carry_out(dispatch::changes(&old, &new));
        }
        new
    }

    fn carry_out(&self, orders: Vec<(Work, Order)>) {
        for (work, order) in orders {
            match order {
                Order::Doubt(ground) => self.doubt(&work, ground),
                Order::Verify => self.verify_and_mend(work),
                Order::Examine(priority) => self.queues.examinations.add(work, priority),
                Order::Reconcile(priority) => self.queues.add(work, priority),
            }
        }
    }

    async fn reconcile(&self, work: &Work, priority: Priority) -> Result<()> {
        let reconciles = &self.shared.metrics.reconciles;
        let _timer = reconciles
            .with_label_values(&[work.kind().name()])
            .start_timer();
        match work {
            Work::Executor(key) => self.reconcile_executor(key, priority).await,
            Work::Namespace(name) => self.reconcile_namespace(name, priority).await,
            Work::Guardrail(name) => self.reconcile_guardrail(name).await,
        }
    }

    async fn work_on(
        self: Arc<Self>,
        queue: Arc<Queue<Work>>,
        job: Job,
        priority: Priority,
    ) -> Infallible {
        loop {
            let work = queue.next(priority).await;
            let result = match job {
                Job::Reconcile => self.reconcile(&work, priority).await,
                Job::Withdraw => self.withdraw(&work).await,
            };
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
}
