//! Answers from files that are easy to get wrong, each beside a control.

use serde_json::{Value, json};

use super::offline;
use crate::support::*;

fn explain(objects: &[Value]) -> Output {
    offline("explain -n shop --from - -o json", &list(objects))
}

fn guardrail(expression: &str) -> Value {
    with_spec("Guardrail", "rule", json!({"assertions": [{"name": "holds", "expression": expression}]}))
}

/// The exit code of `explain`, and the result of the only assertion.
fn guardrail_result(objects: &[Value]) -> (i32, String) {
    let explained = explain(objects);
    (explained.code, text(&explained.json()["guardrails"][0]["result"]))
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
            with_spec("ClusterPolicy", "no-pods", json!({"validationFailureAction": "Enforce", "rules": rules})),
            exception,
            guardrail("effective.admission.exists(a, a.name == 'no-pods' && a.coverage == 'Full')"),
        ]
    };
    assert_eq!(guardrail_result(&world(json!(["*"]))), (0, "Fail".into()));
    assert_eq!(guardrail_result(&world(json!("*"))), (2, "Error".into()));
}
