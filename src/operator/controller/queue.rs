//! A set of dirty keys, served first come, first served.
//!
//! A key is in it once however often it is added, so it cannot overflow, and a key that is dirtied while it runs
//! goes to the back, so it cannot starve another.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep_until};

/// Each has workers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Routine,
    Urgent,
}

#[derive(Default)]
pub struct Queue<K> {
    state: Mutex<State<K>>,
    wake: [Notify; 2],
}

#[derive(Default)]
struct State<K> {
    /// A key that was promoted stays in its old line too, and is passed over there.
    lines: [VecDeque<K>; 2],
    waiting: HashMap<K, Priority>,
    /// With the priority at which each was added again meanwhile.
    running: HashMap<K, Option<Priority>>,
    timers: HashMap<K, Instant>,
    failures: HashMap<K, u32>,
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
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

    /// Adds the key at that time, unless it is already due sooner.
    pub fn add_at(self: &Arc<Self>, key: K, priority: Priority, at: Instant) {
        let mut state = self.state.lock();
        if state.timers.get(&key).is_some_and(|&due| due <= at) {
            return;
        }
        state.timers.insert(key.clone(), at);
        let queue = Arc::downgrade(self);
        tokio::spawn(async move {
            sleep_until(at.into()).await;
            let Some(queue) = queue.upgrade() else { return };
            let mut state = queue.state.lock();
            if state.timers.get(&key) == Some(&at) {
                state.timers.remove(&key);
                drop(state);
                queue.add(key, priority);
            }
        });
    }

    pub async fn next(&self, priority: Priority) -> K {
        loop {
            let mut woken = std::pin::pin!(self.wake[priority as usize].notified());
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

    /// Returns how many times in a row the key has now failed.
    pub fn done(&self, key: &K, succeeded: bool) -> u32 {
        let mut state = self.state.lock();
        let failures = if succeeded { 0 } else { state.failures.get(key).map_or(1, |count| count + 1) };
        match failures {
            0 => state.failures.remove(key),
            _ => state.failures.insert(key.clone(), failures),
        };
        let again = state.running.remove(key).flatten();
        drop(state);
        if let Some(priority) = again {
            self.add(key.clone(), priority);
        }
        failures
    }

    pub fn waiting(&self, priority: Priority) -> Vec<K> {
        self.state.lock().waiting.iter().filter(|(_, own)| **own == priority).map(|(key, _)| key.clone()).collect()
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

    #[test]
    fn a_key_that_is_dirtied_while_it_runs_goes_to_the_back() {
        let queue = Queue::default();
        ["busy", "quiet", "busy"].into_iter().for_each(|key| queue.add(key, Routine));
        assert_eq!(queue.take(Routine), Some("busy"));
        queue.add("busy", Routine);
        queue.done(&"busy", true);
        assert_eq!([(); 3].map(|()| queue.take(Routine)), [Some("quiet"), Some("busy"), None]);
    }

    #[test]
    fn a_promoted_key_runs_once() {
        let queue = Queue::default();
        [Routine, Urgent, Routine].into_iter().for_each(|priority| queue.add("key", priority));
        assert_eq!([queue.take(Routine), queue.take(Urgent), queue.take(Urgent)], [None, Some("key"), None]);
    }
}
