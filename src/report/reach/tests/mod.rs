//! What the recorded cases leave out: the words of an answer, and all that is unknown.

mod listing;
mod properties;

use super::*;
use crate::{
    base::Truth,
    manifest::Files,
    policy::mesh::{AUTHORIZATION_POLICIES, authorization::Request},
    reach,
    snapshot::Snapshot,
    testing::*,
};

const INJECTED: &str = "istio-injection: enabled";
const AMBIENT: &str = "istio.io/dataplane-mode: ambient";

/// `web`, and `api` behind a Service.
fn shop(labels: &str, more: &[String]) -> Snapshot {
    let objects = [
        namespace("shop", labels),
        deployment("shop/web", ""),
        deployment("shop/api", ""),
        service("shop/api", "{name: http, port: 80, targetPort: 8080}"),
    ];
    read(&(objects.concat() + &more.concat()))
}

/// With what only the commands read.
fn read(manifests: &str) -> Snapshot {
    let mut snapshot = snapshot("");
    snapshot.load(
        &Files::of_text(manifests).manifests,
        &reach::command_inputs().kinds(),
    );
    snapshot
}

fn endpoint(snapshot: &Snapshot, text: &str) -> Endpoint {
    Endpoint::parse(text, "shop", &snapshot.catalog).unwrap()
}

fn ask(
    snapshot: &Snapshot,
    [source, destination]: [&str; 2],
    request: Request,
) -> anyhow::Result<Answer> {
    let question = Question {
        source: endpoint(snapshot, source),
        destination: endpoint(snapshot, destination),
        port: None,
        protocol: None,
        request,
        is_plaintext: false,
    };
    can_reach(snapshot, &question)
}

fn web_to_api(snapshot: &Snapshot) -> Answer {
    ask(snapshot, ["web", "api"], Request::default()).unwrap()
}

/// `yes`, `no`, or why it is unknown.
fn said(snapshot: &Snapshot) -> String {
    match web_to_api(snapshot).allowed {
        Truth::Yes => "yes".into(),
        Truth::No => "no".into(),
        Truth::Unknown(gap) => gap.to_string(),
    }
}

#[track_caller]
fn assert_unknown(snapshot: &Snapshot, cause: &str) {
    assert!(said(snapshot).contains(cause), "{}", said(snapshot));
}

fn admits(rule: &str) -> String {
    network_policy(
        "shop/api",
        &format!("podSelector: {{matchLabels: {{app: api}}}}, ingress: [{rule}]"),
    )
}

fn allows(rule: &str) -> String {
    istio(
        "AuthorizationPolicy",
        "shop/api",
        &format!("selector: {{matchLabels: {{app: api}}}}, rules: [{rule}]"),
    )
}

fn strict() -> String {
    peer_authentication("shop/all", "STRICT")
}

fn from_account(name: &str) -> String {
    format!("{{from: [{{source: {{principals: [cluster.local/ns/shop/sa/{name}]}}}}]}}")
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
fn a_pass_names_the_policy_and_the_rule() {
    let ingress = web_to_api(&shop("", &[admits("{ports: [{port: 1}]}, {}")]))
        .layers
        .ingress;
    assert_eq!(ingress.policy.unwrap(), "NetworkPolicy/shop/api");
    assert_eq!(ingress.rule.unwrap(), "spec.ingress[1]");
}

#[test]
fn a_refusal_by_a_network_policy_names_the_nearest_miss() {
    let miss = |rules: &str| {
        web_to_api(&shop("", &[admits(rules)]))
            .layers
            .ingress
            .nearest_miss
            .unwrap()
    };
    let from = |app| format!("{{from: [{{podSelector: {{matchLabels: {{app: {app}}}}}}}]}}");
    assert_eq!(
        miss(&format!("{}, {}", from("batch"), from("webs"))),
        "NetworkPolicy shop/api ingress[1] allows pods app=webs, and the caller has app=web"
    );
    assert_eq!(
        miss("{ports: [{port: 80}]}"),
        "NetworkPolicy shop/api ingress[0] allows the caller on 80/TCP, and the connection arrives on 8080/TCP"
    );
}

#[test]
fn a_refusal_by_authorization_names_the_nearest_miss() {
    let rules = format!("{}, {}", from_account("batch"), from_account("webs"));
    let layer = web_to_api(&shop(INJECTED, &[allows(&rules)]))
        .layers
        .authorization;
    assert_eq!(
        layer.nearest_miss.unwrap(),
        "AuthorizationPolicy shop/api rules[1] allows sa/webs, and the caller is sa/web"
    );
}

#[test]
fn a_bare_connection_to_an_http_port_is_unknown_only_if_the_request_matters() {
    let get = |account| {
        from_account(account).replace("{from", "{to: [{operation: {methods: [GET]}}], from")
    };
    assert_unknown(&shop(INJECTED, &[allows(&get("web"))]), "only methods GET");
    assert_eq!(said(&shop(INJECTED, &[allows(&get("batch"))])), "no");
}

#[test]
fn a_waypoint_is_unknown_only_where_a_policy_could_tell() {
    let labels = format!("{AMBIENT}, istio.io/use-waypoint: w");
    let targeted = istio(
        "AuthorizationPolicy",
        "shop/t",
        "targetRefs: [{kind: Service, name: api}]",
    );
    assert_eq!(said(&shop(&labels, &[strict()])), "yes");
    assert_eq!(said(&shop(&labels, &[allows("")])), "no");
    assert_eq!(
        said(&shop(&labels, &[admits("{ports: [{port: 8080}]}")])),
        "no"
    );
    for policy in [
        targeted,
        allows(&from_account("web")),
        admits("{from: [{podSelector: {}}]}"),
    ] {
        assert_unknown(&shop(&labels, &[policy]), "waypoint w");
    }
}

#[test]
fn a_provider_can_refuse_but_cannot_allow() {
    let custom = |rule: &str| {
        istio(
            "AuthorizationPolicy",
            "shop/c",
            &format!("action: CUSTOM, provider: {{name: sso}}, rules: [{rule}]"),
        )
    };
    let defined = || mesh_config("extensionProviders: [{name: sso}]");
    assert_unknown(&shop(INJECTED, &[custom("{}"), defined()]), "provider sso");
    assert_eq!(
        said(&shop(INJECTED, &[custom("{}"), defined(), allows("")])),
        "no"
    );
    assert_eq!(
        said(&shop(INJECTED, &[custom("{}"), mesh_config("")])),
        "no"
    );
    assert_eq!(
        said(&shop(
            INJECTED,
            &[custom("{to: [{operation: {ports: ['1']}}]}"), defined()]
        )),
        "yes"
    );
}

#[test]
fn a_destination_rule_is_unknown_only_where_the_caller_s_tls_matters() {
    let rule = |host: &str, mode: &str| {
        let spec = format!("spec: {{host: '{host}', trafficPolicy: {{tls: {{mode: {mode}}}}}}}");
        object("networking.istio.io/v1", "DestinationRule", "shop/d", &spec)
    };
    for host in [
        "api",
        "api.shop.svc.cluster.local",
        "*.local",
        "*.shop.svc.example.org",
    ] {
        assert_unknown(
            &shop(INJECTED, &[strict(), rule(host, "DISABLE")]),
            "DestinationRule shop/d",
        );
    }
    assert_eq!(said(&shop(INJECTED, &[rule("api", "DISABLE")])), "yes");
    assert_eq!(
        said(&shop(INJECTED, &[strict(), rule("db", "DISABLE")])),
        "yes"
    );
    assert_eq!(
        said(&shop(INJECTED, &[strict(), rule("api", "ISTIO_MUTUAL")])),
        "yes"
    );
    let outside = deployment("shop/api", "sidecar.istio.io/inject: 'false'");
    assert_unknown(
        &shop(INJECTED, &[outside, rule("api", "ISTIO_MUTUAL")]),
        "DestinationRule",
    );
}

#[test]
fn the_host_s_network_is_unknown_only_where_a_policy_isolates() {
    for name in ["shop/web", "shop/api"] {
        let on_host = || deployment_with(name, "", "", "hostNetwork: true");
        assert_eq!(said(&shop("", &[on_host()])), "yes");
        assert_eq!(said(&shop("", &[on_host(), admits("{}")])), "yes");
        assert_unknown(&shop("", &[on_host(), admits("")]), "host's network");
    }
}

#[test]
fn another_engine_s_policy_is_unknown_only_for_the_pods_and_the_direction_that_it_governs() {
    let cilium = |app: &str, list: &str| {
        let spec = format!(
            "spec: {{endpointSelector: {{matchLabels: {{'k8s:app': {app}}}}}, {list}: []}}"
        );
        object("cilium.io/v2", "CiliumNetworkPolicy", "shop/c", &spec)
    };
    let calico = |selector: &str| {
        object(
            "projectcalico.org/v3",
            "GlobalNetworkPolicy",
            "c",
            &format!("spec: {{selector: \"{selector}\"}}"),
        )
    };
    assert_unknown(
        &shop("", &[cilium("api", "ingress"), admits("")]),
        "CiliumNetworkPolicy",
    );
    assert_unknown(
        &shop("", &[calico("app == 'db' || has(app)")]),
        "GlobalNetworkPolicy",
    );
    for policy in [
        cilium("api", "egress"),
        cilium("db", "ingress"),
        calico("app == 'db'"),
    ] {
        assert_eq!(said(&shop("", &[policy])), "yes");
    }
    assert_eq!(
        said(&shop(INJECTED, &[cilium("api", "ingress"), allows("")])),
        "no"
    );
}

#[test]
fn an_ip_block_is_unknown_only_if_a_pod_may_be_in_it() {
    let block = |cidr| admits(&format!("{{from: [{{ipBlock: {{cidr: {cidr}}}}}]}}"));
    assert_unknown(&shop("", &[block("10.0.0.0/8")]), "ipBlock");
    assert_eq!(said(&shop("", &[block("203.0.113.0/24")])), "no");
}

#[test]
fn a_namespace_that_was_not_read_is_unknown_only_where_its_labels_matter() {
    let files = |policy: String| {
        read(
            &[
                deployment("shop/web", ""),
                deployment("shop/api", ""),
                policy,
            ]
            .concat(),
        )
    };
    assert_eq!(
        said(&files(strict())),
        "the destination's Namespace was not read, and its labels decide whether pods are in the mesh"
    );
    assert_unknown(
        &files(admits(
            "{from: [{namespaceSelector: {matchLabels: {env: prod}}}]}",
        )),
        "Namespace shop",
    );
    assert_eq!(said(&files(admits("{from: [{podSelector: {}}]}"))), "yes");
}

#[test]
fn policies_that_were_not_read_leave_only_a_deny_standing() {
    let unread = |policy| {
        with_state(
            &shop(INJECTED, &[policy]),
            AUTHORIZATION_POLICIES.kind(),
            forbidden(),
        )
    };
    assert_unknown(&unread(allows("")), "forbidden");
    assert_unknown(&unread(allows("{}")), "forbidden");
    assert_eq!(
        said(&unread(istio(
            "AuthorizationPolicy",
            "shop/d",
            "action: DENY, rules: [{}]"
        ))),
        "no"
    );
}

#[test]
fn an_invalid_authorization_policy_is_unreadable_but_an_unknown_test_is_only_unknown() {
    let with = |spec| shop(INJECTED, &[istio("AuthorizationPolicy", "shop/a", spec)]);
    assert_unknown(&with("action: deny, rules: [{}]"), "unreadable");
    assert_unknown(&with("selector: {matchExpressions: []}"), "unreadable");
    assert_unknown(
        &with("rules: [{from: [{source: {zones: [a]}}]}]"),
        "zones is not evaluated",
    );
    assert_eq!(
        said(&with("rules: [{from: [{source: {zones: [a]}}]}, {}]")),
        "yes"
    );
}

fn running(name: &str, annotations: &str) -> String {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d4f, controller: true}]";
    object(
        "v1",
        "Pod",
        name,
        "spec: {serviceAccountName: web}, status: {podIP: 10.0.0.1}",
    )
    .replace(
        "metadata: {",
        &format!("metadata: {{labels: {{app: web}}, annotations: {{{annotations}}}, {owner}, "),
    )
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
