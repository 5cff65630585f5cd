//! The synthetic cluster. Each namespace has four bindings, and an Executor with twenty decisions
//! that rest on one of them.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{tenants::applying, *};

pub struct Synthetic {
    pub cluster: Cluster,
    pub operator: Operator,
    pub size: usize,
}

pub fn grant(namespace: usize) -> Value {
    binding(
        &format!("n{namespace}/ci"),
        "deployer",
        &["ServiceAccount ci"],
    )
}

pub fn job(place: &str) -> Value {
    let manifests = ["Deployment", "Service", "ConfigMap", "Secret"].map(|kind| named(kind, "app"));
    applying(place, true, &manifests)
}

pub async fn populate(size: usize) -> Cluster {
    let cluster = Cluster::start().await;
    let deploys = rule(
        "get,create,update,patch,delete",
        ",apps",
        "deployments,services,configmaps,secrets",
    );
    let shared = [
        role("deployer", &[deploys]),
        role("reader", &[rule("get,list", "", "pods")]),
        named("Namespace", "istio-system"),
        peer("istio-system/mesh", "STRICT"),
    ];
    cluster.put_all(&shared).await;
    cluster
        .create_many((0..size).map(|n| namespace(&format!("n{n}"), json!({"env": "prod"}))))
        .await;
    let own = |n: usize| {
        let readers = ["User dev", "Group team", "User ops"].map(|subject| {
            let place = format!("n{n}/{}", &subject[subject.len() - 3..]);
            binding(&place, "reader", &[&format!("{subject}-{n}")])
        });
        readers
            .into_iter()
            .chain([grant(n), job(&format!("n{n}/ci"))])
    };
    cluster.create_many((0..size).flat_map(own)).await;
    // One namespace in ten has a mode of its own, which a mesh-wide change must leave alone.
    let own_mode = |n| peer(&format!("n{n}/own"), "STRICT");
    cluster
        .create_many((0..size).step_by(10).map(own_mode))
        .await;
    cluster
}

impl Synthetic {
    pub async fn start(size: usize) -> Self {
        Self::on(populate(size).await, size, "").await
    }

    pub async fn on(cluster: Cluster, size: usize, flags: &str) -> Self {
        let synthetic = Self {
            operator: Operator::start(&cluster, flags).await,
            cluster,
            size,
        };
        synthetic.settled().await;
        synthetic
    }

    /// Waits until every Executor is authorized from the cache, and nothing is left to do.
    pub async fn settled(&self) {
        for _ in 0..2000 {
            let metrics = self.operator.health.text("/metrics").await;
            let done = sum(&metrics, "inforce_executors{ authorized") == self.size as f64
                && sum(&metrics, "inforce_cache_entries") >= 20.0 * self.size as f64;
            if done && sum(&metrics, "inforce_reconcile_backlog") == 0.0 {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
        panic!("it did not settle");
    }

    pub async fn shows(&self, namespace: usize, authorized: &str) {
        let place = format!("n{namespace}/ci");
        until(authorized, async || self.cluster.authorized(&place).await).await;
    }

    /// A revoke, and a grant.
    pub async fn flip(&self, namespace: usize) {
        self.cluster.delete(&grant(namespace)).await;
        self.shows(namespace, "False").await;
        self.cluster.put(&grant(namespace)).await;
        self.shows(namespace, "True").await;
    }
}
