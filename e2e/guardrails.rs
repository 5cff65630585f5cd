//! Guardrails in status and at the webhook, and preflight's fixes.

use serde_json::{Value, json};

use crate::{admission::native, support::*};

async fn with_examples() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    cluster.kubectl("apply -R -f examples", "").ok();
    cluster.put(&role("secret-reader", &[rule("get", "", "secrets")])).await;
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn results_follow_what_they_read() {
    let cluster = with_examples().await;
    let operator = Operator::start(&cluster, "").await;
    let status = async || cluster.status("Guardrail", "ci-cannot-read-secrets").await;
    until("True", async || condition(&status().await, "Satisfied")).await;

    // A grant to everybody reaches the account through the group that admission policies leave out.
    let everyone = binding("shop/everyone", "secret-reader", &["Group system:authenticated"]);
    cluster.put(&everyone).await;
    let cause = "RoleBinding shop/everyone gives ClusterRole secret-reader to Group system:authenticated";
    let failure = json!({"result": "Fail", "namespace": "shop", "assertion": "no-get", "message": "CI must not read Secrets in production", "bindings": [cause]});
    until(json!([failure]), async || status().await["failures"].clone()).await;
    until(json!([cause]), async || cluster.effective("shop").await["guardrails"][0]["bindings"].clone()).await;
    assert_eq!(operator.metric("inforce_guardrail_namespaces ci-cannot-read-secrets fail").await, 1.0);
    until(true, async || cluster.events("default", "Guardrail").await.contains(&"Violated".into())).await;
    cluster.delete(&everyone).await;
    until("True", async || condition(&status().await, "Satisfied")).await;
    until(["GuardrailUnmet", "GuardrailsMet"], async || cluster.events("shop", "EffectivePolicy").await).await;

    cluster.put(&namespace("staging", json!({"env": "prod"}))).await;
    until(json!([2, 1]), async || {
        Some(cluster.status("Guardrail", "production-is-strict").await)
            .map(|it| json!([it["namespaces"], it["failing"]]))
            .unwrap()
    })
    .await;

    let asserting = |expression: &str| {
        with_spec("Guardrail", "odd", json!({"assertions": [{"name": "a", "expression": expression}]}))
    };
    let ready = async || cluster.status("Guardrail", "odd").await["conditions"][0]["message"].clone();
    cluster.put(&asserting("true &&\n  efective.mtls")).await;
    until("spec.assertions[0].expression:2:3: unknown name efective; did you mean effective?", ready).await;
    cluster.put(&asserting("namespaceObject.metadata.labels.missing == 'x'")).await;
    until("computed from current inputs", ready).await;
    let odd = cluster.status("Guardrail", "odd").await;
    assert_eq!(
        (condition(&odd, "Satisfied").as_str(), &odd["passing"], &odd["failures"][0]["message"]),
        ("Unknown", &json!(0), &json!("no such key: missing"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhook_refuses_only_what_would_break_a_passing_assertion() {
    let cluster = with_examples().await;
    let ci = "ServiceAccount ci/deployer";
    // A violation that is there already.
    cluster
        .put_all(&[
            namespace("old", json!({"env": "prod"})),
            binding("old/ci", "secret-reader", &[ci]),
            binding("shop/views", "view", &[ci]),
        ])
        .await;
    let operator = Operator::start(&cluster, "").await;
    cluster.register_webhook(&operator).await;
    let apply = |objects: &[Value]| cluster.kubectl("apply -f -", &list(objects));
    let refused = |objects: &[Value], assertion: &str| {
        let output = apply(objects);
        assert!(
            output.code == 1 && output.err.contains(&format!("assertion {assertion} would fail in")),
            "{output:#?}"
        );
    };

    refused(&[binding("shop/ci", "secret-reader", &[ci])], "no-get");
    refused(&[binding("everywhere", "secret-reader", &["Group system:serviceaccounts:ci"])], "no-get");
    refused(&[role("shop/new", &[rule("list", "", "secrets")]), binding("shop/new", "shop/new", &[ci])], "no-list");
    let mut aggregated = role("more-view", &[rule("get", "", "secrets")]);
    aggregated["metadata"]["labels"] = json!({"rbac.authorization.k8s.io/aggregate-to-view": "true"});
    refused(&[aggregated], "no-get");
    let mut part = role("part", &[rule("get", "", "secrets")]);
    part["metadata"]["labels"] = json!({"part": "yes"});
    let whole = object(
        "ClusterRole",
        "whole",
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}}),
    );
    refused(&[part, whole, binding("shop/whole", "whole", &[ci])], "no-get");
    let fresh = namespace("fresh", json!({"env": "prod", "pod-security.kubernetes.io/enforce": "baseline"}));
    refused(&[fresh, binding("fresh/ci", "secret-reader", &[ci])], "no-get");
    refused(&[peer("shop/off", "DISABLE")], "strict");
    refused(&[peer("istio-system/default", "PERMISSIVE")], "strict");
    refused(&[namespace("staging", json!({"env": "prod"}))], "strict");

    for harmless in [
        binding("staging/ci", "secret-reader", &[ci]),
        binding("shop/jane", "secret-reader", &["User jane"]),
        binding("old/other", "view", &[ci]),
    ] {
        assert_eq!(apply(&[harmless]).err, "");
    }
    let warned = apply(&[binding("staging/default", "secret-reader", &["ServiceAccount default"])]);
    assert!(
        warned.code == 0 && warned.err.starts_with("Warning: guardrail default-account-is-powerless"),
        "{warned:#?}"
    );
    apply(&[binding("old/ci", "secret-reader", &["User nobody"])]).ok();

    // The way out of a bad guardrail is never guarded.
    cluster.kubectl("delete guardrail production-is-strict", "").ok();
    until(0, async || apply(&[peer("shop/off", "DISABLE")]).code).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn preflight_lists_everything_in_the_way_and_its_fix_works() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let rule_of_names = json!({"validations": [{"expression": "object.metadata.name != 'bad' || authorizer.path('/x').check('get').allowed()", "message": "a bad name"}]});
    cluster.put_all(&native("names", rule_of_names, json!({"validationActions": ["Deny"]}))).await;
    for (method, flags) in [("apply", ""), ("server-side", "--server-side")] {
        let (user, home) = (format!("system:serviceaccount:default:{method}"), format!("new-{method}"));
        let existing = object("ConfigMap", &format!("default/{method}"), json!({"data": {"a": "1"}}));
        cluster.put(&named("ConfigMap", &format!("default/{method}"))).await;
        let place = format!("{home}/app");
        let app = [
            named("Namespace", &home),
            existing,
            role(&place, &[rule("get,list", "", "pods")]),
            binding(&place, &place, &["User x"]),
        ];
        let preflight = |objects: &[Value], more: &str| {
            cluster.inforce(&format!("preflight -f - --as {user} --method {method} {more}"), &list(objects))
        };
        let apply = || cluster.kubectl(&format!("apply {flags} --as {user} -f -"), &list(&app)).code;

        let report = preflight(&[&app[..], &[named("ConfigMap", "default/bad")]].concat(), "-o json");
        let objects = &report.json()["objects"];
        assert_eq!(
            (report.code, column(objects, "operation")),
            (1, ["CREATE", "UPDATE", "CREATE", "CREATE", "CREATE"].map(String::from).into())
        );
        assert_eq!(
            objects[3]["escalation"]["missing"],
            json!(["it grants rights that the writer lacks: get,list pods"])
        );
        assert_eq!(
            (&objects[4]["access"]["allowed"], &objects[4]["admission"]["messages"]),
            (&json!(false), &json!(["a bad name"]))
        );
        assert_eq!(apply(), 1);

        let fix = preflight(&app, "--fix").out;
        assert!(!fix.contains('*'), "{fix}");
        cluster.kubectl("apply -f -", &fix).ok();
        until(0, async || preflight(&app, "").code).await;
        assert_eq!(apply(), 0);

        cluster.kubectl("apply -f -", &preflight(&app, "--emit-executor").ok()).ok();
        until(18, async || {
            Some(cluster.status("Executor", &format!("default/{method}")).await)
                .map(|it| ["allowed", "denied"].iter().filter_map(|count| it[count].as_u64()).sum::<u64>())
                .unwrap()
        })
        .await;
        let as_executor = cluster.inforce(&format!("preflight -f - --executor default/{method} -o json"), &list(&app));
        assert_eq!(as_executor.json()["user"], user);
    }
}
