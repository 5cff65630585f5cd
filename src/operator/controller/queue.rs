//! A set of dirty keys, served first come, first served.
//!
//! A key is in it once however often it is added, so it cannot overflow, and a key that is dirtied
//! while it runs goes to the back, so it cannot starve another. kube-runtime's `scheduler` does
//! that too, but has no priorities.

use std::{
    collections::{HashMap, VecDeque},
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
    lines: [VecDeque<K>; 2],
    waiting: HashMap<K, Priority>,
    /// With the priority at which each was added again meanwhile.
    running: HashMap<K, Option<Priority>>,
    /// How many times in a row each has failed.
    failures: HashMap<K, usize>,
}

/// At most one for each key.
struct Timers<K> {
    delays: DelayQueue<(K, Priority)>,
    by_key: HashMap<K, delay_queue::Key>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            lines: Default::default(),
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
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub fn add(&self, key: K, priority: Priority) {
        let mut state = self.state.lock();
        if let Some(again) = state.running.get_mut(&key) {
            *again = Some(priority).max(*again);
        } else if state.waiting.get(&key) < Some(&priority) {
            state.waiting.insert(key.clone(), priority);
            state.lines[priority as usize].push_back(key);
            self.wake[priority as usize].notify_one();
        }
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

    fn take(&self, priority: Priority) -> Option<K> {
        let mut state = self.state.lock();
        while let Some(key) = state.lines[priority as usize].pop_front() {
            if state.waiting.get(&key) == Some(&priority) {
                state.waiting.remove(&key);
                state.running.insert(key.clone(), None);
                return Some(key);
            }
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
        let again = self.state.lock().running.remove(key).flatten();
        if let Some(priority) = again {
            self.add(key.clone(), priority);
        }
    }

    pub fn waiting(&self, priority: Priority) -> Vec<K> {
        let state = self.state.lock();
        state
            .waiting
            .iter()
            .filter(|(_, own)| **own == priority)
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Keys that wait or run.
    pub fn depth(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.running.len()
    }
}

#[cfg(test)]
mod tests {
    use super::{Priority::*, *};

    /// The next key, and how long it took to come.
    async fn next_due(queue: &Queue<&'static str>) -> (&'static str, u128) {
        let started = Instant::now();
        let key = tokio::select! { key = queue.next(Routine) => key, never = queue.run_timers() => match never {} };
        (key, started.elapsed().as_millis())
    }

    #[test]
    fn a_key_that_is_dirtied_while_it_runs_goes_to_the_back() {
        let queue = Queue::default();
        for key in ["busy", "quiet", "busy"] {
            queue.add(key, Routine);
        }
        assert_eq!(queue.take(Routine), Some("busy"));
        queue.add("busy", Routine);
        queue.succeeded(&"busy");
        assert_eq!(
            [(); 3].map(|()| queue.take(Routine)),
            [Some("quiet"), Some("busy"), None]
        );
    }

    #[test]
    fn a_promoted_key_runs_once() {
        let queue = Queue::default();
        for priority in [Routine, Urgent, Routine] {
            queue.add("key", priority);
        }
        assert_eq!(
            [queue.take(Routine), queue.take(Urgent), queue.take(Urgent)],
            [None, Some("key"), None]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn of_several_timers_for_a_key_only_the_soonest_fires() {
        let queue = Queue::default();
        for (key, seconds) in [("key", 5), ("key", 2), ("key", 3), ("other", 9)] {
            queue.add_after(key, Routine, Duration::from_secs(seconds));
        }
        assert_eq!(next_due(&queue).await, ("key", 2000));
        queue.succeeded(&"key");
        assert_eq!(next_due(&queue).await, ("other", 7000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_timer_that_is_set_on_an_idle_queue_fires() {
        let queue = std::sync::Arc::new(Queue::default());
        let timers = queue.clone();
        tokio::spawn(async move { timers.run_timers().await });
        tokio::task::yield_now().await;
        queue.add_after("key", Routine, Duration::from_secs(1));
        assert_eq!(
            tokio::time::timeout(Duration::from_secs(2), queue.next(Routine)).await,
            Ok("key")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_keeps_failing_waits_longer_each_time_up_to_a_limit() {
        let queue = Queue::default();
        let mut waits = Vec::new();
        for _ in 0..9 {
            queue.failed(&"key", Routine);
            // The backoff multiplies in floating point, and timers round up.
            waits.push(next_due(&queue).await.1 / 10 * 10);
        }
        assert_eq!(
            waits,
            [200, 400, 800, 1600, 3200, 6400, 12_800, 15_000, 15_000]
        );
        queue.succeeded(&"key");
        assert_eq!(queue.failed(&"key", Routine), 1);
    }
}
