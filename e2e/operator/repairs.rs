//! An EffectivePolicy comes back, whatever is done to it.

use serde_json::{Value, json};

use crate::support::{operator::converged, *};

#[tokio::test(flavor = "multi_thread")]
async fn a_forged_or_deleted_status_is_restored() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    let policy = named("EffectivePolicy", "default/default");
    let forged = json!({"status": {"mtls": {"mode": "STRICT", "source": "forged/forged"}}});
    assert_eq!(
        cluster
            .admin
            .send("PATCH", &format!("{}/status", url(&policy)), &forged)
            .await
            .0,
        200
    );
    converged(&cluster).await;
    cluster.delete(&policy).await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_can_be_deleted_and_made_again() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    cluster.control("controllers", "");
    for mode in ["STRICT", "DISABLE"] {
        cluster
            .put_all(&[named("Namespace", "brief"), peer("brief/p", mode)])
            .await;
        until(mode, async || {
            cluster.effective("brief").await["mtls"]["mode"].clone()
        })
        .await;
        cluster.delete(&named("Namespace", "brief")).await;
        until(Value::Null, async || {
            cluster.get(&named("Namespace", "brief")).await
        })
        .await;
    }
    converged(&cluster).await;
}
