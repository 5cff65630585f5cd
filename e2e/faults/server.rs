//! An API server that is away, slow or unwilling.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Scene, grant, question};
use crate::support::{cluster::Http, operator::converged, proxy::Fault, *};

#[tokio::test(flavor = "multi_thread")]
async fn the_api_server_restarts() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.cluster.server, "").await;
    let writes = operator.metric("inforce_writes_total written").await;
    scene.cluster.control("kill", "apiserver");
    until(true, async || {
        operator.readiness().await.contains("rolebindings")
    })
    .await;
    assert_eq!(
        caller.allows(&question()).await,
        None,
        "with no server and no watch, it cannot tell"
    );
    scene.cluster.control("restart", "");
    operator.ready().await;
    converged(&scene.cluster).await;
    assert_eq!(
        operator.metric("inforce_writes_total written").await,
        writes,
        "an outage must not make statuses flap"
    );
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
    let revision = scene
        .cluster
        .admin
        .send("GET", "/api/v1/namespaces", &Value::Null)
        .await
        .1["metadata"]["resourceVersion"]
        .take();
    let etcd = std::fs::read_to_string(scene.cluster.path("etcd.url")).unwrap();
    let etcd = Http::new(kube::Config::new(etcd.trim().parse().unwrap()));
    assert_eq!(
        etcd.send(
            "POST",
            "/v3/kv/compaction",
            &json!({"revision": revision, "physical": true})
        )
        .await
        .0,
        200
    );
    // The length of the freeze is the fault: longer than the pause that the operator takes for a
    // hiccup.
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
    let noticed = until(1.0, async || {
        operator
            .metric("inforce_watch_state \"rolebindings syncing")
            .await
    });
    tokio::time::timeout(Duration::from_secs(60), noticed)
        .await
        .expect("the stated bound");
    assert!(
        operator.readiness().await.contains("not synced")
            && operator
                .metric("inforce_watch_silence_seconds \"rolebindings")
                .await
                > 9.0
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
    until("STRICT", async || {
        scene.cluster.effective("default").await["mtls"]["mode"].clone()
    })
    .await;
    assert_eq!(
        condition(&scene.cluster.effective("default").await, "Ready"),
        "False"
    );
    scene.proxy.set(Fault::None, "");
    operator.ready().await;
    converged(&scene.cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_throttles_fails_and_dawdles() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.proxy.url, "").await;
    for fault in [
        Fault::Code(429),
        Fault::Code(500),
        Fault::Delay(Duration::from_millis(700)),
    ] {
        scene.proxy.set(fault, "");
        scene.revoke().await;
        scene.proxy.has_struck(12).await;
        assert_ne!(caller.allows(&question()).await, Some(true));
        scene.proxy.set(Fault::None, "");
        scene.recovers(&operator, &caller).await;
        scene
            .cluster
            .put_all(&[grant(), peer("istio-system/mesh", "STRICT")])
            .await;
        until("True", async || {
            scene.cluster.authorized("default/ci").await
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn its_own_rights_are_removed_and_restored() {
    let scene = Scene::new().await;
    let (operator, caller) = scene.warm(&scene.cluster.server, "").await;
    let mut rules = scene.cluster.get(&named("ClusterRole", "inforce")).await["rules"]
        .as_array()
        .unwrap()
        .clone();
    rules.retain(|rule| {
        rule["apiGroups"][0] != "rbac.authorization.k8s.io" && rule["resources"][0] != "namespaces"
    });
    scene.cluster.put(&role("inforce", &rules)).await;
    until(true, async || {
        operator
            .readiness()
            .await
            .contains("missing the right to list and watch rolebindings")
    })
    .await;
    until("Unknown", async || {
        scene.cluster.authorized("default/ci").await
    })
    .await;
    until("Unknown", async || {
        scene.cluster.effective("default").await["summary"]["mtls"].clone()
    })
    .await;
    // Blind to RBAC, it asks the server each time.
    assert_eq!(caller.allows(&question()).await, Some(true));
    scene.revoke().await;
    assert_eq!(caller.allows(&question()).await, Some(false));
    scene
        .cluster
        .delete(&named("ClusterRoleBinding", "inforce"))
        .await;
    until(None, async || caller.allows(&question()).await).await;
    scene
        .cluster
        .install("-k config/default --force-conflicts")
        .await;
    scene.recovers(&operator, &caller).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schema_that_cannot_be_fetched_is_a_gap_until_it_can() {
    let scene = Scene::new().await;
    let cluster = &scene.cluster;
    let (_operator, _) = scene.warm(&scene.proxy.url, "").await;
    let ready = async |namespace: &str| condition(&cluster.effective(namespace).await, "Ready");
    assert_eq!(ready("default").await, "True");

    scene.proxy.set(Fault::Code(500), "/openapi/");
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let mutation = json!({"patchStrategicMerge": {"spec": {"hostPID": "no"}}});
    let rules = json!([{"name": "rule", "match": pods, "mutate": mutation}]);
    cluster
        .put(&with_spec(
            "Policy",
            "default/mutates",
            json!({"background": false, "rules": rules}),
        ))
        .await;
    scene.proxy.has_struck(1).await;
    until("False", async || ready("default").await).await;
    assert_eq!(ready("kube-public").await, "True");

    scene.proxy.set(Fault::None, "");
    until("True", async || ready("default").await).await;
    let findings = column(&cluster.effective("default").await["findings"], "rule");
    assert!(findings.contains(&"mutation-schema".into()), "{findings:?}");
    converged(cluster).await;
}
