//! `diff`, against the statuses that the operator publishes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{operator::converged, *};

#[tokio::test(flavor = "multi_thread")]
async fn diff_predicts_the_statuses_that_an_apply_brings() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let _operator = Operator::start(&cluster, "").await;
    // What the statuses say, as (namespace, category, subject, value).
    let published = async || {
        converged(&cluster).await;
        let mut said = BTreeSet::new();
        for policy in cluster.kubectl("get effectivepolicies -A -o json", "").json()["items"].as_array().unwrap() {
            let (status, text) =
                (&policy["status"], |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned));
            let mut say = |category: &str, subject: String, value: String| {
                said.insert((text(&policy["metadata"]["namespace"]), category.to_owned(), subject, value))
            };
            let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
            say("mtls", "namespace".into(), text(&status["mtls"]["mode"]));
            for workload in items(&status["mtls"]["workloads"]).iter().take(1) {
                say("mtls", "workload app=legacy".into(), text(&workload["mode"]));
                items(&workload["ports"]).iter().for_each(|it| {
                    _ = say("mtls", format!("workload app=legacy port {}", it["port"]), text(&it["mode"]))
                });
            }
            items(&status["admission"]).iter().for_each(|it| {
                _ = say("admission", format!("{}/{}", text(&it["kind"]), text(&it["name"])), text(&it["action"]))
            });
            items(&status["guardrails"]).iter().for_each(|it| {
                _ = say(
                    "guardrail",
                    format!("Guardrail/{} {}", text(&it["name"]), text(&it["assertion"])),
                    text(&it["result"]),
                )
            });
            items(&status["findings"]).iter().for_each(|it| {
                _ = say("finding", format!("{} {}", text(&it["rule"]), text(&it["object"])), text(&it["severity"]))
            });
            items(&status["executors"]).iter().for_each(|it| {
                _ = say(
                    "executor",
                    format!("Executor/{}", text(&it["name"])),
                    if it["authorized"] == true { "Authorized" } else { "Denied" }.into(),
                )
            });
        }
        said
    };
    let before = published().await;
    let predicted = cluster.inforce("diff -f e2e/fixtures/change.yaml -o json", "");
    let side = |side: &str| -> BTreeSet<_> {
        let changes = predicted.json()["changes"].as_array().unwrap().clone();
        let stated = changes.into_iter().filter(|it| it["category"] != "rights" && it[side].is_string());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        stated
            .map(|it| {
                (
                    text(&it["namespace"]),
                    text(&it["category"]),
                    text(&it["subject"]),
                    text(&it[side]).split([' ', ':']).next().unwrap().to_owned(),
                )
            })
            .collect()
    };
    cluster.kubectl("apply -f e2e/fixtures/change.yaml", "").ok();
    let after = published().await;
    assert_eq!((predicted.code, side("before"), side("after")), (1, &before - &after, &after - &before));
    assert_eq!(
        side("after").iter().map(|it| it.1.clone()).collect::<BTreeSet<_>>().len(),
        5,
        "the change must reach every category"
    );
    assert_eq!(cluster.inforce("diff -f e2e/fixtures/change.yaml", "").ok(), "No change in effect.\n");
}
