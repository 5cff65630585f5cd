//! Questions that get no decision.

use inforce::{Error, Identity};

use super::{barrier, embed, get_pod};
use crate::support::{
    proxy::{Fault, Proxy},
    *,
};

#[tokio::test(flavor = "multi_thread")]
async fn failures_are_retried_and_never_stored_or_taken_for_denials() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let cache = embed(
        &cluster.kubeconfig(&proxy.url, &cluster.token("inforce-system/inforce").await),
        |_| {},
    )
    .await;
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            binding("default/ci", "reader", &["ServiceAccount ci"]),
        ])
        .await;
    barrier(&cluster, &cache).await;
    for (index, fault) in [Fault::Code(429), Fault::Code(500), Fault::Silence]
        .into_iter()
        .enumerate()
    {
        let question = get_pod("ci", "default", &format!("pod-{index}"));
        proxy.set(fault, "subjectaccessreviews");
        assert!(matches!(
            cache.check(&question).await,
            Err(Error::Unavailable(_))
        ));
        assert!(
            (2..=6).contains(&*proxy.struck.borrow()),
            "{} attempts",
            *proxy.struck.borrow()
        );
        // A fault that passes within the deadline is not seen at all.
        proxy.set(fault, "subjectaccessreviews");
        let heal = async {
            proxy.has_struck(1).await;
            proxy.set(Fault::None, "");
        };
        assert!(
            tokio::join!(cache.check(&question), heal)
                .0
                .unwrap()
                .allowed()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_kind_is_an_error() {
    let cluster = Cluster::bare("");
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    let who = Identity::service_account("default", "ci");
    assert!(matches!(
        cache.check_kind(&who, "get", "Widget", "", "").await,
        Err(Error::UnknownKind(_))
    ));
}
