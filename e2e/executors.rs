//! Executors: what they notice, how they ask, and their mirrors of ManifestWorks.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{
    proxy::{Fault, Proxy},
    *,
};

fn applying(place: &str, prune: bool, manifests: &[Value]) -> Value {
    with_spec("Executor", place, json!({"serviceAccountName": "ci", "prune": prune, "manifests": manifests}))
}

/// Writes the Executor, and waits for the status of that spec.
async fn checked(cluster: &Cluster, executor: &Value) -> Value {
    cluster.put(executor).await;
    let current = async || {
        Some(cluster.get(executor).await)
            .is_some_and(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
    };
    until(true, current).await;
    cluster.get(executor).await["status"].clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_form_of_grant_and_revoke_is_noticed() {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    let proxy = Proxy::start(&cluster).await;
    let _operator = Operator::spawn(&cluster, &proxy.url, "--refresh-qps 0").await;
    let becomes = async |state: &str| until(state, async || cluster.authorized("default/ci").await).await;
    let (reads, other) = ([rule("get", "", "pods")], [rule("get", "", "secrets")]);
    cluster.put_all(&[executor("default/ci", 1), role("reader", &reads), role("default/reader", &reads)]).await;
    becomes("False").await;

    let subjects = [
        "ServiceAccount default/ci",
        "ServiceAccount ci",
        "User system:serviceaccount:default:ci",
        "Group system:serviceaccounts:default",
        "Group system:serviceaccounts",
        "Group system:authenticated",
    ];
    for subject in subjects {
        let (grant, reader) = (binding("default/grant", "default/reader", &[subject]), role("default/reader", &reads));
        let edits = [binding("default/grant", "default/reader", &["User else"]), role("default/reader", &other)];
        for (edited, restored) in edits.iter().zip([&grant, &reader]) {
            cluster.put_all(&[grant.clone(), reader.clone()]).await;
            becomes("True").await;
            cluster.put(edited).await;
            becomes("False").await;
            cluster.put(restored).await;
            becomes("True").await;
            cluster.delete(restored).await;
            becomes("False").await;
        }
        cluster.delete(&grant).await;
    }

    let mut part = role("part", &reads);
    part["metadata"]["labels"] = json!({"part": "yes"});
    let whole = object(
        "ClusterRole",
        "whole",
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]}}),
    );
    cluster.put_all(&[whole, binding("grant", "whole", &[subjects[0]]), part.clone()]).await;
    becomes("True").await;
    cluster.delete(&part).await;
    becomes("False").await;
    cluster.put(&part).await;
    becomes("True").await;

    proxy.set(Fault::Code(500), "subjectaccessreviews");
    cluster.delete(&named("ClusterRoleBinding", "grant")).await;
    becomes("Unknown").await;
    until(json!([0, 0, 1]), async || {
        Some(cluster.status("Executor", "default/ci").await)
            .map(|it| json!([it["allowed"], it["denied"], it["unknown"]]))
            .unwrap()
    })
    .await;
    proxy.set(Fault::None, "");
    becomes("False").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn manifests_are_asked_about_as_real_requests_are() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    let grant = async |place: &str, rules: &[Value]| {
        cluster.put_all(&[role(place, rules), binding(place, place, &["ServiceAccount default/ci"])]).await
    };
    let only = |mut rule: Value, name: &str| (rule["resourceNames"] = json!([name]), rule).1;
    let denied = async |executor: Value, verbs: &[&str]| {
        checked(&cluster, &executor).await;
        until(verbs, async || column(&cluster.get(&executor).await["status"]["denials"], "verb")).await;
    };

    let settings = named("ConfigMap", "default/settings");
    grant("default/named", &[only(rule("*", "", "configmaps"), "settings")]).await;
    denied(applying("default/named", true, &[named("ConfigMap", "settings")]), &["create"]).await;
    assert_eq!(ci.dry_create(&settings).await.0, 403);

    cluster.put(&named("Namespace", "team")).await;
    grant("creator", &[rule("create", "", "namespaces")]).await;
    grant("team/owner", &[rule("get,update,patch", "", "namespaces")]).await;
    denied(applying("default/team", true, &[named("Namespace", "team")]), &["delete"]).await;
    denied(applying("default/team", false, &[named("Namespace", "team")]), &[]).await;
    assert_eq!(ci.send("PATCH", "/api/v1/namespaces/team", &json!({"metadata": {"labels": {"a": "b"}}})).await.0, 200);

    let (rbac, wide) = ("rbac.authorization.k8s.io", role("default/wide", &[rule("get", "", "secrets")]));
    grant(
        "default/rbac",
        &[rule("get,create,update,patch", rbac, "roles,rolebindings"), only(rule("escalate", rbac, "roles"), "wide")],
    )
    .await;
    denied(applying("default/wide", false, std::slice::from_ref(&wide)), &["escalate"]).await;
    assert!(
        cluster.status("Executor", "default/wide").await["denials"][0]["reason"]
            .as_str()
            .unwrap()
            .ends_with("lacks: get secrets")
    );
    assert_eq!(ci.dry_create(&wide).await.0, 403);
    cluster.put(&role("default/wide", &[])).await;
    until("True", async || cluster.authorized("default/wide").await).await;
    assert_eq!(ci.send("PUT", &url(&wide), &wide).await.0, 200);

    let together = [
        binding("default/new", "default/new", &["User x"]),
        role("default/new", &[only(rule("get", "", "configmaps"), "settings")]),
    ];
    denied(applying("default/together", false, &together), &[]).await;
    denied(applying("default/together", false, &together[..1]), &["bind"]).await;

    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    grant("widgets", &[rule("*", "example.com,apiextensions.k8s.io", "*")]).await;
    denied(applying("default/both", false, &[widget.clone(), definition("Widget")]), &[]).await;
    assert_eq!(cluster.authorized("default/both").await, "True");
    let by_kind = with_spec(
        "Executor",
        "default/alone",
        json!({"serviceAccountName": "ci", "needs": [{"kind": "example.com/v1/Widget", "verbs": ["list"]}]}),
    );
    assert_eq!(condition(&checked(&cluster, &by_kind).await, "Authorized"), "Unknown");
    cluster.put(&definition("Widget")).await;
    until("True", async || cluster.authorized("default/alone").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_escalation_check_equals_a_dry_run() {
    let (cluster, mut random) = (Cluster::start().await, Rng::with_seed(3));
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    let some_rule = |random: &mut Rng, wide: bool| {
        let verbs = pick(random, if wide { &["get,list", "*", "*"] } else { &["get", "get", "list,get", "*"] });
        let resources = pick(
            random,
            if wide { &["pods,pods/log", "*/scale", "*", "pods"] } else { &["pods", "pods/log", "pods/scale", "*"] },
        );
        let mut rule = rule(verbs, pick(random, &["", "", "*"]), resources);
        rule["resourceNames"] = json!([&[][..], &[], &["a"], &["a", "b"]][random.usize(..4)]);
        rule
    };
    let mut verdicts = [0, 0];
    for round in 0..120 {
        let scope = pick(&mut random, &["", "default/"]);
        let waiver = rule(
            pick(&mut random, &["get", "get", "get", "get", "bind", "escalate"]),
            "rbac.authorization.k8s.io",
            pick(&mut random, &["roles", "clusterroles"]),
        );
        let writes = rule("get,create,update,patch", "rbac.authorization.k8s.io", "*");
        let [held, local, target] = [true, true, false].map(|wide| some_rule(&mut random, wide));
        let marker = |resource: &str| rule("list", "", resource);
        let [first, second] = if round % 2 == 0 { ["nodes", "services"] } else { ["namespaces", "endpoints"] };
        let target_role = format!("{}target-{round}", pick(&mut random, &["", scope]));
        cluster
            .put_all(&[
                role(&target_role, std::slice::from_ref(&target)),
                role("held", &[writes, waiver, held, marker(first)]),
                role("default/held", &[local, marker(second)]),
            ])
            .await;
        cluster
            .put_all(&[
                binding("held", "held", &["ServiceAccount default/ci"]),
                binding("default/held", "default/held", &["ServiceAccount ci"]),
            ])
            .await;

        let place = format!("{scope}new");
        let mut manifest =
            if random.bool() { role(&place, &[target]) } else { binding(&place, &target_role, &["User x"]) };
        if manifest["kind"] == "ClusterRole" && random.usize(..5) == 0 {
            manifest["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
        }
        checked(&cluster, &applying("default/ci", false, std::slice::from_ref(&manifest))).await;
        let agree = async || {
            let (ours, (code, reply)) = (cluster.authorized("default/ci").await, ci.dry_create(&manifest).await);
            if (ours.as_str(), code) == ("True", 201) || (ours.as_str(), code) == ("False", 403) {
                String::new()
            } else {
                format!("{ours}, but {reply} for {manifest}")
            }
        };
        until("", agree).await;
        verdicts[usize::from(ci.dry_create(&manifest).await.0 == 201)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 20), "too one-sided: {verdicts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_executor_holds_up_nobody_and_never_shows_a_doubtful_allow() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "--review-qps 20").await;
    let grant = |name: &str| binding(&format!("default/{name}"), "reader", &[&format!("ServiceAccount {name}")]);
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            grant("small"),
            grant("large"),
            executor("default/small", 2),
            executor("default/large", 100),
        ])
        .await;
    for name in ["default/small", "default/large"] {
        until("True", async || cluster.authorized(name).await).await;
    }
    // At this rate these take minutes, which is longer than any wait below may last.
    cluster.put_all(&[executor("default/large", 5000), executor("default/new", 5000)]).await;
    until("Unknown", async || cluster.authorized("default/large").await).await;
    cluster.delete(&grant("small")).await;
    until("False", async || cluster.authorized("default/small").await).await;
    let caller = cluster.client(&operator.api, &cluster.token("inforce-system/inforce").await);
    assert_eq!(
        caller.allows(&json!({"user": "x", "nonResourceAttributes": {"path": "/x", "verb": "get"}})).await,
        Some(false)
    );
    assert_eq!([cluster.authorized("default/large").await, cluster.authorized("default/new").await], ["Unknown", ""]);

    // Nor does a revoke wait its turn behind the first checks of a restart.
    cluster.put(&grant("small")).await;
    until("True", async || cluster.authorized("default/small").await).await;
    drop(operator);
    cluster.create_many((0..8).map(|n| executor(&format!("default/first-{n}"), 1000))).await;
    let _operator = Operator::start(&cluster, "--review-qps 20").await;
    cluster.delete(&grant("small")).await;
    until("False", async || cluster.authorized("default/small").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn manifest_works_are_mirrored_also_across_downtime() {
    let cluster = Cluster::bare("");
    cluster.install("-f e2e/crds").await;
    run(
        &mut cluster.command(
            "helm",
            "install inforce config/chart -n inforce-system --create-namespace --set hub.clusterName=edge",
        ),
        "",
    )
    .ok();
    cluster.crds_served().await;
    let work = |name: &str, subject: Value, delete_option: Value| {
        let secret = object("Secret", "default/s", json!({"stringData": {"password": "hunter2"}}));
        let manifests = [secret, named("ConfigMap", "default/c"), role("default/r", &[rule("get", "", "pods")])];
        let executor = if subject.is_null() { Value::Null } else { json!({"subject": subject}) };
        with_spec(
            "ManifestWork",
            &format!("edge/{name}"),
            json!({"executor": executor, "deleteOption": delete_option, "workload": {"manifests": manifests}}),
        )
    };
    let ci = || json!({"type": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": "ci"}});
    let orphans = json!({"orphaningRules": [{"resource": "secrets", "namespace": "default", "name": "s"}]});
    let selective = json!({"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": orphans});
    cluster
        .put_all(&[
            named("Namespace", "edge"),
            work("a", ci(), selective),
            work("b", ci(), Value::Null),
            work("none", Value::Null, Value::Null),
        ])
        .await;
    cluster.put(&work("bad", json!({"type": "User"}), Value::Null)).await;
    let deletes = async |name: &str| {
        let status = cluster.status("Executor", &format!("default/manifestwork-{name}")).await;
        let denials = status["denials"].as_array()?.iter().filter(|it| it["verb"] == "delete");
        Some(denials.map(|it| it["resource"].as_str().unwrap()).collect::<Vec<_>>().join(" "))
    };

    let mut operator = Operator::start(&cluster, "--cluster-name edge").await;
    until(Some("configmaps roles".to_owned()), async || deletes("a").await).await;
    until(Some("configmaps secrets roles".to_owned()), async || deletes("b").await).await;
    until(["NotMirrored"], async || cluster.events("edge", "ManifestWork").await).await;
    assert_eq!(
        [
            operator.metric("inforce_manifest_works malformed").await,
            operator.metric("inforce_manifest_works no_executor").await
        ],
        [1.0, 1.0]
    );
    let all = cluster.kubectl("get executors -A -o json", "").ok();
    assert!(!all.contains("hunter2") && !operator.log().contains("hunter2") && !all.contains("manifestwork-none"));
    let tampered = json!({"spec": {"needs": [{"path": "/x", "verbs": ["get"]}]}});
    cluster.admin.send("PATCH", &url(&named("Executor", "default/manifestwork-a")), &tampered).await;
    until(Value::Null, async || {
        cluster.get(&named("Executor", "default/manifestwork-a")).await["spec"]["needs"].clone()
    })
    .await;

    operator.stop();
    cluster.delete(&named("ManifestWork", "edge/b")).await;
    cluster.put(&work("a", ci(), json!({"propagationPolicy": "Orphan"}))).await;
    let _operator =
        Operator::start(&cluster, &format!("--cluster-name edge --hub-kubeconfig {}", cluster.path("kubeconfig")))
            .await;
    until(Some(String::new()), async || deletes("a").await).await;
    until(None::<String>, async || deletes("b").await).await;
}
