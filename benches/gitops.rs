//! What derived Executors cost the operator.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    figures::{Figure, millis, row},
    support::*,
};

const SOURCES: usize = 1000;
const OBJECTS: usize = 100;
const KINDS: [&str; 5] = [
    "_ConfigMap",
    "_Service",
    "_ServiceAccount",
    "apps_Deployment",
    "networking.k8s.io_Ingress",
];

/// That of the tenant with this number, with any other ids.
fn source(tenant: usize, revision: usize, others: &[String]) -> Value {
    let id = |n| {
        format!(
            "t{tenant}_checkout-component-{n}-primary_{}",
            KINDS[n % KINDS.len()]
        )
    };
    let ids = Vec::from_iter((0..OBJECTS).map(id).chain(others.iter().cloned()));
    let spec = json!({"prune": true, "wait": true});
    let mut source = kustomization(&format!("t{tenant}/apps"), spec, &ids);
    for field in ["lastAppliedRevision", "lastAttemptedRevision"] {
        source["status"][field] = format!("main@sha1:{revision}").into();
    }
    source
}

pub async fn rows() {
    for (rights, is_granted) in [("all authorized", true), ("all denied", false)] {
        let cluster = Cluster::start().await;
        cluster.install("-f e2e/crds/gitops").await;
        let applies = rule(
            "get,list,create,patch,delete",
            ",apps,networking.k8s.io",
            "*",
        );
        cluster.put(&role("deployer", &[applies])).await;
        let tenants = || (0..SOURCES).map(|tenant| format!("t{tenant}"));
        cluster
            .create_many(tenants().map(|name| named("Namespace", &name)))
            .await;
        let grant = |name| {
            binding(
                &format!("{name}/ci"),
                "deployer",
                &[&format!("ServiceAccount {name}/ci")],
            )
        };
        cluster
            .create_many(tenants().filter(|_| is_granted).map(grant))
            .await;
        cluster
            .create_many((0..SOURCES).map(|tenant| source(tenant, 0, &[])))
            .await;

        let operator = Operator::start(&cluster, "--review-qps 2000 --refresh-qps 0").await;
        let verdict = if is_granted { "authorized" } else { "denied" };
        let checked = format!("inforce_executors{{ state=\"{verdict}\"");
        until(SOURCES as f64, async || operator.metric(&checked).await).await;
        operator.idle(SOURCES).await;
        if is_granted {
            unchanged(&cluster, &operator).await;
            changed(&cluster).await;
        }
        let peak = operator.peak_mebibytes();
        row(
            &format!("Peak memory: {SOURCES} sources of {OBJECTS} objects, {rights}"),
            format!("{peak:.0} MiB"),
            String::new(),
            "at most 100 MiB",
            peak <= 100.0,
        );
    }
}

async fn unchanged(cluster: &Cluster, operator: &Operator) {
    let cost = async || {
        [
            cluster.reviews().await,
            operator.metric("inforce_writes_total").await,
        ]
    };
    let before = cost().await;
    for tenant in 0..SOURCES {
        cluster.put(&source(tenant, 1, &[])).await;
    }
    sleep(Duration::from_secs(6)).await;
    let after = cost().await;
    let [reviews, writes] = [0, 1].map(|which| after[which] - before[which]);
    row(
        "Every source syncs a new revision with the same inventory",
        format!("{reviews} reviews, {writes} writes"),
        String::new(),
        "none",
        after == before,
    );
}

async fn changed(cluster: &Cluster) {
    let mut times = Vec::new();
    for tenant in 0..20 {
        let started = Instant::now();
        let job = format!("t{tenant}_migrate_batch_Job");
        cluster.put(&source(tenant, 2, &[job])).await;
        let executor = format!("t{tenant}/kustomization-apps");
        until("False", async || cluster.authorized(&executor).await).await;
        times.push(millis(started.elapsed()));
    }
    let time = Figure::of(times);
    row(
        "From a new kind in an inventory to its denial in the status, for 20 sources in turn",
        format!("{time} ms"),
        String::new(),
        "at most 2 s for each",
        time.most <= 2000.0,
    );
}
