//! Credentials that change under a running operator.

use super::{
    plugins::{plugin, runs},
    *,
};
use crate::support::cluster::free_port;

fn start(cluster: &Cluster, kubeconfig: &str) -> Operator {
    let metrics = format!("127.0.0.1:{}", free_port());
    Operator::with_kubeconfig(
        cluster,
        kubeconfig,
        &format!("run --metrics-addr {metrics}"),
        metrics,
    )
}

async fn is_rejected(operator: &Operator) {
    until(true, async || {
        operator.log().contains("rejected the credentials")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_certificate_that_is_renewed_on_disk_is_used() {
    let cluster = Cluster::start().await;
    cluster
        .put(&binding("agent", "inforce", &["User agent"]))
        .await;
    let unknown =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=agent -keyout agent.key -out agent.crt";
    run(
        command("openssl", unknown).current_dir(cluster.path("")),
        "",
    )
    .ok();
    let user = json!({"client-certificate": "agent.crt", "client-key": "agent.key"});
    let operator = start(&cluster, &as_user(&cluster, user));
    until(true, async || operator.log().contains("discovery failed")).await;
    cluster.control("certificate", "agent");
    operator.ready().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_runs_again_once_its_token_is_rejected() {
    let cluster = Cluster::start().await;
    let operator = start(
        &cluster,
        &as_user(&cluster, plugin(&cluster, json!({"token": "revoked"}))),
    );
    is_rejected(&operator).await;
    plugin(
        &cluster,
        json!({"token": cluster.token("inforce-system/inforce").await}),
    );
    operator.ready().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_runs_again_once_its_token_has_expired() {
    let cluster = Cluster::start().await;
    let token = cluster.token("inforce-system/inforce").await;
    let expired = json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let operator = start(&cluster, &as_user(&cluster, plugin(&cluster, expired)));
    operator.ready().await;
    runs(&cluster);
    until(false, async || runs(&cluster).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_that_hangs_holds_up_no_request() {
    let cluster = Cluster::start().await;
    let token = cluster.token("inforce-system/inforce").await;
    let mut user = plugin(
        &cluster,
        json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"}),
    );
    // Its second run lasts as long as the operator does.
    let script = r#"cd "$DIR"; mkdir ran || { mkdir hangs; exec tail --pid "$PPID" -f /dev/null; }; cat credential"#;
    user["exec"]["args"][1] = script.into();
    let _operator = start(&cluster, &as_user(&cluster, user));
    until(true, async || fs::exists(cluster.path("hangs")).unwrap()).await;
    cluster.put(&executor("default/ci", 1)).await;
    until("False", async || cluster.authorized("default/ci").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kubeconfig_that_is_rewritten_gives_new_credentials_but_never_a_new_cluster() {
    let cluster = Cluster::start().await;
    let kubeconfig = cluster.kubeconfig(&cluster.server, "revoked");
    let operator = start(&cluster, &kubeconfig);
    is_rejected(&operator).await;
    let token = cluster.token("inforce-system/inforce").await;
    let elsewhere = cluster.server.replace("127.0.0.1", "localhost");
    fs::rename(cluster.kubeconfig(&elsewhere, &token), &kubeconfig).unwrap();
    until(true, async || {
        operator.log().contains("now names another server")
    })
    .await;
    assert_ne!(operator.readiness().await, "ok\n");
    fs::rename(cluster.kubeconfig(&cluster.server, &token), &kubeconfig).unwrap();
    operator.ready().await;
}
