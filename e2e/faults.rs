//! Things that go wrong. Each test ends with statuses equal to a fresh computation, and no stale allow.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    cluster::Http,
    operator::converged,
    proxy::{Fault, Proxy},
    *,
};

/// A cluster on which `default/ci` is authorized, and the mesh is strict.
struct Scene {
    cluster: Cluster,
    proxy: Proxy,
}

fn grant() -> Value {
    binding("default/ci", "reader", &["ServiceAccount ci"])
}

fn question() -> Value {
    json!({"user": "system:serviceaccount:default:ci", "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "default"}})
}

impl Scene {
    async fn new() -> Self {
        let cluster = Cluster::start().await;
        cluster.put_all(&[role("reader", &[rule("get", "", "pods")]), grant(), executor("default/ci", 2)]).await;
        cluster.put_all(&[named("Namespace", "istio-system"), peer("istio-system/mesh", "STRICT")]).await;
        Self { proxy: Proxy::start(&cluster).await, cluster }
    }

    /// An operator that has cached the allow, and a caller of its endpoint.
    async fn warm(&self, server: &str, flags: &str) -> (Operator, Http) {
        let operator = Operator::spawn(&self.cluster, server, &format!("--allow-ttl 1h --refresh-qps 0 {flags}")).await;
        operator.ready().await;
        let caller = self.cluster.client(&operator.api, &self.cluster.token("inforce-system/inforce").await);
        until(Some(true), async || caller.allows(&question()).await).await;
        until("True", async || self.cluster.authorized("default/ci").await).await;
        converged(&self.cluster).await;
        (operator, caller)
    }

    async fn revoke(&self) {
        self.cluster.delete(&grant()).await;
        self.cluster.delete(&named("PeerAuthentication", "istio-system/mesh")).await;
        until(Some(false), async || self.cluster.admin.allows(&question()).await).await;
    }

    /// The very next answer must not be the old allow.
    async fn recovers(&self, operator: &Operator, caller: &Http) {
        until(Some(false), async || {
            Some(caller.allows(&question()).await).inspect(|it| assert_ne!(*it, Some(true), "a stale allow")).flatten()
        })
        .await;
        operator.ready().await;
        until("False", async || self.cluster.authorized("default/ci").await).await;
        converged(&self.cluster).await;
        assert_eq!(self.cluster.effective("default").await["mtls"]["mode"], "PERMISSIVE");
    }
}

const ELECTED: &str = "--leader-elect --lease-namespace inforce-system";

#[tokio::test(flavor = "multi_thread")]
async fn the_api_server_restarts() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.cluster.server, "").await;
    let writes = operator.metric("inforce_writes_total written").await;
    scene.cluster.control("kill", "apiserver");
    until(true, async || operator.readiness().await.contains("rolebindings")).await;
    assert_eq!(caller.allows(&question()).await, None, "with no server and no watch, it cannot tell");
    scene.cluster.control("restart", "");
    operator.ready().await;
    converged(&scene.cluster).await;
    assert_eq!(operator.metric("inforce_writes_total written").await, writes, "an outage must not make statuses flap");
    scene.revoke().await;
    until(Some(false), async || caller.allows(&question()).await).await;
    scene.recovers(&operator, &caller).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_is_frozen_while_the_server_restarts_and_history_is_compacted() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.cluster.server, "").await;
    operator.signal("STOP");
    let frozen = tokio::time::sleep(Duration::from_secs(4));
    scene.cluster.control("kill", "apiserver");
    scene.cluster.control("restart", "");
    scene.revoke().await;
    let revision =
        scene.cluster.admin.send("GET", "/api/v1/namespaces", &Value::Null).await.1["metadata"]["resourceVersion"]
            .take();
    let etcd = std::fs::read_to_string(scene.cluster.path("etcd.url")).unwrap();
    let etcd = Http::new(kube::Config::new(etcd.trim().parse().unwrap()));
    assert_eq!(etcd.send("POST", "/v3/kv/compaction", &json!({"revision": revision, "physical": true})).await.0, 200);
    // The length of the freeze is the fault: longer than the pause that the operator takes for a hiccup.
    frozen.await;
    // The question is waiting on its socket when it wakes.
    let question = question();
    let (answer, ()) = tokio::join!(caller.allows(&question), async { operator.signal("CONT") });
    assert_ne!(answer, Some(true));
    scene.recovers(&operator, &caller).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_connection_goes_silent() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.proxy.url, "").await;
    scene.proxy.set(Fault::Silence, "");
    scene.revoke().await;
    let noticed = until(1.0, async || operator.metric("inforce_watch_state \"rolebindings syncing").await);
    tokio::time::timeout(Duration::from_secs(60), noticed).await.expect("the stated bound");
    assert!(
        operator.readiness().await.contains("not synced")
            && operator.metric("inforce_watch_silence_seconds \"rolebindings").await > 9.0
    );
    assert_eq!(caller.allows(&question()).await, None);
    scene.proxy.set(Fault::None, "");
    scene.recovers(&operator, &caller).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_kind_that_never_answers_freezes_no_other() {
    let scene = Scene::new().await;
    scene.proxy.set(Fault::Silence, "clusterpolicies");
    let operator = Operator::spawn(&scene.cluster, &scene.proxy.url, "").await;
    until("STRICT", async || scene.cluster.effective("default").await["mtls"]["mode"].clone()).await;
    assert_eq!(condition(&scene.cluster.effective("default").await, "Ready"), "False");
    scene.proxy.set(Fault::None, "");
    operator.ready().await;
    converged(&scene.cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_throttles_fails_and_dawdles() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.proxy.url, "").await;
    for fault in [Fault::Code(429), Fault::Code(500), Fault::Delay(Duration::from_millis(700))] {
        scene.proxy.set(fault, "");
        scene.revoke().await;
        scene.proxy.has_struck(12).await;
        assert_ne!(caller.allows(&question()).await, Some(true));
        scene.proxy.set(Fault::None, "");
        scene.recovers(&operator, &caller).await;
        scene.cluster.put_all(&[grant(), peer("istio-system/mesh", "STRICT")]).await;
        until("True", async || scene.cluster.authorized("default/ci").await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn its_own_rights_are_removed_and_restored() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.cluster.server, "").await;
    let mut rules = scene.cluster.get(&named("ClusterRole", "inforce")).await["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["apiGroups"][0] != "rbac.authorization.k8s.io" && rule["resources"][0] != "namespaces");
    scene.cluster.put(&role("inforce", &rules)).await;
    until(true, async || operator.readiness().await.contains("missing the right to list and watch rolebindings")).await;
    until("Unknown", async || scene.cluster.authorized("default/ci").await).await;
    until("Unknown", async || scene.cluster.effective("default").await["summary"]["mtls"].clone()).await;
    // Blind to RBAC, it asks the server each time.
    assert_eq!(caller.allows(&question()).await, Some(true));
    scene.revoke().await;
    assert_eq!(caller.allows(&question()).await, Some(false));
    scene.cluster.delete(&named("ClusterRoleBinding", "inforce")).await;
    until(None, async || caller.allows(&question()).await).await;
    scene.cluster.install("-k config/default --force-conflicts").await;
    scene.recovers(&operator, &caller).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn leadership_passes_on_without_two_writers() {
    let scene = Scene::new().await;
    let leads = async |operator: &Operator| operator.metric("inforce_leader").await == 1.0;
    let (first, _) = scene.warm(&scene.proxy.url, &format!("{ELECTED} --lease-duration 6s")).await;
    let (mut second, caller) = scene.warm(&scene.cluster.server, &format!("{ELECTED} --lease-duration 10m")).await;
    assert_eq!((leads(&second).await, second.metric("inforce_writes_total").await), (false, 0.0));

    // Cut off from its lease only, so that it could still write if it did not stop itself.
    scene.proxy.set(Fault::Silence, "leases");
    let took_over = async || {
        let took_over = leads(&second).await;
        assert!(!(took_over && leads(&first).await), "two leaders");
        took_over
    };
    until(true, took_over).await;
    let writes = first.metric("inforce_writes_total").await;
    scene.revoke().await;
    until(Some(false), async || caller.allows(&question()).await).await;
    scene.recovers(&second, &caller).await;
    assert_eq!(first.metric("inforce_writes_total").await, writes);

    // The lease has ten minutes to run, so only a handover explains this.
    scene.proxy.set(Fault::None, "");
    assert_eq!(second.stop(), Some(0));
    until(true, async || leads(&first).await).await;

    let third = Operator::start(&scene.cluster, &format!("{ELECTED} --lease-duration 6s")).await;
    scene.cluster.create_many((0..60).map(|n| named("Namespace", &format!("n{n}")))).await;
    converged(&scene.cluster).await;
    scene.proxy.set(Fault::Delay(Duration::from_millis(300)), "/status");
    scene.cluster.put(&peer("istio-system/mesh", "DISABLE")).await;
    scene.proxy.has_struck(20).await;
    first.signal("KILL");
    converged(&scene.cluster).await;
    assert!(third.metric("inforce_writes_total written").await > 0.0, "it was killed mid-write");
}

#[tokio::test(flavor = "multi_thread")]
async fn large_and_busy_namespaces_are_capped_and_starve_no_other() {
    let scene = Scene::new().await;
    let cluster = &scene.cluster;
    let (operator, caller) = scene.warm(&cluster.server, "").await;
    cluster.put_all(&[named("Namespace", "large"), executor("large/needy", 3000)]).await;
    let policy = |n: usize| {
        with_spec(
            "PeerAuthentication",
            &format!("large/p{n}"),
            json!({"selector": {"matchLabels": {"app": format!("a{}", n / 2)}}}),
        )
    };
    cluster.create_many((0..3000).map(policy)).await;
    let counts = async || {
        Some(cluster.effective("large").await)
            .map(|it| {
                json!([it["mtls"]["workloadCount"], it["findingCount"], it["executors"][0]["denied"], it["truncated"]])
            })
            .unwrap()
    };
    until(json!([3000, 1500, 3000, true]), counts).await;
    for (kind, place) in [("EffectivePolicy", "large/default"), ("Executor", "large/needy")] {
        let status = cluster.status(kind, place).await;
        assert!(status["truncated"] == true && status.to_string().len() < 150_000, "{kind}");
    }

    let churn = async {
        for round in 0..20_000 {
            cluster.put(&peer("large/churn", ["STRICT", "DISABLE"][round % 2])).await;
        }
        panic!("the other namespace was starved");
    };
    let quiet = async {
        scene.revoke().await;
        until(json!(["PERMISSIVE", 2]), async || {
            Some(cluster.effective("default").await)
                .map(|it| json!([it["mtls"]["mode"], it["executors"][0]["denied"]]))
                .unwrap()
        })
        .await;
    };
    tokio::select! { () = churn => {}, () = quiet => {} }
    cluster.kubectl("delete --raw /apis/security.istio.io/v1/namespaces/large/peerauthentications", "").ok();
    cluster.delete(&named("Executor", "large/needy")).await;
    scene.recovers(&operator, &caller).await;
}
