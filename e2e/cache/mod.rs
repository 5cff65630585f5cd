//! The cache's guarantees, through the library, with the API server as the oracle.

mod authorizers;
mod embedding;
mod failures;
mod invalidation;
pub mod random;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use inforce::{AccessCache, Action, Identity, Options, Question};
use serde_json::Value;

use crate::support::{cluster::config, *};

async fn embed(kubeconfig: &str, change: impl FnOnce(&mut Options)) -> AccessCache {
    let mut options = Options::default();
    options.reviews_per_second = 5000;
    change(&mut options);
    let cache = AccessCache::start(config(kubeconfig), options).unwrap();
    cache.ready().await;
    cache
}

fn get_pod(account: &str, namespace: &str, pod: &str) -> Question {
    Question::new(
        &Identity::service_account(namespace, account),
        Action::resource("get", "", "pods")
            .namespace(namespace)
            .name(pod),
    )
}

/// Returns once the cache and the server's authorizer have seen all earlier RBAC writes. It costs
/// no counted review.
async fn barrier(cluster: &Cluster, cache: &AccessCache) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("barrier-{}", COUNT.fetch_add(1, SeqCst));
    let local = format!("default/{name}");
    let user = format!("User {name}");
    let grants = [(&name, "nodes"), (&local, "pods")];
    for (place, resource) in grants {
        cluster
            .put_all(&[
                role(place, &[rule("list", "", resource)]),
                binding(place, place, &[&user]),
            ])
            .await;
    }
    for url in ["/api/v1/nodes", "/api/v1/namespaces/default/pods"] {
        until(200, async || {
            cluster
                .admin
                .raw("GET", url, &[("impersonate-user", &name)], vec![])
                .await
                .0
        })
        .await;
    }
    for plural in [
        "roles",
        "clusterroles",
        "rolebindings",
        "clusterrolebindings",
    ] {
        let listed = cluster
            .admin
            .send(
                "GET",
                &format!("/apis/rbac.authorization.k8s.io/v1/{plural}"),
                &Value::Null,
            )
            .await
            .1;
        let count = listed["items"].as_array().unwrap().len() as f64;
        until(count, async || {
            sum(
                &cache.metrics(),
                &format!("inforce_watch_objects{{resource=\"{plural}."),
            )
        })
        .await;
    }
}
