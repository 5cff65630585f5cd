use super::{Priority::*, *};
use crate::base::Name;

impl Namespaced for &str {
    fn namespace(&self) -> Name {
        self.split_once('/').unwrap_or_default().0.into()
    }
}

#[test]
fn namespaces_take_turns() {
    let queue = Queue::new(9);
    for key in ["a/1", "a/2", "a/3", "b/1", "c/1", "b/2"] {
        queue.add(key, Routine);
    }
    let served: Vec<_> = std::iter::from_fn(|| queue.take(Routine)).collect();
    assert_eq!(served, ["a/1", "b/1", "c/1", "a/2", "b/2", "a/3"]);
}

#[test]
fn a_namespace_gets_no_more_than_its_share_of_workers() {
    let queue = Queue::new(2);
    for key in ["a/1", "a/2", "a/3"] {
        queue.add(key, Routine);
    }
    assert_eq!(
        [(); 3].map(|()| queue.take(Routine)),
        [Some("a/1"), Some("a/2"), None]
    );
    queue.succeeded(&"a/1");
    assert_eq!(queue.take(Routine), Some("a/3"));
}

/// The next key, and how long it took to come.
async fn next_due(queue: &Queue<&'static str>) -> (&'static str, u128) {
    let started = Instant::now();
    let key = tokio::select! { key = queue.next(Routine) => key, never = queue.run_timers() => match never {} };
    (key, started.elapsed().as_millis())
}

#[test]
fn a_key_that_is_dirtied_while_it_runs_goes_to_the_back() {
    let queue = Queue::new(2);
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
    let queue = Queue::new(2);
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
    let queue = Queue::new(2);
    for (key, seconds) in [("key", 5), ("key", 2), ("key", 3), ("other", 9)] {
        queue.add_after(key, Routine, Duration::from_secs(seconds));
    }
    assert_eq!(next_due(&queue).await, ("key", 2000));
    queue.succeeded(&"key");
    assert_eq!(next_due(&queue).await, ("other", 7000));
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_is_set_on_an_idle_queue_fires() {
    let queue = std::sync::Arc::new(Queue::new(2));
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
    let queue = Queue::new(2);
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
