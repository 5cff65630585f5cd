//! While one kind is listed again, all that does not read it carries on.

use serde_json::{Value, json};

use super::Scene;
use crate::support::{operator::converged, proxy::Fault, *};

/// A part of a watch's URL, and its label in the metrics.
const WATCHES: [(&str, &str); 2] = [
    ("/api/v1/services", "services"),
    ("/clusterpolicies", "clusterpolicies.kyverno.io"),
];

fn forbidden_grant() -> Value {
    binding("default/jane", "secret-reader", &["User jane"])
}

async fn satisfied(cluster: &Cluster) -> String {
    condition(
        &cluster.status("Guardrail", "no-secrets").await,
        "Satisfied",
    )
}

/// With a Deny guardrail that reads only `authorizer`.
async fn guarded() -> (Scene, Operator) {
    let scene = Scene::new().await;
    let expression =
        "!authorizer.group('').resource('secrets').namespace('default').check('get').allowed()";
    let assertions = json!([{"name": "no-get", "expression": expression}]);
    let spec = json!({"action": "Deny", "subject": {"user": "jane"}, "assertions": assertions});
    scene
        .cluster
        .put(&with_spec("Guardrail", "no-secrets", spec))
        .await;
    scene
        .cluster
        .put(&role("secret-reader", &[rule("get", "", "secrets")]))
        .await;
    let (operator, _) = scene.warm(&scene.proxy.url, "").await;
    until("True", async || satisfied(&scene.cluster).await).await;
    (scene, operator)
}

async fn watch_is(operator: &Operator, resource: &str, state: &str) -> bool {
    operator
        .metric(&format!(
            "inforce_watch_state resource=\"{resource}\" state=\"{state}\""
        ))
        .await
        == 1.0
}

/// Runs the check once for each watch, while its list hangs.
async fn during_each_relist(scene: &Scene, operator: &Operator, check: impl AsyncFn()) {
    for (url_part, resource) in WATCHES {
        until(true, async || watch_is(operator, resource, "live").await).await;
        scene.proxy.set(Fault::Stall, url_part);
        scene.proxy.has_struck(1).await;
        until(true, async || watch_is(operator, resource, "syncing").await).await;
        // In the end the operator gives the kind up, which also frees whatever waited for it.
        tokio::select! {
            () = check() => {}
            () = until(false, async || watch_is(operator, resource, "syncing").await) => {}
        }
        assert!(
            watch_is(operator, resource, "syncing").await,
            "it waited until {resource} were given up"
        );

        scene.proxy.set(Fault::None, "");
        until("True", async || {
            condition(&scene.cluster.effective("default").await, "Ready")
        })
        .await;
    }
    converged(&scene.cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhook_still_decides() {
    let (scene, operator) = guarded().await;
    scene.cluster.register_webhook(&operator).await;
    during_each_relist(&scene, &operator, async || {
        let (code, reply) = scene.cluster.admin.dry_create(&forbidden_grant()).await;
        assert!(
            code == 403 && text(&reply["message"]).contains("assertion no-get would fail in"),
            "{reply}"
        );
        let (code, reply) = scene
            .cluster
            .admin
            .dry_create(&binding("default/jane", "reader", &["User jane"]))
            .await;
        assert_eq!(code, 201, "{reply}");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_replica_stays_ready() {
    let (scene, operator) = guarded().await;
    during_each_relist(&scene, &operator, async || {
        assert_eq!(operator.readiness().await, "ok\n")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guardrail_still_follows_rbac() {
    let (scene, operator) = guarded().await;
    let cluster = &scene.cluster;
    during_each_relist(&scene, &operator, async || {
        cluster.put(&forbidden_grant()).await;
        until("False", async || satisfied(cluster).await).await;
        cluster.delete(&forbidden_grant()).await;
        until("True", async || satisfied(cluster).await).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_mode_is_still_published_though_not_as_ready() {
    let (scene, operator) = guarded().await;
    let cluster = &scene.cluster;
    during_each_relist(&scene, &operator, async || {
        for mode in ["DISABLE", "STRICT"] {
            cluster.put(&peer("istio-system/mesh", mode)).await;
            until(mode, async || {
                cluster.effective("default").await["mtls"]["mode"].clone()
            })
            .await;
            assert_eq!(
                condition(&cluster.effective("default").await, "Ready"),
                "False"
            );
        }
    })
    .await;
}
