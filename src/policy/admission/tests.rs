use super::*;
use crate::{
    base::{Gaps, text::join},
    model::kyverno::KindPattern,
    testing::{NOW, object, snapshot},
};

const NAMESPACES: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: prod-eu, labels: {env: prod}}}\n---\n";

/// One validate rule. `rule` holds its other fields, and `validate` and `spec` theirs.
fn policy(rule: &str, validate: &str, spec: &str) -> String {
    let rule = if rule.contains("match:") {
        rule.into()
    } else {
        format!("match: {{resources: {{kinds: [Service]}}}}, {rule}")
    };
    object(
        "kyverno.io/v1",
        "ClusterPolicy",
        "p",
        &format!(
            "spec: {{rules: [{{name: r, validate: {{deny: {{}}, {validate}}}, {rule}}}], {spec}}}"
        ),
    )
}

fn applicability(objects: &[String]) -> String {
    let cluster = snapshot(&(NAMESPACES.to_owned() + &objects.concat()));
    assert_eq!(inputs().gaps(&cluster, "prod-eu"), Gaps::new());
    let entries = in_force(&cluster, cluster.namespace("prod-eu").unwrap(), NOW);
    join(
        entries
            .iter()
            .map(|entry| format!("{} {}", entry.action, entry.coverage)),
        ", ",
    )
}

#[test]
fn match_and_exclude_decide_the_coverage() {
    let cases = [
        (
            "match: {any: [{resources: {kinds: [Pod], namespaces: ['prod-?u']}}]}",
            "Audit Full",
        ),
        (
            "match: {any: [{resources: {kinds: [Pod], namespaces: [prod]}}]}",
            "",
        ),
        (
            "match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {'e*': 'p*'}}}}]}",
            "Audit Full",
        ),
        (
            "match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchExpressions: [{key: env, operator: In, values: ['p*']}]}}}]}",
            "",
        ),
        (
            "match: {all: [{resources: {kinds: [Pod]}}, {resources: {namespaces: [dev]}}]}",
            "",
        ),
        (
            "match: {any: [{resources: {kinds: [Pod], names: [web]}}, {resources: {kinds: [Pod]}}]}",
            "Audit Full",
        ),
        (
            "match: {any: [{resources: {kinds: [Pod]}, subjects: [{kind: User, name: a}]}]}",
            "Audit Partial",
        ),
        ("match: {resources: {kinds: [ClusterRole]}}", ""),
        (
            "match: {resources: {kinds: [Namespace], selector: {matchLabels: {env: prod}}}}",
            "Audit Full",
        ),
        (
            "match: {resources: {kinds: [Namespace], namespaceSelector: {matchLabels: {env: prod}}}}",
            "",
        ),
        (
            "preconditions: {all: [{key: a, operator: Equals, value: b}]}",
            "Audit Partial",
        ),
        (
            "exclude: {any: [{resources: {namespaces: ['prod-*']}}]}",
            "",
        ),
        ("exclude: {any: [{resources: {names: []}}]}", "Audit Full"),
        (
            "exclude: {resources: {kinds: [serving.knative.dev/v1/Service]}}",
            "Audit Partial",
        ),
        (
            "exclude: {any: [{resources: {namespaces: [prod-eu], names: [x]}}]}",
            "Audit Partial",
        ),
        (
            "match: {resources: {kinds: [Pod, Service]}}, exclude: {resources: {kinds: [Pod], namespaces: [prod-eu]}}",
            "Audit Partial",
        ),
    ];
    for (rule, expected) in cases {
        assert_eq!(applicability(&[policy(rule, "", "")]), expected, "{rule}");
    }
}

#[test]
fn a_request_is_blocked_only_if_engine_and_cache_both_enforce() {
    let cases = [
        ("", "validationFailureAction: enforce", "Deny Full"),
        (
            "failureAction: Audit",
            "validationFailureAction: Enforce",
            "Audit Full",
        ),
        (
            "",
            "validationFailureActionOverrides: [{action: Enforce, namespaces: ['prod-*']}]",
            "Deny Full",
        ),
        (
            "failureActionOverrides: [{action: Enforce, namespaceSelector: {matchLabels: {env: prod}}}]",
            "",
            "Deny Full",
        ),
        (
            "failureAction: Enforce",
            "validationFailureActionOverrides: [{action: Audit}]",
            "Audit Full",
        ),
        (
            "failureAction: Enforce, failureActionOverrides: [{action: Audit, namespaces: [dev], namespaceSelector: {matchLabels: {env: prod}}}]",
            "",
            "Audit Full",
        ),
        ("failureAction: Enforce", "admission: false", "Audit Full"),
        ("", "emitWarning: true", "Warn Full, Audit Full"),
    ];
    for (validate, spec, expected) in cases {
        assert_eq!(
            applicability(&[policy("", validate, spec)]),
            expected,
            "{validate} {spec}"
        );
    }
}

#[test]
fn kyvernos_settings_and_exceptions_cut_in() {
    let config = |data: &str| {
        object(
            "v1",
            "ConfigMap",
            "kyverno/kyverno",
            &format!("data: {{{data}}}"),
        )
    };
    let exception = |rules: &str, kinds: &str| {
        let spec = format!(
            "spec: {{exceptions: [{{policyName: p, ruleNames: [{rules}]}}], match: {{any: [{{resources: {{kinds: [{kinds}], namespaces: [prod-eu]}}}}]}}}}"
        );
        object("kyverno.io/v2", "PolicyException", "other/e", &spec)
    };
    let flags = |args: &str| {
        object(
            "apps/v1",
            "Deployment",
            "kyverno/kyverno-admission-controller",
            &format!("spec: {{template: {{spec: {{containers: [{{args: [{args}]}}]}}}}}}"),
        )
    };
    let cases = [
        (config("resourceFilters: '[Event,*,*] [*/*,prod-eu,*]'"), ""),
        (
            config(
                "resourceFilters: '[Event,*,*][*/*,kube-system,*]', excludeGroups: 'system:nodes'",
            ),
            "Audit Full",
        ),
        (config("resourceFilters: '[Pod,*,web-*]'"), "Audit Partial"),
        (config("excludeUsernames: jane"), "Audit Partial"),
        (
            config(
                r#"webhooks: '{"namespaceSelector":{"matchExpressions":[{"key":"env","operator":"DoesNotExist"}]}}'"#,
            ),
            "",
        ),
        (exception("'*'", "'*'"), ""),
        (exception("r", "'*'"), "Audit Partial"),
        (exception("other", "Pod"), "Audit Full"),
        (
            exception("'*'", "'*'")
                + &flags("--enablePolicyException=true, --exceptionNamespace=kyverno"),
            "Audit Full",
        ),
        (
            exception("'*'", "'*'")
                + &flags("--enablePolicyException=true, '--exceptionNamespace=*'"),
            "",
        ),
    ];
    for (more, expected) in cases {
        assert_eq!(
            applicability(&[
                policy("match: {resources: {kinds: [Pod]}}", "", ""),
                more.clone()
            ]),
            expected,
            "{more}"
        );
    }
}

#[test]
fn the_cel_kinds_deny_by_default_and_their_exceptions_expire() {
    let rules = "matchConstraints: {resourceRules: [{apiGroups: [''], operations: [CREATE], resources: [pods]}]}";
    let policy = |kind: &str, place: &str, more: &str| {
        object(
            "policies.kyverno.io/v1",
            kind,
            place,
            &format!("spec: {{{rules}, {more}"),
        )
    };
    let validating = |more: &str| policy("ValidatingPolicy", "p", more);
    let exception = |more: &str| {
        object(
            "policies.kyverno.io/v1",
            "PolicyException",
            "a/e",
            &format!("spec: {{policyRefs: [{{kind: ValidatingPolicy, name: p}}], {more}}}"),
        )
    };
    let cases = [
        (validating("}"), "Deny Full"),
        (
            validating(
                "validationActions: [Warn, Audit], matchConditions: [{name: a, expression: 'true'}]}",
            ),
            "Warn Partial, Audit Partial",
        ),
        (validating("evaluation: {mode: JSON}}"), ""),
        (validating("}, status: {generated: true}"), ""),
        (
            validating("}") + &exception("expiresAt: '2026-01-01T00:00:00Z'"),
            "",
        ),
        (
            validating("}") + &exception("expiresAt: '2024-01-01T00:00:00Z'"),
            "Deny Full",
        ),
        (
            validating("}") + &exception("matchConditions: [{name: a, expression: 'true'}]"),
            "Deny Partial",
        ),
        (
            policy("NamespacedMutatingPolicy", "prod-eu/p", "}")
                + &policy("NamespacedDeletingPolicy", "dev/p", "}"),
            "Mutate Full",
        ),
    ];
    for (objects, expected) in cases {
        assert_eq!(
            applicability(std::slice::from_ref(&objects)),
            expected,
            "{objects}"
        );
    }
}

#[test]
fn kinds_are_split_as_kyverno_splits_them() {
    let parts = |text: &str| {
        let KindPattern {
            group,
            version,
            kind,
            subresource,
        } = text.into();
        format!("{group} {version} {kind} {subresource}")
    };
    let spellings = [
        "Pod",
        "v1/Pod",
        "Pod/exec",
        "Pod.exec",
        "*/*",
        "*/status",
        "*/Pod",
        "apps/v1/Deployment",
        "v1/Pod/log",
        "a.io/*/W/scale",
    ];
    let expected = [
        "* * Pod ",
        "* v1 Pod ",
        "* * Pod exec",
        "* * Pod exec",
        "* * * *",
        "* * * status",
        "* * Pod ",
        "apps v1 Deployment ",
        "* v1 Pod log",
        "a.io * W scale",
    ];
    assert_eq!(spellings.map(parts), expected);
}

/// A ValidatingAdmissionPolicy with one rule, bound to deny.
fn native(rule: &str, spec: &str) -> [String; 2] {
    let version = "admissionregistration.k8s.io/v1";
    let spec = format!("spec: {{matchConstraints: {{resourceRules: [{{{rule}}}]}}, {spec}}}");
    let binding = "spec: {policyName: p, validationActions: [Deny]}";
    [
        object(version, "ValidatingAdmissionPolicy", "p", &spec),
        object(version, "ValidatingAdmissionPolicyBinding", "p", binding),
    ]
}

#[test]
fn a_rule_that_no_request_can_match_is_not_in_force() {
    let cases = [
        ("''", "v1", "CREATE", "pods", "Deny Full"),
        ("''", "v1", "CREATE", "pod", ""),
        ("''", "v1", "CREATE", "pod, services", "Deny Full"),
        ("''", "v1", "CREATE", "deployments", ""),
        ("apps", "v1beta1", "CREATE", "deployments", ""),
        ("''", "v1", "CREATE", "pods/exec", ""),
        ("''", "v1", "CONNECT", "pods/exec", "Deny Full"),
        ("''", "v1", "CONNECT", "pods", ""),
        ("example.com", "v1", "CREATE", "widgets", "Deny Full"),
    ];
    for (group, version, operation, resources, expected) in cases {
        let rule = format!(
            "apiGroups: [{group}], apiVersions: [{version}], operations: [{operation}], resources: [{resources}]"
        );
        let objects = native(&rule, "validations: [{expression: 'false'}]");
        assert_eq!(applicability(&objects), expected, "{rule}");
    }
}

const PODS: &str = "apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]";

#[test]
fn a_policy_with_no_validation_denies_nothing() {
    let objects = native(
        PODS,
        "auditAnnotations: [{key: a, valueExpression: \"'b'\"}]",
    );
    assert_eq!(applicability(&objects), "Audit Full");
}

#[test]
fn a_mutating_admission_policy_is_listed_once_it_is_bound() {
    let [policy, binding] = native(PODS, "").map(|own| own.replace("Validating", "Mutating"));
    assert_eq!(applicability(std::slice::from_ref(&policy)), "");
    assert_eq!(applicability(&[policy, binding]), "Mutate Full");
}
