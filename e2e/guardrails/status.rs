//! A Guardrail's results follow what it reads.

use serde_json::json;

use super::with_examples;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_grant_fails_an_assertion_and_is_named_as_its_cause() {
    let cluster = with_examples().await;
    let operator = Operator::start(&cluster, "").await;
    let status = async || cluster.status("Guardrail", "ci-cannot-read-secrets").await;
    until("True", async || condition(&status().await, "Satisfied")).await;

    // A grant to everybody reaches the account through the group that admission policies leave out.
    let everyone = binding(
        "shop/everyone",
        "secret-reader",
        &["Group system:authenticated"],
    );
    cluster.put(&everyone).await;
    let cause =
        "RoleBinding shop/everyone gives ClusterRole secret-reader to Group system:authenticated";
    let failure = json!({"result": "Fail", "namespace": "shop", "assertion": "no-get", "message": "CI must not read Secrets in production", "bindings": [cause]});
    until(json!([failure]), async || {
        status().await["failures"].clone()
    })
    .await;
    until(json!([cause]), async || {
        cluster.effective("shop").await["guardrails"][0]["bindings"].clone()
    })
    .await;
    assert_eq!(
        operator
            .metric("inforce_guardrail_namespaces ci-cannot-read-secrets fail")
            .await,
        1.0
    );
    until(true, async || {
        cluster
            .events("default", "Guardrail")
            .await
            .contains(&"Violated".into())
    })
    .await;
    cluster.delete(&everyone).await;
    until("True", async || condition(&status().await, "Satisfied")).await;
    until(["GuardrailUnmet", "GuardrailsMet"], async || {
        cluster.events("shop", "EffectivePolicy").await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_brings_a_namespace_under_a_guardrail() {
    let cluster = with_examples().await;
    let _operator = Operator::start(&cluster, "").await;
    until(1, async || {
        cluster.status("Guardrail", "production-is-strict").await["namespaces"].clone()
    })
    .await;
    cluster
        .put(&namespace("staging", json!({"env": "prod"})))
        .await;
    until(json!([2, 1]), async || {
        let status = cluster.status("Guardrail", "production-is-strict").await;
        json!([status["namespaces"], status["failing"]])
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_expression_is_reported_and_never_passes() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let asserting = |expression: &str| {
        with_spec(
            "Guardrail",
            "odd",
            json!({"assertions": [{"name": "a", "expression": expression}]}),
        )
    };
    let ready =
        async || cluster.status("Guardrail", "odd").await["conditions"][0]["message"].clone();
    cluster.put(&asserting("true &&\n  efective.mtls")).await;
    until(
        "spec.assertions[0].expression:2:3: unknown name efective; did you mean effective?",
        ready,
    )
    .await;
    cluster
        .put(&asserting("namespaceObject.metadata.labels.missing == 'x'"))
        .await;
    until("computed from current inputs", ready).await;
    let odd = cluster.status("Guardrail", "odd").await;
    assert_eq!(
        (
            condition(&odd, "Satisfied").as_str(),
            &odd["passing"],
            &odd["failures"][0]["message"]
        ),
        ("Unknown", &json!(0), &json!("no such key: missing"))
    );
}
