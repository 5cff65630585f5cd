//! Watching and publishing.

use serde_json::{Value, json};

use crate::support::{operator::converged, *};

#[tokio::test(flavor = "multi_thread")]
async fn statuses_follow_changes_and_a_restart_writes_nothing() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let mut operator = Operator::start(&cluster, "--log-format json").await;
    converged(&cluster).await;
    let shop = cluster.effective("shop").await;
    let port = json!({"port": 8080, "mode": "PERMISSIVE", "source": "shop/legacy"});
    let legacy = json!({"policy": "shop/legacy", "selector": {"app": "legacy"}, "mode": "STRICT", "source": "istio-system/default", "ports": [port]});
    assert_eq!(shop["mtls"]["workloads"][0], legacy);
    assert_eq!((column(&shop["findings"], "rule"), &shop["observedGeneration"]), (vec!["shadowed".into()], &json!(1)));

    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    until(5, async || cluster.effective("shop").await["executors"][0]["denied"].clone()).await;
    let denials = &cluster.status("Executor", "shop/deploy").await["denials"];
    assert_eq!(column(denials, "verb"), ["get", "create", "get", "patch", "update"]);
    let table = cluster.kubectl("get executors -A", "").ok();
    assert!(table.contains("False") && table.contains("get pods/log in shop (+4 more)"), "{table}");
    assert_eq!(operator.metric("inforce_executors{ denied").await, 1.0);
    cluster.kubectl("apply -f examples/shop.yaml", "").ok();
    until(["Denied", "Authorized"], async || cluster.events("shop", "Executor").await).await;

    // Staging has a policy of its own, so a mesh-wide change must not touch it.
    let version =
        async || cluster.get(&named("EffectivePolicy", "staging/default")).await["metadata"]["resourceVersion"].clone();
    let before = version().await;
    cluster.put(&peer("istio-system/default", "PERMISSIVE")).await;
    until(["MtlsWeakened"], async || cluster.events("default", "EffectivePolicy").await).await;
    converged(&cluster).await;
    until("False", async || condition(&cluster.status("Guardrail", "production-is-strict").await, "Satisfied")).await;
    assert_eq!(version().await, before);

    operator.idle(0).await;
    assert_eq!(operator.stop(), Some(0));
    assert!(
        operator.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|it| it["level"] == "INFO")),
        "{}",
        operator.log()
    );
    let writes = cluster.our_writes().await;
    let operator = Operator::start(&cluster, "").await;
    until(8.0, async || operator.metric("inforce_namespaces{").await).await;
    operator.idle(8 + 1 + 5).await;
    assert_eq!((cluster.our_writes().await, operator.metric("inforce_writes_total").await), (writes, 0.0));
}

#[tokio::test(flavor = "multi_thread")]
async fn absent_empty_unreadable_and_forbidden_are_different_answers() {
    let cluster = Cluster::bare("");
    cluster.install("-k config/default").await;
    let operator = Operator::start(&cluster, "").await;
    let state = async || {
        let status = cluster.effective("default").await;
        format!(
            "{} {} {}",
            status["summary"]["mtls"].as_str().unwrap_or_default(),
            status["mtls"]["mode"],
            condition(&status, "Ready")
        )
    };
    until("None null True", state).await;
    cluster.install("-f e2e/crds/istio.yaml").await;
    until("PERMISSIVE \"PERMISSIVE\" True", state).await;

    cluster.put_all(&[peer("default/broken", "strict"), peer("kube-public/fine", "STRICT")]).await;
    until("Unknown null False", state).await;
    let finding = &cluster.effective("default").await["findings"][0];
    assert_eq!(
        (&finding["rule"], &finding["object"]),
        (&json!("unreadable"), &json!("PeerAuthentication/default/broken"))
    );
    until("STRICT", async || cluster.effective("kube-public").await["mtls"]["mode"].clone()).await;
    cluster.put(&peer("default/broken", "STRICT")).await;
    until("STRICT \"STRICT\" True", state).await;

    let mesh = |text: &str| object("ConfigMap", "istio-system/istio", json!({"data": {"mesh": text}}));
    cluster.put_all(&[named("Namespace", "istio-system"), mesh("rootNamespace: kube-public")]).await;
    until("kube-public/fine", async || cluster.effective("kube-system").await["mtls"]["source"].clone()).await;
    cluster.put(&mesh("discoverySelectors: [{matchLabels: {mesh: 'yes'}}]")).await;
    until("None null True", state).await;
    cluster.put(&namespace("default", json!({"mesh": "yes"}))).await;
    until("STRICT \"STRICT\" True", state).await;

    cluster.kubectl("delete -f e2e/crds/istio.yaml", "").ok();
    until("None null True", state).await;
    let mut rights = cluster.get(&named("ClusterRole", "inforce")).await;
    rights["rules"].as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "security.istio.io");
    cluster.put(&role("inforce", rights["rules"].as_array().unwrap())).await;
    cluster.install("-f e2e/crds/istio.yaml").await;
    until("Unknown null False", state).await;
    let message = cluster.effective("default").await["conditions"][0]["message"].to_string();
    assert!(message.contains("missing the right to list and watch peerauthentications.security.istio.io"), "{message}");
    cluster.install("-k config/default --force-conflicts").await;
    until("PERMISSIVE \"PERMISSIVE\" True", state).await;
    converged(&cluster).await;
    assert!(operator.log().matches("WARN").count() < 12, "an error loop: {}", operator.log());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_crds_refuse_malformed_specs_and_edits_are_undone() {
    let cluster = Cluster::start().await;
    let need = |need: Value| with_spec("Executor", "default/x", json!({"serviceAccountName": "x", "needs": [need]}));
    let refusals = [
        (need(json!({"verbs": ["get"]})), "set exactly one of kind, resource and path"),
        (need(json!({"kind": "Pod", "group": "apps", "verbs": ["get"]})), "group goes with resource"),
        (need(json!({"path": "/x", "namespace": "a", "verbs": ["get"]})), "a path has no namespace"),
        (need(json!({"resource": "pods", "verbs": []})), "at least 1 items"),
        (with_spec("Executor", "default/x", json!({"serviceAccountName": "other:sa"})), "spec.serviceAccountName"),
        (
            with_spec("Executor", "default/x", json!({"serviceAccountName": "x", "manifests": [{"kind": "Pod"}]})),
            "apiVersion: Required",
        ),
        (with_spec("Guardrail", "x", json!({"assertions": []})), "at least 1 items"),
        (with_spec("EffectivePolicy", "default/other", json!({})), "named default"),
    ];
    for (object, message) in refusals {
        let (code, reply) = cluster.admin.dry_create(&object).await;
        assert!(code == 422 && reply["message"].as_str().unwrap().contains(message), "{reply}");
    }

    let _operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    let policy = named("EffectivePolicy", "default/default");
    let forged = json!({"status": {"mtls": {"mode": "STRICT", "source": "forged/forged"}}});
    assert_eq!(cluster.admin.send("PATCH", &format!("{}/status", url(&policy)), &forged).await.0, 200);
    converged(&cluster).await;
    cluster.delete(&policy).await;
    converged(&cluster).await;

    cluster.control("controllers", "");
    for mode in ["STRICT", "DISABLE"] {
        cluster.put_all(&[named("Namespace", "brief"), peer("brief/p", mode)]).await;
        until(mode, async || cluster.effective("brief").await["mtls"]["mode"].clone()).await;
        cluster.delete(&named("Namespace", "brief")).await;
        until(Value::Null, async || cluster.get(&named("Namespace", "brief")).await).await;
    }
    converged(&cluster).await;
}
