//! What a running operator serves: its metrics and its routes.

use serde_json::{Value, json};

use super::{INPUTS, compare::losses, recorded};
use crate::support::{
    cluster::REVIEWS,
    proxy::{Fault, Proxy},
    *,
};

/// The type and the label names of each metric that has a sample.
fn families(metrics: &str) -> Value {
    let label = regex::Regex::new(r#"[{,](\w+)=""#).unwrap();
    let mut families = json!({});
    for family in metrics.split("# TYPE ").skip(1) {
        let mut lines = family.lines();
        let (name, kind) = lines.next().unwrap().split_once(' ').unwrap();
        let sample = lines.next().unwrap_or_default();
        let mut labels: Vec<String> = label
            .captures_iter(sample)
            .map(|found| found[1].to_owned())
            .collect();
        labels.sort();
        families[name] = json!({"type": kind, "labels": labels});
    }
    families
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_keep_their_names_types_and_labels() {
    let cluster = Cluster::start().await;
    cluster
        .kubectl(
            &format!("apply -f {INPUTS}/world.yaml -f {INPUTS}/ours.yaml"),
            "",
        )
        .ok();
    cluster
        .put(&with_spec(
            "ManifestWork",
            "shop/work",
            json!({"workload": {"manifests": []}}),
        ))
        .await;

    // Some metrics appear only with their first sample: a failed watch, a hub, and a webhook's
    // decision.
    let proxy = Proxy::start(&cluster).await;
    proxy.set(Fault::Code(500), "/clusterpolicies");
    let hub = format!(
        "--cluster-name shop --hub-kubeconfig {}",
        cluster.path("kubeconfig")
    );
    let operator = Operator::spawn(&cluster, &proxy.url, &hub).await;
    proxy.has_struck(1).await;
    proxy.set(Fault::None, "");
    operator.ready().await;
    cluster.register_webhook(&operator).await;

    let released = recorded("metrics");
    let lost = async || {
        losses(
            "metrics",
            &released,
            &families(&operator.health.text("/metrics").await),
        )
    };
    until(Vec::<String>::new(), lost).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_still_answers() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(
            operator.health.raw("GET", path, &[], vec![]).await.0,
            200,
            "{path}"
        );
    }

    let caller = cluster.client(
        &operator.api,
        &cluster.token("inforce-system/inforce").await,
    );
    let discovery = [(
        "accept",
        "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
    )];
    for path in ["/livez", "/api", "/apis"] {
        assert_eq!(
            caller.raw("GET", path, &discovery, vec![]).await.0,
            200,
            "{path}"
        );
    }

    let version = json!({"path": "/version", "verb": "get"});
    let reviews = [
        (
            REVIEWS,
            json!({"user": "jane", "groups": ["system:authenticated"], "nonResourceAttributes": version}),
        ),
        (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            json!({"nonResourceAttributes": version}),
        ),
    ];
    for (path, spec) in reviews {
        let (code, reply) = caller.send("POST", path, &json!({"spec": spec})).await;
        assert_eq!(
            (code, &reply["status"]["allowed"]),
            (201, &json!(true)),
            "{path}"
        );
    }

    let request = json!({
        "uid": "1",
        "operation": "CREATE",
        "name": "new",
        "kind": {"group": "", "version": "v1", "kind": "Namespace"},
        "resource": {"group": "", "version": "v1", "resource": "namespaces"},
        "userInfo": {"username": "jane"},
        "object": named("Namespace", "new"),
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let (code, reply) = caller.send("POST", "/validate", &review).await;
    assert_eq!(
        (
            code,
            &reply["response"]["uid"],
            &reply["response"]["allowed"]
        ),
        (200, &json!("1"), &json!(true))
    );
}
