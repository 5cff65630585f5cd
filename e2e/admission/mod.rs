//! Admission policies in force, lint on a cluster, and the webhook's lint.

mod coverage;
mod findings;
mod webhook;
mod webhooks;

use serde_json::{Value, json};

use crate::support::*;

pub fn native(name: &str, mut policy: Value, mut binding: Value) -> [Value; 2] {
    if policy["matchConstraints"]["resourceRules"].is_null() {
        policy["matchConstraints"]["resourceRules"] = json!([writes("configmaps")]);
    }
    binding["policyName"] = name.into();
    [
        with_spec("ValidatingAdmissionPolicy", name, policy),
        with_spec("ValidatingAdmissionPolicyBinding", name, binding),
    ]
}

fn writes(resource: &str) -> Value {
    json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]})
}

fn kyverno(name: &str, kind: &str, mut rule: Value) -> Value {
    rule["name"] = "rule".into();
    rule["match"] = json!({"any": [{"resources": {"kinds": [kind]}}]});
    with_spec("ClusterPolicy", name, json!({"rules": [rule]}))
}
