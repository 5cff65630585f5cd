//! Answers follow RBAC, at the cost of few reviews.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream};
use inforce::Identity;
use serde_json::json;

use super::{
    barrier, embed, get_pod,
    random::{aggregated, random_object, random_question, random_rbac},
};
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn local_rbac_equals_the_server_and_answers_converge_under_churn() {
    let cluster = Cluster::bare("");
    let mut random = Rng::with_seed(7);
    cluster.control("controllers", "");
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    random_rbac(&cluster, &mut random).await;
    let asked: Vec<_> = (0..400).map(|_| random_question(&mut random)).collect();
    let mut allowed = 0;
    for _ in 0..4 {
        let churning = AtomicBool::new(true);
        let churn = async {
            for _ in 0..40 {
                let object = random_object(&mut random);
                if random.bool() {
                    cluster.put(&object).await
                } else {
                    cluster.delete(&object).await
                }
            }
            churning.store(false, SeqCst);
        };
        let questions = stream::iter(asked.iter().cycle())
            .take_while(|_| std::future::ready(churning.load(SeqCst)));
        let ask = questions.for_each_concurrent(8, async |(_, question)| {
            cache.check(question).await.unwrap();
            tokio::time::sleep(Duration::from_millis(1)).await;
        });
        tokio::join!(churn, ask);
        aggregated(&cluster).await;
        barrier(&cluster, &cache).await;

        // A new cache asks the server every question, and counts each reply that local RBAC would
        // not have given.
        let fresh = embed(&cluster.path("kubeconfig"), |_| {}).await;
        for (spec, question) in &asked {
            let truth = fresh.check(question).await.unwrap().allowed();
            assert_eq!(
                sum(&fresh.metrics(), "inforce_sar_disputes_total"),
                0.0,
                "local RBAC disagrees on {spec}"
            );
            until(truth, async || {
                cache.check(question).await.unwrap().allowed()
            })
            .await;
            allowed += usize::from(truth);
        }
    }
    assert!(
        (160..1440).contains(&allowed),
        "the sample is too one-sided to prove anything: {allowed}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_answer_sticks_in_a_thousand_flips() {
    let cluster = Cluster::bare("");
    // A stuck answer outlives the test.
    let cache = embed(&cluster.path("kubeconfig"), |options| {
        options.allow_ttl = Duration::from_secs(3600);
        options.deny_ttl = Duration::from_secs(3600);
    })
    .await;
    cluster
        .put(&role("reader", &[rule("get", "", "pods")]))
        .await;
    let grant = binding("default/flip", "reader", &["ServiceAccount ci"]);
    let mut random = Rng::with_seed(1);
    for flip in 0..1000 {
        let granted = flip % 2 == 0;
        let first = get_pod("ci", "default", &format!("pod-{flip}"));
        let race = async {
            tokio::time::sleep(Duration::from_micros(random.u64(..4000))).await;
            cache.check(&first).await.unwrap();
        };
        tokio::join!(race, async {
            if granted {
                cluster.put(&grant).await
            } else {
                cluster.delete(&grant).await
            }
        });
        for question in [&first, &get_pod("ci", "default", "warm")] {
            until(granted, async || {
                cache.check(question).await.unwrap().allowed()
            })
            .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_costs_reviews_only_for_the_decisions_that_it_changes() {
    let cluster = Cluster::bare("");
    let mut reader = role("reader", &[rule("get", "", "pods")]);
    cluster.put(&reader).await;
    cluster
        .create_many((0..100).map(|n| named("Namespace", &format!("n{n}"))))
        .await;
    cluster
        .create_many(
            (0..100).map(|n| binding(&format!("n{n}/ci"), "reader", &["ServiceAccount n0/ci"])),
        )
        .await;
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    let who = Identity::service_account("n0", "ci");
    let allowed = async || {
        let check = async |n: usize| {
            cache
                .check_kind(
                    &who,
                    "get",
                    "Pod",
                    &format!("n{}", n % 100),
                    &format!("pod-{n}"),
                )
                .await
                .unwrap()
                .allowed()
        };
        stream::iter(0..1000)
            .map(check)
            .buffered(8)
            .filter(|allowed| std::future::ready(*allowed))
            .count()
            .await
    };
    barrier(&cluster, &cache).await;
    assert_eq!(allowed().await, 1000);
    until(1000.0, async || cluster.reviews().await).await;

    reader["metadata"]["labels"] = json!({"edited": "yes"});
    reader["rules"]
        .as_array_mut()
        .unwrap()
        .push(rule("list", "apps", "deployments"));
    cluster
        .put_all(&[
            reader,
            binding("n1/second", "reader", &["Group system:serviceaccounts"]),
        ])
        .await;
    barrier(&cluster, &cache).await;
    assert_eq!((allowed().await, cluster.reviews().await), (1000, 1000.0));

    cluster.delete(&named("RoleBinding", "n7/ci")).await;
    until(990, allowed).await;
    let after_revoke = cluster.reviews().await;
    assert!((1010.0..=1020.0).contains(&after_revoke), "{after_revoke}");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_question_asked_by_many_at_once_costs_one_review() {
    let cluster = Cluster::bare("");
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    let question = get_pod("other", "n3", "cold");
    for decision in join_all((0..20).map(|_| cache.check(&question))).await {
        assert!(!decision.unwrap().allowed());
    }
    until(1.0, async || cluster.reviews().await).await;
}
