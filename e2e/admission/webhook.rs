//! The webhook's lint.

use serde_json::{Value, json};

use super::kyverno;
use crate::support::*;

/// A broken policy and a sound one are there before the webhook is.
async fn with_webhook() -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    cluster
        .put_all(&[
            kyverno("broken", "Pod", json!({})),
            peer("default/first", "STRICT"),
        ])
        .await;
    until("STRICT", async || {
        cluster.effective("default").await["mtls"]["mode"].clone()
    })
    .await;
    cluster.register_webhook(&operator).await;
    (cluster, operator)
}

fn apply(cluster: &Cluster, object: &Value) -> Output {
    cluster.kubectl("apply -f -", &object.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_are_refused_and_warnings_passed_on() {
    let (cluster, _operator) = with_webhook().await;
    let refused = apply(&cluster, &kyverno("another", "Pod", json!({})));
    assert!(
        refused.code == 1
            && refused
                .err
                .contains("rule-type-missing: spec.rules[0]: needs one of"),
        "{refused:#?}"
    );
    assert!(
        apply(&cluster, &peer("default/typo", "strict"))
            .err
            .contains("peer-mode-invalid: spec.mtls.mode")
    );
    let warned = apply(&cluster, &peer("default/second", "DISABLE"));
    assert!(
        warned.code == 0
            && warned.err.contains(
                "Warning: shadowed: PeerAuthentication/default/second has no effect: default/first"
            ),
        "{warned:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_policy_can_still_be_labelled_and_deleted() {
    let (cluster, _operator) = with_webhook().await;
    assert_eq!(
        apply(&cluster, &kyverno("broken", "Service", json!({}))).code,
        1
    );
    cluster
        .kubectl("label clusterpolicy broken still=here", "")
        .ok();
    cluster.kubectl("delete clusterpolicy broken", "").ok();
}
