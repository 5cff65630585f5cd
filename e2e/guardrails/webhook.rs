//! The webhook refuses only what would break a passing assertion.

use serde_json::{Value, json};

use super::with_examples;
use crate::support::*;

const CI: &str = "ServiceAccount ci/deployer";

async fn guarded() -> (Cluster, Operator) {
    let cluster = with_examples().await;
    // A violation that is there already.
    cluster
        .put_all(&[
            namespace("old", json!({"env": "prod"})),
            binding("old/ci", "secret-reader", &[CI]),
            binding("shop/views", "view", &[CI]),
        ])
        .await;
    let operator = Operator::start(&cluster, "").await;
    cluster.register_webhook(&operator).await;
    (cluster, operator)
}

fn apply(cluster: &Cluster, objects: &[Value]) -> Output {
    cluster.kubectl("apply -f -", &list(objects))
}

#[track_caller]
fn assert_refused(cluster: &Cluster, objects: &[Value], assertion: &str) {
    let output = apply(cluster, objects);
    assert!(
        output.code == 1
            && output
                .err
                .contains(&format!("assertion {assertion} would fail in")),
        "{output:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_grant_is_refused_by_whichever_object_completes_it() {
    let (cluster, _operator) = guarded().await;
    assert_refused(
        &cluster,
        &[binding("shop/ci", "secret-reader", &[CI])],
        "no-get",
    );
    assert_refused(
        &cluster,
        &[binding(
            "everywhere",
            "secret-reader",
            &["Group system:serviceaccounts:ci"],
        )],
        "no-get",
    );
    assert_refused(
        &cluster,
        &[
            role("shop/new", &[rule("list", "", "secrets")]),
            binding("shop/new", "shop/new", &[CI]),
        ],
        "no-list",
    );
    let mut aggregated = role("more-view", &[rule("get", "", "secrets")]);
    aggregated["metadata"]["labels"] =
        json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    assert_refused(&cluster, &[aggregated], "no-get");
    let mut part = role("part", &[rule("get", "", "secrets")]);
    part["metadata"]["labels"] = json!({"part": "yes"});
    let whole = object(
        "ClusterRole",
        "whole",
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}}),
    );
    assert_refused(
        &cluster,
        &[part, whole, binding("shop/whole", "whole", &[CI])],
        "no-get",
    );
    let fresh = namespace(
        "fresh",
        json!({"env": "prod", "pod-security.kubernetes.io/enforce": "baseline"}),
    );
    assert_refused(
        &cluster,
        &[fresh, binding("fresh/ci", "secret-reader", &[CI])],
        "no-get",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_weaker_mode_is_refused_until_the_guardrail_is_deleted() {
    let (cluster, _operator) = guarded().await;
    assert_refused(&cluster, &[peer("shop/off", "DISABLE")], "strict");
    assert_refused(
        &cluster,
        &[peer("istio-system/default", "PERMISSIVE")],
        "strict",
    );
    assert_refused(
        &cluster,
        &[namespace("staging", json!({"env": "prod"}))],
        "strict",
    );

    // The way out of a bad guardrail is never guarded.
    cluster
        .kubectl("delete guardrail production-is-strict", "")
        .ok();
    until(0, async || {
        apply(&cluster, &[peer("shop/off", "DISABLE")]).code
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_breaks_no_passing_deny_guardrail_goes_through() {
    let (cluster, _operator) = guarded().await;
    for harmless in [
        binding("staging/ci", "secret-reader", &[CI]),
        binding("shop/jane", "secret-reader", &["User jane"]),
        binding("old/other", "view", &[CI]),
    ] {
        assert_eq!(apply(&cluster, &[harmless]).err, "");
    }
    let warned = apply(
        &cluster,
        &[binding(
            "staging/default",
            "secret-reader",
            &["ServiceAccount default"],
        )],
    );
    assert!(
        warned.code == 0
            && warned
                .err
                .starts_with("Warning: guardrail default-account-is-powerless"),
        "{warned:#?}"
    );
    apply(
        &cluster,
        &[binding("old/ci", "secret-reader", &["User nobody"])],
    )
    .ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_refusal_and_warning_is_logged_with_who_what_and_where() {
    let cluster = with_examples().await;
    let operator = Operator::start(&cluster, "--log-format json").await;
    cluster.register_webhook(&operator).await;
    let refused = binding("everywhere", "secret-reader", &[CI]);
    let warned_of = binding(
        "staging/default",
        "secret-reader",
        &["ServiceAccount default"],
    );
    for change in [refused, warned_of] {
        apply(&cluster, &[change]);
    }
    let log = operator.log();
    let lines = log.lines().map(|line| line.parse::<Value>().unwrap());
    let logged: Vec<String> = lines
        .filter(|line| line["user"] == "admin")
        .map(|line| {
            ["message", "object", "guardrail", "namespace"]
                .map(|field| text(&line[field]))
                .join(", ")
        })
        .collect();
    assert_eq!(
        logged,
        [
            "refused a write, ClusterRoleBinding/everywhere, ci-cannot-read-secrets, shop",
            "warned of a write, RoleBinding/staging/default, default-account-is-powerless, staging",
        ],
    );
}
