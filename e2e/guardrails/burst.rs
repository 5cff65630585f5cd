//! Load is no way past a guardrail.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::*;

/// 308 namespaces, in each of which this Deny guardrail passes.
async fn guarded(expression: &str, timeout_seconds: u32) -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    cluster
        .create_many((0..303).map(|n| named("Namespace", &format!("n{n}"))))
        .await;
    let assertions = json!([{"name": "no-get", "expression": expression}]);
    let spec = json!({"action": "Deny", "subject": {"user": "jane"}, "assertions": assertions});
    let reader = role("secret-reader", &[rule("get", "", "secrets")]);
    cluster
        .put_all(&[reader, with_spec("Guardrail", "rail", spec)])
        .await;
    let operator = Operator::start(&cluster, "").await;
    cluster
        .register_webhook_within(&operator, timeout_seconds)
        .await;
    (cluster, operator)
}

const NO_SECRETS: &str = "!authorizer.group('').resource('secrets').namespace(namespaceObject.metadata.name).check('get').allowed()";

/// Text of which the webhook is sent so many bytes: the API server writes `<` as six.
fn padding(bytes: usize) -> String {
    "<".repeat(bytes / 6)
}

/// How the API server answers so many writes of this, 32 at a time. Its call to the webhook must
/// not fail, or the chart's failurePolicy would admit them; here that is a 500.
async fn burst(cluster: &Cluster, count: usize, object: &Value) -> Vec<u16> {
    let write = async |_| cluster.admin.dry_create(object).await.0;
    stream::iter(0..count)
        .map(write)
        .buffer_unordered(32)
        .collect()
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_on_a_tenth_of_a_core_admits_nothing_and_costs_no_readiness() {
    let (cluster, operator) = guarded(NO_SECRETS, 5).await;
    let throttle = operator.throttle();
    let forbidden = binding("leak", "secret-reader", &["User jane"]);
    let codes = burst(&cluster, 96, &forbidden).await;
    drop(throttle);
    assert!(
        codes.iter().all(|code| matches!(code, 403 | 429)),
        "{codes:?}"
    );
    assert_eq!(operator.readiness().await, "ok\n");
    assert!(!operator.log().contains("paused"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_cannot_be_judged_in_time_is_refused_for_now() {
    let list = format!("{:?}", Vec::from_iter(0..100));
    let slow = format!(
        "has(effective.mtls) == has(effective.mtls) && {list}.all(a, {list}.all(b, a + b >= 0)) && {NO_SECRETS}"
    );
    let (cluster, operator) = guarded(&slow, 10).await;
    // On a slow machine, the writes that prove the webhook's registration are counted too.
    let overloaded = async || {
        operator
            .metric("inforce_webhook_decisions_total overloaded")
            .await
    };
    let before = overloaded().await;
    let mut harmless = binding("harmless", "secret-reader", &["User joe"]);
    let codes = burst(&cluster, 32, &harmless).await;
    assert!(codes.iter().all(|code| *code == 429), "{codes:?}");

    // So many of these do not even fit in the memory that is set aside for requests.
    harmless["subjects"][0]["name"] = padding(900_000).into();
    let codes = burst(&cluster, 32, &harmless).await;
    assert!(codes.iter().all(|code| *code == 429), "{codes:?}");
    assert_eq!(overloaded().await - before, 64.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_is_too_large_or_too_deep_to_read_is_refused() {
    let (cluster, _operator) = guarded(NO_SECRETS, 30).await;
    let padded = format!("User {}", padding(7_800_000));
    let large = binding("leak", "secret-reader", &["User jane", &padded]);

    let mut deep = binding("leak", "secret-reader", &["User jane"]);
    let fields = (0..200).fold(json!({}), |inner, _| json!({"f:x": inner}));
    deep["metadata"]["managedFields"] = json!([{"manager": "m", "operation": "Update", "apiVersion": deep["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields}]);

    for object in [large, deep] {
        let (code, reply) = cluster.admin.dry_create(&object).await;
        assert_eq!(code, 403, "{reply}");
        assert!(text(&reply["message"]).contains("could not judge"));
    }
}
