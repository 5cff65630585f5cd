//! `diff`, against the statuses that the operator publishes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{operator::converged, *};

/// One thing that a status or a diff says.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    namespace: String,
    category: String,
    subject: String,
    value: String,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn statements(policy: &Value) -> Vec<Statement> {
    let status = &policy["status"];
    let mut said = Vec::new();
    let mut say = |category: &str, subject: String, value: String| {
        let namespace = text(&policy["metadata"]["namespace"]);
        said.push(Statement {
            namespace,
            category: category.to_owned(),
            subject,
            value,
        });
    };
    say("mtls", "namespace".into(), text(&status["mtls"]["mode"]));
    if let Some(workload) = items(&status["mtls"]["workloads"]).first() {
        say(
            "mtls",
            "workload app=legacy".into(),
            text(&workload["mode"]),
        );
        for port in items(&workload["ports"]) {
            say(
                "mtls",
                format!("workload app=legacy port {}", port["port"]),
                text(&port["mode"]),
            );
        }
    }
    for entry in items(&status["admission"]) {
        let subject = format!("{}/{}", text(&entry["kind"]), text(&entry["name"]));
        say("admission", subject, text(&entry["action"]));
    }
    for result in items(&status["guardrails"]) {
        let subject = format!(
            "Guardrail/{} {}",
            text(&result["name"]),
            text(&result["assertion"])
        );
        say("guardrail", subject, text(&result["result"]));
    }
    for finding in items(&status["findings"]) {
        let subject = format!("{} {}", text(&finding["rule"]), text(&finding["object"]));
        say("finding", subject, text(&finding["severity"]));
    }
    for executor in items(&status["executors"]) {
        let state = if executor["authorized"] == true {
            "Authorized"
        } else {
            "Denied"
        };
        say(
            "executor",
            format!("Executor/{}", text(&executor["name"])),
            state.into(),
        );
    }
    said
}

async fn published(cluster: &Cluster) -> BTreeSet<Statement> {
    converged(cluster).await;
    let policies = cluster
        .kubectl("get effectivepolicies -A -o json", "")
        .json();
    items(&policies["items"])
        .iter()
        .flat_map(statements)
        .collect()
}

/// `side` is `before` or `after`. Rights are left out, since no status lists them.
fn predicted(diff: &Value, side: &str) -> BTreeSet<Statement> {
    items(&diff["changes"])
        .iter()
        .filter(|change| change["category"] != "rights" && change[side].is_string())
        .map(|change| Statement {
            namespace: text(&change["namespace"]),
            category: text(&change["category"]),
            subject: text(&change["subject"]),
            value: text(&change[side])
                .split([' ', ':'])
                .next()
                .unwrap()
                .to_owned(),
        })
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn diff_predicts_the_statuses_that_an_apply_brings() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    // Outside the mesh the new workload would have a finding of its own, which diff leaves out.
    cluster
        .kubectl("label namespace default istio-injection=enabled", "")
        .ok();
    let _operator = Operator::start(&cluster, "").await;
    let before = published(&cluster).await;
    let diff = cluster.inforce("diff -f e2e/fixtures/change.yaml -o json", "");
    cluster
        .kubectl("apply -f e2e/fixtures/change.yaml", "")
        .ok();
    let after = published(&cluster).await;

    assert_eq!(diff.code, 1);
    assert_eq!(predicted(&diff.json(), "before"), &before - &after);
    assert_eq!(predicted(&diff.json(), "after"), &after - &before);
    let categories: BTreeSet<_> = after
        .difference(&before)
        .map(|statement| &statement.category)
        .collect();
    assert_eq!(categories.len(), 5, "the change must reach every category");
    assert_eq!(
        cluster.inforce("diff -f e2e/fixtures/change.yaml", "").ok(),
        "No change in effect.\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_edited_object_is_judged_by_its_neighbours_on_the_cluster() {
    let cluster = Cluster::bare("");
    let applied = include_str!("../fixtures/unevaluated.yaml");
    cluster.kubectl("apply -f -", applied).ok();
    assert_eq!(
        cluster.inforce("diff -f -", applied).ok(),
        "No change in effect.\n"
    );

    for (old, new, expected) in [
        ("web:1", "web:2", "No change in effect. 1 other edit"),
        (
            "max: \"3\"",
            "max: \"30\"",
            "which ValidatingAdmissionPolicy max reads",
        ),
        (
            "Name: web",
            "Name: ops",
            "ServiceAccount default/ops, which may do anything",
        ),
        (
            "front, app: web",
            "front, app: other",
            "escapes NetworkPolicy default/web",
        ),
        ("{port: 80}", "{port: 80}, {port: 22}", "allows more"),
        (
            "sideEffects: None",
            "sideEffects: None\n  failurePolicy: Ignore",
            "lets requests through",
        ),
    ] {
        let object = applied
            .split("---\n")
            .find(|object| object.contains(old))
            .unwrap();
        let diff = cluster.inforce("diff -f -", &object.replace(old, new));
        assert!(
            diff.code < 2 && diff.out.contains(expected),
            "{new}: {diff:#?}"
        );
    }
}
