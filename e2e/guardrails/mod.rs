//! Guardrails in status and at the webhook.

mod allow_lists;
mod burst;
mod status;
mod webhook;

use crate::support::*;

/// The examples' objects, under guardrails that ask `authorizer` or read mTLS.
async fn with_examples() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    let guardrails = "-f e2e/fixtures/guardrails -f examples/guardrails/production-is-strict.yaml";
    cluster
        .kubectl(&format!("apply -f examples {guardrails}"), "")
        .ok();
    cluster
        .put(&role("secret-reader", &[rule("get", "", "secrets")]))
        .await;
    cluster
}
