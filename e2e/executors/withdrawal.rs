//! No tenant and no size keeps a revoked yes alive. The benchmarks say how soon it goes.

use serde_json::json;

use crate::support::{
    proxy::{Fault, Proxy},
    tenants::*,
    *,
};

#[tokio::test(flavor = "multi_thread")]
async fn a_neighbour_s_large_executors_do_not_hold_up_a_revoke_or_a_first_check() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "--review-qps 20").await;
    authorized(&cluster, &executor("default/ci", 2)).await;
    cluster.put(&named("Namespace", "busy")).await;
    let places: Vec<String> = (0..16).map(|n| format!("busy/e{n}")).collect();
    for place in &places {
        cluster.put(&executor(place, 1)).await;
        until("False", async || cluster.authorized(place).await).await;
    }
    // At this rate these take half an hour, which is longer than any wait below may last.
    for place in &places {
        cluster.put(&executor(place, 1600)).await;
    }
    cluster
        .create_many((0..8).map(|n| executor(&format!("busy/new-{n}"), 1600)))
        .await;

    cluster.delete(&grant()).await;
    until("False", async || cluster.authorized("default/ci").await).await;
    until([false; 3], async || yeses(&cluster).await).await;
    cluster
        .put_all(&[
            binding("default/new", "everything", &["ServiceAccount new"]),
            executor("default/new", 2),
        ])
        .await;
    until("True", async || cluster.authorized("default/new").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_yes_goes_though_no_review_is_answered_and_comes_back_with_its_grant() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let operator = Operator::spawn(&cluster, &proxy.url, "").await;
    authorized(&cluster, &executor("default/ci", 2)).await;
    proxy.set(Fault::Stall, "subjectaccessreviews");
    cluster.delete(&grant()).await;
    until([false; 3], async || yeses(&cluster).await).await;
    assert_eq!(
        operator.metric("inforce_withdrawals_total Executor").await,
        1.0
    );

    proxy.set(Fault::None, "");
    cluster.put(&grant()).await;
    until([true; 3], async || yeses(&cluster).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_with_no_room_for_its_denials_still_says_no() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    authorized(&cluster, &bulky("default/ci", 60)).await;
    cluster.delete(&grant()).await;
    until("False", async || cluster.authorized("default/ci").await).await;
    until([false; 3], async || yeses(&cluster).await).await;
    assert_eq!(
        cluster.status("Executor", "default/ci").await["truncated"],
        true
    );

    operator.idle(1).await;
    let refused = operator.metric("inforce_writes_total failed").await;
    assert!(
        refused > 0.0,
        "the whole status fitted, so this shows nothing"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn churn_elsewhere_does_not_keep_an_executor_with_a_large_role_from_saying_no() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let large = wide_role("default/large", "get,create,update,delete");
    authorized(&cluster, &applying("default/ci", false, &[large])).await;

    let churn = async {
        for round in 0..20_000 {
            let user = format!("User u{round}");
            cluster
                .put(&binding("kube-public/churn", "view", &[&user]))
                .await;
        }
        panic!("the yes outlasted the churn");
    };
    let revoke = async {
        cluster.delete(&grant()).await;
        until("False", async || cluster.authorized("default/ci").await).await;
        until([false; 3], async || yeses(&cluster).await).await;
    };
    tokio::select! { () = churn => {}, () = revoke => {} }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_yes_that_no_evaluation_gave_is_withdrawn_though_no_review_is_answered() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let operator = Operator::spawn(&cluster, &proxy.url, "").await;
    operator.ready().await;
    proxy.set(Fault::Stall, "subjectaccessreviews");
    let job = executor("default/ci", 2);
    cluster.put(&job).await;

    // As a write that was in flight would, or one by the last leader.
    let yes = json!({"type": "Authorized", "status": "True", "reason": "AllAllowed", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"observedGeneration": 1, "allowed": 2, "denied": 0, "unknown": 0, "denials": [], "unknowns": [], "truncated": false, "conditions": [yes]});
    let (url, patch) = (format!("{}/status", url(&job)), json!({"status": status}));
    assert_eq!(cluster.admin.send("PATCH", &url, &patch).await.0, 200);
    let withdrawals = async || operator.metric("inforce_withdrawals_total Executor").await;
    until(1.0, withdrawals).await;
    assert_eq!(cluster.authorized("default/ci").await, "Unknown");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_namespace_that_is_being_deleted_keeps_no_yes() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let shop = named("Namespace", "shop");
    let granted = binding("shop/ci", "cluster-admin", &["ServiceAccount ci"]);
    cluster
        .put_all(&[shop.clone(), granted, executor("shop/ci", 2)])
        .await;
    let authorized = async || cluster.effective("shop").await["summary"]["executors"].clone();
    until("1/1", authorized).await;
    // No controller empties it here, so it stays.
    cluster.delete(&shop).await;
    until("?", authorized).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guardrail_stops_passing_though_its_namespace_has_no_policy_to_withdraw() {
    let cluster = Cluster::start().await;
    let policies = json!({"apiGroups": ["inforce.dev"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["effectivepolicies"]});
    let refusing = json!({"matchConstraints": {"resourceRules": [policies]}, "validations": [{"expression": "false"}]});
    let enforced = json!({"policyName": "none", "validationActions": ["Deny"]});
    let no_secrets =
        "!authorizer.group('').resource('secrets').namespace('default').check('get').allowed()";
    let assertions = json!([{"name": "no-secrets", "expression": no_secrets}]);
    let rail = json!({"subject": {"user": "jane"}, "assertions": assertions});
    cluster
        .put_all(&[
            with_spec("ValidatingAdmissionPolicy", "none", refusing),
            with_spec("ValidatingAdmissionPolicyBinding", "none", enforced),
            with_spec("Guardrail", "rail", rail),
        ])
        .await;
    let policy = with_spec("EffectivePolicy", "default/default", json!({}));
    until(422, async || cluster.admin.dry_create(&policy).await.0).await;

    let proxy = Proxy::start(&cluster).await;
    let _operator = Operator::spawn(&cluster, &proxy.url, "").await;
    let status = async || cluster.status("Guardrail", "rail").await;
    until("True", async || condition(&status().await, "Satisfied")).await;
    proxy.set(Fault::Stall, "subjectaccessreviews");
    cluster
        .put(&binding("default/jane", "cluster-admin", &["User jane"]))
        .await;
    // The reviews end by failing, which would be too late.
    let says = async || status().await.to_string().contains("checking again");
    until(true, says).await;
    assert_eq!(condition(&status().await, "Satisfied"), "Unknown");
}
