//! The cluster's webhooks: which select a namespace, and whether Kyverno's are among them.

use serde_json::{Value, json};

use super::writes;
use crate::support::{operator::converged, *};

const KYVERNO: &str = "kyverno-resource-validating-webhook-cfg";

/// Its Service does not exist, so a call fails at once.
fn webhook(name: &str, failure_policy: &str, env: &str) -> Value {
    json!({
        "name": name, "failurePolicy": failure_policy, "rules": [writes("configmaps")],
        "namespaceSelector": {"matchLabels": {"env": env}}, "sideEffects": "None",
        "admissionReviewVersions": ["v1"], "clientConfig": {"service": {"name": "a", "namespace": "a"}},
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn those_that_select_a_namespace_are_listed_with_their_failure_policy() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let webhooks = [
        webhook("strict.example.com", "Fail", "prod"),
        webhook("lax.example.com", "Ignore", "prod"),
        webhook("other.example.com", "Fail", "dev"),
    ];
    let configuration = object(
        "ValidatingWebhookConfiguration",
        "checks",
        json!({"webhooks": webhooks}),
    );
    cluster
        .put_all(&[namespace("team", json!({"env": "prod"})), configuration])
        .await;
    converged(&cluster).await;
    let listed = &cluster.effective("team").await["webhooks"];
    assert_eq!(
        column(listed, "name"),
        ["strict.example.com", "lax.example.com"]
    );
    assert_eq!(column(listed, "failurePolicy"), ["Fail", "Ignore"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_kyverno_policy_is_in_force_without_its_webhooks() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    cluster
        .put_all(&[pod_policy("a", "Enforce"), pod_policy("b", "Enforce")])
        .await;
    let in_force = async || cluster.effective("default").await["admissionCount"].clone();
    until(2, in_force).await;

    cluster
        .delete(&named("ValidatingWebhookConfiguration", KYVERNO))
        .await;
    until(0, in_force).await;
    for what in ["-n default", "-n kube-system", "-A", "--policy a"] {
        let said = cluster.inforce(&format!("explain {what}"), "").out;
        assert_eq!(
            said.matches("webhooks are not registered").count(),
            1,
            "{what}: {said}"
        );
    }
}
