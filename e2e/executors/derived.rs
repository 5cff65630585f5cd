//! Executors that the operator derives from Flux and Argo CD, under the rights that the chart gives it.

use serde_json::{Value, json};

use crate::support::*;

const WEB: &str = "shop/kustomization-web";
const CI: [&str; 1] = ["ServiceAccount shop/ci"];

/// The account may apply ConfigMaps and claims, but delete nothing. The CRDs come after the operator.
async fn shop() -> (Cluster, Operator) {
    let cluster = Cluster::bare("");
    cluster.install("-k config/default").await;
    let operator = Operator::start(&cluster, "").await;
    cluster.install("-f e2e/crds/gitops").await;
    let applies = rule("get,create,patch", "", "configmaps,persistentvolumeclaims");
    cluster
        .put_all(&[
            named("Namespace", "shop"),
            named("ServiceAccount", "shop/ci"),
            role("shop/ci", &[applies]),
            binding("shop/ci", "shop/ci", &CI),
            web(json!({}), &["shop_settings__ConfigMap"]),
        ])
        .await;
    until_verdict(&cluster, WEB, "True 3 checks passed").await;
    (cluster, operator)
}

fn web(spec: Value, ids: &[&str]) -> Value {
    kustomization("shop/web", spec, ids)
}

async fn verdict(cluster: &Cluster, executor: &str) -> String {
    let status = cluster.status("Executor", executor).await;
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let found = conditions.find(|own| own["type"] == "Authorized");
    found.map_or_else(String::new, |own| {
        format!("{} {}", text(&own["status"]), text(&own["message"]))
    })
}

async fn until_verdict(cluster: &Cluster, executor: &str, start: &str) {
    let seen = async || {
        let verdict = verdict(cluster, executor).await;
        if verdict.starts_with(start) {
            start.into()
        } else {
            verdict
        }
    };
    until(start, seen).await;
}

async fn until_gone(cluster: &Cluster, executor: &str) {
    until(Value::Null, async || {
        cluster.get(&named("Executor", executor)).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_follows_its_source_and_goes_with_it() {
    let (cluster, operator) = shop().await;
    let table = cluster.kubectl("get executors -n shop", "").ok();
    assert!(
        table.contains("SOURCE") && table.contains("Kustomization/shop/web"),
        "{table}"
    );

    // A tenant adds a kind, and --fix supplies it.
    let ids = ["shop_settings__ConfigMap", "shop_web__Service"];
    cluster.put(&web(json!({}), &ids)).await;
    until_verdict(
        &cluster,
        WEB,
        "False may not create services named web in shop, for apply",
    )
    .await;
    let fix = cluster.inforce("executors -n shop --fix", "");
    assert_eq!(fix.code, 1);
    cluster.kubectl("apply -f -", &fix.out).ok();
    until_verdict(&cluster, WEB, "True").await;
    cluster.inforce("executors -A", "").ok();

    // A sync that changes no inventory costs nothing.
    operator.idle(1).await;
    let cost = async || {
        (
            cluster.reviews().await,
            operator.metric("inforce_writes_total Executor").await,
        )
    };
    let before = cost().await;
    let mut synced = web(json!({}), &[ids[1], ids[0]]);
    synced["status"]["lastAppliedRevision"] = "main@sha1:2".into();
    cluster.put(&synced).await;
    cluster
        .put(&kustomization("shop/later", json!({}), &[""; 0]))
        .await;
    until_verdict(&cluster, "shop/kustomization-later", "True").await;
    // Those are the new one and its status.
    until((before.0, before.1 + 2.0), cost).await;

    // With no account it runs as its controller, which is a finding.
    synced["spec"] = json!({});
    cluster.put(&synced).await;
    until_gone(&cluster, WEB).await;
    let rules = async || column(&cluster.effective("shop").await["findings"], "rule");
    until(["sync-as-controller"], rules).await;
    cluster.delete(&named("Kustomization", "shop/later")).await;
    until_gone(&cluster, "shop/kustomization-later").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stored_object_decides_what_an_inventory_does_not_say() {
    let (cluster, _operator) = shop().await;
    let claim = |annotations: Value| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
        object("PersistentVolumeClaim", "shop/data", body)
    };
    cluster
        .put(&claim(
            json!({"kustomize.toolkit.fluxcd.io/prune": "Disabled"}),
        ))
        .await;
    cluster
        .put(&web(
            json!({"prune": true}),
            &["shop_data__PersistentVolumeClaim"],
        ))
        .await;
    until(json!(true), async || {
        cluster.get(&named("Executor", WEB)).await["spec"]["prune"].clone()
    })
    .await;
    cluster.inforce("executors -n shop", "").ok();
    until_verdict(&cluster, WEB, "True").await;
    cluster.put(&claim(json!({}))).await;
    until_verdict(
        &cluster,
        WEB,
        "False may not delete persistentvolumeclaims named data in shop, for prune",
    )
    .await;

    // A binding's role can change only by its being made anew.
    let writes = rule(
        "get,create,patch",
        "rbac.authorization.k8s.io",
        "clusterrolebindings",
    );
    cluster
        .put_all(&[
            role("binder", &[writes]),
            binding("binder", "binder", &CI),
            binding("app", "binder", &["User jane"]),
            web(
                json!({}),
                &["_app_rbac.authorization.k8s.io_ClusterRoleBinding"],
            ),
        ])
        .await;
    until_verdict(&cluster, WEB, "True").await;
    cluster.delete(&named("ClusterRoleBinding", "app")).await;
    until_verdict(&cluster, WEB, "Unknown").await;
    cluster
        .put(&binding("app", "cluster-admin", &["User jane"]))
        .await;
    until_verdict(&cluster, WEB, "False may not bind").await;
    assert_eq!(cluster.inforce("executors -n shop --fix", "").out, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_that_cannot_be_updated_stays_and_says_so() {
    let (cluster, operator) = shop().await;
    let uid = async || cluster.get(&named("Executor", WEB)).await["metadata"]["uid"].clone();
    let first = uid().await;
    let installed = cluster.get(&named("ClusterRole", "inforce")).await["rules"].clone();
    let without = |verb: &str, resource: &str| {
        let mut rules = installed.as_array().unwrap().clone();
        for rule in rules
            .iter_mut()
            .filter(|rule| rule["resources"] == json!([resource]))
        {
            rule["verbs"]
                .as_array_mut()
                .unwrap()
                .retain(|own| own != verb);
        }
        role("inforce", &rules)
    };
    cluster.put(&without("update", "executors")).await;
    let may_update = json!({"user": "system:serviceaccount:inforce-system:inforce", "resourceAttributes": {"verb": "update", "group": "inforce.dev", "resource": "executors"}});
    until(Some(false), async || {
        cluster.admin.allows(&may_update).await
    })
    .await;
    cluster
        .put(&web(json!({"prune": true}), &["shop_settings__ConfigMap"]))
        .await;
    until_verdict(&cluster, WEB, "Unknown it could not be brought up to date").await;
    assert_eq!(operator.metric("inforce_underived_sources").await, 1.0);

    // Nor is a source that cannot be listed taken to be gone.
    drop(operator);
    cluster.put(&without("list", "kustomizations")).await;
    until(Some(true), async || cluster.admin.allows(&may_update).await).await;
    let operator = Operator::start(&cluster, "").await;
    until_verdict(
        &cluster,
        WEB,
        "Unknown missing the right to list and watch kustomizations",
    )
    .await;
    cluster.put(&without("", "")).await;
    until_verdict(&cluster, WEB, "False may not delete configmaps").await;
    assert_eq!(uid().await, first);

    drop(operator);
    let _operator = Operator::start(&cluster, "--no-gitops-executors").await;
    until_gone(&cluster, WEB).await;
}

/// An Argo CD in `home` whose one Application syncs to `shop`, as `ci`.
fn argo_cd(home: &str, resource: Value) -> [Value; 4] {
    let choice = json!({"server": "*", "namespace": "*", "defaultServiceAccount": "shop:ci"});
    let spec =
        json!({"project": "all", "destination": {"name": "in-cluster", "namespace": "shop"}});
    let status = json!({"controllerNamespace": home, "resources": [resource]});
    let data = json!({"application.sync.impersonation.enabled": "true"});
    [
        named("Namespace", home),
        object(
            "ConfigMap",
            &format!("{home}/argocd-cm"),
            json!({"data": data}),
        ),
        with_spec(
            "AppProject",
            &format!("{home}/all"),
            json!({"destinationServiceAccounts": [choice]}),
        ),
        object(
            "Application",
            &format!("{home}/web"),
            json!({"spec": spec, "status": status}),
        ),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_source_tells_its_author_nothing_of_another_namespace() {
    let (cluster, operator) = shop().await;
    let foreign = json!({"group": "rbac.authorization.k8s.io", "version": "v1", "kind": "Role", "namespace": "vault", "name": "keeper"});
    cluster.put(&named("Namespace", "vault")).await;
    cluster
        .put(&role(
            "vault/keeper",
            &[rule("get", "example.com", "crownjewels")],
        ))
        .await;
    cluster.put_all(&argo_cd("argocd", foreign.clone())).await;
    cluster.put_all(&argo_cd("feigned", foreign)).await;

    // Anybody who may write an Application can write its status, and list any Role in it.
    until_verdict(&cluster, "shop/application-argocd.web", "False").await;
    until(1.0, async || {
        operator.metric("inforce_underived_sources").await
    })
    .await;
    let all = cluster
        .kubectl("get executors,effectivepolicies,events -A -o yaml", "")
        .ok();
    assert!(all.contains("escalation by Role vault/keeper"), "{all}");
    assert!(
        !all.contains("crownjewels") && !all.contains("feigned/web"),
        "{all}"
    );

    // A real one may impersonate.
    cluster
        .put_all(&[
            role(
                "shop/impersonator",
                &[rule("impersonate", "", "serviceaccounts")],
            ),
            binding(
                "shop/argo",
                "shop/impersonator",
                &["ServiceAccount feigned/controller"],
            ),
        ])
        .await;
    until_verdict(&cluster, "shop/application-feigned.web", "False").await;
    assert_eq!(
        cluster.kubectl("get executors -n feigned -o name", "").ok(),
        ""
    );
}
