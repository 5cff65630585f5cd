//! Large Executors hold up nobody.

use serde_json::{Value, json};

use crate::support::*;

fn grant(name: &str) -> Value {
    binding(
        &format!("default/{name}"),
        "reader",
        &[&format!("ServiceAccount {name}")],
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_executor_holds_up_nobody_and_never_shows_a_doubtful_allow() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "--review-qps 20").await;
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            grant("small"),
            grant("large"),
            executor("default/small", 2),
            executor("default/large", 100),
        ])
        .await;
    for name in ["default/small", "default/large"] {
        until("True", async || cluster.authorized(name).await).await;
    }
    // At this rate these take minutes, which is longer than any wait below may last.
    cluster
        .put_all(&[
            executor("default/large", 5000),
            executor("default/new", 5000),
        ])
        .await;
    until("Unknown", async || {
        cluster.authorized("default/large").await
    })
    .await;
    cluster.delete(&grant("small")).await;
    until("False", async || cluster.authorized("default/small").await).await;
    let caller = cluster.client(
        &operator.api,
        &cluster.token("inforce-system/inforce").await,
    );
    assert_eq!(
        caller
            .allows(&json!({"user": "x", "nonResourceAttributes": {"path": "/x", "verb": "get"}}))
            .await,
        Some(false)
    );
    assert_eq!(
        [
            cluster.authorized("default/large").await,
            cluster.authorized("default/new").await
        ],
        ["Unknown", ""]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoke_does_not_wait_behind_the_first_checks_of_a_restart() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            executor("default/small", 2),
        ])
        .await;
    cluster.put(&grant("small")).await;
    until("True", async || cluster.authorized("default/small").await).await;
    drop(operator);
    // At this rate these take minutes, which is longer than any wait below may last.
    cluster
        .put_all(&[
            executor("default/large", 5000),
            executor("default/new", 5000),
        ])
        .await;
    cluster
        .create_many((0..8).map(|n| executor(&format!("default/first-{n}"), 1000)))
        .await;
    let _operator = Operator::start(&cluster, "--review-qps 20").await;
    cluster.delete(&grant("small")).await;
    until("False", async || cluster.authorized("default/small").await).await;
}
