//! The example guardrails, as they are shipped.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::*;

async fn shipped() -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    cluster.kubectl("apply -R -f examples", "").ok();
    let operator = Operator::start(&cluster, "").await;
    let all = "wait --for condition=Satisfied guardrails --all --timeout 100s";
    cluster.kubectl(all, "").ok();
    (cluster, operator)
}

fn grant(place: &str, rule: Value, subject: &str) -> [Value; 2] {
    [role(place, &[rule]), binding(place, place, &[subject])]
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    assert!(
        output.code == 1 && output.err.contains(words),
        "{output:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhook_refuses_each_way_round_an_allow_list() {
    let (cluster, operator) = shipped().await;
    cluster.register_webhook(&operator).await;
    let apply = |objects: &[Value]| cluster.kubectl("apply -f -", &list(objects));
    let deploys = || rule("create", "apps", "deployments");

    apply(&grant("shop/sre", deploys(), "Group sre")).ok();
    let refusal = apply(&grant("shop/ci", deploys(), "User ci"));
    assert_refused(
        refusal,
        "User ci can create deployments in shop (RoleBinding shop/ci), and so start a pod",
    );
    // Staging enforces no Pod Security level, and production has a pod to find on a node.
    assert_refused(
        apply(&grant("staging/ci", deploys(), "User ci")),
        "break out onto a node",
    );
    cluster
        .kubectl(
            "label namespace staging pod-security.kubernetes.io/enforce=baseline",
            "",
        )
        .ok();
    until(0, async || {
        apply(&grant("staging/ci", deploys(), "User ci")).code
    })
    .await;
    let binds = rule("bind,create", "rbac.authorization.k8s.io", "*");
    assert_refused(
        apply(&grant("binds", binds, "User ci")),
        "may not become cluster-admin",
    );

    let lifted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}});
    let lifts = async || {
        let url = "/api/v1/namespaces/staging/status?dryRun=All";
        text(&cluster.admin.send("PATCH", url, &lifted).await.1["message"])
            .contains("production-secrets")
    };
    until(true, lifts).await;

    let open = json!({"podSelector": {"matchLabels": {"app": "legacy"}}, "ingress": [{}]});
    assert_refused(
        apply(&[with_spec("NetworkPolicy", "shop/open", open)]),
        "may not connect to production: *",
    );
    assert_refused(
        cluster.kubectl("delete networkpolicy only-neighbours -n shop", ""),
        "denies-by-default",
    );
    assert_refused(
        cluster.kubectl("label namespace shop env-", ""),
        "would leave its namespaceSelector",
    );
    // What a guardrail protects goes with its namespace.
    cluster
        .kubectl("delete namespace shop --timeout 100s", "")
        .ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_fails_an_allow_list_but_for_as_long_as_it_is_exempt() {
    let (cluster, _operator) = shipped().await;
    let status = async || cluster.status("Guardrail", "production-secrets").await;
    cluster
        .put_all(&grant(
            "shop/ci",
            rule("create", "", "serviceaccounts/token"),
            "User ci",
        ))
        .await;
    until("may not read production's Secrets: User ci", async || {
        status().await["failures"][0]["message"].clone()
    })
    .await;
    let route = text(&status().await["failures"][0]["bindings"][0]);
    assert!(
        route.contains("(RoleBinding shop/ci), and so get a token of ServiceAccount shop/deployer"),
        "{route}"
    );

    let exempt_until = async |expires: Timestamp| {
        let exemption = json!({"subjects": ["User ci"], "reason": "migration", "owner": "jane", "expires": expires.to_string()});
        let url = url(&named("Guardrail", "production-secrets"));
        let patch = json!({"spec": {"exemptions": [exemption]}});
        assert_eq!(cluster.admin.send("PATCH", &url, &patch).await.0, 200);
    };
    let shown = async || {
        let status = status().await;
        json!([
            condition(&status, "Satisfied"),
            status["exempt"],
            status["exemptions"][0]["active"]
        ])
    };
    exempt_until(Timestamp::now() + Duration::from_secs(3600)).await;
    until(json!(["True", 1, true]), shown).await;
    assert!(text(&status().await["exempted"][0]["message"]).ends_with("owned by jane: migration)"));
    exempt_until(Timestamp::now() + Duration::from_secs(2)).await;
    until(json!(["False", null, false]), shown).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_assertion_may_make_many_checks() {
    let cluster = Cluster::start().await;
    let names = Vec::from_iter((0..50).map(|index| format!("secret-{index}")));
    let check =
        "authorizer.group('').resource('secrets').namespace('default').name(n).check('get')";
    let assertion =
        json!({"name": "many", "expression": format!("{names:?}.all(n, !{check}.allowed())")});
    cluster
        .put(&with_spec(
            "Guardrail",
            "many",
            json!({"assertions": [assertion]}),
        ))
        .await;
    let explained = cluster.inforce("explain -n default -o json", "").json();
    assert_eq!(column(&explained["guardrails"], "result"), ["Pass"]);
}
