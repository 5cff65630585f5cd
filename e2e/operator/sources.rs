//! Absent, empty, unreadable and forbidden are different answers.

use serde_json::json;

use crate::support::{operator::converged, *};

/// The summary, the mode and the readiness of the namespace `default`.
async fn state(cluster: &Cluster) -> String {
    let status = cluster.effective("default").await;
    format!(
        "{} {} {}",
        status["summary"]["mtls"].as_str().unwrap_or_default(),
        status["mtls"]["mode"],
        condition(&status, "Ready")
    )
}

async fn without_istio() -> Cluster {
    let cluster = Cluster::bare("");
    cluster.install("-k config/default").await;
    cluster
}

async fn assert_no_error_loop(cluster: &Cluster, operator: &Operator) {
    converged(cluster).await;
    assert!(
        operator.log().matches("WARN").count() < 12,
        "an error loop: {}",
        operator.log()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn istio_may_be_installed_and_removed_while_it_runs() {
    let cluster = without_istio().await;
    let operator = Operator::start(&cluster, "").await;
    until("None null True", async || state(&cluster).await).await;
    cluster.install("-f e2e/crds/istio.yaml").await;
    until("PERMISSIVE \"PERMISSIVE\" True", async || {
        state(&cluster).await
    })
    .await;
    cluster.put(&peer("default/strict", "STRICT")).await;
    until("STRICT \"STRICT\" True", async || state(&cluster).await).await;
    cluster.kubectl("delete -f e2e/crds/istio.yaml", "").ok();
    until("None null True", async || state(&cluster).await).await;
    assert_no_error_loop(&cluster, &operator).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unreadable_policy_makes_only_its_own_namespace_unknown() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    cluster
        .put_all(&[
            peer("default/broken", "strict"),
            peer("kube-public/fine", "STRICT"),
        ])
        .await;
    until("Unknown null False", async || state(&cluster).await).await;
    let finding = &cluster.effective("default").await["findings"][0];
    assert_eq!(
        (&finding["rule"], &finding["object"]),
        (
            &json!("unreadable"),
            &json!("PeerAuthentication/default/broken")
        )
    );
    until("STRICT", async || {
        cluster.effective("kube-public").await["mtls"]["mode"].clone()
    })
    .await;
    cluster.put(&peer("default/broken", "STRICT")).await;
    until("STRICT \"STRICT\" True", async || state(&cluster).await).await;
    assert_no_error_loop(&cluster, &operator).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_mesh_config_decides_the_root_and_which_namespaces_are_seen() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    cluster
        .put_all(&[
            peer("default/own", "STRICT"),
            peer("kube-public/fine", "STRICT"),
        ])
        .await;
    let mesh = |text: &str| {
        object(
            "ConfigMap",
            "istio-system/istio",
            json!({"data": {"mesh": text}}),
        )
    };
    cluster
        .put_all(&[
            named("Namespace", "istio-system"),
            mesh("rootNamespace: kube-public"),
        ])
        .await;
    until("kube-public/fine", async || {
        cluster.effective("kube-system").await["mtls"]["source"].clone()
    })
    .await;
    cluster
        .put(&mesh("discoverySelectors: [{matchLabels: {mesh: 'yes'}}]"))
        .await;
    until("None null True", async || state(&cluster).await).await;
    cluster
        .put(&namespace("default", json!({"mesh": "yes"})))
        .await;
    until("STRICT \"STRICT\" True", async || state(&cluster).await).await;
    assert_no_error_loop(&cluster, &operator).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_kind_is_unknown_until_the_right_is_granted() {
    let cluster = without_istio().await;
    let operator = Operator::start(&cluster, "").await;
    until("None null True", async || state(&cluster).await).await;
    let mut rights = cluster.get(&named("ClusterRole", "inforce")).await;
    rights["rules"]
        .as_array_mut()
        .unwrap()
        .retain(|rule| rule["apiGroups"][0] != "security.istio.io");
    cluster
        .put(&role("inforce", rights["rules"].as_array().unwrap()))
        .await;
    cluster.install("-f e2e/crds/istio.yaml").await;
    until("Unknown null False", async || state(&cluster).await).await;
    let message = cluster.effective("default").await["conditions"][0]["message"].to_string();
    assert!(
        message
            .contains("missing the right to list and watch peerauthentications.security.istio.io"),
        "{message}"
    );
    cluster.install("-k config/default --force-conflicts").await;
    until("PERMISSIVE \"PERMISSIVE\" True", async || {
        state(&cluster).await
    })
    .await;
    assert_no_error_loop(&cluster, &operator).await;
}
