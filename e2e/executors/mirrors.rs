//! ManifestWorks, mirrored as Executors.

use serde_json::{Value, json};

use crate::support::*;

fn work(name: &str, subject: Value, delete_option: Value) -> Value {
    let secret = object(
        "Secret",
        "default/s",
        json!({"stringData": {"password": "hunter2"}}),
    );
    let manifests = [
        secret,
        named("ConfigMap", "default/c"),
        role("default/r", &[rule("get", "", "pods")]),
    ];
    let executor = if subject.is_null() {
        Value::Null
    } else {
        json!({"subject": subject})
    };
    with_spec(
        "ManifestWork",
        &format!("edge/{name}"),
        json!({"executor": executor, "deleteOption": delete_option, "workload": {"manifests": manifests}}),
    )
}

fn ci() -> Value {
    json!({"type": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "ci"}})
}

/// A cluster that is its own hub, with two works that can be mirrored and two that cannot.
async fn hub() -> Cluster {
    let cluster = Cluster::bare("");
    cluster.install("-f e2e/crds").await;
    run(
        &mut cluster.command(
            "helm",
            "install inforce config/chart -n inforce-system --create-namespace --set hub.clusterName=edge",
        ),
        "",
    )
    .ok();
    cluster.crds_served().await;
    let orphans =
        json!({"orphaningRules": [{"resource": "secrets", "namespace": "default", "name": "s"}]});
    let selective =
        json!({"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": orphans});
    cluster
        .put_all(&[
            named("Namespace", "edge"),
            work("a", ci(), selective),
            work("b", ci(), Value::Null),
            work("none", Value::Null, Value::Null),
        ])
        .await;
    cluster
        .put(&work("bad", json!({"type": "User"}), Value::Null))
        .await;
    cluster
}

/// The resources that a work's mirror needs to delete, or nothing if it has no mirror.
async fn deletes(cluster: &Cluster, name: &str) -> Option<String> {
    let status = cluster
        .status("Executor", &format!("default/manifestwork-{name}"))
        .await;
    let denials = status["denials"]
        .as_array()?
        .iter()
        .filter(|denial| denial["verb"] == "delete");
    Some(
        denials
            .map(|denial| denial["resource"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" "),
    )
}

async fn until_mirrored(cluster: &Cluster) {
    until(Some("configmaps roles".to_owned()), async || {
        deletes(cluster, "a").await
    })
    .await;
    until(Some("configmaps secrets roles".to_owned()), async || {
        deletes(cluster, "b").await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn works_with_an_account_are_mirrored_without_their_secrets() {
    let cluster = hub().await;
    let operator = Operator::start(&cluster, "--cluster-name edge").await;
    until_mirrored(&cluster).await;
    until(["NotMirrored"], async || {
        cluster.events("edge", "ManifestWork").await
    })
    .await;
    assert_eq!(
        [
            operator.metric("inforce_manifest_works malformed").await,
            operator.metric("inforce_manifest_works no_executor").await
        ],
        [1.0, 1.0]
    );
    let all = cluster.kubectl("get executors -A -o json", "").ok();
    assert!(
        !all.contains("hunter2")
            && !operator.log().contains("hunter2")
            && !all.contains("manifestwork-none")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_to_a_mirror_is_undone() {
    let cluster = hub().await;
    let _operator = Operator::start(&cluster, "--cluster-name edge").await;
    until_mirrored(&cluster).await;
    let tampered = json!({"spec": {"needs": [{"path": "/x", "verbs": ["get"]}]}});
    cluster
        .admin
        .send(
            "PATCH",
            &url(&named("Executor", "default/manifestwork-a")),
            &tampered,
        )
        .await;
    until(Value::Null, async || {
        cluster
            .get(&named("Executor", "default/manifestwork-a"))
            .await["spec"]["needs"]
            .clone()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_during_downtime_are_mirrored() {
    let cluster = hub().await;
    let mut operator = Operator::start(&cluster, "--cluster-name edge").await;
    until_mirrored(&cluster).await;
    operator.stop();
    cluster.delete(&named("ManifestWork", "edge/b")).await;
    cluster
        .put(&work("a", ci(), json!({"propagationPolicy": "Orphan"})))
        .await;
    let _operator = Operator::start(
        &cluster,
        &format!(
            "--cluster-name edge --hub-kubeconfig {}",
            cluster.path("kubeconfig")
        ),
    )
    .await;
    until(Some(String::new()), async || deletes(&cluster, "a").await).await;
    until(None::<String>, async || deletes(&cluster, "b").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mirror_predicts_the_work_agent_and_not_a_real_request() {
    let cluster = hub().await;
    let _operator = Operator::start(&cluster, "--cluster-name edge").await;
    let verbs = "get,create,update,patch,delete";
    let mut by_name = rule(verbs, "", "configmaps");
    by_name["resourceNames"] = json!(["settings"]);
    let account = ["ServiceAccount default/ci"];
    cluster
        .put_all(&[
            role("default/own", &[by_name, rule(verbs, "", "namespaces")]),
            binding("default/own", "default/own", &account),
            role("make", &[rule("create", "", "namespaces")]),
            binding("make", "make", &account),
        ])
        .await;
    // The agent asks create by name, and about a Namespace from outside it.
    for (manifest, verdict) in [
        (named("ConfigMap", "default/settings"), "True"),
        (named("Namespace", "default"), "False"),
    ] {
        let mut work = work("one", ci(), Value::Null);
        work["spec"]["workload"]["manifests"] = json!([manifest]);
        cluster.put(&work).await;
        until(verdict, async || {
            cluster.authorized("default/manifestwork-one").await
        })
        .await;
    }
}
