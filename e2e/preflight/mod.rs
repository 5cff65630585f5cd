//! Preflight, against real applies and dry runs.

mod cases;
mod dry_runs;
mod fix;
mod objects;
mod random;

use serde_json::{Value, json};

use crate::{admission::native, support::*};

/// With the admission plugins and the gates of a cluster that people use.
fn complete_cluster() -> Cluster {
    Cluster::bare(
        "--enable-admission-plugins=ServiceAccount --feature-gates=MutatingAdmissionPolicy=true \
         --runtime-config=admissionregistration.k8s.io/v1beta1=true",
    )
}

/// A namespace, and the account that a controller would make in it.
fn home(name: &str, labels: Value) -> [Value; 2] {
    [
        namespace(name, labels),
        named("ServiceAccount", &format!("{name}/default")),
    ]
}

fn read_manifests(path: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{ROOT}/e2e/fixtures/{path}")).unwrap_or_default();
    serde_saphyr::from_multiple(&text).unwrap()
}

/// The server takes up policies in order, so once a new one denies, the earlier ones do too.
async fn policies_in_force(cluster: &Cluster) {
    let denies = json!({"validations": [{"expression": "object.metadata.name != 'last'"}]});
    cluster
        .put_all(&native(
            "last",
            denies,
            json!({"validationActions": ["Deny"]}),
        ))
        .await;
    until(422, async || {
        cluster
            .admin
            .dry_create(&named("ConfigMap", "default/last"))
            .await
            .0
    })
    .await;
}

fn deployment(place: &str, pod: Value) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    with_spec(
        "Deployment",
        place,
        json!({"selector": {"matchLabels": labels}, "template": template}),
    )
}

fn plain_pod() -> Value {
    json!({"containers": [{"name": "app", "image": "app:1"}]})
}
