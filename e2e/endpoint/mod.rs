//! The review endpoint.

mod constrained;
mod limits;
mod parity;

use serde_json::{Value, json};

use crate::support::*;

fn get_pods(user: &str) -> Value {
    json!({"user": user, "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "default"}})
}

async fn with_caller() -> (Cluster, String) {
    let cluster = Cluster::start().await;
    let rules = [
        rule("create", "authorization.k8s.io", "subjectaccessreviews"),
        rule("get", "apps", "deployments"),
    ];
    cluster
        .put_all(&[
            role("asker", &rules),
            binding("asker", "asker", &["ServiceAccount default/asker"]),
        ])
        .await;
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            binding("default/jane", "reader", &["User jane", "Group dev"]),
        ])
        .await;
    let token = cluster.token("default/asker").await;
    (cluster, token)
}
