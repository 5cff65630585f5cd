//! Races that a real server cannot be made to lose on demand. Here the test plays the server.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::{client::Authority, *};
use crate::{
    base::Key,
    kube_io::list::Failure,
    operator::metrics::Metrics,
    rbac::{Action, Decision, Identity, Question},
    snapshot::{Kind, Snapshot, SyncState},
    source::LiveSnapshot,
};

struct Scripted(mpsc::UnboundedSender<oneshot::Sender<Decision>>);

impl Authority for Scripted {
    fn review<'a>(&'a self, _: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>> {
        let (reply, replied) = oneshot::channel();
        self.0.send(reply).unwrap();
        replied.map(|reply| reply.map_err(Failure::unreachable)).boxed()
    }
}

struct Stage {
    cache: Cache,
    requests: mpsc::UnboundedReceiver<oneshot::Sender<Decision>>,
}

fn question() -> Question {
    Question::new(&Identity::user("jane", ["dev"]), Action::resource("get", "", "pods").namespace("shop"))
}

fn says(allowed: bool) -> Decision {
    Decision { allowed, reason: if allowed { "RBAC: allowed by it" } else { "" }.into(), ..Decision::default() }
}

impl Stage {
    fn new() -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let reviewer = Reviewer::new(Box::new(Scripted(sender)), 100_000, Metrics::new().unwrap().review);
        let stage = Self {
            cache: Cache::new(reviewer, LiveSnapshot::new(Snapshot::from_yaml("")), Options::default()),
            requests,
        };
        let view = stage.cache.view().clone();
        view.stay_awake();
        // In place of the watcher, whose heartbeat keeps a view trusted.
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(Duration::from_millis(200));
                view.stay_awake();
            }
        });
        stage.bind("jane", true);
        stage
    }

    fn bind(&self, user: &str, bound: bool) {
        let (key, role) = (Key::new("shop", user), json!({"kind": "ClusterRole", "name": "cluster-admin"}));
        let binding = bound.then(|| {
            Kind::RoleBinding.read(&key, &mut json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]}))
        });
        self.cache.view().edit(|edit| edit.put(Kind::RoleBinding, &key, binding));
    }

    fn ask(&self) -> tokio::task::JoinHandle<Arc<Answer>> {
        let cache = self.cache.clone();
        tokio::spawn(async move { cache.check(&question()).await.unwrap() })
    }

    async fn request(&mut self) -> oneshot::Sender<Decision> {
        tokio::time::timeout(Duration::from_secs(60), self.requests.recv())
            .await
            .expect("the server was not asked")
            .unwrap()
    }

    /// Asks once, and has the server give each of these replies.
    async fn exchange(&mut self, replies: &[Decision]) -> Arc<Answer> {
        let asking = self.ask();
        for reply in replies {
            self.request().await.send(reply.clone()).unwrap();
        }
        let answer = asking.await.unwrap();
        assert!(self.requests.is_empty());
        answer
    }
}

#[tokio::test]
async fn a_reply_in_flight_during_a_revoke_reaches_neither_the_asker_nor_a_joiner() {
    let mut stage = Stage::new();
    let (asker, in_flight) = (stage.ask(), stage.request().await);
    stage.bind("jane", false);
    let joiner = stage.ask();
    tokio::task::yield_now().await;
    in_flight.send(says(true)).unwrap();
    stage.request().await.send(says(false)).unwrap();
    assert!(!asker.await.unwrap().decision.allowed() && !joiner.await.unwrap().decision.allowed());
}

#[tokio::test]
async fn a_lagging_server_is_asked_again_and_its_reply_does_not_stick() {
    let mut stage = Stage::new();
    let lagging_denial = stage.exchange(&[says(false)]).await;
    assert!(lagging_denial.provisional && lagging_denial.expires < lagging_denial.asked + Duration::from_secs(10));
    stage.bind("jane", false);
    assert!(!stage.exchange(&[says(false)]).await.provisional);

    stage.bind("jane", true);
    stage.exchange(&[says(true)]).await;
    stage.bind("jane", false);
    assert!(!stage.exchange(&[says(true), says(true), says(false)]).await.decision.allowed());
}

#[tokio::test]
async fn while_a_watch_is_down_every_question_goes_to_the_server() {
    let mut stage = Stage::new();
    stage.exchange(&[says(true)]).await;
    stage.cache.view().edit(|edit| edit.set_state(Kind::ClusterRole, SyncState::Syncing));
    for allowed in [false, true, false] {
        assert_eq!(stage.exchange(&[says(allowed)]).await.decision.allowed(), allowed);
    }
}

#[tokio::test]
async fn a_failed_authorizer_is_passed_on_and_not_kept() {
    let mut stage = Stage::new();
    stage.bind("jane", false);
    let answer = stage.exchange(&[Decision { evaluation_error: "webhook down".into(), ..says(false) }]).await;
    assert!(
        answer.provisional
            && answer.decision.evaluation_error() == Some("webhook down")
            && answer.decision.truth().known().is_none()
    );
}

#[tokio::test]
async fn a_hit_allocates_nothing_even_after_an_unrelated_event() {
    let mut stage = Stage::new();
    stage.exchange(&[says(true)]).await;
    let (question, cache) = (question(), stage.cache.clone());
    let hits =
        || (0..500).for_each(|_| assert!(cache.check(&question).now_or_never().unwrap().unwrap().decision.allowed()));
    hits();
    stage.bind("somebody-else", true);
    assert_eq!(allocation_counter::measure(hits).count_total, 0);
}

#[test]
fn the_key_holds_everything_that_a_review_holds() {
    let base = json!({"user": "u", "uid": "1", "groups": ["g"], "extra": {"k": ["v"]}, "resourceAttributes": {
        "namespace": "n", "verb": "v", "group": "g", "version": "1", "resource": "r", "subresource": "s", "name": "n",
        "fieldSelector": {"rawSelector": "a=b"}, "labelSelector": {"rawSelector": "a=b"},
    }});
    let key = |spec: &serde_json::Value| {
        let spec: wire::Spec = serde_json::from_value(spec.clone()).unwrap();
        Question::new(&spec.identity(), spec.action().unwrap())
    };
    assert_eq!(json!(wire::Spec::new(Some(&key(&base).who), &key(&base).action)), base);
    let attributes =
        base["resourceAttributes"].as_object().unwrap().keys().map(|name| format!("/resourceAttributes/{name}"));
    for field in attributes.chain(["/user", "/uid", "/groups", "/extra"].map(String::from)) {
        let mut without = base.clone();
        without.pointer_mut(&field).unwrap().take();
        assert_ne!(key(&without), key(&base), "{field}");
    }
}
