//! What an embedder may set, and what it is shown.

use std::{collections::BTreeSet, time::Duration};

use super::{barrier, embed, get_pod};
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_ttls_still_answer_and_follow_a_revoke() {
    let cluster = Cluster::bare("");
    let cache = embed(&cluster.path("kubeconfig"), |options| {
        options.allow_ttl = Duration::MAX;
        options.deny_ttl = Duration::MAX;
    })
    .await;
    let grant = binding("default/ci", "reader", &["ServiceAccount ci"]);
    cluster
        .put_all(&[role("reader", &[rule("get", "", "pods")]), grant.clone()])
        .await;
    barrier(&cluster, &cache).await;

    let question = get_pod("ci", "default", "web");
    let allowed = async || cache.check(&question).await.unwrap().allowed();
    assert!(allowed().await);
    cluster.delete(&grant).await;
    until(false, allowed).await;
    cluster.put(&grant).await;
    until(true, allowed).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_show_only_the_four_rbac_watches() {
    let cluster = Cluster::bare("");
    let metrics = embed(&cluster.path("kubeconfig"), |_| {}).await.metrics();
    let watched: BTreeSet<String> = metrics
        .lines()
        .filter(|line| line.starts_with("inforce_watch_"))
        .filter_map(|line| line.split("resource=\"").nth(1)?.split('"').next())
        .map(str::to_owned)
        .collect();
    let rbac = [
        "roles",
        "clusterroles",
        "rolebindings",
        "clusterrolebindings",
    ];
    assert_eq!(
        watched,
        rbac.map(|plural| format!("{plural}.rbac.authorization.k8s.io"))
            .into()
    );
    assert_eq!(sum(&metrics, "inforce_watch_state state=\"syncing\""), 0.0);
    assert_eq!(sum(&metrics, "inforce_watch_state state=\"live\""), 4.0);
}
