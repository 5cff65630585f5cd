//! The manifests, the chart, and monitoring.

use std::{collections::BTreeMap, process::Stdio};

use serde_json::{Value, json};

use crate::support::{cluster::free_port, operator::converged, *};

fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let json = run(&mut command("kubectl", "annotate --local -f - compared=yes -o json"), yaml).ok();
    let objects = serde_json::Deserializer::from_str(&json).into_iter::<Value>().map(Result::unwrap);
    objects
        .map(|it| (format!("{} {}", it["kind"], it["metadata"]["name"]), it))
        .filter(|(name, _)| !name.starts_with("\"Namespace"))
        .collect()
}

#[test]
fn the_chart_and_kustomize_give_the_same_objects() {
    let overlay = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(ROOT, overlay.path().join("inforce")).unwrap();
    let parts = ["webhook", "servicemonitor", "networkpolicy"].map(|part| format!("inforce/config/{part}"));
    std::fs::write(
        overlay.path().join("kustomization.yaml"),
        json!({"resources": ["inforce/config/default"], "components": parts}).to_string(),
    )
    .unwrap();
    let everything =
        "--set webhook.enabled=true,tls.source=certManager,serviceMonitor.enabled=true,networkPolicy.enabled=true";
    for (folder, values) in [("config/default".into(), ""), (overlay.path().display().to_string(), everything)] {
        let chart = run(
            &mut command("helm", &format!("template inforce config/chart -n inforce-system --include-crds {values}")),
            "",
        )
        .ok();
        let (ours, theirs) =
            (objects(&run(&mut command("kubectl", &format!("kustomize {folder}")), "").ok()), objects(&chart));
        ours.keys()
            .chain(theirs.keys())
            .for_each(|name| assert_eq!(ours.get(name), theirs.get(name), "run make generate"));
    }
    for wrong in ["replica=3", "webhook.failurePolicy=Open", "reviews.enabled=true,tls.source=secret"] {
        assert_eq!(
            run(&mut command("helm", &format!("template inforce config/chart --set {wrong}")), "").code,
            1,
            "{wrong}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_installs_runs_and_leaves_nothing_stuck() {
    let cluster = Cluster::bare("");
    cluster.control("controllers", "");
    cluster.kubectl("apply -f config/default/namespace.yaml", "").ok();
    let helm = |args: &str| run(&mut cluster.command("helm", &format!("{args} -n inforce-system")), "").ok();
    let values = "--set webhook.enabled=true,webhook.failurePolicy=Fail,networkPolicy.enabled=true";
    helm(&format!("install inforce config/chart {values}"));
    let secret = async || cluster.get(&named("Secret", "inforce-system/inforce-tls")).await["data"].clone();
    let certificate = secret().await;
    // With nothing behind a webhook that fails closed, its own objects can still be written, and others cannot.
    until(500, async || cluster.admin.dry_create(&role("default/other", &[])).await.0).await;
    helm(&format!("upgrade inforce config/chart {values},istio.revision=canary"));
    assert_eq!(secret().await, certificate);

    let pod = cluster.get(&named("Deployment", "inforce-system/inforce")).await["spec"]["template"]["spec"].take();
    assert_eq!(
        cluster.admin.dry_create(&with_spec("Pod", "inforce-system/p", pod.clone())).await.0,
        201,
        "it must pass `restricted`"
    );
    let [certificate, key] = ["tls.crt", "tls.key"]
        .map(|name| serde_json::from_value::<k8s_openapi::ByteString>(certificate[name].clone()).unwrap());
    let [certificate, key] = [certificate, key].map(|pem| cluster.file(&String::from_utf8(pem.0).unwrap()));
    let metrics = format!("127.0.0.1:{}", free_port());
    let args: Vec<&str> =
        pod["containers"][0]["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let args = args
        .join(" ")
        .replace(":8080", &metrics)
        .replace(":8443", "127.0.0.1:0")
        .replace("/tls/tls.crt", &certificate)
        .replace("/tls/tls.key", &key);
    let mut operator = Operator::with_args(&cluster, &cluster.server, &args, metrics).await;
    operator.ready().await;
    converged(&cluster).await;

    let account = "--as system:serviceaccount:inforce-system:inforce";
    for right in [
        "get secrets",
        "list secrets -A",
        "impersonate users",
        "list configmaps -A",
        "patch executors",
        "escalate clusterroles",
    ] {
        assert!(cluster.kubectl(&format!("auth can-i {right} {account}"), "").out.starts_with("no"), "{right}");
    }
    assert_eq!(operator.stop(), Some(0));
    cluster.kubectl("delete validatingwebhookconfiguration inforce", "").ok();
    until(true, async || {
        cluster.get(&named("ClusterRole", "view")).await["rules"].to_string().contains("effectivepolicies")
    })
    .await;
    helm("uninstall inforce");
    cluster.kubectl("delete -f crds -f config/default/namespace.yaml --timeout 60s", "").ok();
    assert!(
        !cluster.kubectl("get clusterroles,clusterrolebindings,crds,namespaces -o name", "").ok().contains("inforce")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn prometheus_scrapes_it_and_every_query_has_an_answer() {
    run(&mut command("promtool", "test rules config/monitoring/alerts_test.yaml"), "").ok();
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    run(&mut command("promtool", "check metrics"), &operator.health.text("/metrics").await).ok();

    struct Prometheus(std::process::Child);
    impl Drop for Prometheus {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).ok();
        }
    }
    let job = json!({"job_name": "inforce", "static_configs": [{"targets": [operator.metrics_addr]}]});
    let settings = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [format!("{ROOT}/config/monitoring/alerts.yaml")], "scrape_configs": [job]});
    let address = format!("127.0.0.1:{}", free_port());
    let flags = format!(
        "--config.file {} --storage.tsdb.path {} --web.listen-address {address}",
        cluster.file(&settings.to_string()),
        cluster.path("tsdb")
    );
    let _prometheus = Prometheus(command("prometheus", &flags).stderr(Stdio::null()).spawn().unwrap());
    let prometheus = cluster::Http::new(kube::Config::new(format!("http://{address}").parse().unwrap()));
    let has_series = async |query: &str| {
        let url = format!(
            "/api/v1/query?{}",
            form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish()
        );
        (query.to_owned(), prometheus.send("GET", &url, &Value::Null).await.1["data"]["result"][0].is_object())
    };
    let dashboard: Value = serde_json::from_str(include_str!("../config/monitoring/dashboard.json")).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| column(&panel["targets"], "expr"));
    for query in queries.chain(["ALERTS{alertname='InforceExecutorDenied'}".into()]) {
        until((query.clone(), true), async || has_series(&query).await).await;
    }

    assert_eq!(operator.metric("inforce_namespace_denied_executors shop").await, 1.0);
    cluster.kubectl("delete executors,guardrails --all -A", "").ok();
    for series in ["inforce_namespace_denied_executors", "inforce_guardrail_"] {
        until(false, async || operator.health.text("/metrics").await.contains(series)).await;
    }
    drop(operator);
    let operator = Operator::start(&cluster, "--no-namespace-metrics").await;
    until(8.0, async || operator.metric("inforce_namespaces{").await).await;
    assert!(!operator.health.text("/metrics").await.contains("namespace=\""));
}
