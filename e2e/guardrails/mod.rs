//! Guardrails in status and at the webhook.

mod burst;
mod status;
mod webhook;

use crate::support::*;

async fn with_examples() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    cluster.kubectl("apply -R -f examples", "").ok();
    cluster
        .put(&role("secret-reader", &[rule("get", "", "secrets")]))
        .await;
    cluster
}
