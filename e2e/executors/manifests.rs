//! Manifests are asked about as real requests are.

use serde_json::{Value, json};

use super::{applying, checked};
use crate::support::*;

async fn grant(cluster: &Cluster, place: &str, rules: &[Value]) {
    cluster
        .put_all(&[
            role(place, rules),
            binding(place, place, &["ServiceAccount default/ci"]),
        ])
        .await;
}

fn only(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

async fn denied(cluster: &Cluster, executor: Value, verbs: &[&str]) {
    checked(cluster, &executor).await;
    until(verbs, async || {
        column(&cluster.get(&executor).await["status"]["denials"], "verb")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_with_names_cannot_allow_a_create() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    let settings = named("ConfigMap", "default/settings");
    grant(
        &cluster,
        "default/named",
        &[only(rule("*", "", "configmaps"), "settings")],
    )
    .await;
    denied(
        &cluster,
        applying("default/named", true, &[named("ConfigMap", "settings")]),
        &["create"],
    )
    .await;
    assert_eq!(ci.dry_create(&settings).await.0, 403);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_is_asked_about_inside_itself() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    cluster.put(&named("Namespace", "team")).await;
    grant(&cluster, "creator", &[rule("create", "", "namespaces")]).await;
    grant(
        &cluster,
        "team/owner",
        &[rule("get,update,patch", "", "namespaces")],
    )
    .await;
    denied(
        &cluster,
        applying("default/team", true, &[named("Namespace", "team")]),
        &["delete"],
    )
    .await;
    denied(
        &cluster,
        applying("default/team", false, &[named("Namespace", "team")]),
        &[],
    )
    .await;
    assert_eq!(
        ci.send(
            "PATCH",
            "/api/v1/namespaces/team",
            &json!({"metadata": {"labels": {"a": "b"}}})
        )
        .await
        .0,
        200
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_right_to_escalate_counts_only_for_a_role_that_exists() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    let rbac = "rbac.authorization.k8s.io";
    let wide = role("default/wide", &[rule("get", "", "secrets")]);
    grant(
        &cluster,
        "default/rbac",
        &[
            rule("get,create,update,patch", rbac, "roles,rolebindings"),
            only(rule("escalate", rbac, "roles"), "wide"),
        ],
    )
    .await;
    denied(
        &cluster,
        applying("default/wide", false, std::slice::from_ref(&wide)),
        &["escalate"],
    )
    .await;
    assert!(
        cluster.status("Executor", "default/wide").await["denials"][0]["reason"]
            .as_str()
            .unwrap()
            .ends_with("lacks: get secrets")
    );
    assert_eq!(ci.dry_create(&wide).await.0, 403);
    cluster.put(&role("default/wide", &[])).await;
    until("True", async || cluster.authorized("default/wide").await).await;
    assert_eq!(ci.send("PUT", &url(&wide), &wide).await.0, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_binding_may_name_a_role_that_comes_with_it() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let writes = rule(
        "get,create,update,patch",
        "rbac.authorization.k8s.io",
        "roles,rolebindings",
    );
    grant(
        &cluster,
        "default/rbac",
        &[writes, only(rule("*", "", "configmaps"), "settings")],
    )
    .await;
    let together = [
        binding("default/new", "default/new", &["User x"]),
        role(
            "default/new",
            &[only(rule("get", "", "configmaps"), "settings")],
        ),
    ];
    denied(
        &cluster,
        applying("default/together", false, &together),
        &[],
    )
    .await;
    denied(
        &cluster,
        applying("default/together", false, &together[..1]),
        &["bind"],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kind_is_unknown_until_its_definition_comes() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    grant(
        &cluster,
        "widgets",
        &[rule("*", "example.com,apiextensions.k8s.io", "*")],
    )
    .await;
    denied(
        &cluster,
        applying(
            "default/both",
            false,
            &[widget.clone(), definition("Widget")],
        ),
        &[],
    )
    .await;
    assert_eq!(cluster.authorized("default/both").await, "True");
    let by_kind = with_spec(
        "Executor",
        "default/alone",
        json!({"serviceAccountName": "ci", "needs": [{"kind": "example.com/v1/Widget", "verbs": ["list"]}]}),
    );
    assert_eq!(
        condition(&checked(&cluster, &by_kind).await, "Authorized"),
        "Unknown"
    );
    cluster.put(&definition("Widget")).await;
    until("True", async || cluster.authorized("default/alone").await).await;
}
