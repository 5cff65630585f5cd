//! Each way, and what blocks it. `e2e/routes.rs` holds the API server to those that it can show.

use super::*;

/// Each case is the namespace of a binding for `u`, and its rules.
#[track_caller]
fn expect(
    route: fn(&str) -> Option<Vec<String>>,
    others: &str,
    is_open: bool,
    cases: &[(&str, &str)],
) {
    for (namespace, rules) in cases {
        let found = route(&(may("u", namespace, rules) + others));
        assert_eq!(
            found.is_some(),
            is_open,
            "{rules} in {namespace:?}: {found:#?}"
        );
    }
}

fn admin_pod() -> String {
    deployment("dev/root", "") + &bind("root", "cluster-admin", "dev/root")
}

#[test]
fn these_read_a_namespace_s_secrets() {
    let cases = [
        ("prod", "watch secrets"),
        ("prod", "list secrets one"),
        ("prod", "patch secrets"),
        ("prod", "delete secrets"),
        ("prod", "deletecollection secrets"),
        ("prod", "create pods"),
        ("prod", "create,patch pods one"),
        ("prod", "patch cronjobs.batch one"),
        ("prod", "create *.apps"),
        ("prod", "get pods/exec"),
        ("prod", "patch pods/ephemeralcontainers"),
        ("prod", "impersonate serviceaccounts app"),
        ("prod", "bind clusterroles.rbac; create rolebindings.rbac"),
        (
            "prod",
            "bind clusterroles.rbac edit; create rolebindings.rbac",
        ),
        ("prod", "bind roles.rbac; create rolebindings.rbac"),
        ("prod", "bind roles.rbac; patch rolebindings.rbac"),
        ("prod", "escalate,update roles.rbac"),
        ("prod", "escalate,create,delete roles.rbac"),
        (
            "prod",
            "escalate,patch roles.rbac another; create rolebindings.rbac",
        ),
        ("", "get nodes/proxy"),
        ("", "impersonate users"),
        (
            "",
            "patch validatingwebhookconfigurations.admissionregistration.k8s.io",
        ),
    ];
    expect(to_secrets, "", true, &cases);
}

#[test]
fn these_do_not() {
    let cases = [
        ("prod", "create secrets"),
        ("prod", "update secrets"),
        ("prod", "deletecollection secrets one"),
        ("prod", "get secrets.example.com"),
        ("prod", "create pods one"),
        ("prod", "create deployments.apps one"),
        ("prod", "create deployments"),
        ("prod", "get,list,delete pods,pods/log"),
        ("prod", "create serviceaccounts"),
        ("prod", "create serviceaccounts/token other"),
        ("prod", "impersonate serviceaccounts other"),
        ("prod", "impersonate users,groups"),
        ("prod", "get nodes/proxy"),
        ("prod", "create,patch rolebindings.rbac"),
        ("prod", "bind clusterroles,roles.rbac"),
        ("prod", "create,bind rolebindings.rbac"),
        (
            "prod",
            "bind clusterroles.rbac view; create rolebindings.rbac",
        ),
        (
            "prod",
            "bind clusterroles.rbac edit; patch rolebindings.rbac",
        ),
        (
            "prod",
            "bind clusterroles.rbac; create clusterrolebindings.rbac",
        ),
        ("prod", "patch roles.rbac"),
        ("prod", "escalate roles.rbac"),
        ("prod", "escalate,create roles.rbac"),
        ("prod", "create,delete roles.rbac"),
        (
            "prod",
            "escalate,create roles.rbac; create rolebindings.rbac",
        ),
        ("prod", "escalate,patch roles.rbac another"),
        ("dev", "* *.*"),
        ("", "impersonate groups"),
        ("", "impersonate users nobody"),
        ("", "patch clusterroles.rbac"),
    ];
    expect(to_secrets, "", false, &cases);
}

#[test]
fn edit_and_admin_hold_every_account_and_view_holds_none() {
    let has_route = |role| to_admin(&(admin_pod() + &bind("dev/b", role, "u"))).is_some();
    assert_eq!(
        ["admin", "edit", "view"].map(has_route),
        [true, true, false]
    );
}

#[test]
fn these_become_cluster_admin() {
    let approval = "update certificatesigningrequests/approval.certificates.k8s.io; create certificatesigningrequests.certificates.k8s.io";
    let of_clients = format!("{approval}; approve signers.certificates.k8s.io kubernetes.io/*");
    let cases = [
        (
            "",
            "impersonate groups system:masters; impersonate users nobody",
        ),
        (
            "",
            "bind clusterroles.rbac cluster-admin; create clusterrolebindings.rbac",
        ),
        (
            "",
            "bind clusterroles.rbac; patch clusterrolebindings.rbac cluster-admin",
        ),
        ("", "escalate,patch clusterroles.rbac system:discovery"),
        (
            "",
            "create mutatingwebhookconfigurations.admissionregistration.k8s.io",
        ),
        (
            "",
            "escalate,create clusterroles.rbac; create clusterrolebindings.rbac",
        ),
        ("", "escalate,create,delete clusterroles.rbac"),
        ("", "escalate,create,deletecollection clusterroles.rbac"),
        ("", &of_clients),
        ("kube-system", "create jobs.batch"),
        ("kube-system", "create,get secrets"),
    ];
    expect(to_admin, "", true, &cases);
    let of_another = format!("{approval}; approve signers.certificates.k8s.io example.com/own");
    expect(to_admin, "", false, &[("", approval), ("", &of_another)]);
}

#[test]
fn rights_in_one_namespace_make_no_cluster_admin() {
    let cases = [
        ("open", "* *.*"),
        (
            "open",
            "bind clusterroles.rbac; create rolebindings,clusterrolebindings.rbac",
        ),
        ("open", "impersonate users,groups,serviceaccounts"),
        ("", "get secrets"),
    ];
    expect(to_admin, "", false, &cases);
}

#[test]
fn a_pod_gives_only_the_account_that_it_runs_as() {
    let others = admin_pod() + &deployment("dev/web", "");
    let cases = [
        ("dev", "create pods/exec"),
        ("dev", "patch pods root-5d4-x7"),
    ];
    expect(to_admin, &others, true, &cases);
    expect(
        to_admin,
        &others,
        false,
        &[("dev", "create pods/exec web-5d4-x7")],
    );
    let idle = bind("root", "cluster-admin", "dev/root") + &deployment("dev/web", "");
    expect(
        to_admin,
        &idle,
        false,
        &[("dev", "create pods/exec"), ("", "get nodes/proxy")],
    );
}

#[test]
fn pod_security_stands_between_a_pod_and_its_node() {
    let expected = [
        "create pods in open: start a pod, then break out onto a node (no Pod Security there), then take the token of ServiceAccount dev/root",
        "do anything cluster-wide",
    ];
    let in_open = admin_pod() + &may("u", "open", "create pods");
    assert_eq!(to_admin(&in_open).unwrap(), expected);
    expect(to_admin, &admin_pod(), false, &[("prod", "create pods")]);

    let mut by_default = world(&in_open);
    std::sync::Arc::make_mut(&mut by_default.settings).is_baseline_by_default = true;
    assert_eq!(route(&by_default, &Goal::ClusterAdmin, ""), None);
}

#[test]
fn a_label_or_a_volume_gets_round_pod_security() {
    let cases = [
        ("prod", "create pods; patch namespaces"),
        ("prod", "create pods; update namespaces/status prod"),
    ];
    expect(to_admin, &admin_pod(), true, &cases);
    let cases = [
        ("prod", "patch namespaces"),
        ("prod", "create pods; patch namespaces dev"),
    ];
    expect(to_admin, &admin_pod(), false, &cases);
    let with_volumes = admin_pod() + &may("u", "", "create persistentvolumes");
    expect(to_admin, &with_volumes, true, &[("prod", "create pods")]);
    let cases = [("prod", "create persistentvolumeclaims")];
    expect(to_admin, &with_volumes, false, &cases);
}

#[test]
fn a_pod_that_holds_its_node_gives_it_to_whoever_gets_in() {
    let cases = [
        ("open", "create pods/exec"),
        ("open", "patch pods agent-x7"),
    ];
    let mounting = |path| format!("volumes: [{{name: v, hostPath: {{path: {path}}}}}]");
    for (spec, holds_node) in [
        (mounting("/"), true),
        (mounting("/var/lib/kubelet/"), true),
        (mounting("/run/containerd/containerd.sock"), true),
        (
            "initContainers: [{securityContext: {privileged: true}}]".into(),
            true,
        ),
        (mounting("/var/log"), false),
        ("hostNetwork: true".into(), false),
    ] {
        let others = admin_pod() + &deployment_with("open/agent", "", "", &spec);
        expect(to_admin, &others, holds_node, &cases);
        expect(to_admin, &others, false, &[("open", "patch pods web-x7")]);
    }
}

#[test]
fn these_act_as_a_node() {
    let requests = "create certificatesigningrequests.certificates.k8s.io";
    let approved = "create certificatesigningrequests/nodeclient.certificates.k8s.io";
    let as_user = |name| format!("impersonate groups system:nodes; impersonate users {name}");
    let (both, pods) = (
        format!("{requests}; {approved}"),
        deployment("prod/web", ""),
    );
    let cases = [("", &*both), ("", &as_user("system:node:n1"))];
    expect(to_secrets, &pods, true, &cases);
    let cases = [("", requests), ("", approved), ("", &as_user("jane"))];
    expect(to_secrets, &pods, false, &cases);
}

#[test]
fn whoever_can_rewrite_a_role_can_join_its_binding() {
    let others = role_with("prod/r", "get pods") + &bind("prod/b", "prod/r", "jane");
    let joining = |name| format!("escalate,patch roles.rbac r; patch rolebindings.rbac {name}");
    expect(to_secrets, &others, true, &[("prod", &joining("b"))]);
    expect(to_secrets, &others, false, &[("prod", &joining("c"))]);
}

#[test]
fn a_role_that_one_may_bind_counts_with_the_names_in_its_rules() {
    let binding = "bind roles.rbac spare; create rolebindings.rbac";
    for (rules, is_open) in [
        ("create pods/exec root-0", true),
        ("create pods/exec web-0", false),
    ] {
        let others = admin_pod() + &role_with("dev/spare", rules);
        expect(to_admin, &others, is_open, &[("dev", binding)]);
    }
}

#[test]
fn a_role_that_one_may_bind_may_let_one_bind_another() {
    let binding = "bind clusterroles.rbac first; create rolebindings.rbac";
    let second = role_with("second", "get secrets");
    for (rules, is_open) in [
        ("bind clusterroles.rbac second", true),
        ("bind clusterroles.rbac third", false),
    ] {
        let others = role_with("first", rules) + &second;
        expect(to_secrets, &others, is_open, &[("prod", binding)]);
    }
}

#[test]
fn the_administrator_of_any_namespace_has_somebody_to_impersonate() {
    let others =
        bind("dev/root", "cluster-admin", "dev/root") + &may("u", "", "impersonate groups");
    expect(to_admin, &others, false, &[("dev", "get pods")]);
    let token = "create serviceaccounts/token root";
    expect(to_admin, &others, true, &[("dev", token)]);
}

#[test]
fn a_node_gives_the_secrets_only_of_a_namespace_with_pods() {
    let cases = [("open", "create pods")];
    expect(to_secrets, &deployment("prod/web", ""), true, &cases);
    expect(to_secrets, "", false, &cases);
}

#[test]
fn rights_of_two_accounts_add_up_for_whoever_has_both() {
    let others = admin_pod()
        + &may("prod/a", "prod", "create pods")
        + &may("open/b", "prod", "patch namespaces");
    let token = "create serviceaccounts/token";
    expect(to_admin, &others, false, &[("open", token)]);
    let with_a = others + &may("u", "prod", &format!("{token} a"));
    expect(to_admin, &with_a, true, &[("open", token)]);
}

#[test]
fn a_right_of_every_user_adds_to_each_one_s_own() {
    let everyone = may(
        "@system:authenticated",
        "",
        "create clusterrolebindings.rbac",
    );
    expect(to_admin, &everyone, true, &[("", "bind clusterroles.rbac")]);
}

#[test]
fn impersonation_does_not_nest() {
    let others = may("dev/a", "prod", "impersonate serviceaccounts");
    expect(
        to_secrets,
        &others,
        false,
        &[("dev", "impersonate serviceaccounts")],
    );
    expect(
        to_secrets,
        &others,
        true,
        &[("dev", "create serviceaccounts/token")],
    );
}

#[test]
fn one_request_takes_the_rights_of_one_identity() {
    let others =
        may("dev/a", "", "impersonate groups") + &may("dev/b", "", "impersonate users nobody");
    expect(
        to_admin,
        &others,
        false,
        &[("dev", "create serviceaccounts/token")],
    );
}

#[test]
fn any_account_is_in_the_groups_of_accounts() {
    for group in ["@system:serviceaccounts", "@system:serviceaccounts:dev"] {
        let others = may(group, "prod", "get secrets");
        expect(
            to_secrets,
            &others,
            true,
            &[("dev", "create serviceaccounts/token x")],
        );
    }
    let of_others = may("@system:serviceaccounts:open", "prod", "get secrets");
    expect(
        to_secrets,
        &of_others,
        false,
        &[("dev", "create serviceaccounts/token")],
    );
}

#[test]
fn a_token_secret_needs_a_name_that_is_free() {
    let root = bind("root", "cluster-admin", "dev/root");
    let cases = [("dev", "create secrets; get secrets tls")];
    expect(to_admin, &root, true, &cases);
    let taken = root + &object("v1", "Secret", "dev/tls", "");
    expect(to_admin, &taken, false, &cases);
    expect(
        to_admin,
        &taken,
        true,
        &[("dev", "create secrets; delete secrets tls")],
    );
}

#[test]
fn a_new_role_is_of_use_if_a_binding_or_an_aggregate_picks_it_up() {
    let dangling = bind("prod/waiting", "prod/missing", "u");
    expect(
        to_secrets,
        &dangling,
        true,
        &[("prod", "escalate,create roles.rbac")],
    );
    let cases = [("", "escalate,create clusterroles.rbac")];
    expect(to_secrets, &bind("prod/viewer", "view", "u"), true, &cases);
    expect(to_secrets, "", false, &cases);
}

#[test]
fn a_role_of_one_name_in_another_namespace_is_another_role() {
    let roles = role_with("prod/reader", "get pods") + &role_with("dev/reader", "get secrets");
    assert_eq!(
        to_secrets(&(roles + &bind("prod/b", "prod/reader", "u"))),
        None
    );
}
