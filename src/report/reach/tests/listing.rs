use super::*;

/// Each as `source ports conditions`.
fn callers(snapshot: &Snapshot, destination: &str) -> Vec<String> {
    let destination = Destinations::One(endpoint(snapshot, destination));
    let found = who_can_reach(snapshot, &destination, Filter::default()).unwrap();
    let mut rows = Vec::new();
    for connection in &found.connections {
        let place = if connection.in_cluster_only {
            " inside"
        } else {
            ""
        };
        for (ports, terms) in connection.ports.by_terms() {
            let row = format!(
                "{}{place} {ports} {}",
                connection.source,
                terms.conditions.join("; ")
            );
            rows.push(row.trim_end().to_owned());
        }
    }
    rows
}

#[test]
fn a_destination_that_is_open_to_all_is_one_row() {
    assert_eq!(callers(&shop("", &[]), "deploy/api"), ["* any port"]);
    assert_eq!(callers(&shop("", &[]), "svc/api"), ["* 8080/TCP"]);
}

#[test]
fn it_is_not_open_to_all_if_some_caller_s_egress_is_shut() {
    let shut = network_policy(
        "shop/p",
        "podSelector: {matchLabels: {app: batch}}, policyTypes: [Egress]",
    );
    assert_eq!(
        callers(
            &shop("", &[deployment("shop/batch", ""), shut]),
            "deploy/api"
        ),
        ["shop/deployment/web any port", "external any port"]
    );
}

#[test]
fn nor_if_it_merely_admits_the_only_other_workload() {
    let cluster = shop("", &[admits("{from: [{podSelector: {}}]}")]);
    assert_eq!(
        callers(&cluster, "deploy/api"),
        ["shop/deployment/web any port"]
    );
}

#[test]
fn a_caller_that_has_more_than_everyone_has_a_row_of_its_own() {
    let rules = "{from: [{namespaceSelector: {}}], ports: [{port: 80}]}, {from: [{podSelector: {}}], ports: [{port: 81}]}";
    assert_eq!(
        callers(&shop("", &[admits(rules)]), "deploy/api"),
        ["* inside 80/TCP", "shop/deployment/web 80-81/TCP"]
    );
}

#[test]
fn addresses_come_in_the_regions_that_the_policies_make() {
    let rules = "{from: [{ipBlock: {cidr: 203.0.113.0/24, except: [203.0.113.0/25]}}], ports: [{port: 80}]}, \
                 {from: [{ipBlock: {cidr: 203.0.113.7/32}}]}";
    assert_eq!(
        callers(&shop("", &[admits(rules)]), "deploy/api"),
        [
            "203.0.113.0/24 except 203.0.113.0/25 80/TCP",
            "203.0.113.7/32 any port"
        ]
    );
}

#[test]
fn conditions_are_what_is_left_of_the_rules() {
    let get = from_account("web").replace(
        "{from",
        "{to: [{operation: {methods: [GET], ports: ['8080']}}], from",
    );
    let deny = "action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]";
    let cluster = shop(
        INJECTED,
        &[allows(&get), istio("AuthorizationPolicy", "shop/d", deny)],
    );
    assert_eq!(
        callers(&cluster, "deploy/api"),
        ["shop/deployment/web 8080/TCP only methods GET; not paths /admin"]
    );
}

#[test]
fn what_skips_the_mesh_is_listed_where_it_is_declared() {
    assert_eq!(
        callers(&shop(INJECTED, &[allows("")]), "deploy/api"),
        [""; 0]
    );
    let udp = service("shop/api", "{port: 8125, protocol: UDP}");
    assert_eq!(
        callers(&shop(INJECTED, &[allows(""), udp]), "deploy/api"),
        ["* 8125/UDP"]
    );
}

#[test]
fn a_port_that_is_asked_for_is_listed_even_if_it_is_not_declared() {
    let cluster = shop(INJECTED, &[allows("")]);
    for (port, protocol) in [(53, Some(crate::model::port::Protocol::Udp)), (15090, None)] {
        let filter = Filter {
            port: Some(port),
            protocol,
        };
        let found = who_can_reach(
            &cluster,
            &Destinations::One(endpoint(&cluster, "deploy/api")),
            filter,
        );
        assert_eq!(&*found.unwrap().connections[0].source, EVERYONE);
    }
}

#[test]
fn a_stateful_set_comes_pod_by_pod_if_a_policy_tells_them_apart() {
    let set = object(
        "apps/v1",
        "StatefulSet",
        "shop/db",
        "spec: {replicas: 2, template: {}}",
    );
    let rule = "{from: [{podSelector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}]}";
    assert_eq!(
        callers(&shop("", &[set, admits(rule)]), "deploy/api"),
        ["shop/pod/db-1 any port"]
    );
}
