//! Each mistake, beside its correct form.

use crate::{snapshot::Snapshot, testing::*};

const INJECTED: &str = "istio-injection: enabled";
const AMBIENT: &str = "istio.io/dataplane-mode: ambient";
const API: &str = "podSelector: {matchLabels: {app: api}}";

/// `web` and `api` in `shop`, and `cron` in `legacy`, which is outside the mesh.
fn world(labels: &str, more: &str) -> Snapshot {
    let objects = [
        namespace("shop", labels),
        namespace("legacy", ""),
        deployment("shop/web", ""),
        deployment("shop/api", ""),
        deployment("legacy/cron", ""),
        service("shop/api", "{name: http, port: 80, targetPort: 8080}"),
    ];
    snapshot(&(objects.concat() + more))
}

fn rules(cluster: &Snapshot) -> Vec<String> {
    let findings = status_of(cluster, "shop").findings.into_iter();
    findings
        .map(|own| format!("{} {}", own.severity, own.rule))
        .collect()
}

#[track_caller]
fn assert_told_apart(labels: &str, [wrong, right]: [String; 2], expected: &str) {
    assert_eq!(rules(&world(labels, &wrong)), [expected], "{wrong}");
    assert_eq!(rules(&world(labels, &right)), [""; 0], "{right}");
}

fn network(specs: [&str; 2]) -> [String; 2] {
    specs.map(|spec| network_policy("shop/p", spec))
}

fn ingress(rules: [&str; 2]) -> [String; 2] {
    rules.map(|rule| network_policy("shop/p", &format!("{API}, ingress: [{rule}]")))
}

fn egress(rules: [&str; 2]) -> [String; 2] {
    rules.map(|rule| {
        network_policy(
            "shop/p",
            &format!("policyTypes: [Egress], egress: [{rule}]"),
        )
    })
}

fn authorization(action: &str, rules: [&str; 2]) -> [String; 2] {
    let spec = |rule| {
        format!("action: {action}, selector: {{matchLabels: {{app: api}}}}, rules: [{rule}]")
    };
    rules.map(|rule| istio("AuthorizationPolicy", "shop/p", &spec(rule)))
}

fn principals(values: [&str; 2]) -> [String; 2] {
    let rules = values.map(|value| format!("{{from: [{{source: {{principals: ['{value}']}}}}]}}"));
    authorization("ALLOW", [&rules[0], &rules[1]])
}

fn operations(action: &str, fields: [&str; 2]) -> [String; 2] {
    let rules = fields.map(|own| format!("{{to: [{{operation: {{{own}}}}}]}}"));
    authorization(action, [&rules[0], &rules[1]])
}

const DNS: &str = "{ports: [{port: 53, protocol: UDP}]}";
const WEB: &str = "cluster.local/ns/shop/sa/web";

#[test]
fn a_selector_that_matches_no_workload() {
    let expected = "warning selector-matches-no-workload";
    assert_told_apart(
        "",
        network(["podSelector: {matchLabels: {app: apl}}", API]),
        expected,
    );
    let peer = |app| format!("{{from: [{{podSelector: {{matchLabels: {{app: {app}}}}}}}]}}");
    assert_told_apart("", ingress([&peer("cron"), &peer("web")]), expected);
    for kind in [
        "AuthorizationPolicy",
        "PeerAuthentication",
        "RequestAuthentication",
    ] {
        let policy = |app| {
            istio(
                kind,
                "shop/p",
                &format!("selector: {{matchLabels: {{app: {app}}}}}"),
            )
        };
        assert_told_apart(INJECTED, ["apl", "api"].map(policy), expected);
    }
}

#[test]
fn files_with_no_workloads_are_not_taken_to_have_none() {
    let files = snapshot(&network_policy("shop/p", API));
    assert_eq!(rules(&files), [""; 0]);
    assert_eq!(
        rules(&live(&files)),
        ["warning selector-matches-no-workload"]
    );
}

#[test]
fn a_root_policy_that_selects_nothing_here_is_neither_listed_nor_flagged() {
    let root = |app| {
        let spec = format!("selector: {{matchLabels: {{app: {app}}}}}");
        world(
            INJECTED,
            &istio("AuthorizationPolicy", "istio-system/p", &spec),
        )
    };
    let listed = |app| status_of(&root(app), "shop").attached_count;
    assert_eq!([listed("gateway"), listed("api")], [0, 1]);
    assert_eq!(
        findings_of(&live(&root("gateway")), "istio-system"),
        [""; 0]
    );
}

#[test]
fn a_name_label_that_nobody_set() {
    let peer =
        |key| format!("{{from: [{{namespaceSelector: {{matchLabels: {{{key}: legacy}}}}}}]}}");
    let policies = ingress([&peer("name"), &peer("kubernetes.io/metadata.name")]);
    assert_told_apart("", policies, "warning selector-selects-nothing");
}

#[test]
fn a_service_s_port_in_place_of_the_target_port() {
    let expected = "warning service-port";
    assert_told_apart(
        "",
        ingress([
            "{ports: [{port: 80}]}",
            "{ports: [{port: 80}, {port: 8080}]}",
        ]),
        expected,
    );
    let to_api = |port| format!("{DNS}, {{to: [{{{API}}}], ports: [{{port: {port}}}]}}");
    assert_told_apart("", egress([&to_api(80), &to_api(8080)]), expected);
    assert_told_apart(
        INJECTED,
        operations("ALLOW", ["ports: ['80']", "ports: ['8080']"]),
        expected,
    );
}

#[test]
fn a_port_name_that_no_pod_declares() {
    let policies = ingress(["{ports: [{port: https}]}", "{ports: [{port: http}]}"]);
    assert_told_apart("", policies, "warning port-name-undeclared");
}

#[test]
fn a_port_name_that_one_pod_has_only_on_its_service() {
    let policies = ["api", "web"].map(|name| {
        let renamed = deployment(&format!("shop/{name}"), "").replace("name: http", "name: main");
        network_policy("shop/p", "ingress: [{ports: [{port: http}]}]") + &renamed
    });
    assert_told_apart("", policies, "warning port-name-undeclared");
}

#[test]
fn egress_without_dns_over_udp() {
    let expected = "warning egress-without-dns";
    assert_told_apart("", egress(["{ports: [{port: 53}]}", DNS]), expected);
    assert_told_apart(
        "",
        egress([
            "{to: [{podSelector: {}}]}",
            "{to: [{namespaceSelector: {}}]}",
        ]),
        expected,
    );
    assert_told_apart("", egress(["", DNS]), "info egress-without-dns");
}

#[test]
fn policy_types_that_do_not_fit_the_rules() {
    let with = |types| format!("{types} egress: [{DNS}]");
    let right = with("policyTypes: [Ingress, Egress],");
    assert_told_apart(
        "",
        network([&with(""), &right]),
        "warning egress-shuts-ingress",
    );
    assert_told_apart(
        "",
        network([&with("policyTypes: [Ingress],"), &right]),
        "warning rules-ignored",
    );
}

#[test]
fn an_ambient_pod_s_tunnel() {
    let right = "{from: [{podSelector: {}}], ports: [{port: 8080}, {port: 15008}]}";
    assert_told_apart(
        AMBIENT,
        ingress(["{ports: [{port: 8080}]}", right]),
        "warning tunnel-blocked",
    );
    let to_api = |port| format!("{DNS}, {{to: [{{{API}}}], ports: [{{port: {port}}}]}}");
    assert_told_apart(
        AMBIENT,
        egress([&to_api(8080), &to_api(15008)]),
        "warning tunnel-blocked",
    );
    let open = format!("{right}, {{ports: [{{port: 15008}}]}}");
    assert_told_apart(AMBIENT, ingress([&open, right]), "info tunnel-open");
}

#[test]
fn a_principal_that_can_match_nobody() {
    for (wrong, rule) in [
        (
            "spiffe://cluster.local/ns/shop/sa/web",
            "principal-malformed",
        ),
        ("shop/web", "principal-malformed"),
        ("cluster.local/ns/*/sa/web", "literal-star"),
        ("cluster.local/ns/shop/sa/webb", "caller-matches-nothing"),
        ("cluster.local/ns/legacy/sa/cron", "caller-outside-mesh"),
    ] {
        assert_told_apart(
            INJECTED,
            principals([wrong, WEB]),
            &format!("warning {rule}"),
        );
    }
}

#[test]
fn a_short_pattern_under_another_trust_domain() {
    let policies = principals(["cluster.local/ns/shop/*", "cluster.local/ns/shop/sa/*"]);
    let policies = policies.map(|own| own + &mesh_config("trustDomain: example.org"));
    assert_told_apart(INJECTED, policies, "warning principal-malformed");
}

#[test]
fn a_star_inside_a_path() {
    let policies = operations("ALLOW", ["paths: ['/a/*/b']", "paths: ['/a/{*}/b']"]);
    assert_told_apart(INJECTED, policies, "warning literal-star");
}

#[test]
fn a_denied_host_without_its_port() {
    let policies = operations(
        "DENY",
        ["hosts: [a.example]", "hosts: [a.example, 'a.example:*']"],
    );
    assert_told_apart(INJECTED, policies, "warning host-without-port");
}

#[test]
fn a_deny_with_http_fields_where_a_tcp_port_exists() {
    let tcp = service("shop/api", "{name: tcp, port: 7000}");
    let policies = operations(
        "DENY",
        ["paths: [/admin]", "paths: [/admin], ports: ['8080']"],
    );
    assert_eq!(rules(&world(INJECTED, &policies[0])), [""; 0]);
    assert_told_apart(
        INJECTED,
        policies.map(|own| own + &tcp),
        "warning deny-shuts-tcp",
    );
}

#[test]
fn http_fields_on_ztunnel() {
    let policies = operations("ALLOW", ["methods: [GET]", "ports: ['8080']"]);
    assert_told_apart(AMBIENT, policies, "warning http-on-ztunnel");
}

#[test]
fn a_pod_policy_that_omits_the_waypoint() {
    let waypoint = deployment(
        "shop/waypoint",
        "gateway.networking.k8s.io/gateway-name: waypoint",
    );
    let policies =
        principals([WEB, "cluster.local/ns/shop/sa/waypoint"]).map(|own| own + &waypoint);
    let labels = format!("{AMBIENT}, istio.io/use-waypoint: waypoint");
    assert_told_apart(&labels, policies, "warning waypoint-omitted");
    let without_workload = principals([WEB, "cluster.local/ns/shop/sa/waypoint"]);
    assert_told_apart(&labels, without_workload, "warning waypoint-omitted");
}

#[test]
fn a_token_that_nothing_demands() {
    let spec = "selector: {matchLabels: {app: api}}, jwtRules: [{issuer: id}]";
    let policies = authorization(
        "ALLOW",
        ["{}", "{from: [{source: {requestPrincipals: ['*']}}]}"],
    );
    let policies = policies.map(|own| own + &istio("RequestAuthentication", "shop/r", spec));
    assert_told_apart(INJECTED, policies, "info token-not-demanded");
}

#[test]
fn a_token_that_nothing_reads() {
    let [policy, _] = authorization(
        "ALLOW",
        ["{from: [{source: {requestPrincipals: ['*']}}]}", ""],
    );
    let reader = istio(
        "RequestAuthentication",
        "shop/r",
        "selector: {matchLabels: {app: api}}, jwtRules: [{issuer: id}]",
    );
    assert_told_apart(
        INJECTED,
        [policy.clone(), policy + &reader],
        "warning token-never-read",
    );
}

#[test]
fn a_workload_that_a_policy_cannot_protect() {
    let strict = |namespace| peer_authentication(&format!("{namespace}/all"), "STRICT");
    let opted_out = deployment("shop/api", "sidecar.istio.io/inject: 'false'");
    let policies = [strict("istio-system") + &opted_out, strict("istio-system")];
    assert_told_apart(INJECTED, policies, "warning outside-mesh");
    assert_eq!(
        rules(&world("", &strict("shop"))),
        ["warning outside-mesh"; 2]
    );
    assert_eq!(
        rules(&world("", &strict("istio-system"))),
        ["info outside-mesh"; 2]
    );
}

#[test]
fn a_workload_policy_that_lowers_the_mode() {
    let policy = |mode| {
        let spec = format!("selector: {{matchLabels: {{app: api}}}}, mtls: {{mode: {mode}}}");
        istio("PeerAuthentication", "shop/api", &spec) + &peer_authentication("shop/all", "STRICT")
    };
    assert_told_apart(
        INJECTED,
        ["DISABLE", "STRICT"].map(policy),
        "warning mtls-lowered",
    );
}
