//! Things that go wrong. Each test ends with statuses equal to a fresh computation, and no stale
//! allow.

mod leadership;
mod load;
mod relist;
mod server;

use serde_json::{Value, json};

use crate::support::{cluster::Http, operator::converged, proxy::Proxy, *};

/// A cluster on which `default/ci` is authorized, and the mesh is strict.
struct Scene {
    cluster: Cluster,
    proxy: Proxy,
}

fn grant() -> Value {
    binding("default/ci", "reader", &["ServiceAccount ci"])
}

fn question() -> Value {
    json!({"user": "system:serviceaccount:default:ci", "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "default"}})
}

impl Scene {
    async fn new() -> Self {
        let cluster = Cluster::start().await;
        cluster
            .put_all(&[
                role("reader", &[rule("get", "", "pods")]),
                grant(),
                executor("default/ci", 2),
            ])
            .await;
        cluster
            .put_all(&[
                named("Namespace", "istio-system"),
                peer("istio-system/mesh", "STRICT"),
            ])
            .await;
        Self {
            proxy: Proxy::start(&cluster).await,
            cluster,
        }
    }

    /// An operator that has cached the allow, and a caller of its endpoint.
    async fn warm(&self, server: &str, flags: &str) -> (Operator, Http) {
        let operator = Operator::spawn(
            &self.cluster,
            server,
            &format!("--allow-ttl 1h --refresh-qps 0 {flags}"),
        )
        .await;
        operator.ready().await;
        let caller = self.cluster.client(
            &operator.api,
            &self.cluster.token("inforce-system/inforce").await,
        );
        until(Some(true), async || caller.allows(&question()).await).await;
        until("True", async || self.cluster.authorized("default/ci").await).await;
        converged(&self.cluster).await;
        (operator, caller)
    }

    async fn revoke(&self) {
        self.cluster.delete(&grant()).await;
        self.cluster
            .delete(&named("PeerAuthentication", "istio-system/mesh"))
            .await;
        until(Some(false), async || {
            self.cluster.admin.allows(&question()).await
        })
        .await;
    }

    /// The very next answer must not be the old allow.
    async fn recovers(&self, operator: &Operator, caller: &Http) {
        until(Some(false), async || {
            let answer = caller.allows(&question()).await;
            assert_ne!(answer, Some(true), "a stale allow");
            answer
        })
        .await;
        operator.ready().await;
        until("False", async || {
            self.cluster.authorized("default/ci").await
        })
        .await;
        converged(&self.cluster).await;
        assert_eq!(
            self.cluster.effective("default").await["mtls"]["mode"],
            "PERMISSIVE"
        );
    }
}
