//! Statuses and events follow the cluster, with no needless write.

use serde_json::{Value, json};

use crate::support::{operator::converged, *};

async fn with_examples() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn a_status_shows_workloads_ports_and_findings() {
    let cluster = with_examples().await;
    let _operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    let shop = cluster.effective("shop").await;
    let port = json!({"port": 8080, "mode": "PERMISSIVE", "source": "shop/legacy"});
    let legacy = json!({"policy": "shop/legacy", "selector": {"app": "legacy"}, "mode": "STRICT", "source": "istio-system/default", "ports": [port]});
    assert_eq!(shop["mtls"]["workloads"][0], legacy);
    assert_eq!(
        (
            column(&shop["findings"], "rule"),
            &shop["observedGeneration"]
        ),
        (vec!["shadowed".into(), "mtls-lowered".into()], &json!(1))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoke_shows_in_statuses_columns_metrics_and_events() {
    let cluster = Cluster::start().await;
    // Not the guardrails. On a busy machine they can slow a debug build so much that the yes is
    // withdrawn before the denial is known, which is one more event.
    cluster.kubectl("apply -f examples", "").ok();
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    until(5, async || {
        cluster.effective("shop").await["executors"][0]["denied"].clone()
    })
    .await;
    let denials = &cluster.status("Executor", "shop/deploy").await["denials"];
    assert_eq!(
        column(denials, "verb"),
        ["get", "create", "get", "patch", "update"]
    );
    let table = cluster.kubectl("get executors -A", "").ok();
    assert!(
        table.contains("False") && table.contains("get pods/log in shop (+4 more)"),
        "{table}"
    );
    assert_eq!(operator.metric("inforce_executors{ denied").await, 1.0);
    cluster.kubectl("apply -f examples/shop.yaml", "").ok();
    until(["Denied", "Authorized"], async || {
        cluster.events("shop", "Executor").await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mesh_wide_change_is_announced_and_spares_a_namespace_with_its_own_policy() {
    let cluster = with_examples().await;
    let _operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    // Staging has a policy of its own, so a mesh-wide change must not touch it.
    let version = async || {
        cluster
            .get(&named("EffectivePolicy", "staging/default"))
            .await["metadata"]["resourceVersion"]
            .clone()
    };
    let before = version().await;
    cluster
        .put(&peer("istio-system/default", "PERMISSIVE"))
        .await;
    until(["MtlsWeakened"], async || {
        cluster.events("default", "EffectivePolicy").await
    })
    .await;
    converged(&cluster).await;
    until("False", async || {
        condition(
            &cluster.status("Guardrail", "production-is-strict").await,
            "Satisfied",
        )
    })
    .await;
    assert_eq!(version().await, before);
}

/// An operator that has seen an Executor denied, a mode weakened and a guardrail broken, and has
/// then been stopped.
async fn stopped_after_changes(cluster: &Cluster) -> Operator {
    let mut operator = Operator::start(cluster, "--log-format json").await;
    converged(cluster).await;
    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    until("False", async || cluster.authorized("shop/deploy").await).await;
    cluster.kubectl("apply -f examples/shop.yaml", "").ok();
    until("True", async || cluster.authorized("shop/deploy").await).await;
    cluster
        .put(&peer("istio-system/default", "PERMISSIVE"))
        .await;
    converged(cluster).await;
    until("False", async || {
        condition(
            &cluster.status("Guardrail", "production-is-strict").await,
            "Satisfied",
        )
    })
    .await;
    operator.idle(0).await;
    assert_eq!(operator.stop(), Some(0));
    operator
}

#[tokio::test(flavor = "multi_thread")]
async fn ordinary_work_logs_only_json_at_level_info() {
    let cluster = with_examples().await;
    let operator = stopped_after_changes(&cluster).await;
    assert!(
        operator
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line)
                .is_ok_and(|entry| entry["level"] == "INFO")),
        "{}",
        operator.log()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_writes_nothing() {
    let cluster = with_examples().await;
    stopped_after_changes(&cluster).await;
    let writes = cluster.our_writes().await;
    let operator = Operator::start(&cluster, "").await;
    until(8.0, async || operator.metric("inforce_namespaces{").await).await;
    operator.idle(8 + 1 + 5).await;
    assert_eq!(
        (
            cluster.our_writes().await,
            operator.metric("inforce_writes_total").await
        ),
        (writes, 0.0)
    );
}
