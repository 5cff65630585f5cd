//! Answers from files that are easy to get wrong, each beside a control.

use serde_json::{Value, json};

use super::offline;
use crate::support::*;

fn explain(objects: &[Value]) -> Output {
    offline("explain -n shop --from - -o json", &list(objects))
}

fn guardrail(expression: &str) -> Value {
    with_spec(
        "Guardrail",
        "rule",
        json!({"assertions": [{"name": "holds", "expression": expression}]}),
    )
}

/// The exit code of `explain`, and the result of the only assertion.
fn guardrail_result(objects: &[Value]) -> (i32, String) {
    let explained = explain(objects);
    (
        explained.code,
        text(&explained.json()["guardrails"][0]["result"]),
    )
}

#[test]
fn an_unreadable_exception_in_another_namespace_is_not_taken_for_absent() {
    let world = |rule_names: Value| {
        let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
        let rules = json!([{"name": "deny", "match": pods, "validate": {"deny": {}}}]);
        let shop = json!({"any": [{"resources": {"kinds": ["*"], "namespaces": ["shop"]}}]});
        let exempts = json!({"exceptions": [{"policyName": "no-pods", "ruleNames": rule_names}], "match": shop});
        let mut exception = with_spec("PolicyException", "kyverno/shop", exempts);
        exception["apiVersion"] = json!("kyverno.io/v2");
        [
            named("Namespace", "shop"),
            with_spec(
                "ClusterPolicy",
                "no-pods",
                json!({"validationFailureAction": "Enforce", "rules": rules}),
            ),
            exception,
            guardrail("effective.admission.exists(a, a.name == 'no-pods' && a.coverage == 'Full')"),
        ]
    };
    assert_eq!(guardrail_result(&world(json!(["*"]))), (0, "Fail".into()));
    assert_eq!(guardrail_result(&world(json!("*"))), (2, "Error".into()));
}

#[test]
fn an_executor_aggregates_a_new_cluster_role_as_preflight_does() {
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
    let app = list(&[
        object(
            "ClusterRole",
            "whole",
            json!({"aggregationRule": selectors}),
        ),
        binding("shop/whole", "whole", &["User jane"]),
    ]);
    let mut part = role("part", &[rule("get", "", "secrets")]);
    part["metadata"]["labels"] = json!({"part": "yes"});

    for (verb, allowed) in [("bind", true), ("list", false)] {
        let verbs = format!("get,create,update,patch,escalate,{verb}");
        let writes = rule(
            &verbs,
            "rbac.authorization.k8s.io",
            "clusterroles,rolebindings",
        );
        let rbac = [
            part.clone(),
            role("ci", &[writes]),
            binding("ci", "ci", &["ServiceAccount shop/ci"]),
        ];
        let world = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&world, list(&rbac)).unwrap();
        let from = format!("--from {}", world.path().display());

        let preflight = format!("preflight -f - --as system:serviceaccount:shop:ci {from}");
        assert_eq!(
            offline(&format!("{preflight} -o json"), &app).json()["allowed"],
            allowed
        );
        let executor = offline(&format!("{preflight} --emit-executor"), &app).ok();
        let explained = offline(
            &format!("explain -n shop {from} --from - -o json"),
            &executor,
        )
        .json();
        assert_eq!(
            explained["executors"][0]["authorized"], allowed,
            "with {verbs}"
        );
    }
}

#[test]
fn an_executor_asks_about_impersonating_a_user_cluster_wide_as_can_i_does() {
    let need =
        json!({"resource": "users", "name": "jane", "namespace": "shop", "verbs": ["impersonate"]});
    let executor = with_spec(
        "Executor",
        "shop/ci",
        json!({"serviceAccountName": "ci", "needs": [need]}),
    );
    for (place, allowed) in [("admin", true), ("shop/admin", false)] {
        let world = [
            binding(place, "cluster-admin", &["ServiceAccount shop/ci"]),
            executor.clone(),
        ];
        let can_i = "can-i impersonate users/jane -n shop --as system:serviceaccount:shop:ci --from - -o json";
        assert_eq!(offline(can_i, &list(&world)).json()["allowed"], allowed);
        assert_eq!(
            explain(&world).json()["executors"][0]["authorized"],
            allowed,
            "with the binding {place}"
        );
    }
}

#[test]
fn a_guardrail_never_passes_over_an_unreadable_binding() {
    let world = |subject: &str| {
        [
            binding(
                "shop/everyone",
                "admin",
                &["Group system:authenticated", subject],
            ),
            guardrail(
                "!authorizer.group('').resource('secrets').namespace('shop').check('get').allowed()",
            ),
        ]
    };
    assert_eq!(
        guardrail_result(&world("ServiceAccount ci")),
        (0, "Fail".into())
    );
    assert_eq!(
        guardrail_result(&world("Serviceaccount ci")),
        (2, "Error".into())
    );
}
