//! Each method asks for exactly the rights that its requests take. Those of kubectl and Helm are
//! made by the programs themselves. Flux, Argo CD and the work agent cannot run here, so theirs are
//! made as their sources make them.

use std::fs;

use serde_json::{Value, json};

use super::checked;
use crate::support::{cluster::Http, *};

/// A deployer, as the account `ci` of a namespace of its own.
struct Deployer<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    kubeconfig: String,
    client: Http,
}

impl Deployer<'_> {
    fn run(&self, program: &str, args: &str, input: &str) -> bool {
        let mut command = self.cluster.command(program, args);
        command.args([
            "--kubeconfig",
            &self.kubeconfig,
            "--namespace",
            self.namespace,
        ]);
        let output = run(&mut command, input);
        // Helm goes on after it has failed to record or to delete something.
        output.code == 0 && !output.err.contains("forbidden")
    }

    fn kubectl(&self, args: &str, objects: &[Value]) -> bool {
        self.run("kubectl", &format!("{args} -f -"), &list(objects))
    }

    async fn may(&self, method: &str, url: &str, body: &Value) -> bool {
        self.client.send(method, url, body).await.0 != 403
    }

    fn objects(&self, kinds: &[&str], version: u8) -> Vec<Value> {
        let objects = kinds
            .iter()
            .map(|kind| manifest(kind, self.namespace, version));
        objects.collect()
    }
}

fn manifest(kind: &str, namespace: &str, version: u8) -> Value {
    let mut body = match kind {
        "Deployment" => {
            let labels = json!({"app": "web"});
            let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
            json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}})
        }
        "Role" => {
            json!({"rules": [{"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles"], "resourceNames": ["web"], "verbs": ["get"]}]})
        }
        _ => json!({}),
    };
    body["metadata"] = json!({"labels": {format!("v{version}"): ""}});
    object(kind, &format!("{namespace}/web"), body)
}

/// Grants what the Executor asks for, and sees the job done. Then takes each right away in turn, and
/// sees both fail. The job is to create the objects, change them and delete them.
async fn proves(
    cluster: &Cluster,
    namespace: &str,
    mut spec: Value,
    kinds: &[&str],
    job: impl AsyncFn(&Deployer<'_>) -> bool,
) -> Vec<String> {
    cluster.put(&named("Namespace", namespace)).await;
    let place = format!("{namespace}/ci");
    let token = cluster.token(&place).await;
    let deployer = Deployer {
        cluster,
        namespace,
        kubeconfig: cluster.kubeconfig(&cluster.server, &token),
        client: cluster.client(&cluster.server, &token),
    };
    spec["serviceAccountName"] = "ci".into();
    spec["prune"] = true.into();
    spec["manifests"] = json!(deployer.objects(kinds, 1));
    let status = checked(cluster, &with_spec("Executor", &place, spec)).await;
    let denials = status["denials"].as_array().unwrap().iter();
    let denials = Vec::from_iter(denials.filter(|denial| denial["verb"] != "escalate"));
    let rules = Vec::from_iter(denials.iter().map(|denial| {
        let [verb, group, resource] = ["verb", "group", "resource"].map(|own| text(&denial[own]));
        let mut rule = rule(&verb, &group, &resource);
        rule["resourceNames"] = json!(Vec::from_iter(denial.get("name")));
        rule
    }));
    let account = format!("ServiceAccount {place}");
    cluster.put(&binding(&place, &place, &[&account])).await;

    let with = async |rules: &[Value], verdict: &str| {
        cluster.put(&role(&place, rules)).await;
        until(verdict, async || cluster.authorized(&place).await).await;
    };
    let does_its_job = async || {
        let is_done = job(&deployer).await;
        for kind in kinds.iter().chain(&["Secret"]) {
            let all = collection_url(&named(kind, &place));
            let all = format!("{all}?fieldSelector=metadata.name!=ci");
            assert_eq!(
                cluster.admin.send("DELETE", &all, &Value::Null).await.0,
                200
            );
        }
        is_done
    };
    with(&rules, "True").await;
    assert!(
        does_its_job().await,
        "{namespace} needs more than {rules:?}"
    );
    let mut rights = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let mut others = rules.clone();
        others.remove(index);
        // A create by name is implied by one with no name.
        let is_implied = others.iter().any(|own| {
            (&own["verbs"], &own["resources"]) == (&rule["verbs"], &rule["resources"])
                && own["resourceNames"] == json!([])
        });
        if !is_implied {
            with(&others, "False").await;
            assert!(!does_its_job().await, "{namespace} does not need {rule}");
            with(&rules, "True").await;
        }
        let named = if rule["resourceNames"] == json!([]) {
            " *"
        } else {
            ""
        };
        rights.push(format!(
            "{} {}{named}",
            text(&rule["verbs"][0]),
            text(&rule["resources"][0])
        ));
    }
    rights
}

const CONFIG_MAP: &[&str] = &["ConfigMap"];

async fn kubectl(cluster: &Cluster) {
    for (method, create, change, rights) in [
        ("apply", "apply", "apply", "create *, delete, get, patch"),
        (
            "server-side",
            "apply --server-side",
            "apply --server-side",
            "create, delete, patch",
        ),
        ("replace", "create", "replace", "create *, delete, update"),
    ] {
        let job = async |own: &Deployer<'_>| {
            own.kubectl(create, &own.objects(CONFIG_MAP, 1))
                && own.kubectl(change, &own.objects(CONFIG_MAP, 2))
                && own.kubectl("delete --wait=false", &own.objects(CONFIG_MAP, 2))
        };
        let proved = proves(cluster, method, json!({"method": method}), CONFIG_MAP, job).await;
        assert_eq!(proved.join(", ").replace(" configmaps", ""), rights);
    }
}

async fn flux(cluster: &Cluster) {
    let job = async |own: &Deployer<'_>| {
        let deployment = &own.objects(&["Deployment"], 1)[0];
        let children = ["Pod", "ReplicaSet"].map(|kind| collection_url(&named(kind, "flux/x")));
        own.may("GET", &url(deployment), &Value::Null).await
            && own.may("APPLY", &url(deployment), deployment).await
            && own.may("GET", &children[0], &Value::Null).await
            && own.may("GET", &children[1], &Value::Null).await
            && own.may("DELETE", &url(deployment), &Value::Null).await
    };
    let spec = json!({"method": "flux", "options": {"wait": "poll"}});
    assert_eq!(
        proves(cluster, "flux", spec, &["Deployment"], job)
            .await
            .len(),
        6
    );
}

async fn argo_cd(cluster: &Cluster) {
    const ROLE: &[&str] = &["Role"];
    for (namespace, options, steps, count) in [
        ("argo", json!({}), [["auth reconcile", "apply"]; 2], 6),
        (
            "argo-server-side",
            json!({"serverSide": true}),
            [["get --ignore-not-found", "apply --server-side"]; 2],
            4,
        ),
        (
            "argo-replace",
            json!({"replace": true}),
            [["get --ignore-not-found", "create"], ["get", "replace"]],
            4,
        ),
    ] {
        let job = async |own: &Deployer<'_>| {
            // Argo CD makes sure of the namespace, which the reconcile would otherwise create.
            let home = url(&named("Namespace", namespace));
            if steps[0][0] == "auth reconcile" && !own.may("GET", &home, &Value::Null).await {
                return false;
            }
            let mut syncs = steps.iter().zip(1..);
            syncs.all(|(steps, version)| {
                steps
                    .iter()
                    .all(|step| own.kubectl(step, &own.objects(ROLE, version)))
            }) && own.kubectl("delete --wait=false", &own.objects(ROLE, 2))
        };
        let spec = json!({"method": "argocd", "options": options});
        assert_eq!(
            proves(cluster, namespace, spec, ROLE, job).await.len(),
            count
        );
    }
}

async fn work_agent(cluster: &Cluster) {
    let job = async |own: &Deployer<'_>| {
        for verb in ["create", "update", "patch", "get", "delete"] {
            let review = json!({
                "user": "system:serviceaccount:ocm:ci",
                "resourceAttributes": {"verb": verb, "group": "rbac.authorization.k8s.io", "resource": "roles", "namespace": "ocm", "name": "web"},
            });
            if cluster.admin.allows(&review).await != Some(true) {
                return false;
            }
        }
        own.client.dry_create(&own.objects(&["Role"], 1)[0]).await.0 == 201
    };
    assert_eq!(
        proves(cluster, "ocm", json!({"method": "ocm"}), &["Role"], job)
            .await
            .len(),
        6
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn kubectl_flux_argo_cd_and_the_work_agent_take_what_is_asked_and_no_more() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    kubectl(&cluster).await;
    flux(&cluster).await;
    argo_cd(&cluster).await;
    work_agent(&cluster).await;
    preflight(&cluster).await;
}

/// A dry run goes through without some of these rights, and does not hide that they are missing.
async fn preflight(cluster: &Cluster) {
    let settings = list(&[manifest("ConfigMap", "server-side", 1)]);
    let missing = |flags: &str| {
        let args =
            format!("preflight -n server-side -f - -o json --executor server-side/ci {flags}");
        let objects = cluster.inforce(&args, &settings).json()["objects"].take();
        let objects = objects.as_array().unwrap().iter();
        let missing = objects.flat_map(|own| texts(&own["access"]["missing"]));
        Vec::from_iter(missing.map(|own| own.split(' ').take(2).collect::<Vec<_>>().join(" ")))
            .join(", ")
    };
    assert_eq!(missing(""), "");
    assert_eq!(missing("--method flux"), "get configmaps");
    assert_eq!(
        missing("--method argocd"),
        "get configmaps, create configmaps"
    );
    assert_eq!(missing("--method ocm"), "get configmaps, update configmaps");
    assert!(missing("--method helm").starts_with("get configmaps, get secrets, list secrets"));

    // Flux, unlike kubectl, begins with what other objects need.
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "new"}});
    let objects = list(&[widget, named("Namespace", "new"), definition("Widget")]);
    let codes = ["flux", "apply"].map(|method| {
        cluster
            .inforce(&format!("preflight -f - --method {method}"), &objects)
            .code
    });
    assert_eq!(codes, [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn helm_takes_what_is_asked_and_no_more() {
    let cluster = Cluster::start().await;
    let _operator = Operator::start(&cluster, "").await;
    let chart = cluster.path("chart");
    fs::create_dir_all(format!("{chart}/templates")).unwrap();
    fs::write(
        format!("{chart}/Chart.yaml"),
        "{apiVersion: v2, name: web, version: 1.0.0}",
    )
    .unwrap();
    for (namespace, options, flags) in [
        ("helm", json!({}), "--server-side=true"),
        (
            "client-side",
            json!({"serverSide": false}),
            "--server-side=false",
        ),
        (
            "replace",
            json!({"replace": true}),
            "--server-side=false --force-replace",
        ),
    ] {
        let job = async |own: &Deployer<'_>| {
            let mut releases = [("install", 1), ("upgrade", 2)].into_iter();
            releases.all(|(verb, version)| {
                let template = own.objects(CONFIG_MAP, version)[0].to_string();
                fs::write(format!("{chart}/templates/web.yaml"), template).unwrap();
                own.run(
                    "helm",
                    &format!("{verb} web {chart} {flags} --disable-openapi-validation"),
                    "",
                )
            }) && own.run("helm", "uninstall web", "")
                && cluster.get(&own.objects(CONFIG_MAP, 2)[0]).await.is_null()
        };
        let spec = json!({"method": "helm", "options": options});
        assert_eq!(
            proves(&cluster, namespace, spec, CONFIG_MAP, job)
                .await
                .len(),
            9
        );
    }
    helm_with_hooks(&cluster, &chart).await;
}

/// Helm retries what it may not watch until it times out, so these rights are only shown to suffice.
async fn helm_with_hooks(cluster: &Cluster, chart: &str) {
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}});
    let objects = [
        named("ConfigMap", "web"),
        object("ServiceAccount", "hook", hook),
    ];
    for (file, object) in ["web", "hook"].iter().zip(&objects) {
        fs::write(format!("{chart}/templates/{file}.yaml"), object.to_string()).unwrap();
    }
    for (name, flag, server_side) in [("watch", "watcher", true), ("legacy", "legacy", false)] {
        let options = json!({"wait": name, "serverSide": server_side, "createNamespace": name});
        let spec = json!({"serviceAccountName": "ci", "method": "helm", "options": options, "manifests": objects});
        let executor = format!("{name}/ci");
        cluster
            .put_all(&[
                named("Namespace", name),
                with_spec("Executor", &executor, spec),
            ])
            .await;
        let fix = cluster
            .inforce(&format!("executors -n {name} --fix"), "")
            .out;
        cluster.kubectl("apply -f -", &fix).ok();
        until("True", async || cluster.authorized(&executor).await).await;
        for verb in ["install --create-namespace", "upgrade"] {
            let user = format!("--kube-as-user system:serviceaccount:{name}:ci -n {name}");
            let args = format!(
                "{verb} web {chart} {user} --wait={flag} --server-side={server_side} --timeout 60s"
            );
            run(&mut cluster.command("helm", &args), "").ok();
        }
    }
}
