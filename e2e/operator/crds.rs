//! What the CRDs validate.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_crds_refuse_malformed_specs() {
    let cluster = Cluster::start().await;
    let need = |need: Value| {
        with_spec(
            "Executor",
            "default/x",
            json!({"serviceAccountName": "x", "needs": [need]}),
        )
    };
    let refusals = [
        (
            need(json!({"verbs": ["get"]})),
            "set exactly one of kind, resource and path",
        ),
        (
            need(json!({"kind": "Pod", "group": "apps", "verbs": ["get"]})),
            "group goes with resource",
        ),
        (
            need(json!({"path": "/x", "namespace": "a", "verbs": ["get"]})),
            "a path has no namespace",
        ),
        (
            need(json!({"resource": "pods", "verbs": []})),
            "at least 1 items",
        ),
        (
            with_spec(
                "Executor",
                "default/x",
                json!({"serviceAccountName": "other:sa"}),
            ),
            "spec.serviceAccountName",
        ),
        (
            with_spec(
                "Executor",
                "default/x",
                json!({"serviceAccountName": "x", "manifests": [{"kind": "Pod"}]}),
            ),
            "apiVersion: Required",
        ),
        (
            with_spec("Guardrail", "x", json!({"assertions": []})),
            "at least 1 items",
        ),
        (
            with_spec("EffectivePolicy", "default/other", json!({})),
            "named default",
        ),
    ];
    for (object, message) in refusals {
        let (code, reply) = cluster.admin.dry_create(&object).await;
        assert!(
            code == 422 && reply["message"].as_str().unwrap().contains(message),
            "{reply}"
        );
    }
}
