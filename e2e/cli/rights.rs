//! Users with few rights.

use serde_json::json;

use crate::support::*;

/// The flag that makes a command run as an account with no rights of its own.
async fn limited(cluster: &Cluster) -> String {
    format!(
        "--kubeconfig {}",
        cluster.kubeconfig(&cluster.server, &cluster.token("default/limited").await)
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn few_rights_give_an_incomplete_answer_and_never_a_wrong_one() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let limited = limited(&cluster).await;
    for (args, right) in [
        (
            "explain -n shop",
            "list peerauthentications.security.istio.io in shop",
        ),
        (
            "who-can get pods -n shop",
            "list rolebindings.rbac.authorization.k8s.io in shop",
        ),
    ] {
        let answer = cluster.inforce(&format!("{args} {limited} -o json"), "");
        assert!(
            answer.code == 2
                && answer.json()["mtls"].is_null()
                && answer.json()["complete"] == false
                && answer.err.contains(right),
            "{answer:#?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn can_i_needs_no_rights_about_oneself_and_only_impersonation_about_another() {
    let cluster = Cluster::bare("");
    let limited = limited(&cluster).await;
    assert_eq!(
        cluster
            .inforce(&format!("can-i get /version {limited}"), "")
            .code,
        0
    );
    let mut impersonates = rule("impersonate", "", "users");
    impersonates["resourceNames"] = json!(["jane"]);
    cluster
        .put_all(&[
            role("as", &[impersonates]),
            binding("as", "as", &["ServiceAccount default/limited"]),
        ])
        .await;
    until(1, async || {
        cluster
            .inforce(&format!("can-i get pods --as jane {limited}"), "")
            .code
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operators_own_rights_are_enough_to_explain_a_namespace() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let token = cluster.token("inforce-system/inforce").await;
    let kubeconfig = cluster.kubeconfig(&cluster.server, &token);
    let explained = cluster.inforce(&format!("explain -n shop --kubeconfig {kubeconfig}"), "");
    assert!(explained.ok().contains("mTLS in shop: STRICT"));
}
