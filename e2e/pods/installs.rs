//! The ways in which it is installed, upgraded and removed.

use super::{traffic::Traffic, *};

/// Each stored object of ours. A condition that flapped would have a later transition time.
fn stored(pods: &Pods) -> Vec<Value> {
    let all = pods
        .kubectl_with("get executors,guardrails,effectivepolicies -A -o json", "")
        .json();
    let essence = |object: &Value| {
        let conditions = &object["status"]["conditions"];
        let conditions =
            ["type", "status", "lastTransitionTime"].map(|field| column(conditions, field));
        // Those that the release has.
        let columns =
            ["mtls", "executors", "guardrails"].map(|field| &object["status"]["summary"][field]);
        json!([
            url(object),
            object["metadata"]["uid"],
            object["spec"],
            columns,
            conditions
        ])
    };
    all["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(essence)
        .collect()
}

/// Waits until the leader has evaluated every namespace, and has nothing left to write.
async fn is_idle(pods: &Pods) {
    let namespaces = pods.kubectl("get namespaces -o name").lines().count() as f64;
    until((namespaces, 0.0), async || {
        let url = format!(
            "/api/v1/namespaces/inforce-system/pods/{}:8080/proxy/metrics",
            pods.leader()
        );
        let metrics = pods.admin.text(&url).await;
        (
            sum(&metrics, "inforce_namespaces{"),
            sum(&metrics, "inforce_reconcile_backlog"),
        )
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upgrade_from_the_release_keeps_every_object_status_and_client() {
    let pods = Pods::empty().await;
    let values = "image.repository=localhost/inforce,webhook.enabled=true";
    pods.helm(&format!(
        "install inforce {} --set {values}",
        built("released/config/chart")
    ));
    pods.add_examples(&built("released")).await;
    pods.is_guarded().await;
    is_idle(&pods).await;
    let (before, old_pods) = (stored(&pods), pods.operators());
    assert!(before.len() > 10, "{before:#?}");
    let caller = pods.file("caller", &pods.caller(&pods.service_address()).to_string());

    // As the release's manual says to. Its pods lose requests as they stop, so there is no traffic yet.
    pods.kubectl("apply --server-side --force-conflicts -f crds/");
    pods.helm(&format!("upgrade inforce {} --reuse-values", chart()));
    pods.is_guarded().await;
    is_idle(&pods).await;
    assert!(!old_pods.contains(&pods.leader()));
    assert_eq!(stored(&pods), before);
    assert_eq!(
        pods.kubectl(&format!("auth can-i get /version --kubeconfig {caller}")),
        "yes\n"
    );

    // The step that trades the release's certificate for one that curl accepts.
    let traffic = Traffic::of_changes(&pods).await;
    pods.renew("inforce-tls", || ()).await;
    traffic.assert_none_lost().await;
    run(pods.curl(HOST).arg(format!("https://{HOST}/livez")), "").ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn rendering_and_applying_the_chart_again_changes_nothing() {
    let pods = Pods::empty().await;
    let render = || {
        pods.helm(&format!(
            "template inforce {} --include-crds {VALUES}",
            chart()
        ))
    };
    let first = render();
    pods.kubectl_with("apply -f -", &first).ok();
    pods.add_examples(ROOT).await;
    pods.is_guarded().await;
    let traffic = Traffic::of_changes_and_reviews(&pods).await;
    let certificates = || {
        pods.kubectl("get secrets,validatingwebhookconfigurations -o jsonpath={..data}{..caBundle}")
    };
    let before = certificates();
    for how in ["", "--server-side --force-conflicts"] {
        let again = render();
        assert_eq!(again, first);
        pods.kubectl_with(&format!("apply {how} -f -"), &again).ok();
    }
    traffic.assert_none_lost().await;
    assert_eq!(certificates(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn install_yaml_runs_and_the_manuals_overlay_adds_the_webhook() {
    let pods = Pods::empty().await;
    pods.kubectl(&format!(
        "apply --server-side -f {}",
        built("dist/install.yaml")
    ));
    pods.add_examples(ROOT).await;
    pods.has_settled().await;
    pods.kubectl("wait -n shop executor/deploy --for condition=Authorized");

    let manual = include_str!("../../docs/operations.md");
    let overlay = manual
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    pods.file(
        "kustomization.yaml",
        &overlay.replace("registry.example.com", "localhost"),
    );
    std::os::unix::fs::symlink(ROOT, pods.scratch.path().join("inforce")).unwrap();
    pods.kubectl(&format!(
        "apply --server-side -k {}",
        pods.scratch.path().display()
    ));
    pods.is_guarded().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn uninstalling_leaves_only_the_lease_and_the_stored_objects() {
    let mut pods = Pods::with_chart().await;
    *pods.has_chart = false;
    pods.helm("uninstall inforce");
    let left = "get pods,secrets,services,leases,validatingwebhookconfigurations -o name \
        --field-selector metadata.name!=kyverno-resource-validating-webhook-cfg";
    until("lease.coordination.k8s.io/inforce\n", async || {
        pods.kubectl(left)
    })
    .await;
    pods.kubectl("get -n shop executor/deploy");
}
