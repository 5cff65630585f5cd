use serde_json::json;

use super::*;
use crate::{
    policy::executor::derived::LiveMarks, report::executors::Jobs, snapshot::ROLE_BINDINGS,
    testing::*,
};

fn audit_in(snapshot: &Snapshot, scope: &Scope) -> Audit {
    let oracle = snapshot.rbac.to_oracle();
    let executors =
        Jobs::of(snapshot, &LiveMarks::default(), scope).check(snapshot, &snapshot.rbac);
    Audit::of(
        Context::local(snapshot, &oracle, NOW),
        scope,
        &executors,
        &[],
    )
}

fn audit(manifests: &str) -> Audit {
    audit_in(&snapshot(manifests), &Scope::All)
}

fn rules(audit: &Audit) -> Vec<&str> {
    audit
        .findings
        .iter()
        .map(|own| own.finding.rule.id())
        .collect()
}

fn troubled() -> String {
    [
        bind("shop/dead", "shop/gone", "jane"),
        bind("root", "cluster-admin", "ops/root"),
        may("eve", "ops", "create serviceaccounts/token"),
        guardrail("rail", "", &["namespaceObject.metadata.name != 'shop'"]),
        executor("shop/job", NEEDS_PODS),
    ]
    .concat()
}

#[test]
fn kubernetes_own_objects_are_clean() {
    let kubeadm = bind(
        "kubeadm:cluster-admins",
        "cluster-admin",
        "@kubeadm:cluster-admins",
    );
    assert_eq!(
        audit(&kubeadm).is_clean_of(Some(Severity::Info)),
        Truth::Yes
    );
}

#[test]
fn the_worst_comes_first() {
    let expected = [
        "route-to-cluster-admin",
        "guardrail-failed",
        "executor-denied",
        "cluster-admin",
        "binding-without-role",
    ];
    assert_eq!(rules(&audit(&troubled())), expected);
}

#[test]
fn a_denied_executor_has_each_resource_once() {
    let needs = "needs: [{resource: pods, namespace: shop, verbs: [get, list]}, {path: /metrics, verbs: [get]}]";
    let audit = audit(&(namespace("shop", "") + &executor("shop/job", needs)));
    assert_eq!(
        audit.findings[0].finding.message,
        "ServiceAccount shop/ci may not get /metrics; get, list pods in shop"
    );
}

#[test]
fn a_route_is_about_its_first_binding_and_names_its_controls() {
    let Entry {
        finding,
        cis,
        route,
        ..
    } = audit(&troubled()).findings.remove(0);
    assert_eq!(
        (&*finding.object.kind, &*finding.object.key.namespace),
        ("RoleBinding", "ops")
    );
    assert_eq!(
        (Vec::from_iter(cis), route.len()),
        (vec!["5.1.1", "5.1.13"], 2)
    );
}

#[test]
fn a_status_has_the_start_of_a_route_and_no_more() {
    let cluster =
        snapshot(&(troubled() + &deployment("ops/root", "") + &may("dev", "shop", "create pods")));
    let findings = status_of(&cluster, "shop").findings;
    assert_eq!(
        findings[0].message,
        "User dev can become cluster-admin, since it may create pods in shop"
    );
}

#[test]
fn a_guardrail_on_findings_does_not_see_those_about_rbac() {
    let cluster = snapshot(
        &(bind("shop/dead", "shop/gone", "jane")
            + &guardrail("g", "", &["effective.findings == []"])),
    );
    let status = status_of(&cluster, "shop");
    assert_eq!(
        (status.finding_count, status.guardrails[0].result),
        (1, Verdict::Pass)
    );
}

#[test]
fn one_namespace_has_only_its_own() {
    let audit = audit_in(&snapshot(&troubled()), &Scope::of("ops"));
    assert_eq!(rules(&audit), ["route-to-cluster-admin"]);
    assert!(audit.not_examined[0].starts_with("Every namespace but ops"));
}

#[test]
fn what_was_not_read_is_never_clean_but_hides_no_finding() {
    let blind = |manifests: &str| {
        let cluster = with_state(&snapshot(manifests), ROLE_BINDINGS.kind(), forbidden());
        audit_in(&cluster, &Scope::All)
            .is_clean_of(Some(Severity::Warning))
            .known()
    };
    assert_eq!(blind(""), None);
    assert_eq!(blind(&bind("root", "cluster-admin", "eve")), Some(false));
}

#[test]
fn only_what_is_as_bad_as_the_limit_fails_it() {
    let audit = audit(&bind("root", "cluster-admin", "eve"));
    let limits = [
        None,
        Some(Severity::Error),
        Some(Severity::Warning),
        Some(Severity::Info),
    ];
    assert_eq!(
        limits.map(|limit| audit.is_clean_of(limit) == Truth::Yes),
        [true, true, false, false]
    );
}

#[test]
fn a_baseline_does_not_accept_a_finding_that_has_grown_worse() {
    let left = |rules| {
        let mut audit = audit(&(role_with("r", rules) + &bind("b", "r", "@system:authenticated")));
        let own = json!({"rule": "granted-to-everyone", "object": "ClusterRoleBinding/b", "severity": "warning"});
        Baseline::read(json!({"findings": [own]}))
            .unwrap()
            .apply_to(&mut audit);
        audit.findings.len()
    };
    assert_eq!(["get configmaps", "get secrets"].map(left), [0, 1]);
}

#[test]
fn a_baseline_accepts_one_subject_of_a_binding_or_with_no_message_all() {
    let both = bind("root", "cluster-admin", "eve")
        .replace("subjects: [", "subjects: [{kind: User, name: ann}, ");
    let left = |message: serde_json::Value| {
        let mut audit = audit(&both);
        let own = json!({"rule": "cluster-admin", "object": "ClusterRoleBinding/root", "message": message});
        let unused = Baseline::read(json!({"findings": [own]}))
            .unwrap()
            .apply_to(&mut audit);
        (audit.findings.len(), unused)
    };
    assert_eq!(left(json!("User ann is cluster-admin")), (1, 0));
    assert_eq!(left(json!("User bob is cluster-admin")), (2, 1));
    assert_eq!(left(json!(null)), (0, 0));
}
