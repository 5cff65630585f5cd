use serde_json::{Value, json};

use super::*;
use crate::{
    base::{Gap, Key},
    policy::admission::{Options, Verdict},
    rbac::Identity,
    testing::{findings_of, namespace, object, snapshot},
};

const VERSION: &str = "admissionregistration.k8s.io/v1";
const AT_MOST_THREE: &str =
    "validations: [{expression: 'object.spec.replicas <= 3', message: too many}]";
const AT_MOST_PARAM: &str = "paramKind: {apiVersion: v1, kind: ConfigMap},
    validations: [{expression: 'object.spec.replicas <= int(params.data.most)', message: too many}]";
const DENY: &str = "validationActions: [Deny]";

fn policy(spec: &str) -> String {
    let rule =
        "{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}";
    let spec = format!("spec: {{matchConstraints: {{resourceRules: [{rule}]}}, {spec}}}");
    object(VERSION, "ValidatingAdmissionPolicy", "limit", &spec)
}

fn binding(spec: &str) -> String {
    object(
        VERSION,
        "ValidatingAdmissionPolicyBinding",
        "bound",
        &format!("spec: {{policyName: limit, {spec}}}"),
    )
}

/// The verdict on creating a Deployment of five replicas in `shop`.
fn validate(
    policy_spec: &str,
    binding_spec: &str,
    found_params: Result<Vec<Value>, Gap>,
) -> Verdict {
    let cluster = snapshot(
        &[
            namespace("shop", "env: prod"),
            policy(policy_spec),
            binding(binding_spec),
        ]
        .concat(),
    );
    let request = Request {
        who: &Identity::impersonated("jane", &[] as &[&str]),
        resource: cluster.catalog.resolve("deployments").unwrap(),
        version: "v1",
        key: &Key::new("shop", "web"),
        object: &json!({"metadata": {"name": "web"}, "spec": {"replicas": 5}}),
        old_object: None,
        namespace: cluster.namespace("shop"),
        options: Options::default(),
    };
    let validator = Validator {
        snapshot: &cluster,
        params: &|_| found_params.clone(),
        oracle: &cluster.rbac.to_oracle(),
    };
    let mut verdict = Verdict::default();
    validator.validate(&request, &mut verdict);
    verdict
}

fn allowed(policy_spec: &str, binding_spec: &str) -> Option<bool> {
    validate(policy_spec, binding_spec, Ok(Vec::new()))
        .allowed()
        .known()
}

#[test]
fn a_failed_validation_denies_with_its_message() {
    let verdict = validate(AT_MOST_THREE, DENY, Ok(Vec::new()));
    assert_eq!(
        (verdict.allowed().known(), &*verdict.failures[0].message),
        (Some(false), "too many")
    );
}

#[test]
fn a_binding_that_only_warns_lets_the_request_through() {
    let verdict = validate(AT_MOST_THREE, "validationActions: [Warn]", Ok(Vec::new()));
    assert_eq!(
        (verdict.allowed().known(), verdict.warnings.len()),
        (Some(true), 1)
    );
}

#[test]
fn the_binding_narrows_the_policy() {
    let only = |env| {
        format!("{DENY}, matchResources: {{namespaceSelector: {{matchLabels: {{env: {env}}}}}}}")
    };
    assert_eq!(
        ["prod", "dev"].map(|env| allowed(AT_MOST_THREE, &only(env))),
        [Some(false), Some(true)]
    );
}

#[test]
fn a_match_condition_that_is_false_skips_the_policy() {
    let spec = format!(
        "{AT_MOST_THREE}, matchConditions: [{{name: who, expression: \"request.userInfo.username != 'jane'\"}}]"
    );
    assert_eq!(allowed(&spec, DENY), Some(true));
}

#[test]
fn the_failure_policy_decides_what_an_error_means() {
    let spec = |policy| {
        format!(
            "failurePolicy: {policy}, validations: [{{expression: 'object.spec.missing == 1'}}]"
        )
    };
    assert_eq!(
        ["Fail", "Ignore"].map(|policy| allowed(&spec(policy), DENY)),
        [Some(false), Some(true)]
    );
}

#[test]
fn every_param_must_be_met() {
    let binding = format!("{DENY}, paramRef: {{selector: {{}}, parameterNotFoundAction: Deny}}");
    let with = |limits: &[&str]| {
        let params = limits
            .iter()
            .map(|most| json!({"data": {"most": most}}))
            .collect();
        validate(AT_MOST_PARAM, &binding, Ok(params))
            .allowed()
            .known()
    };
    assert_eq!([with(&["9"]), with(&["9", "4"])], [Some(true), Some(false)]);
}

#[test]
fn the_binding_says_what_a_missing_param_means() {
    let binding =
        |action| format!("{DENY}, paramRef: {{name: limits, parameterNotFoundAction: {action}}}");
    assert_eq!(
        ["Deny", "Allow"].map(|action| allowed(AT_MOST_PARAM, &binding(action))),
        [Some(false), Some(true)]
    );
}

#[test]
fn a_param_that_cannot_be_read_is_not_a_missing_one() {
    let binding = format!("{DENY}, paramRef: {{name: limits, parameterNotFoundAction: Allow}}");
    assert_eq!(
        validate(AT_MOST_PARAM, &binding, Err(Gap::new("forbidden")))
            .allowed()
            .known(),
        None
    );
}

#[test]
fn a_policy_and_a_binding_are_each_found_without_the_other() {
    let found = |manifests: &str| {
        findings_of(
            &snapshot(&(namespace("kube-system", "") + manifests)),
            "kube-system",
        )
    };
    assert_eq!(
        found(&policy(AT_MOST_THREE)),
        ["policy-without-binding limit"]
    );
    assert_eq!(found(&binding(DENY)), ["binding-without-policy bound"]);
    assert_eq!(found(&(policy(AT_MOST_THREE) + &binding(DENY))), [""; 0]);
}
