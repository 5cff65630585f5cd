use super::*;
use crate::testing::*;

/// Each as `severity rule`.
fn found(snapshot: &Snapshot) -> Vec<String> {
    let namespaces = ["kube-system", "kube-public", "shop"];
    let all = namespaces
        .iter()
        .flat_map(|own| findings(snapshot, &snapshot.catalog, own));
    all.map(|own| format!("{} {}", own.severity, own.rule.id()))
        .collect()
}

fn on_a_cluster(manifests: &str) -> Vec<String> {
    found(&live(&snapshot(&(namespace("shop", "") + manifests))))
}

const NOTHING: [&str; 0] = [];

#[test]
fn kubernetes_own_rbac_and_ours_are_clean() {
    assert_eq!(
        on_a_cluster(include_str!("../../../config/default/rbac.yaml")),
        NOTHING
    );
}

#[test]
fn a_right_that_is_added_to_a_role_that_everyone_has_is_granted_to_everyone() {
    let widened = role_with("system:discovery", "get secrets");
    assert_eq!(on_a_cluster(&widened), ["error granted-to-everyone"]);
}

#[test]
fn a_grant_to_everyone_is_as_bad_as_what_it_gives() {
    for (subject, rules, severity) in [
        ("@system:authenticated", "get secrets", "error"),
        ("@system:serviceaccounts", "delete configmaps", "error"),
        ("@system:authenticated", "get configmaps", "warning"),
        ("system:anonymous", "get configmaps", "error"),
        (
            "@system:unauthenticated",
            "create selfsubjectreviews.authentication.k8s.io",
            "info",
        ),
    ] {
        let expected = format!("{severity} granted-to-everyone");
        assert_eq!(
            on_a_cluster(&may(subject, "", rules)),
            [expected],
            "{subject} {rules}"
        );
    }
}

#[test]
fn kube_public_is_there_to_be_read() {
    let of = |rules| on_a_cluster(&may("system:anonymous", "kube-public", rules));
    assert_eq!(of("get configmaps cluster-info"), NOTHING);
    assert_eq!(of("patch configmaps"), ["error granted-to-everyone"]);
}

#[test]
fn a_binding_to_what_does_not_exist_is_found() {
    let account = object("v1", "ServiceAccount", "shop/app", "");
    for (role, subject, expected) in [
        (
            "shop/gone",
            "shop/app",
            &["warning binding-without-role"][..],
        ),
        ("view", "shop/ghost", &["warning binding-without-account"]),
        (
            "view",
            "system:serviceaccount:shop:ghost",
            &["warning binding-without-account"],
        ),
        ("view", "gone/app", &["warning binding-without-namespace"]),
        (
            "view",
            "@system:serviceaccounts:gone",
            &["warning binding-without-namespace"],
        ),
        ("view", "shop/default", &[]),
        ("view", "jane", &[]),
    ] {
        assert_eq!(
            on_a_cluster(&(bind("shop/b", role, subject) + &account)),
            expected,
            "{subject}"
        );
    }
}

#[test]
fn what_was_not_read_is_not_called_missing() {
    let cluster = live(&snapshot(&bind("shop/b", "shop/r", "shop/ghost")));
    let blind = with_state(&cluster, SERVICE_ACCOUNTS.kind(), forbidden());
    assert_eq!(
        found(&with_state(&blind, ROLES.kind(), forbidden())),
        NOTHING
    );
    assert_eq!(
        found(&snapshot(&bind("shop/b", "view", "gone/ghost"))),
        NOTHING
    );
}

#[test]
fn a_rule_that_matches_nothing_says_what_was_meant() {
    for (rules, words) in [
        (
            "get deployments",
            r#"but there is deployments in the group "apps""#,
        ),
        ("get ingresses.extensions", "networking.k8s.io"),
        ("get secret", "but there is secrets"),
        ("get widgets", "there is no resource widgets"),
        (
            "get NetworkPolicy.networking.k8s.io",
            "but there is networkpolicies",
        ),
        ("get pods/logs", "but it has log"),
        ("get pods/*", "is no wildcard"),
        ("read pods", "there is no verb read"),
        ("get nodes", "a Role cannot grant them"),
        ("impersonate users", "a Role cannot grant them"),
        ("create pods one", "no name for resourceNames"),
        ("get secrets app-*", "resourceNames has no wildcards"),
        ("bind rolebindings.rbac", "bind is asked only of roles"),
        ("escalate pods", "escalate is asked only of roles"),
    ] {
        let snapshot = snapshot(&role_with("shop/r", rules));
        let found = findings(&snapshot, &snapshot.catalog, "shop");
        assert!(
            found.len() == 1 && found[0].message.contains(words),
            "{rules}: {found:?}"
        );
    }
}

#[test]
fn a_rule_that_may_match_is_left_alone() {
    for rules in [
        "get widgets.example.com",
        "sync applications.argoproj.io",
        "get pods.metrics.k8s.io",
        "update deployments/finalizers.apps",
        "get namespaces",
        "create,bind roles,rolebindings.rbac",
        "request-serviceaccounts-token-audience vault",
        "bind clusterroles.rbac edit",
        "create pods one; patch pods one",
        "create serviceaccounts/token one",
        "* *.*",
    ] {
        assert_eq!(
            on_a_cluster(&role_with("shop/r", rules)),
            NOTHING,
            "{rules}"
        );
    }
    let old_and_new =
        "rules: [{apiGroups: [extensions, apps], resources: [deployments], verbs: [get]}]";
    assert_eq!(
        on_a_cluster(&object(
            "rbac.authorization.k8s.io/v1",
            "Role",
            "shop/r",
            old_and_new
        )),
        NOTHING
    );
}
