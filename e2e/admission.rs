//! Admission policies in force, lint on a cluster, and the webhook's lint.

use serde_json::{Value, json};

use crate::support::{operator::converged, *};

pub fn native(name: &str, mut policy: Value, mut binding: Value) -> [Value; 2] {
    if policy["matchConstraints"]["resourceRules"].is_null() {
        policy["matchConstraints"]["resourceRules"] = json!([writes("configmaps")]);
    }
    binding["policyName"] = name.into();
    [with_spec("ValidatingAdmissionPolicy", name, policy), with_spec("ValidatingAdmissionPolicyBinding", name, binding)]
}

fn writes(resource: &str) -> Value {
    json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]})
}

fn kyverno(name: &str, kind: &str, mut rule: Value) -> Value {
    (rule["name"], rule["match"]) = ("rule".into(), json!({"any": [{"resources": {"kinds": [kind]}}]}));
    with_spec("ClusterPolicy", name, json!({"rules": [rule]}))
}

#[tokio::test(flavor = "multi_thread")]
async fn coverage_is_what_the_server_enforces() {
    let cluster = Cluster::start().await;
    let prod = json!({"matchLabels": {"env": "prod"}});
    let not_prod = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]});
    let named_a = |mut rule: Value| (rule["resourceNames"] = json!(["a"]), rule).1;
    let scoped = |mut rule: Value| (rule["scope"] = json!("Cluster"), rule).1;
    let scenarios = [
        ("everywhere", json!({}), json!({})),
        ("policy-selects", json!({"namespaceSelector": prod}), json!({})),
        ("binding-selects", json!({}), json!({"namespaceSelector": not_prod})),
        ("disjoint", json!({"namespaceSelector": prod}), json!({"namespaceSelector": not_prod})),
        ("by-label", json!({}), json!({"objectSelector": prod})),
        ("by-name", json!({"resourceRules": [named_a(writes("configmaps"))]}), json!({})),
        ("name-excluded", json!({"excludeResourceRules": [named_a(writes("configmaps"))]}), json!({})),
        ("all-excluded", json!({}), json!({"excludeResourceRules": [writes("*")]})),
        ("other-excluded", json!({"excludeResourceRules": [writes("pods")]}), json!({})),
        ("binding-elsewhere", json!({}), json!({"resourceRules": [writes("pods")]})),
        ("binding-wider", json!({}), json!({"resourceRules": [writes("*")]})),
        ("cluster-scope", json!({"resourceRules": [scoped(writes("configmaps"))]}), json!({})),
    ];
    for (name, constraints, narrowing) in &scenarios {
        let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
        cluster
            .put_all(&native(name, policy, json!({"validationActions": ["Warn"], "matchResources": narrowing})))
            .await;
    }
    let _operator = Operator::start(&cluster, "").await;

    // Of two requests that differ in every way, a full policy warns on both, and a partial one on one.
    let probes =
        [object("ConfigMap", "team/a", json!({"metadata": {"labels": {"env": "prod"}}})), named("ConfigMap", "team/b")];
    for env in ["prod", "dev"] {
        cluster.put(&namespace("team", json!({"env": env}))).await;
        let disagreements = async || {
            let (warnings, status) = (
                cluster.kubectl("create --dry-run=server -f -", &list(&probes[..1])).err
                    + &cluster.kubectl("create --dry-run=server -f -", &list(&probes[1..])).err,
                cluster.effective("team").await,
            );
            let ours = |name: &str| {
                status["admission"].as_array()?.iter().find(|it| it["name"] == name && it["action"] == "Warn")?["coverage"].as_str()
            };
            let theirs = |name: &str| {
                [None, Some("Partial"), Some("Full")][warnings.matches(&format!("Policy '{name}'")).count()]
            };
            scenarios
                .iter()
                .map(|(name, ..)| *name)
                .filter(|name| ours(name) != theirs(name) || (*name == "everywhere" && ours(name).is_none()))
                .collect::<Vec<_>>()
        };
        until(Vec::<&str>::new(), disagreements).await;
    }
    let why = cluster.inforce("explain -n team --policy policy-selects", "");
    assert_eq!(
        (why.code, why.out.as_str()),
        (
            1,
            "ValidatingAdmissionPolicy policy-selects in team: does not apply, because its namespaceSelector does not match\n"
        )
    );

    cluster.delete(&named("ValidatingAdmissionPolicy", "everywhere")).await;
    cluster.delete(&named("ValidatingAdmissionPolicyBinding", "by-name")).await;
    until(["binding-without-policy", "policy-without-binding"], async || {
        column(&cluster.effective("kube-system").await["findings"], "rule")
    })
    .await;
    assert_eq!(cluster.effective("team").await["findingCount"], 0);

    // An exception expires with no event to say so.
    let soon = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_secs(4);
    let exception =
        json!({"policyRefs": [{"kind": "ValidatingPolicy", "name": "new"}], "expiresAt": format!("{soon:.0}")});
    let policy =
        json!({"matchConstraints": {"resourceRules": [writes("pods")]}, "validations": [{"expression": "true"}]});
    cluster
        .put_all(&[with_spec("PolicyException", "team/brief", exception), with_spec("ValidatingPolicy", "new", policy)])
        .await;
    until(["exception-expired"], async || column(&cluster.effective("team").await["findings"], "rule")).await;
    until("new", async || cluster.effective("default").await["admission"][0]["name"].clone()).await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cluster_findings_are_live_and_the_webhook_refuses_errors() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    let generates = json!({"generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "c", "namespace": "{{request.object.metadata.name}}", "data": {"data": {"a": "b"}}}});
    let mutates = json!({"mutate": {"patchStrategicMerge": {"spec": {"containers": [{"(name)": "*", "+(imagePullPolcy)": "Always"}], "hostPID": "no"}}}});
    let policies = [kyverno("generates", "Namespace", generates), kyverno("mutates", "Pod", mutates)];
    let broken = kyverno("broken", "Pod", json!({}));
    cluster
        .put_all(&[
            role("reports", &[rule("get,list,watch", "", "*")]),
            binding("reports", "reports", &["ServiceAccount kyverno/kyverno-reports-controller"]),
        ])
        .await;
    cluster.put_all(&policies).await;
    let rules = async || column(&cluster.effective("kube-system").await["findings"], "rule");
    until(["permission-missing", "mutation-schema", "mutation-schema"], rules).await;
    let linted = cluster.inforce("lint --cluster -f - -o json", &list(&policies));
    let messages = column(&linted.json()["findings"], "message");
    let missing = "ServiceAccount kyverno/kyverno-background-controller may not get, create configmaps cluster-wide";
    assert_eq!(
        (linted.code, messages),
        (
            1,
            [missing, "unknown field imagePullPolcy; did you mean imagePullPolicy?", "expected boolean, found string"]
                .map(String::from)
                .into()
        )
    );
    cluster
        .put_all(&[
            role("generates", &[rule("get,create", "", "configmaps")]),
            binding("generates", "generates", &["Group system:serviceaccounts:kyverno"]),
        ])
        .await;
    until(["mutation-schema", "mutation-schema"], rules).await;

    cluster.put_all(&[broken.clone(), peer("default/first", "STRICT")]).await;
    until("STRICT", async || cluster.effective("default").await["mtls"]["mode"].clone()).await;
    cluster.register_webhook(&operator).await;
    let apply = |object: &Value| cluster.kubectl("apply -f -", &object.to_string());
    let refused = apply(&kyverno("another", "Pod", json!({})));
    assert!(
        refused.code == 1 && refused.err.contains("rule-type-missing: spec.rules[0]: needs one of"),
        "{refused:#?}"
    );
    assert!(apply(&peer("default/typo", "strict")).err.contains("peer-mode-invalid: spec.mtls.mode"));
    let warned = apply(&peer("default/second", "DISABLE"));
    assert!(
        warned.code == 0
            && warned.err.contains("Warning: shadowed: PeerAuthentication/default/second has no effect: default/first"),
        "{warned:#?}"
    );
    assert_eq!(apply(&kyverno("broken", "Service", json!({}))).code, 1);
    cluster.kubectl("label clusterpolicy broken still=here", "").ok();
    cluster.kubectl("delete clusterpolicy broken", "").ok();
}
