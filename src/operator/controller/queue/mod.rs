//! A set of dirty keys. Namespaces take turns, and none gets more than its share of the workers.
//!
//! A key is in it once however often it is added, so it cannot overflow, and a key that is dirtied
//! while it runs goes to the back, so it cannot starve another. kube-runtime's `scheduler` does
//! that too, but has neither priorities nor shares.

mod line;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    convert::Infallible,
    future::poll_fn,
    hash::Hash,
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::time::{DelayQueue, delay_queue};

use line::Line;
pub use line::Namespaced;

pub const LONGEST_RETRY: Duration = Duration::from_secs(15);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(LONGEST_RETRY)
    .without_max_times();
/// A later time costs one early run, and is then set again.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// Each has workers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Routine,
    Urgent,
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    timers: Mutex<Timers<K>>,
    wake: [Notify; 2],
}

struct State<K> {
    /// A key that was promoted stays in its old line too, and is passed over there.
    lines: [Line<K>; 2],
    waiting: HashMap<K, Priority>,
    running: HashMap<K, Run>,
    /// How many times in a row each has failed.
    failures: HashMap<K, usize>,
}

struct Run {
    priority: Priority,
    /// The priority at which the key was added again meanwhile.
    again: Option<Priority>,
}

/// At most one for each key.
struct Timers<K> {
    delays: DelayQueue<(K, Priority)>,
    by_key: HashMap<K, delay_queue::Key>,
}

impl<K: Namespaced + Clone + Eq + Hash> Queue<K> {
    /// `share` is how many keys of one namespace may run at once, at each priority.
    pub fn new(share: usize) -> Self {
        let state = State {
            lines: [Line::new(share), Line::new(share)],
            waiting: HashMap::new(),
            running: HashMap::new(),
            failures: HashMap::new(),
        };
        let timers = Timers {
            delays: DelayQueue::new(),
            by_key: HashMap::new(),
        };
        Self {
            state: Mutex::new(state),
            timers: Mutex::new(timers),
            wake: Default::default(),
        }
    }
    pub fn add(&self, key: K, priority: Priority) {
        let mut state = self.state.lock();
        if let Some(Run { again, .. }) = state.running.get_mut(&key) {
            *again = Some(priority).max(*again);
        } else if state.waiting.get(&key) < Some(&priority) {
            self.line_up(&mut state, key, priority);
        }
    }

    fn line_up(&self, state: &mut State<K>, key: K, priority: Priority) {
        state.waiting.insert(key.clone(), priority);
        state.lines[priority as usize].push(key);
        self.wake[priority as usize].notify_one();
    }

    /// Adds the key after that long, unless it is already due sooner. It takes
    /// [`run_timers`](Self::run_timers).
    pub fn add_after(&self, key: K, priority: Priority, wait: Duration) {
        let at = Instant::now() + wait.min(LONGEST_WAIT);
        let Timers { delays, by_key } = &mut *self.timers.lock();
        if let Some(timer) = by_key.get(&key) {
            if delays.deadline(timer) <= at {
                return;
            }
            delays.remove(timer);
        }
        by_key.insert(key.clone(), delays.insert_at((key, priority), at));
    }

    pub async fn run_timers(&self) -> Infallible {
        loop {
            let (key, priority) = poll_fn(|context| self.poll_timers(context)).await;
            self.add(key, priority);
        }
    }

    fn poll_timers(&self, context: &mut Context<'_>) -> Poll<(K, Priority)> {
        let mut timers = self.timers.lock();
        // An empty DelayQueue keeps the waker, and wakes it at the next insert.
        let Poll::Ready(Some(expired)) = timers.delays.poll_expired(context) else {
            return Poll::Pending;
        };
        let (key, priority) = expired.into_inner();
        timers.by_key.remove(&key);
        Poll::Ready((key, priority))
    }

    pub async fn next(&self, priority: Priority) -> K {
        loop {
            let mut woken = pin!(self.wake[priority as usize].notified());
            woken.as_mut().enable();
            if let Some(key) = self.take(priority) {
                return key;
            }
            woken.await;
        }
    }

    /// The next key, if one is ready.
    pub fn take(&self, priority: Priority) -> Option<K> {
        let state = &mut *self.state.lock();
        let line = &mut state.lines[priority as usize];
        while let Some(key) = line.pop() {
            if state.waiting.get(&key) != Some(&priority) {
                line.done(&key);
                continue;
            }
            state.waiting.remove(&key);
            if state.waiting.is_empty() {
                state.waiting.shrink_to_fit();
            }
            let again = None;
            state.running.insert(key.clone(), Run { priority, again });
            if line.has_turn() {
                self.wake[priority as usize].notify_one();
            }
            return Some(key);
        }
        None
    }

    pub fn succeeded(&self, key: &K) {
        self.state.lock().failures.remove(key);
        self.release(key);
    }

    /// Has the key run again, later each time. Returns how many times in a row it has failed.
    pub fn failed(&self, key: &K, priority: Priority) -> usize {
        let earlier = {
            let mut state = self.state.lock();
            let failures = state.failures.entry(key.clone()).or_default();
            std::mem::replace(failures, *failures + 1)
        };
        let wait = RETRIES
            .build()
            .take(earlier + 1)
            .last()
            .unwrap_or(LONGEST_RETRY);
        self.add_after(key.clone(), priority, wait);
        self.release(key);
        earlier + 1
    }

    fn release(&self, key: &K) {
        let state = &mut *self.state.lock();
        let Some(Run { priority, again }) = state.running.remove(key) else {
            return;
        };
        state.lines[priority as usize].done(key);
        if let Some(priority) = again {
            self.line_up(state, key.clone(), priority);
        }
    }

    /// Of the keys that wait or run.
    pub fn count(&self, counts: impl Fn(&K) -> bool) -> usize {
        let state = self.state.lock();
        let keys = state.waiting.keys().chain(state.running.keys());
        keys.filter(|key| counts(key)).count()
    }
}
