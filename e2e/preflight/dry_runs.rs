//! What only the server can say, and who may ask it.

use serde_json::{Value, json};

use super::{deployment, plain_pod, policies_in_force};
use crate::{admission::native, support::*};

const TENANT: &str = "system:serviceaccount:shop:ci";

fn restricted(name: &str) -> Value {
    namespace(
        name,
        json!({"pod-security.kubernetes.io/enforce": "restricted"}),
    )
}

fn down_webhook(resource: &str) -> Value {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]});
    let webhook = json!({
        "name": "down.example.com", "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"name": "none", "namespace": "default"}},
    });
    object(
        "ValidatingWebhookConfiguration",
        "down",
        json!({"webhooks": [webhook]}),
    )
}

fn preflight(cluster: &Cluster, flags: &str, objects: &[Value]) -> Output {
    cluster.inforce(&format!("preflight -f - {flags}"), &list(objects))
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_ever_persisted() {
    let cluster = Cluster::bare("");
    let existing = object("ConfigMap", "default/existing", json!({"data": {"a": "1"}}));
    cluster
        .put_all(&[existing.clone(), definition("Widget")])
        .await;
    cluster.crds_served().await;
    let objects = [
        object("ConfigMap", "default/existing", json!({"data": {"b": "2"}})),
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}),
        with_spec(
            "Service",
            "default/web",
            json!({"type": "NodePort", "ports": [{"port": 80}]}),
        ),
        deployment("default/web", plain_pod()),
        named("Namespace", "new"),
        deployment("new/web", plain_pod()),
    ];
    let everything = || {
        let kinds = "configmaps,widgets,services,ipaddresses,deployments,pods,namespaces";
        let mut listed = cluster
            .kubectl(&format!("get {kinds} -A -o json"), "")
            .json()["items"]
            .take();
        // The server makes these for itself, soon after it starts.
        listed
            .as_array_mut()
            .unwrap()
            .retain(|own| own["metadata"]["namespace"] != "kube-system");
        listed
    };
    until(true, async || {
        everything().to_string().contains("10.96.0.1")
    })
    .await;
    let before = everything();
    for method in ["apply", "server-side", "replace"] {
        let report = preflight(&cluster, &format!("--method {method} -o json"), &objects).json();
        assert_eq!(
            column(&report["objects"], "dryRun"),
            ["true", "true", "true", "true", "true", "null"]
        );
        assert_eq!(report["allowed"], true, "{report}");
    }
    assert_eq!(everything(), before);
    assert_eq!(
        cluster
            .requests("dry_run=\"All\" resource=\"pods\" code=\"201\"")
            .await,
        3.0
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_counts_and_without_a_dry_run_is_named() {
    let cluster = Cluster::bare("");
    cluster.put(&down_webhook("pods")).await;
    let pod = with_spec("Pod", "default/probe", plain_pod());
    until(500, async || cluster.admin.dry_create(&pod).await.0).await;

    for (flags, code, words) in [
        ("", 1, "failed calling webhook"),
        ("--no-dry-run", 2, "There was no dry run"),
    ] {
        let said = preflight(&cluster, flags, &[deployment("default/web", plain_pod())]);
        assert!(
            said.code == code && said.out.contains("down.example.com") && said.out.contains(words),
            "{said:#?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_is_judged_in_the_namespace_that_comes_before_it() {
    let cluster = Cluster::bare("");
    let mut misspelt = deployment("new/web", plain_pod());
    misspelt["spec"]["template"]["spec"]["hostAliases"] = json!([{"ip": "no address"}]);
    let cases = [
        (
            named("Namespace", "new"),
            deployment("new/web", plain_pod()),
            0,
            "would go through",
        ),
        (
            restricted("new"),
            deployment("new/web", plain_pod()),
            1,
            "runAsNonRoot != true",
        ),
        (
            restricted("default"),
            deployment("default/web", plain_pod()),
            1,
            "runAsNonRoot != true",
        ),
        (named("Namespace", "new"), misspelt, 1, "hostAliases[0].ip"),
    ];
    for (namespace, object, code, words) in cases {
        let said = preflight(&cluster, "", &[namespace, object]);
        assert!(said.code == code && said.out.contains(words), "{said:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn diff_names_the_clusters_workloads_that_a_label_would_stop() {
    let cluster = Cluster::bare("");
    cluster.put(&deployment("default/web", plain_pod())).await;
    let said = cluster.inforce(
        "diff -f - --fail-on breaks",
        &restricted("default").to_string(),
    );
    assert!(
        said.code == 1 && said.out.contains("stops Deployment web"),
        "{said:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_custom_resource_cannot_come_with_its_definition() {
    let cluster = Cluster::bare("");
    let objects = [
        definition("Widget"),
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}),
    ];
    let said = preflight(&cluster, "", &objects);
    assert!(
        said.out.contains("apply the CRD on its own first"),
        "{said:#?}"
    );
    assert_eq!(
        [
            said.code,
            cluster.kubectl("apply -f -", &list(&objects)).code
        ],
        [1, 1]
    );
}

/// An account that may deploy to a restricted namespace, and read nothing else.
struct Tenant {
    cluster: Cluster,
    kubeconfig: String,
}

impl Tenant {
    async fn new() -> Self {
        let cluster = Cluster::bare("");
        let rules = [
            rule("get,create,patch", "", "configmaps,secrets"),
            rule("get,create", "apps", "deployments"),
        ];
        let binding = binding("shop/ci", "shop/ci", &["ServiceAccount shop/ci"]);
        cluster
            .put_all(&[restricted("shop"), role("shop/ci", &rules), binding])
            .await;
        let names = json!({"validations": [{"expression": "object.metadata.name != 'bad'", "message": "a bad name"}]});
        cluster
            .put_all(&native(
                "names",
                names,
                json!({"validationActions": ["Deny"]}),
            ))
            .await;
        policies_in_force(&cluster).await;
        let kubeconfig = cluster.kubeconfig(&cluster.server, &cluster.token("shop/ci").await);
        Self {
            cluster,
            kubeconfig,
        }
    }

    fn preflight(&self, flags: &str, object: Value) -> Output {
        preflight(
            &self.cluster,
            &format!("--kubeconfig {} {flags}", self.kubeconfig),
            &[object],
        )
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_who_may_list_no_policy_gets_a_definite_answer() {
    let tenant = Tenant::new().await;
    for flags in [String::new(), format!("--as {TENANT}")] {
        let verdict = |name: &str| {
            tenant.preflight(
                &format!("{flags} -o json"),
                named("ConfigMap", &format!("shop/{name}")),
            )
        };
        let [good, bad] = ["good", "bad"].map(verdict);
        assert_eq!(
            (good.code, &good.json()["complete"]),
            (0, &json!(true)),
            "{good:#?}"
        );
        assert_eq!(
            (bad.code, &bad.json()["objects"][0]["admission"]["messages"]),
            (1, &json!(["a bad name"]))
        );
    }

    // It can send no pod, nor read the labels of its namespace.
    let unsent = tenant.preflight("", deployment("shop/web", plain_pod()));
    assert!(
        unsent.code == 2 && unsent.out.contains("would violate PodSecurity"),
        "{unsent:#?}"
    );

    let another = tenant.preflight("--as jane", named("ConfigMap", "shop/good"));
    assert!(
        another.code == 2
            && another
                .out
                .contains("no dry run, since you may not act as jane"),
        "{another:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_is_told_what_its_yes_does_not_cover() {
    let tenant = Tenant::new().await;
    tenant.cluster.put(&named("Namespace", "shop")).await;
    let workload = || deployment("shop/web", plain_pod());
    until(0, async || tenant.preflight("", workload()).code).await;
    let report = tenant.preflight("-o json", workload()).json();
    assert_eq!(
        report["objects"][0]["pods"]["allowed"],
        Value::Null,
        "{report}"
    );
    assert!(
        tenant
            .preflight("", workload())
            .out
            .contains("whether its pods would start is not known")
    );

    let two = ["shop/a", "shop/b"].map(|place| named("ConfigMap", place));
    let said = preflight(
        &tenant.cluster,
        &format!("--kubeconfig {}", tenant.kubeconfig),
        &two,
    );
    assert!(
        said.code == 0 && said.out.contains("together fit a quota"),
        "{said:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_label_that_the_apply_removes_refuses_no_pod() {
    let cluster = Cluster::bare("");
    cluster
        .kubectl("apply -f -", &restricted("shop").to_string())
        .ok();
    let objects = [
        named("Namespace", "shop"),
        deployment("shop/web", plain_pod()),
    ];
    let said = preflight(&cluster, "", &objects);
    assert_eq!(said.code, 0, "{said:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_does_not_repeat_a_secret() {
    let cluster = Cluster::bare("");
    let secret = object(
        "Secret",
        "default/s",
        json!({"stringData": {"a": "hunter2"}}),
    );
    cluster.put(&secret).await;
    let misspelt = object(
        "Secret",
        "default/s",
        json!({"stringData": {"b": "letmein"}, "tipe": "a"}),
    );
    let said = preflight(&cluster, "", &[misspelt]);
    assert!(said.code == 1 && said.out.contains("tipe"), "{said:#?}");
    for secret in ["hunter2", "aHVudGVyMg", "letmein", "bGV0bWVpbg"] {
        assert!(
            !said.out.contains(secret) && !said.err.contains(secret),
            "{said:#?}"
        );
    }
}
