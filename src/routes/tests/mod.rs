mod changes;
mod gitops;
mod properties;
mod random;
mod ways;

use super::*;
use crate::{
    manifest::Files,
    rbac::{Identity, Subject, SubjectKind},
    snapshot::Snapshot,
    testing::*,
};

const BASELINE: &str = "pod-security.kubernetes.io/enforce: baseline";

fn reading_secrets() -> Goal {
    Goal::Any(vec![Action::resource("get", "", "secrets")])
}

/// `prod` and `dev` enforce Pod Security, and `open` does not. `prod/app` reads prod's Secrets.
fn world(manifests: &str) -> Snapshot {
    let namespaces =
        namespace("prod", BASELINE) + &namespace("dev", BASELINE) + &namespace("open", "");
    let mut world = snapshot(&(namespaces + &may("prod/app", "prod", "get secrets") + manifests));
    world.load(&Files::of_text(manifests).manifests, &[SECRETS.kind()]);
    world
}

/// The route of the user `u`, a step to a line. Both ways of asking must agree that there is one.
#[track_caller]
fn route(snapshot: &Snapshot, goal: &Goal, namespace: &str) -> Option<Vec<String>> {
    let question = Question { snapshot, goal };
    let holders = question.holders(Some(namespace));
    let is_u = |subject: &Subject| subject.kind == SubjectKind::User && subject.name == "u";
    let listed = holders.iter().find(|own| is_u(own.subject));
    let asked = question.route_of(
        &Identity::impersonated("u", &[] as &[&str]),
        Some(namespace),
    );
    assert_eq!(listed.is_some(), asked.is_some(), "{asked:#?}");
    let line = |step: &Step| {
        format!("{}: {}", step.does(), step.then())
            .trim_end_matches(": ")
            .into()
    };
    Some(listed?.route().iter().map(line).collect())
}

#[track_caller]
fn to_secrets(manifests: &str) -> Option<Vec<String>> {
    route(&world(manifests), &reading_secrets(), "prod")
}

#[track_caller]
fn to_admin(manifests: &str) -> Option<Vec<String>> {
    route(&world(manifests), &Goal::ClusterAdmin, "")
}

fn names(holders: &Holders<'_>) -> Vec<String> {
    let others = holders.iter().filter(|own| !own.is_built_in);
    others.map(|own| own.subject.to_string()).collect()
}

#[test]
fn a_fresh_cluster_has_only_kubernetes_own_routes() {
    let (snapshot, goal) = (&snapshot(""), &Goal::ClusterAdmin);
    let holders = Question { snapshot, goal }.holders(Some(""));
    assert!(holders.iter().count() > 5);
    assert_eq!(names(&holders), [] as [&str; 0]);
}

#[test]
fn a_system_name_hides_no_grant() {
    let grants = [
        bind("system:extra", "cluster-admin", "system:kube-scheduler"),
        bind("system:controller:x", "cluster-admin", "kube-system/x"),
        bind("system:discovery", "cluster-admin", "@system:authenticated"),
    ];
    let (snapshot, goal) = (&snapshot(&grants.concat()), &Goal::ClusterAdmin);
    let mut found = names(&Question { snapshot, goal }.holders(Some("")));
    found.sort();
    let expected = [
        "Group system:authenticated",
        "ServiceAccount kube-system/x",
        "User system:kube-scheduler",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_built_in_binding_hides_no_right_that_was_added_to_its_role() {
    let snapshot = &snapshot(&role_with("system:monitoring", "* *.*"));
    for goal in [&Goal::ClusterAdmin, &reading_secrets()] {
        let found = names(&Question { snapshot, goal }.holders(Some("")));
        assert_eq!(found, ["Group system:monitoring"]);
    }
}

#[test]
fn kubeadm_lets_nodes_join() {
    let joining = "@system:bootstrappers:kubeadm:default-node-token";
    let approved = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";
    let cluster = [
        bind(
            "kubeadm:kubelet-bootstrap",
            "system:node-bootstrapper",
            joining,
        ),
        bind("kubeadm:node-autoapprove-bootstrap", approved, joining),
        deployment("shop/web", ""),
    ];
    let (snapshot, goal) = (&snapshot(&cluster.concat()), &reading_secrets());
    let holders = Question { snapshot, goal }.holders(Some("shop"));
    let mut own = holders
        .iter()
        .filter(|own| own.subject.name == joining[1..]);
    assert!(own.next().unwrap().is_built_in);
}

#[test]
fn a_step_that_serves_twice_is_told_once() {
    let grants = may("u", "dev", "create serviceaccounts/token a")
        + &may("dev/a", "dev", "create serviceaccounts/token b,c")
        + &may("dev/b", "", "bind clusterroles.rbac")
        + &may("dev/c", "", "create clusterrolebindings.rbac");
    let (snapshot, goal) = (&world(&grants), &Goal::ClusterAdmin);
    let holders = Question { snapshot, goal }.holders(Some(""));
    for route in holders.iter().map(|own| own.route()) {
        let is_repeated = |(index, step)| route[..index].contains(step);
        assert!(!route.iter().enumerate().any(is_repeated), "{route:#?}");
    }
}

#[test]
fn a_step_that_goes_further_the_second_time_is_told_once() {
    let grants = may("u", "dev", "escalate,patch roles.rbac") + &deployment("prod/web", "");
    let route = to_secrets(&grants).unwrap();
    let rewrites = route.iter().filter(|step| step.contains("put every right"));
    assert_eq!(rewrites.count(), 1, "{route:#?}");
}

#[test]
fn accounts_are_followed_to_a_fixed_point_even_round_a_loop() {
    let token = "create serviceaccounts/token";
    let grants = [
        may("u", "dev", &format!("{token} a")),
        may("dev/a", "dev", &format!("{token} b")),
        may("dev/b", "dev", &format!("{token} a")),
        may("dev/b", "prod", "list secrets"),
    ];
    let expected = [
        "create serviceaccounts/token named a in dev: get a token of ServiceAccount dev/a",
        "create serviceaccounts/token named b in dev: get a token of ServiceAccount dev/b",
        "list secrets in prod: read the data",
    ];
    assert_eq!(to_secrets(&grants.concat()).unwrap(), expected);
}

#[test]
fn the_shortest_route_is_shown() {
    let both = may("u", "prod", "create serviceaccounts/token") + &may("u", "prod", "create pods");
    let expected = ["create pods in prod: start a pod, then mount any Secret in it"];
    assert_eq!(to_secrets(&both).unwrap(), expected);
}

#[test]
fn a_right_to_one_secret_hides_no_route_to_all() {
    let both = may("u", "prod", "get secrets one; create serviceaccounts/token");
    assert_eq!(to_secrets(&both).unwrap().len(), 2);
}

#[test]
fn a_route_to_one_secret_is_not_taken_for_one_to_all() {
    let is_partial = |rules| {
        let (snapshot, goal) = (&world(&may("u", "prod", rules)), &reading_secrets());
        let who = Identity::impersonated("u", &[] as &[&str]);
        goal.is_only_partly_met_by(
            &Question { snapshot, goal }
                .route_of(&who, Some("prod"))
                .unwrap(),
        )
    };
    assert_eq!(
        [
            "list secrets one",
            "list secrets",
            "patch deployments.apps one"
        ]
        .map(is_partial),
        [true, false, false]
    );
}

#[test]
fn a_question_about_one_secret_leaves_out_the_readers_of_another() {
    let world = world(&may("u", "prod", "get secrets one"));
    let of = |name| Goal::Any(vec![Action::resource("get", "", "secrets").name(name)]);
    assert!(route(&world, &of("one"), "prod").is_some());
    assert_eq!(route(&world, &of("other"), "prod"), None);
}

#[test]
fn any_namespace_takes_in_each() {
    let (snapshot, goal) = (&world(&may("u", "dev", "create pods")), &reading_secrets());
    let found = names(&Question { snapshot, goal }.holders(None));
    assert_eq!(found, ["ServiceAccount prod/app", "User u"]);
}

#[test]
fn two_groups_of_one_user_add_up() {
    let grants = may("@binders", "", "bind clusterroles.rbac")
        + &may("@writers", "", "create clusterrolebindings.rbac");
    let (snapshot, goal) = (&world(&grants), &Goal::ClusterAdmin);
    let has_route = |groups: &[&str]| {
        let who = Identity::impersonated("u", groups);
        Question { snapshot, goal }
            .route_of(&who, Some(""))
            .is_some()
    };
    assert!(has_route(&["binders", "writers"]));
    assert!(!has_route(&["binders"]));
}

#[test]
fn anybody_can_be_anonymous() {
    let grant = bind("open-door", "cluster-admin", "@system:unauthenticated");
    let (snapshot, goal) = (&world(&grant), &Goal::ClusterAdmin);
    let who = Identity::impersonated("u", &[] as &[&str]);
    assert!(
        Question { snapshot, goal }
            .route_of(&who, Some(""))
            .is_some()
    );
}
