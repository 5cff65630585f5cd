use super::*;
use crate::{
    base::{Key, Truth},
    testing::*,
};

const CI: &str = "system:serviceaccount:shop:ci";
const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

fn check(rbac: &str, spec: &str) -> ExecutorStatus {
    let cluster = snapshot(&(executor("shop/job", spec) + rbac));
    cluster
        .get(&EXECUTORS, &Key::new("shop", "job"))
        .unwrap()
        .check(&cluster, &cluster.rbac)
}

fn denials(rbac: &str, spec: &str) -> Vec<String> {
    check(rbac, spec)
        .denials
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn may(verbs: &str, resources: &str) -> String {
    role("granted", verbs, resources) + &binding("shop/granted", "granted", CI)
}

fn manifest(document: &str) -> &str {
    document.trim_end_matches("\n---\n")
}

#[test]
fn a_manifest_takes_the_verbs_of_an_apply_in_the_executor_s_namespace() {
    let denied = denials(
        &may("get, update", "configmaps"),
        &format!("manifests: [{CONFIG_MAP}]"),
    );
    assert_eq!(
        denied,
        [
            "create configmaps in shop",
            "patch configmaps named settings in shop"
        ]
    );
}

#[test]
fn pruning_takes_delete_except_for_orphans() {
    let rbac = may("get, create, update, patch", "configmaps");
    let pruned = format!("prune: true, manifests: [{CONFIG_MAP}]");
    let orphans = "orphans: [{resource: configmaps, namespace: shop, name: settings}]";
    assert_eq!(
        denials(&rbac, &pruned),
        ["delete configmaps named settings in shop"]
    );
    assert_eq!(denials(&rbac, &format!("{pruned}, {orphans}")), [""; 0]);
}

#[test]
fn a_kind_that_is_not_known_is_neither_allowed_nor_denied() {
    let status = check(
        &binding("all", "cluster-admin", CI),
        "needs: [{kind: Widget, verbs: [get]}]",
    );
    assert_eq!((status.authorized().known(), status.unknown), (None, 1));
}

#[test]
fn a_denial_is_an_answer_whatever_else_is_unknown() {
    let status = check(
        "",
        "needs: [{kind: Widget, verbs: [get]}, {resource: pods, verbs: [get]}]",
    );
    assert_eq!(status.authorized(), Truth::No);
}

#[test]
fn a_question_with_no_answer_is_not_an_allow() {
    let cluster = snapshot(&executor(
        "shop/job",
        "needs: [{path: /version, verbs: [get]}]",
    ));
    let status = cluster
        .get(&EXECUTORS, &Key::new("shop", "job"))
        .unwrap()
        .check(&cluster, &Silent);
    assert_eq!((status.authorized().known(), status.allowed), (None, 0));
}

#[test]
fn a_definition_among_the_manifests_brings_its_kind_along() {
    let names = "group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}";
    let definition = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "w",
        &format!("spec: {{{names}}}"),
    );
    let widget = object("example.com/v1", "Widget", "shop/w", "spec: {}");
    let spec = format!(
        "manifests: [{}, {}]",
        manifest(&definition),
        manifest(&widget)
    );
    let status = check(&binding("all", "cluster-admin", CI), &spec);
    assert_eq!((status.authorized(), status.allowed), (Truth::Yes, 8));
}

#[test]
fn a_role_binding_does_not_let_anybody_impersonate() {
    let need = "needs: [{resource: users, name: jane, namespace: shop, verbs: [impersonate]}]";
    let denied = denials(&binding("shop/all", "cluster-admin", CI), need);
    assert_eq!(denied, ["impersonate users named jane cluster-wide"]);
}

#[test]
fn binding_a_role_takes_its_rights() {
    let spec = format!(
        "manifests: [{}]",
        manifest(&binding("shop/new", "cluster-admin", "jane"))
    );
    assert_eq!(
        check(&binding("shop/own", "cluster-admin", CI), &spec).authorized(),
        Truth::Yes
    );
    let status = check(&binding("shop/own", "admin", CI), &spec);
    assert_eq!(
        (status.denied, status.denials[0].verb.as_str()),
        (1, "bind")
    );
}

#[test]
fn the_escalation_check_follows_the_bound_role_and_the_held_ones() {
    let spec = format!(
        "manifests: [{}]",
        manifest(&binding("shop/new", "given", "jane"))
    );
    let mut cluster = snapshot(&(executor("shop/job", &spec) + &may("get", "pods")));
    let mut refuses_after = |manifests: String| {
        cluster = apply(&cluster, &manifests);
        let executor = cluster.get(&EXECUTORS, &Key::new("shop", "job")).unwrap();
        let denials = executor.check(&cluster, &cluster.rbac).denials;
        denials.iter().any(|denial| denial.verb == "bind")
    };
    assert!(!refuses_after(role("given", "get", "pods")));
    assert!(refuses_after(role("given", "get", "secrets")));
    assert!(!refuses_after(may("get", "secrets")));
}

#[test]
fn binding_a_new_aggregated_role_takes_the_rights_that_it_will_gather() {
    let rbac = "rbac.authorization.k8s.io";
    let verbs = "get, create, update, patch, escalate";
    let own = format!("rules: [{{apiGroups: [{rbac}], resources: ['*'], verbs: [{verbs}]}}]");
    let part =
        role("part", "get", "secrets").replace("metadata: {", "metadata: {labels: {part: of-it}, ");
    let cluster = [
        object(&format!("{rbac}/v1"), "ClusterRole", "own", &own),
        binding("own", "own", CI),
        part,
    ]
    .concat();
    let gathers = "aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: of-it}}]}";
    let whole = object(&format!("{rbac}/v1"), "ClusterRole", "whole", gathers);
    let spec = format!(
        "manifests: [{}, {}]",
        manifest(&whole),
        manifest(&binding("whole", "whole", "jane"))
    );
    let status = check(&cluster, &spec);
    assert_eq!(status.denied, 1);
    assert!(
        status.denials[0].reason.contains("get secrets"),
        "{}",
        status.denials[0].reason
    );
}

#[test]
fn a_wrong_spec_is_named_in_the_status() {
    let status = check(
        "",
        "needs: [{resource: pods, path: /metrics, verbs: [get]}]",
    );
    assert_eq!(status.authorized().known(), None);
    assert!(
        status.conditions[0].message.starts_with("spec.needs[0]: "),
        "{}",
        status.conditions[0].message
    );
}

#[test]
fn no_body_but_that_of_rbac_is_kept() {
    let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "b"}});
    assert_eq!(identity_of(&secret).unwrap().get("data"), None);
}

/// An Executor of that many checks, which are all the same one.
fn sized(key: &str, checks: usize) -> String {
    let verbs = vec!["get"; checks].join(",");
    executor(
        key,
        &format!("needs: [{{path: /version, verbs: [{verbs}]}}]"),
    )
}

fn unchecked_in_shop(executors: &[String]) -> Vec<String> {
    let executors = status_of(&snapshot(&executors.concat()), "shop").executors;
    let unchecked = executors.iter().filter(|own| own.authorized.is_none());
    unchecked.map(|own| own.name.to_string()).collect()
}

#[test]
fn an_executor_past_its_limit_is_not_checked() {
    let executors = [sized("shop/at", 25_000), sized("shop/past", 25_001)];
    assert_eq!(unchecked_in_shop(&executors), ["past"]);
}

#[test]
fn past_the_namespace_s_limit_the_largest_are_not_checked() {
    let mut executors = ["shop/a", "shop/b", "shop/c", "shop/d", "web/e"]
        .map(|key| sized(key, 25_000))
        .to_vec();
    assert_eq!(unchecked_in_shop(&executors), [""; 0]);
    executors.push(sized("shop/small", 1));
    assert_eq!(unchecked_in_shop(&executors), ["d"]);
}

#[test]
fn the_missing_right_is_shown_as_plain_text() {
    let need = r#"needs: [{resource: pods, name: "a\e[2J\u202e", verbs: [get]}]"#;
    assert_eq!(
        check("", need).missing.unwrap(),
        r"get pods named a\u{1b}[2J\u{202e} cluster-wide"
    );
}
