use super::*;
use crate::testing::{bind, deployment, may, network_policy, role_with};

const ONLY_SRE: &str = "whoCan('get', 'secrets').all(s, s.id == 'Group sre')";
const PROD: &str = "env: prod, pod-security.kubernetes.io/enforce: baseline";

/// The ClusterRole `pods` creates pods.
fn guarded(spec: &str, expression: &str, more: &str) -> Snapshot {
    let spec = format!("action: Deny, namespaceSelector: {{matchLabels: {{env: prod}}}}, {spec}");
    let rail = testing::guardrail("rail", &spec, &[expression]);
    let namespaces = namespace("shop", PROD) + &namespace("web", "");
    snapshot(&(rail + &namespaces + &role_with("pods", "create pods") + more))
}

/// The same list, written so that it must be evaluated whole.
fn both_forms() -> [String; 2] {
    [ONLY_SRE.into(), format!("{ONLY_SRE} || false")]
}

#[test]
fn only_those_on_the_list_can_be_given_a_route() {
    for expression in both_forms() {
        let cluster = guarded("", &expression, "");
        for key in ["shop/b", "everywhere"] {
            assert_eq!(outcome(&cluster, "", &bind(key, "pods", "ci")), REFUSED);
            assert_eq!(outcome(&cluster, "", &bind(key, "pods", "@sre")), ALLOWED);
            assert_eq!(outcome(&cluster, "", &bind(key, "view", "ci")), ALLOWED);
        }
        assert_eq!(outcome(&cluster, "", &bind("web/b", "pods", "ci")), ALLOWED);
    }
}

#[test]
fn one_who_is_in_breach_already_blocks_nothing_and_covers_for_nobody() {
    for expression in both_forms() {
        let cluster = guarded("", &expression, &bind("shop/old", "pods", "old"));
        assert_eq!(
            outcome(&cluster, "", &bind("shop/b", "pods", "@sre")),
            ALLOWED
        );
        assert_eq!(
            outcome(&cluster, "", &bind("shop/b", "pods", "ci")),
            REFUSED
        );
    }
}

#[test]
fn one_who_had_to_go_round_cannot_be_given_the_right_itself() {
    let none_direct = "whoCan('get', 'secrets').all(s, !s.direct)";
    let more = bind("everywhere", "pods", "ci") + &role_with("secrets", "get secrets");
    for in_breach in [String::new(), bind("shop/old", "secrets", "old")] {
        let cluster = guarded("", none_direct, &(in_breach + &more));
        for key in ["shop/b", "b"] {
            assert_eq!(outcome(&cluster, "", &bind(key, "secrets", "ci")), REFUSED);
        }
    }
}

#[test]
fn a_component_of_kubernetes_is_judged_once_it_is_given_more() {
    let controller = "kube-system/job-controller";
    for expression in both_forms() {
        for in_breach in [String::new(), bind("shop/old", "pods", "old")] {
            let cluster = guarded(
                "",
                &expression,
                &(in_breach + &role_with("secrets", "get secrets")),
            );
            for write in [
                bind("shop/b", "secrets", controller),
                bind("b", "secrets", controller),
                role_with("system:node-proxier", "get secrets"),
            ] {
                assert_eq!(outcome(&cluster, "", &write), REFUSED, "{write}");
            }
        }
    }
}

#[test]
fn a_write_in_another_namespace_is_refused_for_where_it_leads() {
    let expression = "whoCan('get', 'secrets').all(s, s.name == 'vault')";
    let cluster = guarded("", expression, &may("web/vault", "shop", "get secrets"));
    assert_eq!(outcome(&cluster, "", &bind("web/b", "pods", "ci")), REFUSED);
}

#[test]
fn lifting_pod_security_elsewhere_is_refused() {
    let locked = namespace("web", "pod-security.kubernetes.io/enforce: baseline");
    let more = deployment("shop/app", "") + &locked + &bind("web/b", "pods", "ci");
    let cluster = guarded("", ONLY_SRE, &more);
    assert_eq!(outcome(&cluster, &locked, &namespace("web", "")), REFUSED);
}

#[test]
fn a_cluster_wide_grant_is_judged_in_each_namespace_if_the_list_depends_on_it() {
    let own = "whoCan('get', 'secrets').all(s, s.namespace == namespaceObject.metadata.name)";
    let grant = bind("everywhere", "pods", "shop/app");
    assert_eq!(outcome(&guarded("", own, ""), "", &grant), ALLOWED);
    assert_eq!(
        outcome(&guarded("", own, &namespace("bank", PROD)), "", &grant),
        REFUSED
    );
}

#[test]
fn a_grant_to_an_account_on_the_list_is_refused_if_another_can_become_it() {
    let expression = "whoCan('get', 'secrets').all(s, s.id == 'ServiceAccount web/robot')";
    let roles = role_with(
        "binder",
        "bind clusterroles.rbac pods; create rolebindings.rbac",
    );
    let token = may("ci", "web", "create serviceaccounts/token robot");
    for key in ["shop/b", "everywhere"] {
        let grant = bind(key, "binder", "web/robot");
        let given = |more: &str| outcome(&guarded("", expression, more), "", &grant);
        assert_eq!(given(&roles), ALLOWED);
        assert_eq!(given(&(roles.clone() + &token)), REFUSED);
    }
}

#[test]
fn an_exempt_subject_is_let_through() {
    let spec = "exemptions: [{reason: r, owner: o, expires: '2026-01-01', subjects: [User ci], namespaces: [shop]}]";
    let cluster = guarded(spec, ONLY_SRE, &namespace("bank", PROD));
    assert_eq!(
        outcome(&cluster, "", &bind("shop/b", "pods", "ci")),
        ALLOWED
    );
    assert_eq!(
        outcome(&cluster, "", &bind("bank/b", "pods", "ci")),
        REFUSED
    );
    assert_eq!(
        outcome(&cluster, "", &bind("everywhere", "pods", "ci")),
        REFUSED
    );
}

#[test]
fn narrowing_what_was_open_to_all_is_no_new_breach() {
    let pods = deployment("shop/db", "") + &deployment("web/app", "") + &deployment("web/job", "");
    let from = |app| {
        let peer =
            format!("{{namespaceSelector: {{}}, podSelector: {{matchLabels: {{app: {app}}}}}}}");
        network_policy(
            &format!("shop/{app}"),
            &format!("podSelector: {{}}, ingress: [{{from: [{peer}]}}]"),
        )
    };
    let cluster = guarded("", "whoCanReach().all(c, c.namespace == 'shop')", &pods);
    assert_eq!(outcome(&cluster, "", &from("app")), ALLOWED);
    assert_eq!(
        outcome(&apply(&cluster, &from("app")), "", &from("job")),
        REFUSED
    );
}

#[test]
fn a_delete_is_refused_only_by_a_guardrail_that_asks_for_it() {
    let policy = network_policy("shop/deny", "podSelector: {}");
    let isolated = "effective.ingress.isolation == 'DeniedByDefault'";
    let deleting = |spec| outcome(&guarded(spec, isolated, &policy), &policy, "");
    assert_eq!(
        ["", "alsoGuards: [Unlabel]", "alsoGuards: [Delete]"].map(deleting),
        [WARNED, WARNED, REFUSED]
    );
}

#[test]
fn so_is_unlabelling_unless_the_namespace_is_exempt() {
    let unlabelling = |spec: &str| {
        outcome(
            &guarded(spec, "true", ""),
            &namespace("shop", PROD),
            &namespace("shop", ""),
        )
    };
    let exempt = "alsoGuards: [Unlabel], exemptions: [{reason: r, owner: o, expires: '2026-01-01', namespaces: [shop]}]";
    assert_eq!(
        ["", "alsoGuards: [Unlabel]", exempt].map(unlabelling),
        [ALLOWED, REFUSED, ALLOWED]
    );
}
