//! Today's operator, on a cluster where something of the release was not upgraded with it.

use serde_json::json;

use super::recorded;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn statuses_stay_current_under_the_released_crds() {
    let cluster = Cluster::start().await;
    let released = &recorded("crd-effectivepolicies")["schema"];
    let crd = url(&named(
        "CustomResourceDefinition",
        "effectivepolicies.inforce.dev",
    ));
    let mut definition = cluster.admin.send("GET", &crd, &json!(null)).await.1;
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = released.clone();
    assert_eq!(cluster.admin.send("PUT", &crd, &definition).await.0, 200);

    let operator = Operator::start(&cluster, "").await;
    for mode in ["STRICT", "DISABLE"] {
        cluster.put(&peer("default/mode", mode)).await;
        until(mode, async || {
            text(&cluster.effective("default").await["mtls"]["mode"])
        })
        .await;
    }
    assert!(
        operator.log().contains("the CRDs are older"),
        "{}",
        operator.log()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_status_is_ready_under_the_released_rights_and_says_what_it_lacks() {
    let cluster = Cluster::start().await;
    let mut rights = cluster.get(&named("ClusterRole", "inforce")).await;
    let is_new = |name: &str| {
        let workloads = "pods replicationcontrollers daemonsets deployments replicasets statefulsets cronjobs jobs";
        workloads.split(' ').any(|own| own == name)
            || name.ends_with("webhookconfigurations")
            || name.ends_with("networkpolicies")
            || name.starts_with("mutatingadmission")
    };
    let rules = rights["rules"].as_array_mut().unwrap();
    rules.retain_mut(|rule| {
        let resources = rule["resources"].as_array_mut().unwrap();
        resources.retain(|name| !is_new(&text(name)));
        !resources.is_empty()
    });
    rules.push(json!({
        "apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["kyverno-admission-controller"], "verbs": ["list", "watch"],
    }));
    assert_eq!(
        cluster.admin.send("PUT", &url(&rights), &rights).await.0,
        200
    );

    let _operator = Operator::start(&cluster, "").await;
    until("True", async || {
        condition(&cluster.effective("default").await, "Ready")
    })
    .await;
    let status = cluster.effective("default").await;
    let message = text(&status["conditions"][0]["message"]);
    for resource in [
        "validatingwebhookconfigurations",
        "networkpolicies",
        "statefulsets",
    ] {
        assert!(message.contains(&format!("watch {resource}")), "{message}");
    }
    let summary = ["ingress", "egress", "covers", "mtls"].map(|own| text(&status["summary"][own]));
    assert_eq!(summary, ["Unknown", "Unknown", "Unknown", "PERMISSIVE"]);
    assert_eq!(status.get("webhookCount"), None);
}
