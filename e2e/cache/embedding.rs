//! What an embedder may set, and what it is shown.

use std::time::Duration;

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
    cluster.put_all(&[role("reader", &[rule("get", "", "pods")]), grant.clone()]).await;
    barrier(&cluster, &cache).await;

    let question = get_pod("ci", "default", "web");
    let allowed = async || cache.check(&question).await.unwrap().allowed();
    assert!(allowed().await);
    cluster.delete(&grant).await;
    until(false, allowed).await;
    cluster.put(&grant).await;
    until(true, allowed).await;
}
