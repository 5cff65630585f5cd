//! Every form of grant and revoke is noticed, with no help from the refresher.

use serde_json::json;

use super::applying;
use crate::support::{
    operator::converged,
    proxy::{Fault, Proxy},
    *,
};

async fn becomes(cluster: &Cluster, state: &str) {
    until(state, async || cluster.authorized("default/ci").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_to_roles_and_bindings_are_noticed_for_every_kind_of_subject() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "--refresh-qps 0").await;
    let reads = [rule("get", "", "pods")];
    let other = [rule("get", "", "secrets")];
    cluster
        .put_all(&[executor("default/ci", 1), role("default/reader", &reads)])
        .await;
    becomes(&cluster, "False").await;

    let subjects = [
        "ServiceAccount default/ci",
        "ServiceAccount ci",
        "User system:serviceaccount:default:ci",
        "Group system:serviceaccounts:default",
        "Group system:serviceaccounts",
        "Group system:authenticated",
    ];
    for subject in subjects {
        let grant = binding("default/grant", "default/reader", &[subject]);
        let reader = role("default/reader", &reads);
        let edits = [
            binding("default/grant", "default/reader", &["User else"]),
            role("default/reader", &other),
        ];
        for (edited, restored) in edits.iter().zip([&grant, &reader]) {
            cluster.put_all(&[grant.clone(), reader.clone()]).await;
            becomes(&cluster, "True").await;
            cluster.put(edited).await;
            becomes(&cluster, "False").await;
            cluster.put(restored).await;
            becomes(&cluster, "True").await;
            cluster.delete(restored).await;
            becomes(&cluster, "False").await;
        }
        cluster.delete(&grant).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn aggregated_rules_are_noticed() {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    let _operator = Operator::start(&cluster, "--refresh-qps 0").await;
    cluster.put(&executor("default/ci", 1)).await;
    becomes(&cluster, "False").await;
    let mut part = role("part", &[rule("get", "", "pods")]);
    part["metadata"]["labels"] = json!({"part": "yes"});
    let whole = object(
        "ClusterRole",
        "whole",
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}}),
    );
    cluster
        .put_all(&[
            whole,
            binding("grant", "whole", &["ServiceAccount default/ci"]),
            part.clone(),
        ])
        .await;
    becomes(&cluster, "True").await;
    cluster.delete(&part).await;
    becomes(&cluster, "False").await;
    cluster.put(&part).await;
    becomes(&cluster, "True").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoke_that_cannot_be_confirmed_is_unknown() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let _operator = Operator::spawn(&cluster, &proxy.url, "--refresh-qps 0").await;
    let grant = binding("grant", "reader", &["ServiceAccount default/ci"]);
    cluster
        .put_all(&[
            executor("default/ci", 1),
            role("reader", &[rule("get", "", "pods")]),
            grant,
        ])
        .await;
    becomes(&cluster, "True").await;
    proxy.set(Fault::Code(500), "subjectaccessreviews");
    cluster.delete(&named("ClusterRoleBinding", "grant")).await;
    becomes(&cluster, "Unknown").await;
    until(json!([0, 0, 1]), async || {
        let status = cluster.status("Executor", "default/ci").await;
        json!([status["allowed"], status["denied"], status["unknown"]])
    })
    .await;
    proxy.set(Fault::None, "");
    becomes(&cluster, "False").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_role_that_becomes_aggregated_is_noticed() {
    let cluster = Cluster::start().await;
    let reads = rule("get", "", "pods");
    let writes = rule(
        "get,create,update,patch",
        "rbac.authorization.k8s.io",
        "clusterroles",
    );
    let mut applied = role("applied", std::slice::from_ref(&reads));
    cluster
        .put_all(&[
            role("ci", &[reads, writes]),
            binding("ci", "ci", &["ServiceAccount default/ci"]),
        ])
        .await;
    cluster
        .put_all(&[
            applied.clone(),
            applying("default/ci", false, std::slice::from_ref(&applied)),
        ])
        .await;
    let operator = Operator::start(&cluster, "--refresh-qps 0").await;
    becomes(&cluster, "True").await;
    converged(&cluster).await;
    operator.idle(1).await;

    // No controller runs here, so the rules stay as they are. Only the right to escalate may drop
    // this again.
    let manifest = applied.clone();
    applied["aggregationRule"] =
        json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
    cluster.put(&applied).await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    until(403, async || {
        ci.send("PUT", &format!("{}?dryRun=All", url(&manifest)), &manifest)
            .await
            .0
    })
    .await;
    becomes(&cluster, "False").await;
}
