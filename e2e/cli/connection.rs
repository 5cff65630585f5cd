//! Users with few rights, and kubeconfigs that do not work.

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
async fn an_unusable_kubeconfig_is_explained_in_one_line() {
    let cluster = Cluster::bare("");
    let unusable = [
        ("--kubeconfig /nonexistent".to_owned(), "no cluster"),
        (
            "--context wrong".into(),
            "has no context \"wrong\"; give --context one of local",
        ),
        (
            format!(
                "--kubeconfig {}",
                cluster.kubeconfig(&cluster.server, "expired")
            ),
            "log in again",
        ),
        (
            format!(
                "--kubeconfig {}",
                cluster.kubeconfig(&format!("https://127.0.0.1:{}", cluster::free_port()), "x")
            ),
            "Connection refused",
        ),
    ];
    for (flags, cause) in unusable {
        let failed = cluster.inforce(&format!("explain {flags}"), "");
        assert!(
            failed.code == 2 && failed.err.lines().count() == 1 && failed.err.contains(cause),
            "{failed:#?}"
        );
    }
}
