//! Routine changes lose no review, and admit no forbidden change.

use super::{traffic::Traffic, *};

#[tokio::test(flavor = "multi_thread")]
async fn deleting_the_leader() {
    let pods = Pods::with_chart().await;
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    let leader = pods.leader();
    pods.kubectl(&format!("delete pod {leader}"));
    pods.has_settled().await;
    traffic.assert_none_lost().await;
    assert!(pods.operators().contains(&pods.leader()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollout_restart() {
    let pods = Pods::with_chart().await;
    let before = pods.operators();
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    pods.kubectl("rollout restart deployment");
    pods.has_settled().await;
    traffic.assert_none_lost().await;
    assert!(pods.operators().iter().all(|pod| !before.contains(pod)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_helm_upgrade() {
    let pods = Pods::with_chart().await;
    let before = pods.operators();
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    pods.helm(&format!(
        "upgrade inforce {} --reuse-values --set podAnnotations.round=two",
        chart()
    ));
    pods.has_settled().await;
    traffic.assert_none_lost().await;
    assert!(pods.operators().iter().all(|pod| !before.contains(pod)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_helm_rollback() {
    let pods = Pods::with_chart().await;
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    pods.helm(&format!(
        "upgrade inforce {} --reuse-values --set logFormat=text",
        chart()
    ));
    pods.helm("rollback inforce");
    pods.has_settled().await;
    traffic.assert_none_lost().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn renewing_the_certificate() {
    let pods = Pods::with_chart().await;
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    let upgrade = || drop(pods.helm(&format!("upgrade inforce {} --reuse-values", chart())));
    pods.renew("inforce-tls", upgrade).await;
    traffic.assert_none_lost().await;
}

/// Callers of the review endpoint must fetch the new authority, so only the webhook goes on.
#[tokio::test(flavor = "multi_thread")]
async fn replacing_the_authority() {
    let pods = Pods::with_chart().await;
    let before = fs::read(pods.authority()).unwrap();
    let traffic = Traffic::of_changes(&pods).await;
    pods.renew("inforce-ca", || ()).await;
    // Only a new connection meets the new certificate.
    pods.kubectl("rollout restart deployment/inforce");
    pods.has_settled().await;
    traffic.assert_none_lost().await;
    assert_ne!(fs::read(pods.authority()).unwrap(), before);
}
