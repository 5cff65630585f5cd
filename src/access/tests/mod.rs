//! Races that a real server cannot be made to lose on demand. Here the test plays the server, and
//! the clock is paused.

mod disputes;
mod evaluation;
mod families;
mod freshness;
mod limits;
mod store;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{reviewer::Authorizer, *};
use crate::{
    base::{Key, Read},
    kube_io::{Failure, watch::Heartbeat},
    metrics::Registry,
    rbac::{Action, Binding, Decision, Identity, Question, Rbac, Role},
};

type InFlight = oneshot::Sender<Result<Decision, Failure>>;

struct Scripted(mpsc::UnboundedSender<InFlight>);

impl Authorizer for Scripted {
    fn review<'a>(&'a self, _: &'a Question) -> BoxFuture<'a, Result<Decision, Failure>> {
        let (reply, replied) = oneshot::channel();
        self.0.send(reply).unwrap();
        replied
            .map(|reply| reply.expect("the test dropped a request, to make its load panic"))
            .boxed()
    }
}

/// A cache whose local RBAC lets Jane do anything in `shop`.
struct Stage {
    cache: Cache,
    registry: Registry,
    rbac: Arc<Mutex<Rbac>>,
    requests: mpsc::UnboundedReceiver<InFlight>,
    /// In place of the watcher, whose heartbeat keeps a view trusted.
    heartbeat: JoinHandle<()>,
}

fn question_about(pod: impl ToString) -> Question {
    let action = Action::resource("get", "", "pods")
        .namespace("shop")
        .name(&pod.to_string());
    Question::new(&Identity::user("jane", ["dev"]), action)
}

fn question() -> Question {
    question_about("web")
}

fn says(allowed: bool) -> Result<Decision, Failure> {
    Ok(Decision {
        allowed,
        reason: if allowed { "RBAC: allowed by it" } else { "" }.into(),
        ..Decision::default()
    })
}

fn webhook_allows() -> Result<Decision, Failure> {
    Ok(Decision {
        allowed: true,
        reason: "the webhook says so".into(),
        ..Decision::default()
    })
}

fn webhook_is_down() -> Result<Decision, Failure> {
    Ok(Decision {
        evaluation_error: "webhook down".into(),
        ..Decision::default()
    })
}

/// An answer that is in no cache.
fn answer_to(question: Question) -> Arc<Answer> {
    Arc::new(Answer::new(
        &question,
        Decision::default(),
        None,
        Instant::now(),
        None,
        &Options::default(),
    ))
}

fn fails(code: u16) -> Result<Decision, Failure> {
    Err(Failure::Answered(Box::new(
        kube::core::Status::failure("injected", "").with_code(code),
    )))
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Stage {
    fn new() -> Self {
        Self::with(Options::default())
    }

    fn with(options: Options) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let registry = Registry::default();
        let heartbeat = Heartbeat::default();
        heartbeat.start();
        let view = Arc::new(RbacView::new(heartbeat.clone()));
        let cache = Cache::new(Scripted(sender), view, options, &registry).unwrap();
        let heartbeat = tokio::spawn(async move {
            loop {
                heartbeat.start();
                sleep(millis(500)).await;
            }
        });
        let stage = Self {
            cache,
            registry,
            rbac: Arc::default(),
            requests,
            heartbeat,
        };
        stage.put_role(json!({}));
        stage.bind("jane", true);
        stage
    }

    fn edit(&self, change: impl FnOnce(&mut Rbac)) {
        let mut rbac = self.rbac.lock();
        change(&mut rbac);
        self.cache.rbac().publish(&rbac, true);
    }

    fn lose_watch(&self) {
        self.cache.rbac().publish(&self.rbac.lock(), false);
    }

    fn metric(&self, name: &str) -> f64 {
        let metrics = self.registry.render();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
            .unwrap()
    }

    fn put_role(&self, labels: serde_json::Value) {
        let key = Key::cluster("all");
        let rules = json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}]);
        let role = Role::read(
            &key,
            &json!({"metadata": {"labels": labels}, "rules": rules}),
        )
        .unwrap();
        self.edit(|rbac| rbac.set_role(&key, Some(role.into())));
    }

    fn bind(&self, user: &str, bound: bool) {
        self.bind_as(user, user, bound);
    }

    fn bind_as(&self, name: &str, user: &str, bound: bool) {
        let key = Key::new("shop", name);
        let subjects = json!([{"kind": "User", "name": user}]);
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": "all"}, "subjects": subjects});
        self.edit(|rbac| {
            rbac.set_binding(
                &key,
                bound.then(|| Binding::read(&key, &binding).unwrap().into()),
            )
        });
    }

    fn ask_about(&self, question: Question) -> JoinHandle<Result<bool, Error>> {
        let cache = self.cache.clone();
        tokio::spawn(async move { Ok(cache.check(&question).await?.allowed()) })
    }

    fn fetch(&self, pod: impl ToString, lane: Lane) {
        let (cache, question) = (self.cache.clone(), question_about(pod));
        tokio::spawn(async move { cache.fetch(&question, lane).await });
    }

    fn ask(&self) -> JoinHandle<Result<bool, Error>> {
        self.ask_about(question())
    }

    async fn request(&mut self) -> InFlight {
        timeout(Duration::from_secs(1), self.requests.recv())
            .await
            .expect("the server was not asked")
            .unwrap()
    }

    async fn reply(&mut self, reply: Result<Decision, Failure>) {
        assert!(self.request().await.send(reply).is_ok());
    }

    /// Asks once, and expects the server to be asked for exactly these replies.
    async fn exchange<const N: usize>(&mut self, replies: [Result<Decision, Failure>; N]) -> bool {
        let asking = self.ask();
        for reply in replies {
            self.reply(reply).await;
        }
        let answered = timeout(Duration::from_secs(1), asking).await;
        assert!(self.requests.is_empty(), "the server was asked once more");
        answered.unwrap().unwrap().unwrap()
    }
}
