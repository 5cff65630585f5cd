use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::{
    kube_io::scripted::{self, Reply, Request, ok, refusal},
    metrics::Registry,
};

const DURATION: Duration = Duration::from_secs(15);

/// One Lease, which takes an update only of its latest version.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<Option<Value>>>);

impl Server {
    fn serve(&self, request: Request) -> Reply {
        let mut stored = self.0.lock();
        if request.method() == Method::GET {
            return stored.clone().map_or_else(|| refusal(404, "NotFound"), ok);
        }
        let mut lease = request.into_body();
        let version = stored
            .as_ref()
            .and_then(|stored| stored["metadata"]["resourceVersion"].as_str());
        if lease["metadata"]["resourceVersion"].as_str() != version {
            return refusal(409, "Conflict");
        }
        lease["metadata"]["resourceVersion"] = json!(format!("{}+", version.unwrap_or_default()));
        ok(stored.insert(lease).clone())
    }

    fn set_spec(&self, spec: Value) {
        *self.0.lock() =
            Some(json!({"metadata": {"name": "lease", "resourceVersion": "set"}, "spec": spec}));
    }

    fn replica(&self, identity: &str) -> Replica {
        let is_cut_off = Arc::new(AtomicBool::new(false));
        let (server, cut) = (self.clone(), is_cut_off.clone());
        let client = scripted::client(move |request| {
            let (server, cut) = (server.clone(), cut.clone());
            async move {
                // Long enough for the requests of two replicas to cross.
                sleep(Duration::from_millis(10)).await;
                if cut.load(Ordering::Relaxed) {
                    std::future::pending().await
                } else {
                    server.serve(request)
                }
            }
        });
        let writes = Registry::default()
            .counters("writes", "Writes.", &["kind", "result"])
            .unwrap();
        let mut election = Election::new(
            Api::namespaced(client.clone(), "inforce"),
            "lease".into(),
            DURATION,
        );
        election.identity = identity.into();
        Replica {
            election,
            writer: Writer::new(client, writes, Election::write_deadline(DURATION)),
            is_cut_off,
        }
    }
}

struct Replica {
    election: Election,
    writer: Writer,
    is_cut_off: Arc<AtomicBool>,
}

impl Replica {
    async fn acquire(&mut self) -> Instant {
        self.election.acquire(&self.writer).await
    }

    /// Returns when it stopped leading.
    async fn keep(&mut self, end: Instant) -> Instant {
        self.election.keep(&self.writer, end).await;
        Instant::now()
    }

    /// How many whole seconds it takes to lead, if it does within four durations.
    async fn seconds_to_lead(&mut self) -> Option<u64> {
        let started = Instant::now();
        timeout(4 * DURATION, self.acquire())
            .await
            .ok()
            .map(|_| started.elapsed().as_secs())
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_that_claim_at_once_only_one_leads() {
    let server = Server::default();
    let [mut one, mut other] = ["one", "other"].map(|identity| server.replica(identity));
    timeout(DURATION / 2, async {
        tokio::join!(one.acquire(), other.acquire())
    })
    .await
    .unwrap_err();
    assert_ne!(one.writer.leads(), other.writer.leads());
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_renewed_never_passes_on() {
    let server = Server::default();
    let [mut leader, mut follower] =
        ["leader", "follower"].map(|identity| server.replica(identity));
    let end = leader.acquire().await;
    tokio::select! {
        _ = leader.keep(end) => panic!("it lost the lease"),
        waited = follower.seconds_to_lead() => assert_eq!(waited, None),
    }
    assert!(leader.writer.leads());
}

#[tokio::test(start_paused = true)]
async fn the_last_write_of_a_leader_that_is_cut_off_ends_before_another_leads() {
    let server = Server::default();
    let [mut leader, mut follower] =
        ["leader", "follower"].map(|identity| server.replica(identity));
    let end = leader.acquire().await;
    leader.is_cut_off.store(true, Ordering::Relaxed);
    let taking_over = async {
        follower.acquire().await;
        Instant::now()
    };
    let (stopped, took_over) = tokio::join!(leader.keep(end), taking_over);
    assert!(stopped + Election::write_deadline(DURATION) < took_over);
}

#[tokio::test(start_paused = true)]
async fn a_frozen_leader_stops_writing_with_nobody_to_tell_it() {
    let mut leader = Server::default().replica("leader");
    leader.acquire().await;
    assert!(leader.writer.leads());
    sleep(DURATION * 2 / 3).await;
    assert!(!leader.writer.leads());
}

#[tokio::test(start_paused = true)]
async fn a_renewal_that_fails_is_tried_again_within_the_term() {
    let mut leader = Server::default().replica("leader");
    let end = leader.acquire().await;
    let is_cut_off = leader.is_cut_off.clone();
    let outage = async {
        is_cut_off.store(true, Ordering::Relaxed);
        sleep(DURATION / 3).await;
        is_cut_off.store(false, Ordering::Relaxed);
    };
    let (kept, ()) = tokio::join!(timeout(2 * DURATION, leader.keep(end)), outage);
    assert!(kept.is_err() && leader.writer.leads());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_another_holder_stops_before_its_term_ends() {
    let server = Server::default();
    let mut leader = server.replica("leader");
    let end = leader.acquire().await;
    server.set_spec(json!({"holderIdentity": "other"}));
    assert!(leader.keep(end).await < end);
    assert!(!leader.writer.leads());
}

#[tokio::test(start_paused = true)]
async fn a_holder_s_duration_counts_and_its_clock_does_not() {
    let server = Server::default();
    let long_ago = "2001-01-01T00:00:00.000000Z";
    server.set_spec(
        json!({"holderIdentity": "other", "leaseDurationSeconds": 40, "renewTime": long_ago}),
    );
    assert_eq!(server.replica("follower").seconds_to_lead().await, Some(40));
}

#[tokio::test(start_paused = true)]
async fn only_its_holder_releases_a_lease_which_then_passes_on_at_once() {
    for (releasing, wait) in [("leader", 0), ("bystander", 15)] {
        let server = Server::default();
        server.replica("leader").acquire().await;
        server.replica(releasing).election.release().await;
        assert_eq!(
            server.replica("follower").seconds_to_lead().await,
            Some(wait)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_renewal_reopens_a_writer_that_is_stopping() {
    let mut leader = Server::default().replica("leader");
    let end = leader.acquire().await;
    leader.writer.drain().await;
    timeout(DURATION, leader.keep(end)).await.unwrap_err();
    assert!(!leader.writer.leads());
}
