//! Executors: what they notice, how they ask, and those that are derived.

mod changes;
mod derived;
mod escalation;
mod fairness;
mod gate;
mod manifests;
mod methods;
mod mirrors;
mod withdrawal;

use serde_json::Value;

use crate::support::{tenants::applying, *};

/// Writes the Executor, and waits for the status of that spec.
async fn checked(cluster: &Cluster, executor: &Value) -> Value {
    cluster.put(executor).await;
    let current = async || {
        let stored = cluster.get(executor).await;
        stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
    };
    until(true, current).await;
    cluster.get(executor).await["status"].clone()
}
