//! What is not evaluated gives an unknown only where it could overturn the answer.

use super::*;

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
        assert_unknown(&shop(&labels, &[policy]), "waypoint, w,");
    }
}

#[test]
fn a_waypoint_s_policies_count_wherever_it_is_and_whatever_is_behind_it() {
    let labels = format!("{AMBIENT}, istio.io/use-waypoint: w");
    let aimed_at = |name| {
        istio(
            "AuthorizationPolicy",
            "shop/t",
            &format!("targetRefs: [{{kind: Service, name: {name}}}]"),
        )
    };
    let outside = deployment("shop/api", "istio.io/dataplane-mode: none");
    assert_unknown(&shop(&labels, &[outside, aimed_at("api")]), "waypoint");
    assert_eq!(said(&shop(&labels, &[aimed_at("other")])), "yes");
    let elsewhere = service("shop/api", "{port: 80}").replace(
        "metadata: {",
        "metadata: {labels: {istio.io/use-waypoint-namespace: gateways}, ",
    );
    assert_unknown(&shop(&labels, &[elsewhere]), "waypoint");
}

#[test]
fn a_destination_rule_for_another_port_or_client_does_not_count() {
    let rule = |port, app| {
        let ports = format!("[{{port: {{number: {port}}}, tls: {{mode: DISABLE}}}}]");
        let spec = format!(
            "spec: {{host: api, workloadSelector: {{matchLabels: {{app: {app}}}}}, trafficPolicy: {{portLevelSettings: {ports}}}}}"
        );
        shop(
            INJECTED,
            &[
                strict(),
                object("networking.istio.io/v1", "DestinationRule", "shop/d", &spec),
            ],
        )
    };
    assert_unknown(&rule(80, "web"), "DestinationRule");
    assert_eq!(
        [said(&rule(81, "web")), said(&rule(80, "batch"))],
        ["yes", "yes"]
    );
}

#[test]
fn a_caller_may_send_plaintext_to_an_address_that_skips_its_sidecar() {
    let with = |annotation: &str| {
        let web = deployment_with(
            "shop/web",
            "",
            &format!("traffic.sidecar.istio.io/{annotation}"),
            "",
        );
        let api =
            service("shop/api", "{port: 80}").replace("spec: {", "spec: {clusterIP: 10.96.0.9, ");
        shop(INJECTED, &[strict(), web, api])
    };
    for annotation in [
        "excludeOutboundIPRanges: 10.96.0.9/32",
        "includeOutboundIPRanges: 10.1.0.0/16",
    ] {
        assert_unknown(&with(annotation), "skip its sidecar");
    }
    for annotation in [
        "excludeOutboundIPRanges: 10.1.0.0/16",
        "includeOutboundIPRanges: 10.96.0.0/16",
    ] {
        assert_eq!(said(&with(annotation)), "yes");
    }
    assert_eq!(said(&with("excludeOutboundPorts: '80'")), "no");
}

#[test]
fn a_cluster_wide_cilium_policy_for_other_pods_does_not_count() {
    let cilium = |spec| {
        shop(
            "",
            &[object(
                "cilium.io/v2",
                "CiliumClusterwideNetworkPolicy",
                "c",
                &format!("spec: {{{spec}}}"),
            )],
        )
    };
    assert_unknown(
        &cilium("endpointSelector: {matchLabels: {io.kubernetes.pod.namespace: shop}}"),
        "Cilium",
    );
    for spec in [
        "endpointSelector: {matchLabels: {io.kubernetes.pod.namespace: kube-system}}",
        "endpointSelector: {matchLabels: {'reserved:health': ''}}",
        "nodeSelector: {}",
    ] {
        assert_eq!(said(&cilium(spec)), "yes", "{spec}");
    }
}

#[test]
fn tags_that_may_not_be_read_matter_only_to_a_policy_for_one_revision() {
    let unread = |policy| with_state(&shop(INJECTED, &[policy]), INJECTORS.kind(), forbidden());
    assert_eq!(said(&unread(allows(""))), "no");
    let labelled = allows("").replace("metadata: {", "metadata: {labels: {istio.io/rev: v2}, ");
    assert_unknown(&unread(labelled), "forbidden");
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
    let without_token = "action: DENY, rules: [{from: [{source: {notRequestPrincipals: ['*']}}]}]";
    assert_unknown(
        &unread(istio("AuthorizationPolicy", "shop/d", without_token)),
        "forbidden",
    );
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
