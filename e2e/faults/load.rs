//! A namespace that is very large, or very busy.

use serde_json::json;

use super::Scene;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn large_and_busy_namespaces_are_capped_and_starve_no_other() {
    let scene = Scene::new().await;
    let cluster = &scene.cluster;
    let (operator, caller) = scene.warm(&cluster.server, "").await;
    cluster
        .put_all(&[named("Namespace", "large"), executor("large/needy", 3000)])
        .await;
    let policy = |n: usize| {
        with_spec(
            "PeerAuthentication",
            &format!("large/p{n}"),
            json!({"selector": {"matchLabels": {"app": format!("a{}", n / 2)}}}),
        )
    };
    cluster.create_many((0..3000).map(policy)).await;
    let counts = async || {
        let status = cluster.effective("large").await;
        let denied = &status["executors"][0]["denied"];
        json!([
            status["mtls"]["workloadCount"],
            status["findingCount"],
            denied,
            status["truncated"]
        ])
    };
    // Every policy selects no workload, and every second one is shadowed too.
    until(json!([3000, 4500, 3000, true]), counts).await;
    for (kind, place) in [
        ("EffectivePolicy", "large/default"),
        ("Executor", "large/needy"),
    ] {
        let status = cluster.status(kind, place).await;
        assert!(
            status["truncated"] == true && status.to_string().len() < 150_000,
            "{kind}"
        );
    }

    let churn = async {
        for round in 0..20_000 {
            cluster
                .put(&peer("large/churn", ["STRICT", "DISABLE"][round % 2]))
                .await;
        }
        panic!("the other namespace was starved");
    };
    let quiet = async {
        scene.revoke().await;
        until(json!(["PERMISSIVE", 2]), async || {
            let status = cluster.effective("default").await;
            json!([status["mtls"]["mode"], status["executors"][0]["denied"]])
        })
        .await;
    };
    tokio::select! { () = churn => {}, () = quiet => {} }
    cluster
        .kubectl(
            "delete --raw /apis/security.istio.io/v1/namespaces/large/peerauthentications",
            "",
        )
        .ok();
    cluster.delete(&named("Executor", "large/needy")).await;
    scene.recovers(&operator, &caller).await;
}
