//! The rules of trust, against a scripted server and under a paused clock.

use std::collections::BTreeSet;

use futures::{FutureExt, StreamExt, future, stream};
use serde_json::json;

use super::*;
use crate::kube_io::scripted::{self, Reply, Request, parameter};

/// How the server treats a collection.
#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Healthy,
    Silent,
    Forbidden,
    ForbidsWatching,
    HangsUpEarly,
    NotServed,
}
use Behaviour::*;

/// It serves `pods`, whose behaviour the test sets, and `nodes`.
struct Server {
    pods: Behaviour,
    nodes: Behaviour,
    names: Vec<&'static str>,
    /// What the next watch of pods begins with.
    events: Vec<Value>,
    pod_lists: Vec<Request>,
    pod_watches: Vec<Request>,
}

type SharedServer = Arc<Mutex<Server>>;

fn serve(shared: &SharedServer, request: Request) -> future::BoxFuture<'static, Reply> {
    let mut server = shared.lock();
    let is_pods = request.uri().path().ends_with("/pods");
    let is_watch = request
        .uri()
        .query()
        .is_some_and(|query| query.contains("watch=true"));
    let behaviour = move |server: &Server| if is_pods { server.pods } else { server.nodes };
    let reply = match (request.uri().path(), behaviour(&server), is_watch) {
        ("/api", ..) => {
            let served = if server.pods == NotServed {
                &["nodes"][..]
            } else {
                &["nodes", "pods"]
            };
            let resources: Vec<_> = served
                .iter()
                .map(|plural| json!({"resource": plural}))
                .collect();
            scripted::ok(
                json!({"kind": "APIGroupDiscoveryList", "items": [{"versions": [{"version": "v1", "resources": resources}]}]}),
            )
        }
        ("/apis" | "/readyz", ..) => {
            scripted::ok(json!({"kind": "APIGroupDiscoveryList", "items": []}))
        }
        (_, Silent, _) => return future::pending().boxed(),
        (_, Forbidden, _) | (_, ForbidsWatching, true) => scripted::refusal(403, "Forbidden"),
        (_, NotServed, _) => scripted::refusal(404, "NotFound"),
        (_, _, false) => {
            // A page holds one object.
            let page = parameter(&request, "continue").map_or(0, |token| token.parse().unwrap());
            let next = (page + 1 < server.names.len()).then(|| (page + 1).to_string());
            let items = [json!({"metadata": {"name": server.names[page]}})];
            if is_pods {
                server.pod_lists.push(request);
            }
            scripted::ok(
                json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}),
            )
        }
        (_, opened_as, true) => {
            let mut events = Vec::new();
            if is_pods {
                server.pod_watches.push(request);
                events.append(&mut server.events);
            }
            let shared = shared.clone();
            let last_event = async move {
                sleep(Duration::from_secs(if opened_as == HangsUpEarly {
                    10
                } else {
                    25
                }))
                .await;
                if behaviour(&shared.lock()) == Silent {
                    future::pending::<()>().await;
                }
                json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}})
            };
            scripted::lines(
                200,
                stream::iter(events).chain(stream::once(last_event)).boxed(),
            )
        }
    };
    future::ready(reply).boxed()
}

/// The pods that the watcher has reported, and every state that they were in.
#[derive(Default)]
struct Pods {
    names: BTreeSet<String>,
    states: Vec<&'static str>,
    panics_on_events: bool,
    on_state: Option<Box<dyn Fn() + Send>>,
}

impl Sink for Arc<Mutex<Pods>> {
    type Kind = &'static str;
    type Listed = BTreeSet<String>;

    fn set_catalog(&self, _: Arc<Catalog>) {}

    fn collect(&self, _: &Self::Kind, listed: &mut Self::Listed, key: Key, _: Value) {
        listed.insert(key.to_string());
    }

    fn reset(&self, kind: &Self::Kind, listed: Self::Listed, state: SyncState) {
        if *kind == "pods" {
            self.lock().names = listed;
        }
        self.set_state(kind, state);
    }

    fn apply(&self, _: &Self::Kind, key: Key, object: Option<Value>) {
        assert!(!self.lock().panics_on_events, "the test asked for a panic");
        match object {
            Some(_) => self.lock().names.insert(key.to_string()),
            None => self.lock().names.remove(&key.to_string()),
        };
    }

    fn set_state(&self, kind: &Self::Kind, state: SyncState) {
        if *kind == "pods" {
            let mut pods = self.lock();
            pods.states.push(state.label());
            if let Some(on_state) = &pods.on_state {
                on_state();
            }
        }
    }

    fn count(&self, _: &Self::Kind) -> usize {
        self.lock().names.len()
    }
}

struct Stage {
    server: SharedServer,
    pods: Arc<Mutex<Pods>>,
    watcher: Arc<Watcher<Arc<Mutex<Pods>>>>,
    heartbeat: Heartbeat,
    started: Instant,
}

impl Stage {
    async fn start(behaviour: Behaviour) -> Self {
        let server = Server {
            pods: behaviour,
            nodes: Healthy,
            names: vec!["a"],
            events: vec![],
            pod_lists: vec![],
            pod_watches: vec![],
        };
        let server = Arc::new(Mutex::new(server));
        let shared = server.clone();
        let client = scripted::client(move |request| serve(&shared, request));
        let watches = ["pods", "nodes"].map(|plural| {
            Watch::new(
                plural,
                Target {
                    group: "".into(),
                    plural: plural.into(),
                    only_metadata: false,
                    filter: Key::default(),
                    beside: &[],
                    view_of: None,
                },
                plural.into(),
            )
        });
        let (pods, heartbeat) = (Arc::<Mutex<Pods>>::default(), Heartbeat::default());
        let errors = error_counter(&Registry::default()).unwrap();
        let watcher = Watcher::new(
            client,
            pods.clone(),
            watches.into(),
            heartbeat.clone(),
            errors,
        );
        tokio::spawn(watcher.clone().run());
        let stage = Self {
            server,
            pods,
            watcher,
            heartbeat,
            started: Instant::now(),
        };
        stage.states_at(1).await;
        stage
    }

    /// The states that the pods have been in by this second.
    async fn states_at(&self, second: u64) -> Vec<&'static str> {
        tokio::time::sleep_until(self.started + Duration::from_secs(second)).await;
        self.pods.lock().states.clone()
    }

    fn names(&self) -> Vec<String> {
        self.pods.lock().names.iter().cloned().collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_runs_its_time_is_resumed_from_its_bookmark() {
    let stage = Stage::start(Healthy).await;
    assert_eq!(stage.states_at(60).await, ["live"]);
    assert_eq!(stage.names(), ["a"]);
    let server = stage.server.lock();
    assert_eq!((server.pod_lists.len(), server.pod_watches.len()), (1, 3));
    assert!(
        server.pod_watches[1]
            .uri()
            .query()
            .unwrap()
            .ends_with("resourceVersion=7")
    );
}

#[tokio::test(start_paused = true)]
async fn events_add_and_delete_objects() {
    let stage = Stage::start(Healthy).await;
    let event = |change, name| json!({"type": change, "object": {"metadata": {"name": name}}});
    stage.server.lock().events = vec![event("ADDED", "b"), event("DELETED", "a")];
    assert_eq!(stage.states_at(26).await, ["live"]);
    assert_eq!(stage.names(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_event_is_followed_by_a_list() {
    let stage = Stage::start(Healthy).await;
    stage.server.lock().events =
        vec![json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}})];
    assert_eq!(stage.states_at(26).await, ["live", "syncing", "live"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_is_read_to_its_last_page() {
    let stage = Stage::start(HangsUpEarly).await;
    stage.server.lock().names = vec!["a", "b", "c"];
    stage.states_at(11).await;
    assert_eq!(stage.names(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_asks_for_the_latest_state() {
    let stage = Stage::start(Healthy).await;
    assert_eq!(
        parameter(&stage.server.lock().pod_lists[0], "resourceVersion"),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn the_server_is_asked_to_end_a_watch_after_25_seconds() {
    let stage = Stage::start(Healthy).await;
    assert_eq!(
        parameter(&stage.server.lock().pod_watches[0], "timeoutSeconds").unwrap(),
        "25"
    );
}

#[tokio::test(start_paused = true)]
async fn watches_opt_out_of_compression() {
    let stage = Stage::start(Healthy).await;
    assert_eq!(
        stage.server.lock().pod_watches[0].headers()["accept-encoding"],
        "identity"
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_early_is_listed_again_and_loses_what_was_deleted() {
    let stage = Stage::start(HangsUpEarly).await;
    stage.server.lock().names = vec!["b"];
    assert_eq!(stage.states_at(11).await, ["live", "syncing", "live"]);
    assert_eq!(stage.names(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn the_old_state_cannot_be_read_once_the_sink_has_the_new() {
    let stage = Stage::start(HangsUpEarly).await;
    let (watcher, (sender, readings)) = (stage.watcher.clone(), std::sync::mpsc::channel());
    let read = move || {
        sender
            .send(
                watcher.watches[0]
                    .state
                    .try_lock()
                    .map(|state| state.label()),
            )
            .unwrap()
    };
    stage.pods.lock().on_state = Some(Box::new(read));
    assert_eq!(stage.states_at(11).await, ["live", "syncing", "live"]);
    assert_eq!(readings.try_iter().collect::<Vec<_>>(), [None, None]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_distrusted_after_35_seconds_and_keeps_its_objects() {
    let stage = Stage::start(Healthy).await;
    stage.server.lock().pods = Silent;
    assert_eq!(stage.states_at(34).await, ["live"]);
    assert_eq!(stage.states_at(36).await, ["live", "syncing"]);
    assert_eq!(stage.names(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_alone_stays_silent_has_failed() {
    let stage = Stage::start(Healthy).await;
    stage.server.lock().pods = Silent;
    assert_eq!(stage.states_at(90).await, ["live", "syncing", "failed"]);
    assert_eq!(stage.names(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn while_the_whole_server_is_away_no_kind_has_failed() {
    let stage = Stage::start(Healthy).await;
    stage.server.lock().pods = Silent;
    stage.server.lock().nodes = Silent;
    assert_eq!(stage.states_at(600).await, ["live", "syncing"]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_believed_only_after_8_seconds_and_is_not_final() {
    let stage = Stage::start(Forbidden).await;
    assert_eq!(stage.states_at(7).await, [""; 0]);
    assert_eq!(stage.states_at(9).await, ["forbidden"]);
    stage.server.lock().pods = Healthy;
    assert_eq!(stage.states_at(14).await, ["forbidden", "live"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_is_not_trusted_without_its_watch() {
    let stage = Stage::start(ForbidsWatching).await;
    assert_eq!(stage.states_at(9).await, ["forbidden"]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_absent_until_discovery_has_it() {
    let stage = Stage::start(NotServed).await;
    stage.server.lock().pods = Healthy;
    assert_eq!(stage.states_at(3).await, ["absent", "syncing", "live"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_pause_nothing_is_trusted_until_it_is_listed_again() {
    let stage = Stage::start(Healthy).await;
    assert!(
        !stage
            .heartbeat
            .is_awake(Instant::now() + Duration::from_secs(4))
    );
    tokio::time::advance(Duration::from_secs(4)).await;
    assert_eq!(stage.states_at(6).await, ["live", "syncing", "live"]);
    assert!(stage.heartbeat.is_awake(Instant::now()));
}

#[tokio::test(start_paused = true)]
async fn a_reflector_that_panics_stops_the_heartbeat() {
    let stage = Stage::start(Healthy).await;
    stage.pods.lock().panics_on_events = true;
    stage.server.lock().events =
        vec![json!({"type": "ADDED", "object": {"metadata": {"name": "b"}}})];
    stage.states_at(29).await;
    assert!(!stage.heartbeat.is_awake(Instant::now()));
}
