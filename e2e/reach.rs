//! Workloads and connections on a cluster. What each policy means is left to the unit tests and the
//! conformance cases.

use serde_json::{Value, json};

use crate::support::{operator::converged, *};

const WORLD: &str = "docs/refused.yaml";
const CART_PAYS: &str = "can-reach -n orders cart payments --method POST --path /charge";

async fn orders() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.kubectl(&format!("apply -f {WORLD}"), "").ok();
    cluster
}

fn offline(args: &str, input: &str) -> Output {
    run(&mut command(INFORCE, args), input)
}

#[test]
fn a_name_stays_text_in_a_diagram() {
    let name = "a\"]; x --> y <b>`c`\\\n";
    let pods = list(&[named("Pod", "shop/web"), object("Pod", "shop/x", json!({}))])
        .replace("\"x\"", &json!(name).to_string());
    let drawn = |format| offline(&format!("who-can-reach -A --from - -o {format}"), &pods).ok();
    insta::assert_snapshot!("diagrams", drawn("mermaid") + &drawn("dot"));
}

#[test]
fn files_with_no_sign_of_istio_claim_no_mode() {
    let explained = |objects: &[Value]| offline("explain -n shop --from -", &list(objects)).ok();
    let plain = namespace("shop", json!({}));
    assert!(explained(&[plain]).starts_with("mTLS in shop: none; the files show no sign of Istio"));
    let injected = namespace("shop", json!({"istio-injection": "enabled"}));
    assert!(explained(&[injected]).starts_with("mTLS in shop: PERMISSIVE"));
}

#[test]
fn a_command_reads_the_mesh_configuration_of_the_namespace_s_revision() {
    let files = list(&[
        namespace("shop", json!({"istio.io/rev": "v2"})),
        object(
            "ConfigMap",
            "istio-system/istio-v2",
            json!({"data": {"mesh": "rootNamespace: mesh"}}),
        ),
        with_spec("AuthorizationPolicy", "mesh/nothing", json!({})),
        named("Pod", "shop/web"),
    ]);
    assert_eq!(
        offline("can-reach 192.0.2.1 shop/web --port 80 --from -", &files).code,
        1
    );
    assert_eq!(offline("who-can-reach shop/web --from -", &files).code, 1);
    assert!(
        offline("explain -n shop --from -", &files)
            .ok()
            .contains("Authorization: denies all")
    );
}

#[test]
fn lint_checks_a_network_policy() {
    let lint = |rule| {
        let policy = with_spec(
            "NetworkPolicy",
            "shop/p",
            json!({"podSelector": {}, "ingress": [rule]}),
        );
        offline("lint -f -", &policy.to_string()).code
    };
    assert_eq!(
        [
            json!({"from": []}),
            json!({"form": []}),
            json!({"from": [{}]})
        ]
        .map(lint),
        [0, 1, 1]
    );
}

#[test]
fn explain_takes_a_service_and_its_port() {
    let args = format!("explain -n orders svc/payments --port 80 --from {WORLD} -o json");
    let explained = offline(&args, "").json();
    assert_eq!(explained["workloads"][0]["name"], "deployment/payments");
    assert_eq!(explained["chain"][3]["level"], "port 8080");
    assert_eq!(
        column(&explained["ingress"]["policies"], "name"),
        ["default-deny", "payments"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_commands_read_a_cluster_with_the_rights_of_their_user() {
    let cluster = orders().await;
    for args in [
        CART_PAYS,
        "who-can-reach -n orders",
        "diff -f docs/refused-fix.yaml",
    ] {
        let [live, files] = [
            cluster.inforce(args, ""),
            offline(&format!("{args} --from {WORLD}"), ""),
        ];
        let without_notes = live
            .out
            .split("\nConfigMap istio-system/istio was not found")
            .next();
        assert_eq!(
            (live.code, without_notes),
            (files.code, Some(&*files.out)),
            "{live:#?}"
        );
    }

    // A tenant may not read the root namespace, where a policy could allow the cart.
    let everything = role("orders/all", &[rule("get,list", "*", "*")]);
    cluster
        .put_all(&[
            everything,
            binding("orders/all", "orders/all", &["ServiceAccount dev"]),
        ])
        .await;
    let kubeconfig = cluster.kubeconfig(&cluster.server, &cluster.token("orders/dev").await);
    let as_tenant = |args: &str| cluster.inforce(&format!("{args} --kubeconfig {kubeconfig}"), "");
    let unknown = as_tenant(CART_PAYS);
    assert!(
        unknown.code == 2 && unknown.out.contains("missing the right to list"),
        "{unknown:#?}"
    );
    assert_eq!(as_tenant("can-reach -n orders payments ledger").code, 1);

    // A pod that was started before the namespace was labelled has no sidecar.
    let web = cluster.get(&named("Deployment", "orders/web")).await;
    let mut pod = cluster
        .roll_out(&with_spec("Deployment", "orders/web", web["spec"].clone()))
        .await;
    let get = "can-reach -n orders web payments --method GET --path /";
    assert_eq!(cluster.inforce(get, "").code, 0);
    pod["status"] =
        json!({"phase": "Running", "podIP": "10.0.0.7", "podIPs": [{"ip": "10.0.0.7"}]});
    assert_eq!(
        cluster
            .admin
            .send("APPLY", &format!("{}/status", url(&pod)), &pod)
            .await
            .0,
        200
    );
    let stale = cluster.inforce(get, "");
    assert!(
        stale.code == 1 && stale.out.contains("started without a sidecar"),
        "{stale:#?}"
    );
    let explained = cluster.inforce("explain -n orders", "").ok();
    assert!(
        explained.contains("covers 4 of 5 workloads, but not 1 running pod"),
        "{explained}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_network_policy_is_readable_just_if_the_server_takes_it() {
    let cluster = Cluster::bare("");
    let rules = [
        json!(null),
        json!({"from": [], "ports": [{}]}),
        json!({"from": [{}]}),
        json!({"from": [{"podSelector": {}, "namespaceSelector": null}]}),
        json!({"from": [{"podSelector": {}, "ipBlock": {"cidr": "10.0.0.0/8"}}]}),
        json!({"from": [{"ipBlock": {"cidr": "10.0.0.1"}}]}),
        json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/8"]}}]}),
        json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["11.0.0.0/16"]}}]}),
        json!({"from": [{"ipBlock": {"cidr": "::/0", "except": ["2001:db8::/32"]}}]}),
        json!({"from": [{"podSelector": {"app": "web"}}]}),
        json!({"to": [{"podSelector": {}}]}),
        json!({"ports": [{"port": "80"}]}),
        json!({"ports": [{"port": 0}]}),
        json!({"ports": [{"port": 80, "protocol": "tcp"}]}),
        json!({"ports": [{"port": 80, "endPort": 80}]}),
        json!({"ports": [{"port": 80, "endPort": 79}]}),
        json!({"ports": [{"port": "http", "endPort": 90}]}),
        json!({"ports": [{"endPort": 90}]}),
    ];
    for rule in rules {
        let policy = with_spec(
            "NetworkPolicy",
            "default/p",
            json!({"podSelector": {}, "ingress": [rule]}),
        );
        let url = format!(
            "{}?dryRun=All&fieldValidation=Strict",
            collection_url(&policy)
        );
        let (code, reply) = cluster.admin.send("POST", &url, &policy).await;
        let explained = offline("explain --from - -o json", &policy.to_string());
        assert_eq!(
            explained.code == 0,
            code == 201,
            "{rule}: {reply} {}",
            explained.err
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_way_of_losing_mtls_gives_a_finding_an_event_and_a_count() {
    let cluster = orders().await;
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    let table = cluster.kubectl("get effectivepolicies -n orders", "").ok();
    let row = Vec::from_iter(
        table
            .lines()
            .nth(1)
            .unwrap()
            .split("   ")
            .map(str::trim)
            .filter(|own| !own.is_empty()),
    );
    assert_eq!(
        row[1..6],
        [
            "denied by default",
            "open",
            "STRICT",
            "4/5 workloads",
            "has rules"
        ],
        "{table}"
    );

    let disabled =
        json!({"selector": {"matchLabels": {"app": "web"}}, "mtls": {"mode": "DISABLE"}});
    let opt_out = r#"patch deployment cart -n orders -p {"spec":{"template":{"metadata":{"labels":{"sidecar.istio.io/inject":"false"}}}}}"#;
    let losses = [
        ("apply -f -", "mtls-lowered PeerAuthentication/orders/web"),
        (opt_out, "outside-mesh Deployment/orders/cart"),
        (
            "label namespace orders istio-injection-",
            "outside-mesh StatefulSet/orders/ledger",
        ),
    ];
    for (count, (change, finding)) in (1..).zip(losses) {
        cluster
            .kubectl(
                change,
                &with_spec("PeerAuthentication", "orders/web", disabled.clone()).to_string(),
            )
            .ok();
        until(vec!["MtlsWeakened"; count], async || {
            cluster.events("orders", "EffectivePolicy").await
        })
        .await;
        assert_eq!(
            operator.metric("inforce_mtls_weakened_total").await,
            count as f64
        );
        let status = cluster.effective("orders").await;
        let mut findings = status["findings"].as_array().unwrap().iter();
        assert!(
            findings
                .any(|own| format!("{} {}", text(&own["rule"]), text(&own["object"])) == finding),
            "{status}"
        );
    }

    // Another engine arrives while the operator runs.
    let mut definition = definition("CiliumNetworkPolicy");
    definition["metadata"]["name"] = json!("ciliumnetworkpolicies.cilium.io");
    definition["spec"]["group"] = json!("cilium.io");
    definition["spec"]["names"]["plural"] = json!("ciliumnetworkpolicies");
    cluster.put(&definition).await;
    cluster.crds_served().await;
    let policy = "apiVersion: cilium.io/v1\nkind: CiliumNetworkPolicy\nmetadata: {name: c, namespace: orders}";
    cluster.kubectl("apply -f -", policy).ok();
    until("Unknown", async || {
        cluster.effective("orders").await["summary"]["egress"].clone()
    })
    .await;
    converged(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_webhook_guards_network_and_authorization_policies() {
    let cluster = orders().await;
    let assertions = json!([
        {"name": "network", "expression": "effective.ingress.isolation == 'DeniedByDefault'"},
        {"name": "mesh", "expression": "effective.authorization.deniesByDefault"},
    ]);
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "orders"}});
    let rail = json!({"action": "Deny", "namespaceSelector": selector, "assertions": assertions});
    let nothing = with_spec("AuthorizationPolicy", "orders/nothing", json!({}));
    cluster
        .put_all(&[nothing, with_spec("Guardrail", "rail", rail)])
        .await;
    let operator = Operator::start(&cluster, "").await;
    cluster.register_webhook(&operator).await;

    let apply = |kind, spec| {
        cluster.kubectl(
            "apply -f -",
            &with_spec(kind, "orders/new", spec).to_string(),
        )
    };
    let dry_run = "annotate authorizationpolicy nothing -n orders istio.io/dry-run=true";
    for (output, assertion) in [
        (
            apply("NetworkPolicy", json!({"podSelector": {}, "ingress": [{}]})),
            "network",
        ),
        (apply("AuthorizationPolicy", json!({"rules": [{}]})), "mesh"),
        (cluster.kubectl(dry_run, ""), "mesh"),
    ] {
        let refusal = format!("assertion {assertion} would fail in orders");
        assert!(
            output.code == 1 && output.err.contains(&refusal),
            "{output:#?}"
        );
    }
    let idle = apply(
        "NetworkPolicy",
        json!({"podSelector": {"matchLabels": {"app": "wbe"}}}),
    );
    assert!(
        idle.code == 0 && idle.err.contains("selector-matches-no-workload"),
        "{idle:#?}"
    );
}
