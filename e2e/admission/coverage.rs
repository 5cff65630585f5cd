//! Where a ValidatingAdmissionPolicy applies.

use serde_json::json;

use super::{native, writes};
use crate::support::{operator::converged, *};

#[tokio::test(flavor = "multi_thread")]
async fn coverage_is_what_the_server_enforces() {
    let cluster = Cluster::start().await;
    let prod = json!({"matchLabels": {"env": "prod"}});
    let not_prod =
        json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]});
    let mut named_a = writes("configmaps");
    named_a["resourceNames"] = json!(["a"]);
    let mut cluster_scoped = writes("configmaps");
    cluster_scoped["scope"] = json!("Cluster");
    let scenarios = [
        ("everywhere", json!({}), json!({})),
        (
            "policy-selects",
            json!({"namespaceSelector": prod}),
            json!({}),
        ),
        (
            "binding-selects",
            json!({}),
            json!({"namespaceSelector": not_prod}),
        ),
        (
            "disjoint",
            json!({"namespaceSelector": prod}),
            json!({"namespaceSelector": not_prod}),
        ),
        ("by-label", json!({}), json!({"objectSelector": prod})),
        ("by-name", json!({"resourceRules": [named_a]}), json!({})),
        (
            "name-excluded",
            json!({"excludeResourceRules": [named_a]}),
            json!({}),
        ),
        (
            "all-excluded",
            json!({}),
            json!({"excludeResourceRules": [writes("*")]}),
        ),
        (
            "other-excluded",
            json!({"excludeResourceRules": [writes("pods")]}),
            json!({}),
        ),
        (
            "binding-elsewhere",
            json!({}),
            json!({"resourceRules": [writes("pods")]}),
        ),
        (
            "binding-wider",
            json!({}),
            json!({"resourceRules": [writes("*")]}),
        ),
        (
            "cluster-scope",
            json!({"resourceRules": [cluster_scoped]}),
            json!({}),
        ),
    ];
    for (name, constraints, narrowing) in &scenarios {
        let policy =
            json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
        cluster
            .put_all(&native(
                name,
                policy,
                json!({"validationActions": ["Warn"], "matchResources": narrowing}),
            ))
            .await;
    }
    let _operator = Operator::start(&cluster, "").await;

    // Of two requests that differ in every way, a full policy warns on both, and a partial one on
    // one.
    let probes = [
        object(
            "ConfigMap",
            "team/a",
            json!({"metadata": {"labels": {"env": "prod"}}}),
        ),
        named("ConfigMap", "team/b"),
    ];
    for env in ["prod", "dev"] {
        cluster.put(&namespace("team", json!({"env": env}))).await;
        let disagreements = async || {
            let warnings = cluster
                .kubectl("create --dry-run=server -f -", &list(&probes[..1]))
                .err
                + &cluster
                    .kubectl("create --dry-run=server -f -", &list(&probes[1..]))
                    .err;
            let status = cluster.effective("team").await;
            let ours = |name: &str| {
                let mut entries = status["admission"].as_array()?.iter();
                let entry =
                    entries.find(|entry| entry["name"] == name && entry["action"] == "Warn")?;
                entry["coverage"].as_str()
            };
            let theirs = |name: &str| {
                [None, Some("Partial"), Some("Full")]
                    [warnings.matches(&format!("Policy '{name}'")).count()]
            };
            scenarios
                .iter()
                .map(|(name, ..)| *name)
                .filter(|name| {
                    ours(name) != theirs(name) || (*name == "everywhere" && ours(name).is_none())
                })
                .collect::<Vec<_>>()
        };
        until(Vec::<&str>::new(), disagreements).await;
    }
    assert_eq!(cluster.effective("team").await["findingCount"], 0);
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_says_why_a_policy_does_not_apply() {
    let cluster = Cluster::bare("");
    let constraints = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
    cluster
        .put_all(&native(
            "policy-selects",
            policy,
            json!({"validationActions": ["Warn"]}),
        ))
        .await;
    cluster.put(&namespace("team", json!({"env": "dev"}))).await;
    let why = cluster.inforce("explain -n team --policy policy-selects", "");
    assert_eq!(
        (why.code, why.out.as_str()),
        (
            1,
            "ValidatingAdmissionPolicy policy-selects in team: does not apply, because its namespaceSelector does not match\n"
        )
    );
}
