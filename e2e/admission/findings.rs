//! Findings about admission policies follow the cluster.

use serde_json::json;

use super::{kyverno, native, writes};
use crate::support::{operator::converged, *};

#[tokio::test(flavor = "multi_thread")]
async fn half_of_a_policy_is_a_finding_in_kube_system_only() {
    let cluster = Cluster::start().await;
    cluster.put(&named("Namespace", "team")).await;
    for name in ["everywhere", "by-name"] {
        let policy = json!({"validations": [{"expression": "false"}]});
        cluster
            .put_all(&native(
                name,
                policy,
                json!({"validationActions": ["Warn"]}),
            ))
            .await;
    }
    let _operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    cluster
        .delete(&named("ValidatingAdmissionPolicy", "everywhere"))
        .await;
    cluster
        .delete(&named("ValidatingAdmissionPolicyBinding", "by-name"))
        .await;
    until(
        ["binding-without-policy", "policy-without-binding"],
        async || column(&cluster.effective("kube-system").await["findings"], "rule"),
    )
    .await;
    assert_eq!(cluster.effective("team").await["findingCount"], 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exception_expires_with_no_event() {
    let cluster = Cluster::start().await;
    cluster.put(&named("Namespace", "team")).await;
    let _operator = Operator::start(&cluster, "").await;
    let soon = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_secs(4);
    let exception = json!({"policyRefs": [{"kind": "ValidatingPolicy", "name": "new"}], "expiresAt": format!("{soon:.0}")});
    let policy = json!({"matchConstraints": {"resourceRules": [writes("pods")]}, "validations": [{"expression": "true"}]});
    cluster
        .put_all(&[
            with_spec("PolicyException", "team/brief", exception),
            with_spec("ValidatingPolicy", "new", policy),
        ])
        .await;
    until(["exception-expired"], async || {
        column(&cluster.effective("team").await["findings"], "rule")
    })
    .await;
    until("new", async || {
        cluster.effective("default").await["admission"][0]["name"].clone()
    })
    .await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn kyvernos_rights_and_mutations_are_checked_against_the_cluster() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let generates = json!({"generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "namespace": "{{request.object.metadata.name}}", "data": {"data": {"a": "b"}}}});
    let mutates = json!({"mutate": {"patchStrategicMerge": {"spec": {"containers": [{"(name)": "*", "+(imagePullPolcy)": "Always"}], "hostPID": "no"}}}});
    let policies = [
        kyverno("generates", "Namespace", generates),
        kyverno("mutates", "Pod", mutates),
    ];
    cluster
        .put_all(&[
            named("Namespace", "kyverno"),
            named("ServiceAccount", "kyverno/kyverno-reports-controller"),
            role("reports", &[rule("get,list,watch", "", "*")]),
            binding(
                "reports",
                "reports",
                &["ServiceAccount kyverno/kyverno-reports-controller"],
            ),
        ])
        .await;
    cluster.put_all(&policies).await;
    let rules = async || column(&cluster.effective("kube-system").await["findings"], "rule");
    until(
        ["permission-missing", "mutation-schema", "mutation-schema"],
        rules,
    )
    .await;
    let linted = cluster.inforce("lint --cluster -f - -o json", &list(&policies));
    let messages = column(&linted.json()["findings"], "message");
    let missing = "ServiceAccount kyverno/kyverno-background-controller may not get, create configmaps cluster-wide";
    assert_eq!(
        (linted.code, messages),
        (
            1,
            [
                missing,
                "unknown field imagePullPolcy; did you mean imagePullPolicy?",
                "expected boolean, found string"
            ]
            .map(String::from)
            .into()
        )
    );
    cluster
        .put_all(&[
            role("generates", &[rule("get,create", "", "configmaps")]),
            binding(
                "generates",
                "generates",
                &["Group system:serviceaccounts:kyverno"],
            ),
        ])
        .await;
    until(["mutation-schema", "mutation-schema"], rules).await;
}
