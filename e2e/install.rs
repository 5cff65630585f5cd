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
    let parts =
        ["webhook", "servicemonitor", "networkpolicy"].map(|part| format!("inforce/config/{part}"));
    std::fs::write(
        overlay.path().join("kustomization.yaml"),
        json!({"resources": ["inforce/config/default"], "components": parts}).to_string(),
    )
    .unwrap();
    let everything = "--set webhook.enabled=true,tls.source=certManager,serviceMonitor.enabled=true,networkPolicy.enabled=true";
    for (folder, values) in [
        ("config/default".into(), ""),
        (overlay.path().display().to_string(), everything),
    ] {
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

#[test]
fn the_chart_refuses_wrong_values() {
    for wrong in [
        "replica=3",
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

fn helm(cluster: &Cluster, args: &str) {
    run(
        &mut cluster.command("helm", &format!("{args} -n inforce-system")),
        "",
    )
    .ok();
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

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_keeps_the_certificate_and_passes_a_webhook_that_is_down() {
    let cluster = with_chart();
    let certificate = tls_secret(&cluster).await;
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
}

#[tokio::test(flavor = "multi_thread")]
async fn its_account_holds_no_dangerous_right() {
    let cluster = with_chart();
    let account = "--as system:serviceaccount:inforce-system:inforce";
    for right in [
        "get secrets",
        "list secrets -A",
        "impersonate users",
        "list configmaps -A",
        "patch executors",
        "escalate clusterroles",
    ] {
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
    let certificate = tls_secret(&cluster).await;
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
    let args = texts(&pod["containers"][0]["args"])
        .join(" ")
        .replace(":8080", &metrics)
        .replace(":8443", "127.0.0.1:0")
        .replace("/tls/tls.crt", &certificate)
        .replace("/tls/tls.key", &key);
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
