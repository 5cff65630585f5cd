//! The manifests and the chart.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{cluster::free_port, operator::converged, *};

fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let json = run(
        &mut command("kubectl", "annotate --local -f - compared=yes -o json"),
        yaml,
    )
    .ok();
    let objects = serde_json::Deserializer::from_str(&json)
        .into_iter::<Value>()
        .map(Result::unwrap);
    objects
        .map(|object| {
            (
                format!("{} {}", object["kind"], object["metadata"]["name"]),
                object,
            )
        })
        .filter(|(name, _)| !name.starts_with("\"Namespace"))
        .collect()
}

#[test]
fn the_chart_and_kustomize_give_the_same_objects() {
    let overlay = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(ROOT, overlay.path().join("inforce")).unwrap();
    let folder = overlay.path().display();
    let monitoring =
        "--set serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true";
    for (parts, values) in [
        ("", ""),
        ("webhook-generated", "--set webhook.enabled=true"),
        (
            "webhook networkpolicy",
            "--set webhook.enabled=true,tls.source=certManager,networkPolicy.enabled=true",
        ),
        ("servicemonitor prometheusrule dashboard", monitoring),
    ] {
        let parts = Vec::from_iter(
            parts
                .split_whitespace()
                .map(|part| format!("inforce/config/{part}")),
        );
        let kustomization = json!({"resources": ["inforce/config/default"], "components": parts});
        std::fs::write(
            overlay.path().join("kustomization.yaml"),
            kustomization.to_string(),
        )
        .unwrap();
        let chart = run(
            &mut command(
                "helm",
                &format!("template inforce config/chart -n inforce-system --include-crds {values}"),
            ),
            "",
        )
        .ok();
        let ours = objects(&run(&mut command("kubectl", &format!("kustomize {folder}")), "").ok());
        let theirs = objects(&chart);
        for name in ours.keys().chain(theirs.keys()) {
            assert_eq!(ours.get(name), theirs.get(name), "run make generate");
        }
    }
}

fn rendered(values: &Value) -> BTreeMap<String, Value> {
    let mut helm = command(
        "helm",
        "template inforce config/chart -n inforce-system -f -",
    );
    objects(&run(&mut helm, &values.to_string()).ok())
}

#[test]
fn pod_settings_reach_the_operators_pod() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let apart = json!({"topologyKey": "zone", "labelSelector": {}});
    let values = json!({
        "reviews": {"enabled": true},
        "image": {"digest": digest},
        "podLabels": {"team": "yes", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": "a: b\n{{ c }}"},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        "podSecurityContext": {"fsGroup": 2000},
        "securityContext": {"readOnlyRootFilesystem": false},
        "extraEnv": [{"name": "RUST_LOG", "value": "debug"}],
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "shutdownDelaySeconds": 0,
    });
    let objects = rendered(&values);
    let deployment = &objects[r#""Deployment" "inforce""#]["spec"];
    let Value::Object(template) = &deployment["template"] else {
        panic!("{deployment}")
    };
    let (metadata, pod) = (&template["metadata"], &template["spec"]);
    let (container, spread) = (&pod["containers"][0], &pod["topologySpreadConstraints"][0]);
    for (found, expected) in [
        (&metadata["labels"]["team"], &json!("yes")),
        (
            &metadata["labels"]["app.kubernetes.io/name"],
            &json!("inforce"),
        ),
        (&metadata["annotations"], &values["podAnnotations"]),
        (&pod["affinity"], &values["affinity"]),
        (&spread["maxSkew"], &json!(2)),
        (&spread["labelSelector"], &deployment["selector"]),
        (&pod["securityContext"]["fsGroup"], &json!(2000)),
        (&pod["securityContext"]["runAsNonRoot"], &json!(true)),
        (
            &container["securityContext"]["readOnlyRootFilesystem"],
            &json!(false),
        ),
        (
            &container["securityContext"]["allowPrivilegeEscalation"],
            &json!(false),
        ),
        (&container["env"], &values["extraEnv"]),
        (
            &container["image"],
            &json!(format!("inforce:{}@{digest}", env!("CARGO_PKG_VERSION"))),
        ),
    ] {
        assert_eq!(found, expected);
    }
    assert_eq!(column(&pod["volumes"], "name"), ["scratch", "tls"]);
    assert_eq!(
        column(&container["volumeMounts"], "mountPath"),
        ["/scratch", "/tls"]
    );
    assert!(texts(&container["args"]).contains(&"--shutdown-delay=0s".into()));
}

#[test]
fn the_chart_holds_the_alerts_and_the_dashboard_whole() {
    let objects = rendered(
        &json!({"prometheusRule": {"enabled": true}, "dashboard": {"enabled": true, "labels": {"team": "a"}}}),
    );
    let alerts: Value =
        serde_saphyr::from_str(include_str!("../config/monitoring/alerts.yaml")).unwrap();
    assert_eq!(objects[r#""PrometheusRule" "inforce""#]["spec"], alerts);
    let dashboard = &objects[r#""ConfigMap" "inforce-dashboard""#];
    assert_eq!(
        dashboard["data"]["inforce.json"],
        include_str!("../config/monitoring/dashboard.json")
    );
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
}

#[test]
fn the_chart_refuses_wrong_values() {
    for wrong in [
        "replica=3",
        "image.digest=latest",
        "webhook.failurePolicy=Open",
        "reviews.enabled=true,tls.source=secret",
    ] {
        assert_eq!(
            run(
                &mut command(
                    "helm",
                    &format!("template inforce config/chart --set {wrong}")
                ),
                ""
            )
            .code,
            1,
            "{wrong}"
        );
    }
}

const VALUES: &str =
    "--set webhook.enabled=true,webhook.failurePolicy=Fail,networkPolicy.enabled=true";

fn helm(cluster: &Cluster, args: &str) -> String {
    run(
        &mut cluster.command("helm", &format!("{args} -n inforce-system")),
        "",
    )
    .ok()
}

fn with_chart() -> Cluster {
    let cluster = Cluster::bare("");
    cluster.control("controllers", "");
    cluster
        .kubectl("apply -f config/default/namespace.yaml", "")
        .ok();
    helm(&cluster, &format!("install inforce config/chart {VALUES}"));
    cluster
}

async fn tls_secret(cluster: &Cluster) -> Value {
    cluster
        .get(&named("Secret", "inforce-system/inforce-tls"))
        .await["data"]
        .clone()
}

/// Runs the certificate's Deployment until it has done its work, since there is no kubelet here.
async fn issue_certificate(cluster: &Cluster) -> Value {
    let place = "inforce-system/inforce-certificate";
    let deployment = cluster.get(&named("Deployment", place)).await;
    let args = texts(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).join(" ");
    let mut config = cluster.kubeconfig_of(
        &cluster.server,
        json!({"token": cluster.token(place).await}),
    );
    config["contexts"][0]["context"]["namespace"] = "inforce-system".into();
    let mut keeper = Operator::with_kubeconfig(
        cluster,
        &cluster.file(&config.to_string()),
        &args,
        "127.0.0.1:0".into(),
    );
    until(true, async || tls_secret(cluster).await.is_object()).await;
    assert_eq!(keeper.stop(), Some(0));
    tls_secret(cluster).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_keeps_the_certificate_and_passes_a_webhook_that_is_down() {
    let cluster = with_chart();
    let certificate = issue_certificate(&cluster).await;
    // With nothing behind a webhook that fails closed, its own objects can still be written, and
    // others cannot.
    until(500, async || {
        cluster
            .admin
            .dry_create(&role("default/other", &[]))
            .await
            .0
    })
    .await;
    helm(
        &cluster,
        &format!("upgrade inforce config/chart {VALUES},istio.revision=canary"),
    );
    assert_eq!(tls_secret(&cluster).await, certificate);
    let webhook = cluster
        .get(&named("ValidatingWebhookConfiguration", "inforce"))
        .await;
    assert_eq!(
        webhook["webhooks"][0]["clientConfig"]["caBundle"],
        certificate["ca.crt"]
    );
}

/// Whatever a revision holds, a rollback or `--force` would put back.
#[tokio::test(flavor = "multi_thread")]
async fn no_revision_holds_any_part_of_a_generated_certificate() {
    let cluster = with_chart();
    issue_certificate(&cluster).await;
    helm(&cluster, &format!("upgrade inforce config/chart {VALUES}"));
    let manifest = helm(&cluster, "get manifest inforce");
    assert!(
        !manifest.contains("caBundle") && !manifest.contains("kind: Secret"),
        "{manifest}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_of_the_certificate_changes_only_once_its_keeper_is_stopped() {
    let cluster = with_chart();
    issue_certificate(&cluster).await;
    let upgrade = format!(
        "upgrade inforce config/chart {VALUES},tls.source=secret,tls.secretName=mine,tls.caBundle=mine"
    );
    let refused = run(
        &mut cluster.command("helm", &format!("{upgrade} -n inforce-system")),
        "",
    );
    cluster
        .kubectl(
            refused
                .err
                .split("`kubectl")
                .nth(1)
                .unwrap()
                .split('`')
                .next()
                .unwrap(),
            "",
        )
        .ok();
    let is_helm_4 = helm(&cluster, "upgrade --help").contains("--force-conflicts");
    helm(
        &cluster,
        &format!(
            "{upgrade} {}",
            if is_helm_4 { "--force-conflicts" } else { "" }
        ),
    );
    let webhook = cluster
        .get(&named("ValidatingWebhookConfiguration", "inforce"))
        .await;
    assert_eq!(
        webhook["webhooks"][0]["clientConfig"]["caBundle"],
        json!(k8s_openapi::ByteString(b"mine".into()))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn its_accounts_hold_no_dangerous_right() {
    let cluster = with_chart();
    for (account, right) in [
        ("inforce", "get secrets/inforce-ca -n inforce-system"),
        ("inforce", "list secrets -A"),
        ("inforce", "patch validatingwebhookconfigurations/inforce"),
        ("inforce", "impersonate users"),
        ("inforce", "list configmaps -A"),
        ("inforce", "patch executors"),
        ("inforce", "escalate clusterroles"),
        ("inforce-certificate", "get secrets/other -n inforce-system"),
        ("inforce-certificate", "create secrets -n inforce-system"),
        (
            "inforce-certificate",
            "patch validatingwebhookconfigurations/other",
        ),
    ] {
        let account = format!("--as system:serviceaccount:inforce-system:{account}");
        assert!(
            cluster
                .kubectl(&format!("auth can-i {right} {account}"), "")
                .out
                .starts_with("no"),
            "{right}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_runs_and_uninstalls_with_nothing_stuck() {
    let cluster = with_chart();
    helm(
        &cluster,
        &format!("upgrade inforce config/chart {VALUES},istio.revision=canary"),
    );
    let certificate = issue_certificate(&cluster).await;
    let pod = cluster
        .get(&named("Deployment", "inforce-system/inforce"))
        .await["spec"]["template"]["spec"]
        .take();
    assert_eq!(
        cluster
            .admin
            .dry_create(&with_spec("Pod", "inforce-system/p", pod.clone()))
            .await
            .0,
        201,
        "it must pass `restricted`"
    );
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| {
        serde_json::from_value::<k8s_openapi::ByteString>(certificate[name].clone()).unwrap()
    });
    let [certificate, key] =
        [certificate, key].map(|pem| cluster.file(&String::from_utf8(pem.0).unwrap()));
    let metrics = format!("127.0.0.1:{}", free_port());
    // As extraArgs would, these override the chart's own.
    let args = format!(
        "{} --metrics-addr={metrics} --api-addr=127.0.0.1:0 --tls-cert={certificate} --tls-key={key} --shutdown-delay=0s",
        texts(&pod["containers"][0]["args"]).join(" ")
    );
    let mut operator = Operator::with_args(&cluster, &cluster.server, &args, metrics).await;
    operator.ready().await;
    converged(&cluster).await;
    assert_eq!(operator.stop(), Some(0));
    cluster
        .kubectl("delete validatingwebhookconfiguration inforce", "")
        .ok();
    until(true, async || {
        cluster.get(&named("ClusterRole", "view")).await["rules"]
            .to_string()
            .contains("effectivepolicies")
    })
    .await;
    helm(&cluster, "uninstall inforce");
    cluster
        .kubectl(
            "delete -f crds -f config/default/namespace.yaml --timeout 60s",
            "",
        )
        .ok();
    assert!(
        !cluster
            .kubectl(
                "get clusterroles,clusterrolebindings,crds,namespaces -o name",
                ""
            )
            .ok()
            .contains("inforce")
    );
}
