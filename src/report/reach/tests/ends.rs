//! Which pods an end stands for, and what selectors see of them.

use super::*;

fn running(name: &str, annotations: &str) -> String {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d4f, controller: true}]";
    object(
        "v1",
        "Pod",
        name,
        "spec: {serviceAccountName: web, containers: [{ports: [{name: http, containerPort: 8080}]}]}, status: {podIP: 10.0.0.1}",
    )
    .replace(
        "metadata: {",
        &format!("metadata: {{labels: {{app: web}}, annotations: {{{annotations}}}, {owner}, "),
    )
}

#[test]
fn an_end_may_be_written_in_any_of_the_usual_ways() {
    let cluster = shop("", &[]);
    let name = |text| {
        ask(&cluster, ["web", text], Request::default())
            .unwrap()
            .destination
    };
    for text in [
        "api",
        "shop/api",
        "svc/api",
        "shop/service/api",
        "api.shop",
        "api.shop.svc.cluster.local",
    ] {
        assert_eq!(name(text), "shop/service/api");
    }
    assert_eq!(name("deploy/api"), "shop/deployment/api");
}

#[test]
fn an_end_that_is_not_there_is_an_error_with_a_guess() {
    let error = ask(&shop("", &[]), ["deploy/wbe", "api"], Request::default())
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "there is no Deployment shop/wbe; did you mean web?"
    );
}

#[test]
fn a_headless_service_translates_no_port_and_is_plaintext_as_a_whole() {
    let headless =
        |ports| service("shop/api", ports).replace("spec: {", "spec: {clusterIP: None, ");
    let on_8080 = admits("{ports: [{port: 8080}]}");
    assert_unknown(
        &shop("", &[headless("{port: 80, targetPort: 8080}"), on_8080]),
        "not the same",
    );
    let old =
        deployment("shop/old", "sidecar.istio.io/inject: 'false'").replace("app: old", "app: api");
    let mixed = shop(INJECTED, &[strict(), headless("{port: 8080}"), old]);
    assert!(
        web_to_api(&mixed).routes[0]
            .layers
            .mtls
            .reason
            .contains("headless")
    );
}

#[test]
fn a_selector_sees_the_labels_that_a_controller_adds() {
    let job = object(
        "batch/v1",
        "CronJob",
        "shop/web",
        "spec: {jobTemplate: {spec: {template: {}}}}",
    );
    let jobs =
        admits("{from: [{podSelector: {matchExpressions: [{key: job-name, operator: Exists}]}}]}");
    let answer = ask(
        &shop("", &[job, jobs]),
        ["cronjob/web", "api"],
        Request::default(),
    );
    assert_eq!(answer.unwrap().allowed, Truth::Yes);
}

#[test]
fn one_pod_of_a_stateful_set_can_be_named_and_selected_by_anything() {
    let set = object(
        "apps/v1",
        "StatefulSet",
        "shop/db",
        "spec: {replicas: 2, template: {}}",
    );
    let spec =
        "spec: {endpointSelector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}";
    let cilium = object("cilium.io/v2", "CiliumNetworkPolicy", "shop/c", spec);
    let known = |more: &[String], name| {
        ask(&shop("", more), [name, "api"], Request::default())
            .unwrap()
            .allowed
            .known()
    };
    assert_eq!(
        known(std::slice::from_ref(&set), "db-1.db.shop.svc"),
        Some(true)
    );
    let both = [set, cilium];
    assert_eq!(
        [known(&both, "pod/db-0"), known(&both, "pod/db-1")],
        [Some(true), None]
    );
}

#[test]
fn an_argo_rollout_among_the_files_is_a_workload() {
    let rollout = deployment("shop/batch", "").replace(
        "apps/v1, kind: Deployment",
        "argoproj.io/v1alpha1, kind: Rollout",
    );
    let answer = ask(
        &shop("", &[rollout]),
        ["rollout/batch", "api"],
        Request::default(),
    );
    assert_eq!(answer.unwrap().source, "shop/rollout/batch");
}

#[test]
fn a_running_pod_with_a_label_that_a_selector_reads_is_judged_on_its_own() {
    let pod = running("shop/web-x", "").replace("app: web", "app: web, quarantine: 'on'");
    let shut = network_policy(
        "shop/q",
        "podSelector: {matchLabels: {quarantine: 'on'}}, policyTypes: [Egress]",
    );
    assert_eq!(said(&shop("", &[pod.clone(), shut])), "no");
    assert_eq!(
        web_to_api(&shop("", &[pod])).routes[0].source,
        "shop/deployment/web"
    );
}

#[test]
fn running_pods_count_where_they_are_unlike_their_template() {
    let old = || running("shop/web-old", "");
    let new = || running("shop/web-new", "sidecar.istio.io/status: '{}'");
    assert_eq!(said(&shop(INJECTED, &[strict(), new()])), "yes");
    assert_eq!(said(&shop(INJECTED, &[strict(), old()])), "no");
    let mixed = shop(INJECTED, &[strict(), old(), new()]);
    assert_unknown(&mixed, "not the same for every pod");
    let of_pod = |name| {
        ask(&mixed, [name, "api"], Request::default())
            .unwrap()
            .allowed
    };
    assert_eq!(
        [of_pod("pod/web-old"), of_pod("pod/web-new")],
        [Truth::No, Truth::Yes]
    );
}

#[test]
fn a_service_with_unlike_backends_has_a_route_for_each_outcome() {
    let canary = deployment("shop/canary", "track: canary").replace("app: canary", "app: api");
    let shut = network_policy("shop/p", "podSelector: {matchLabels: {track: canary}}");
    let answer = web_to_api(&shop("", &[canary, shut]));
    let routes = answer
        .routes
        .iter()
        .map(|own| (&*own.destination, own.allowed.known()));
    assert_eq!(
        Vec::from_iter(routes),
        [
            ("shop/deployment/api", Some(true)),
            ("shop/deployment/canary", Some(false))
        ]
    );
    assert_eq!(answer.allowed.known(), None);
}

#[test]
fn a_bare_y_in_a_selector_is_the_letter() {
    let web = deployment("shop/web", "role: y");
    let policy = |values| {
        admits(&format!(
            "{{from: [{{podSelector: {{matchExpressions: [{{key: role, operator: In, values: {values}}}]}}}}]}}"
        ))
    };
    assert_eq!(said(&shop("", &[web.clone(), policy("[x, y]")])), "yes");
    assert_eq!(said(&shop("", &[web.clone(), policy("[n]")])), "no");
    assert_unknown(&shop("", &[web, policy("[yes]")]), "unreadable");
}
