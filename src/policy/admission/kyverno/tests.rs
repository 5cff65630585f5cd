//! Where Kyverno does other than its policies and exceptions seem to say.

use crate::{
    base::text::join,
    policy::admission::in_force,
    testing::{NOW, findings_of, namespace, object, snapshot},
};

const ALL_BUT_REPLICAS: &str = "Pod, Deployment, DaemonSet, StatefulSet, Job, CronJob";

fn rule(name: &str, resources: &str) -> String {
    let validate = "validate: {failureAction: Enforce, deny: {}}";
    format!("{{name: {name}, match: {{any: [{{resources: {{{resources}}}}}]}}, {validate}}}")
}

fn policy(rules: &[String]) -> String {
    let spec = format!("spec: {{rules: [{}]}}", rules.join(", "));
    object("kyverno.io/v1", "ClusterPolicy", "p", &spec)
}

fn pod_policy() -> String {
    policy(&[rule("owner", "kinds: [Pod]")])
}

fn exception(rules: &str, resources: &str) -> String {
    let exempted = format!("exceptions: [{{policyName: p, ruleNames: [{rules}]}}]");
    let spec = format!("spec: {{{exempted}, match: {{any: [{{resources: {{{resources}}}}}]}}}}");
    object("kyverno.io/v2", "PolicyException", "shop/e", &spec)
}

fn controller(container: &str) -> String {
    let spec = format!("spec: {{template: {{spec: {{containers: [{{{container}}}]}}}}}}");
    object(
        "apps/v1",
        "Deployment",
        "kyverno/kyverno-admission-controller",
        &spec,
    )
}

fn filters(text: &str) -> String {
    let data = format!("data: {{resourceFilters: '{text}'}}");
    object("v1", "ConfigMap", "kyverno/kyverno", &data)
}

/// What is in force in `shop`, and the findings there.
fn standing(objects: &[String]) -> String {
    let cluster = snapshot(&(namespace("shop", "") + &objects.concat()));
    let entries = in_force(&cluster, cluster.namespace("shop").unwrap(), NOW);
    let entries = entries
        .iter()
        .map(|own| format!("{} {}", own.action, own.coverage));
    join(entries.chain(findings_of(&cluster, "shop")), ", ")
}

#[test]
fn a_pod_rule_is_copied_for_replica_sets_and_replication_controllers() {
    let less =
        |kinds: &str| standing(&[pod_policy(), exception("'*'", &format!("kinds: [{kinds}]"))]);
    assert_eq!(less(ALL_BUT_REPLICAS), "Deny Partial");
    assert_eq!(less(&format!("{ALL_BUT_REPLICAS}, 'Replica*'")), "");
}

#[test]
fn the_usual_filter_on_replica_sets_leaves_a_pod_rule_full() {
    assert_eq!(
        standing(&[pod_policy(), filters("[ReplicaSet,*,*]")]),
        "Deny Full"
    );
}

#[test]
fn a_copy_has_its_name_cut_to_63_characters() {
    let long = "a".repeat(60);
    let cut = format!("autogen-{}", &long[..55]);
    let objects = [
        policy(&[rule(&long, "kinds: [Pod]")]),
        exception(&cut, "kinds: [Deployment]"),
    ];
    assert_eq!(standing(&objects), "Deny Partial");
}

#[test]
fn one_rule_that_cannot_be_copied_stops_every_copy() {
    let elsewhere = "kinds: [Service], namespaces: [edge]";
    let patch = "mutate: {patchesJson6902: '[]'}";
    let others = [
        (rule("other", elsewhere), "Deny Partial"),
        (rule("other", &format!("{elsewhere}, names: [a]")), ""),
        (
            rule("other", "kinds: [Pod, Service], namespaces: [edge]"),
            "",
        ),
        (
            format!("{{name: other, match: {{resources: {{{elsewhere}}}}}, {patch}}}"),
            "",
        ),
    ];
    for (other, expected) in others {
        let rules = [rule("owner", "kinds: [Pod]"), other];
        let objects = [policy(&rules), exception("owner", "kinds: [Pod]")];
        assert_eq!(standing(&objects), expected, "{rules:?}");
    }
}

#[test]
fn an_exception_for_a_controller_must_name_the_copy() {
    let naming = |rules| standing(&[pod_policy(), exception(rules, "kinds: [Pod, Deployment]")]);
    assert_eq!(naming("owner"), "Deny Partial, exception-misses-autogen e");
    assert_eq!(naming("owner, autogen-owner"), "Deny Partial");
}

#[test]
fn the_operations_of_an_exception_narrow_nothing() {
    let objects = [
        policy(&[rule("owner", "kinds: [ConfigMap]")]),
        exception("owner", "kinds: [ConfigMap], operations: [DELETE]"),
    ];
    assert_eq!(standing(&objects), "exception-operations-ignored e");
}

#[test]
fn the_namespace_selector_of_an_exception_passes_every_namespace_object() {
    let objects = [
        policy(&[rule("owner", "kinds: [Namespace]")]),
        exception(
            "owner",
            "kinds: [Namespace], namespaceSelector: {matchLabels: {a: b}}",
        ),
    ];
    assert_eq!(standing(&objects), "");
}

#[test]
fn only_the_older_exceptions_need_a_namespace_flag() {
    let rules = "resourceRules: [{apiGroups: [''], operations: [CREATE], resources: [pods]}]";
    let group = "policies.kyverno.io/v1";
    let newer = object(
        group,
        "ValidatingPolicy",
        "p",
        &format!("spec: {{matchConstraints: {{{rules}}}}}"),
    ) + &object(
        group,
        "PolicyException",
        "shop/e",
        "spec: {policyRefs: [{kind: ValidatingPolicy, name: p}]}",
    );
    let older = pod_policy() + &exception("'*'", "kinds: ['*']");
    let ignored = "Deny Full, exception-ignored e";
    let cases = [
        ("--enablePolicyException", ["", ignored]),
        (
            "--enablePolicyException=1, --exceptionNamespace, shop",
            ["", ""],
        ),
        (
            "--enablePolicyException, --exceptionNamespace=a",
            [ignored, ignored],
        ),
        ("--exceptionNamespace=shop", [ignored, ignored]),
    ];
    for (flags, expected) in cases {
        let controller = controller(&format!("args: [{flags}]"));
        let found = [&newer, &older].map(|own| standing(&[own.clone(), controller.clone()]));
        assert_eq!(found, expected, "{flags}");
    }
}

#[test]
fn a_space_in_a_resource_filter_is_part_of_the_name() {
    assert_eq!(
        standing(&[pod_policy(), filters("[*/*, shop, *]")]),
        "Deny Full"
    );
}

#[test]
fn a_rule_for_a_kind_that_cannot_exist_is_not_in_force() {
    let cases = [("pod", ""), ("apps/v1/Pod", ""), ("Widget", "Deny Full")];
    for (kind, expected) in cases {
        let rules = [rule("owner", &format!("kinds: [{kind}]"))];
        assert_eq!(standing(&[policy(&rules)]), expected, "{kind}");
    }
}

#[test]
fn a_config_map_of_another_name_is_a_gap_until_it_is_followed() {
    let mut cluster = snapshot(&controller("env: [{name: INIT_CONFIG, value: platform}]"));
    let gaps = super::inputs().gaps(&cluster, "shop");
    assert!(join(gaps, "").starts_with("Kyverno reads the ConfigMap platform;"));
    assert!(super::follow_config_name(&mut cluster));
    assert_eq!(
        super::CONFIG.kind().pinned(&cluster.settings).unwrap().name,
        "platform"
    );
}
