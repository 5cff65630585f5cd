//! An event costs only the reconciles of what it changes.

use serde_json::json;

use crate::support::{operator::converged, *};

const NAMESPACES: usize = 40;

/// An idle operator, with a ClusterPolicy that applies everywhere and an Executor in each namespace.
async fn idle() -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    let names = || (0..NAMESPACES).map(|n| format!("n{n}"));
    cluster
        .create_many(names().map(|name| named("Namespace", &name)))
        .await;
    cluster
        .create_many(names().map(|name| executor(&format!("{name}/ci"), 1)))
        .await;
    cluster.put(&pod_policy("all", "Enforce")).await;
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    operator.idle(2 * NAMESPACES).await;
    (cluster, operator)
}

async fn assert_few_reconciles(operator: &Operator, event: impl Future<Output = ()>) {
    let reconciles = async || {
        operator
            .metric("inforce_reconcile_duration_seconds_count")
            .await
    };
    let before = reconciles().await;
    event.await;
    operator.idle(0).await;
    let spent = reconciles().await - before;
    assert!(spent < NAMESPACES as f64 / 2.0, "{spent} reconciles");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exception_for_one_namespace_spares_the_others() {
    let (cluster, operator) = idle().await;
    assert_few_reconciles(&operator, async {
        cluster.put(&own_exception("n7/own", "all")).await;
        until("Partial", async || {
            cluster.effective("n7").await["admission"][0]["coverage"].clone()
        })
        .await;
    })
    .await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollout_is_spared() {
    let (cluster, operator) = idle().await;
    let template = |image| json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let spec =
        |image| json!({"selector": {"matchLabels": {"app": "web"}}, "template": template(image)});
    let versions = |image| {
        (0..NAMESPACES).map(move |n| with_spec("Deployment", &format!("n{n}/web"), spec(image)))
    };
    cluster.put_all(&Vec::from_iter(versions("app:1"))).await;
    converged(&cluster).await;
    operator.idle(0).await;
    assert_few_reconciles(&operator, async {
        for deployment in versions("app:2") {
            cluster.roll_out(&deployment).await;
        }
        // Once these show, each of the three watches has delivered all that came before.
        let last =
            ["Deployment", "ReplicaSet"].map(|kind| with_spec(kind, "default/last", spec("app:1")));
        cluster.put_all(&last).await;
        cluster
            .put(&object("Pod", "default/last", template("app:1")))
            .await;
        until(3, async || {
            cluster.effective("default").await["mesh"]["workloadCount"].clone()
        })
        .await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_crd_spares_all_that_does_not_name_it() {
    let (cluster, operator) = idle().await;
    let needs = json!([{"kind": "Widget", "namespace": "n7", "verbs": ["get"]}]);
    let spec = json!({"serviceAccountName": "ci", "needs": needs});
    assert_few_reconciles(&operator, async {
        cluster
            .put(&with_spec("Executor", "n7/widgets", spec))
            .await;
        until("Unknown", async || cluster.authorized("n7/widgets").await).await;
        cluster.put(&definition("Widget")).await;
        until("False", async || cluster.authorized("n7/widgets").await).await;
    })
    .await;
    converged(&cluster).await;
}
