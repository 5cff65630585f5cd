//! What lint finds in one manifest.

mod located;

use super::*;
use crate::{
    base::text::join,
    catalog::Resource,
    finding::Path,
    manifest::Files,
    policy::Context,
    source::kinds::offline_catalog,
    testing::{self, Silent, snapshot},
    yaml::Step,
};

const NONE: [&str; 0] = [];

/// The rule and path of each finding. `~` stands for a policy's first rule, and `?` marks a warning
/// under a rule that mostly gives errors.
fn findings(text: &str) -> Vec<String> {
    let manifests = Files::of_text(text).manifests;
    let mut definitions = Definitions::default();
    definitions.add_crds(manifests.iter().map(|manifest| &manifest.value));
    let found = check_manifest(&manifests[0], &definitions, &offline_catalog(), None);
    found
        .unwrap_or_default()
        .iter()
        .map(|finding| {
            let is_milder = finding.severity != finding.rule.severity();
            format!(
                "{}{} {}",
                finding.rule.id(),
                if is_milder { "?" } else { "" },
                finding.path
            )
        })
        .map(|line| line.replace("spec.rules[0]", "~"))
        .collect()
}

#[test]
fn a_right_that_could_not_be_checked_is_neither_held_nor_missing() {
    let generate = "generate: {apiVersion: v1, kind: Secret, name: s, namespace: shop, data: {}}";
    let manifest = Files::of_text(&kyverno("ClusterPolicy", "", generate))
        .manifests
        .remove(0);
    let snapshot = snapshot("");
    let cluster = Cluster {
        snapshot: &snapshot,
        oracle: &Silent,
        schemas: None,
    };
    let found = check(
        &manifest.value,
        &manifest.key,
        &snapshot.catalog,
        Some(cluster),
    )
    .unwrap();
    let rules: std::collections::BTreeSet<_> =
        found.iter().map(|finding| finding.rule.id()).collect();
    assert_eq!(Vec::from_iter(rules), ["check-failed"]);
}

/// A policy with one rule, which matches Pods and denies unless it says otherwise.
fn kyverno(kind: &str, spec: &str, rule: &str) -> String {
    let matches = if rule.contains("match:") {
        ""
    } else {
        "match: {any: [{resources: {kinds: [Pod]}}]}, "
    };
    let body = if ["validate:", "mutate:", "generate:", "verifyImages:"]
        .iter()
        .any(|key| rule.contains(key))
    {
        ""
    } else {
        "validate: {deny: {}}, "
    };
    let namespace = if kind == "Policy" {
        ", namespace: own"
    } else {
        ""
    };
    format!(
        "{{apiVersion: kyverno.io/v1, kind: {kind}, metadata: {{name: p{namespace}}}, spec: {{rules: [{{name: r, {matches}{body}{rule}}}], {spec}}}}}"
    )
}

/// Each line is `kind | spec | rule | expected findings`.
const KYVERNO: &str = r#"
    | | | 
    | bakground: true | | unknown-field spec.bakground
    | background: 'no' | | malformed-policy spec.background
    | applyRules: Some | | policy-schema spec.applyRules
    | admission: false, background: false | | processing-disabled spec.admission
    | webhookTimeoutSeconds: 31, webhookConfiguration: {timeoutSeconds: 3} | | webhook-timeout spec.webhookTimeoutSeconds, deprecated-field spec.webhookTimeoutSeconds
    | validationFailureAction: audit | | deprecated-value spec.validationFailureAction
    | validationFailureActionOverrides: [{action: Audit, namespaces: ['a*']}, {action: Enforce, namespaces: [ab]}] | | override-invalid spec.validationFailureActionOverrides[1].namespaces[0]
    | webhookConfiguration: {matchConditions: [{name: a, expression: '1 +'}]} | | match-condition-cel spec.webhookConfiguration.matchConditions[0].expression
    | | validate: {} | rule-type-missing ~
    | | validate: {deny: {}}, mutate: {patchStrategicMerge: {a: b}} | rule-type-multiple ~
    | | match: {any: [{resources: {}}]} | match-empty ~.match.any[0].resources, match-kind-missing ~.match.any[0].resources
    | | match: {resources: {kinds: [Pod], name: a, names: [b]}, all: [{resources: {kinds: [Pod]}}]} | any-all-mixed ~.match, name-and-names ~.match.resources
    | background: false | exclude: {roles: [plain, 'kube-system:system:x', 'a:b:c'], subjects: [{kind: ServiceAccount, name: a}]} | role-format ~.exclude.roles[0], kyverno-refuses ~.exclude.roles[1], role-format ~.exclude.roles[2], subject-invalid ~.exclude.subjects[0]
    | | match: {resources: {kinds: [Pod], selector: {}, namespaceSelector: {matchExpressions: [{key: a, operator: In}]}}} | selector-empty ~.match.resources.selector, selector-invalid? ~.match.resources.namespaceSelector.matchExpressions[0].operator
    | | match: {resources: {kinds: [Pod], selector: {matchLabels: {a: a}}}}, exclude: {resources: {selector: {matchLabels: {a: a, b: b}}}} | kyverno-refuses ~.exclude
    | | match: {resources: {kinds: [Pod], selector: {matchLabels: {a: a, b: b}}}}, exclude: {resources: {selector: {matchLabels: {a: a}}}} | match-exclude-empty-set? ~.exclude
    | | match: {resources: {kinds: [Pod]}}, exclude: {resources: {kinds: [Pod]}} | match-exclude-empty-set ~.exclude
    | | match: {resources: {kinds: [Pod]}}, exclude: {any: [{resources: {namespaces: [a]}}]} | kyverno-refuses ~.exclude
    | | exclude: {any: [{resources: {kinds: ['*'], namespaces: [a]}}]} | wildcard-kind ~.exclude.any[0].resources.kinds
    | | validate: {foreach: [{list: a, foreach: [{list: b, context: [{name: c, variable: {value: 1}}], deny: {conditions: [{key: '{{ c }}', operator: Equals, value: 1}]}}]}]} | kyverno-refuses ~.validate.foreach[0].foreach[0].deny.conditions[0].key
    | | mutate: {patchStrategicMerge: {metadata: {labels: {debug: null}}}} | metadata-value-not-string ~.mutate.patchStrategicMerge.metadata.labels.debug
    | | mutate: {patchStrategicMerge: {spec: {priority: null}}} | 
    | | generate: {namespace: a, cloneList: {kinds: [v1/Node]}} | generate-namespace? ~.generate.namespace
    | | match: {resources: {kinds: [Pod/exec, Widget]}} | unknown-kind ~.match.resources.kinds[1], background-subresource ~.match.resources.kinds[0]
    | background: false | match: {resources: {kinds: ['*']}}, mutate: {patchesJson6902: '[{op: remove, path: /metadataX}]'} | wildcard-kind ~.match.resources.kinds
    Policy | | match: {resources: {kinds: [Node], namespaces: [a]}} | namespaced-policy-namespaces ~.match.resources.namespaces, namespaced-policy-cluster-kind ~.match.resources.kinds[0]
    | | validate: {deny: {}, message: '{{ nope }} \{{ escaped }} {{ request.object.spec.serviceAccountName }}'} | invalid-variable ~.validate.message
    | | validate: {deny: {}, message: '{{ serviceAccountName }} {{ element }}'} | background-user-info ~.validate.message, element-outside-foreach ~.validate.message
    | | context: [{name: cm, configMap: {name: a}}], validate: {deny: {}, message: '{{ cm.data.{{ request.namespace }} }}'} | context-configmap ~.context[0].configMap
    | | context: [{name: request.x}] | context-name ~.context[0].name, context-source ~.context[0]
    | | exclude: {resources: {names: ['{{ request.name }}']}} | variable-forbidden-here ~.exclude.resources.names[0]
    | | preconditions: [{key: '{{ request.operation }}', operator: Is, value: [PATCH]}] | condition-invalid ~.preconditions[0].operator, condition-invalid ~.preconditions[0].value[0]
    | | validate: {deny: {}, pattern: {+(a): b, metadata: {labels: {a.b/c: 1}}}} | metadata-value-not-string ~.validate.pattern.metadata.labels["a.b/c"], validate-body ~.validate, pattern-anchor ~.validate.pattern.+(a)
    | | validate: {pattern: {spec: {replicas: 2}}} | subresource-missing ~.validate.pattern.spec.replicas
    | | validate: {podSecurity: {level: baseline, exclude: [{controlName: Capabilities}]}} | pod-security-exclude ~.validate.podSecurity.exclude[0]
    | | validate: {cel: {paramKind: {apiVersion: v1, kind: A}, paramRef: {name: a}, expressions: [{expression: variables.x}]}} | cel-misuse ~.validate.cel.paramRef, cel-invalid? ~.validate.cel.expressions[0].expression
    | | validate: {cel: {}} | rule-type-missing? ~
    | | validate: {foreach: [{list: a, deny: {}, context: [{name: b, variable: {}}]}]} | context-source? ~.validate.foreach[0].context[0].variable
    | | mutate: {patchStrategicMerge: {a: b}, patchesJson6902: '[{op: add, path: a}]', mutateExistingOnPolicyUpdate: true} | mutate-body ~.mutate, mutate-targets-missing ~.mutate, json-patch-invalid ~.mutate.patchesJson6902, json-patch-invalid ~.mutate.patchesJson6902
    Policy | | mutate: {targets: [{kind: Pod, namespace: other}], patchStrategicMerge: {a: '{{ target.a }}'}} | mutate-target-namespace ~.mutate.targets[0].namespace
    | | generate: {apiVersion: a.io/v1, kind: Unknown, name: a, data: {a: b}} | 
    | | generate: {apiVersion: v1, kind: Secret, clone: {name: '{{ request.name }}'}} | generate-variable ~.generate.clone.name, generate-body ~.generate, generate-namespace ~.generate
    | | generate: {cloneList: {namespace: a, kinds: [v1/Secret, v1/Node]}} | generate-clone-list ~.generate.cloneList
    | | verifyImages: [{imageReferences: [a], attestors: [{count: 2, entries: [{keyless: {}}]}]}] | verify-images-audit-digest ~.verifyImages[0], verify-images-invalid ~.verifyImages[0].attestors[0].count"#;

#[test]
fn each_kyverno_rule_fires_where_it_should_and_nowhere_else() {
    for line in KYVERNO.lines().skip(1) {
        let [kind, spec, rule, expected] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let text = kyverno(
            if kind.is_empty() {
                "ClusterPolicy"
            } else {
                kind
            },
            spec,
            rule,
        );
        assert_eq!(findings(&text).join(", "), expected, "{text}");
    }
}

#[test]
fn other_kinds_are_checked_too() {
    let cases = [
        (
            "security.istio.io/v1 PeerAuthentication",
            "selector: {matchExpressions: [{key: a}]}",
            "peer-match-expressions spec.selector.matchExpressions",
        ),
        (
            "security.istio.io/v1 PeerAuthentication",
            "portLevelMtls: {'080': {mode: strict}}",
            "peer-ports-without-selector spec.portLevelMtls, peer-port-invalid spec.portLevelMtls.080, peer-mode-invalid spec.portLevelMtls.080.mode",
        ),
        (
            "security.istio.io/v1 PeerAuthentication",
            "selector: {matchLabels: {a: '*', b: on}}, portLevelMtls: {}",
            "malformed-policy spec.selector.matchLabels.b, peer-selector-invalid spec.selector.matchLabels.a, peer-ports-empty spec.portLevelMtls",
        ),
        (
            "authentication.istio.io/v1alpha1 MeshPolicy",
            "",
            "alpha-authentication apiVersion",
        ),
        (
            "inforce.dev/v1alpha1 Executor",
            "serviceAccountName: a, needs: [{verbs: [get], nme: a}]",
            "executor-invalid spec.needs[0], unknown-field spec.needs[0].nme",
        ),
        (
            "inforce.dev/v1alpha1 Executor",
            "serviceAccountName: a, manifests: [{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: b}}]",
            "executor-secret-data spec.manifests[0].data",
        ),
        (
            "inforce.dev/v1alpha1 Guardrail",
            "action: Block, assertions: [{name: a, expression: object.a}]",
            "cel-invalid spec.assertions[0].expression, policy-schema spec.action",
        ),
        (
            "admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy",
            "validations: [{expression: 'odd(1)'}, {expression: 'a.B{c: 1} == 1'}]",
            "policy-schema spec, cel-invalid spec.validations[0].expression, cel-unsupported spec.validations[1].expression",
        ),
        (
            "security.istio.io/v1 AuthorizationPolicy",
            "action: deny, rules: [{form: []}]",
            "policy-schema spec.action, unknown-field ~.form",
        ),
        (
            "kyverno.io/v2 PolicyException",
            "exceptions: [{policyName: a, ruleNames: [a]}], match: {resources: {kinds: [Pod]}}",
            "unknown-field spec.match.resources",
        ),
        (
            "kyverno.io/v2 PolicyException",
            "exceptions: [{policyName: a, ruleNames: [a]}], match: {any: [{subjects: [{kind: User, name: a}]}]}",
            "background-user-info spec.match.any[0].subjects",
        ),
        (
            "kyverno.io/v2 ClusterCleanupPolicy",
            "shedule: '0 * * * *', match: {any: [{resources: {kinds: [Pod]}}]}",
            "policy-schema spec, unknown-field spec.shedule",
        ),
        (
            "policies.kyverno.io/v1 PolicyException",
            "policyRefs: [{kind: ValidatingPolicy, name: a}], matchCondition: []",
            "unknown-field spec.matchCondition",
        ),
        (
            "policies.kyverno.io/v1 ValidatingPolicy",
            "validations: [{expression: 'objct.a == resource.Get(1)'}, {expression: 'http.Get(1) == 1'}]",
            "policy-schema spec, cel-invalid spec.validations[0].expression",
        ),
    ];
    for (kind, spec, expected) in cases {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let text = format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: p}}, spec: {{{spec}}}}}"
        );
        assert_eq!(findings(&text).join(", "), expected, "{text}");
    }
}

fn cel_policy(kind: &str, rule: &str, spec: &str) -> String {
    let constraints = format!("{{resourceRules: [{{operations: [UPDATE], {rule}}}]}}");
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: {kind}, metadata: {{name: p}}, spec: {{matchConstraints: {constraints}, {spec}}}}}"
    )
}

#[test]
fn only_a_mutation_that_is_not_copied_may_read_variables_in_a_match_condition() {
    let pods = "apiGroups: [''], apiVersions: [v1], resources: [pods]";
    let spec = "variables: [{name: a, expression: 'true'}], matchConditions: [{name: m, expression: variables.a}]";
    let copied = format!("{spec}, autogen: {{mutatingAdmissionPolicy: {{enabled: true}}}}");
    let refused = ["cel-invalid spec.matchConditions[0].expression"];
    assert_eq!(findings(&cel_policy("MutatingPolicy", pods, spec)), NONE);
    assert_eq!(
        findings(&cel_policy("MutatingPolicy", pods, &copied)),
        refused
    );
    assert_eq!(
        findings(&cel_policy("ValidatingPolicy", pods, spec)),
        refused
    );
}

#[test]
fn a_resource_that_does_not_exist_is_flagged_where_that_is_sure() {
    let is_flagged = |group: &str, version: &str, resource: &str| {
        let rule = format!(
            "apiGroups: ['{group}'], apiVersions: ['{version}'], resources: ['{resource}']"
        );
        findings(&cel_policy("ValidatingPolicy", &rule, ""))
            == ["unknown-resource spec.matchConstraints.resourceRules[0].resources[0]"]
    };
    for (group, version, resource) in [
        ("", "v1", "deployments"),
        ("apps", "v1", "deployment"),
        ("app", "*", "deployments"),
        ("apps", "v2", "deployments"),
        ("", "v1", "pods/shell"),
        ("*", "*", "Pod"),
    ] {
        assert!(
            is_flagged(group, version, resource),
            "{group} {version} {resource}"
        );
    }
    for (group, version, resource) in [
        ("apps", "*", "deployments/scale"),
        ("example.com", "v1", "widgets"),
        ("*", "*", "widgets"),
        ("", "v1", "*/*"),
    ] {
        assert!(
            !is_flagged(group, version, resource),
            "{group} {version} {resource}"
        );
    }
}

#[test]
fn a_crd_among_the_files_knows_better_than_our_table() {
    let policy = peer_authentication("{matchLabels: {a: b}}, novel: 1");
    let schema = "{type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {novel: {type: integer}}}}}";
    let crd = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: c}}, spec: {{group: security.istio.io, \
          names: {{kind: PeerAuthentication}}, versions: [{{name: v1, schema: {{openAPIV3Schema: {schema}}}}}]}}}}"
    );
    assert_eq!(findings(&policy), ["unknown-field spec.novel"]);
    assert_eq!(findings(&format!("{policy}\n---\n{crd}")), NONE);
}

fn peer_authentication(selector: &str) -> String {
    format!(
        "{{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {{name: p}}, \
          spec: {{selector: {selector}}}}}"
    )
}

#[test]
fn a_peer_selector_with_no_labels_is_flagged() {
    for selector in ["{}", "{matchLabels: {}}"] {
        let found = findings(&peer_authentication(selector));
        assert_eq!(found, ["peer-selector-empty spec.selector"], "{selector}");
    }
}

#[test]
fn a_peer_selector_that_is_absent_or_has_a_label_passes() {
    for selector in ["null", "{matchLabels: {app: web}}"] {
        assert_eq!(findings(&peer_authentication(selector)), NONE, "{selector}");
    }
}

/// A policy with a sound rule for each name.
fn policy_with(kind: &str, metadata: &str, rule_names: &[&str]) -> String {
    let body = "match: {resources: {kinds: [Pod]}}, validate: {deny: {}}";
    let rules = rule_names
        .iter()
        .map(|name| format!("{{name: {name}, {body}}}"));
    let rules = join(rules, ", ");
    format!(
        "{{apiVersion: kyverno.io/v1, kind: {kind}, metadata: {{{metadata}}}, \
          spec: {{rules: [{rules}]}}}}"
    )
}

fn metadata_findings(kind: &str, metadata: &str) -> Vec<String> {
    findings(&policy_with(kind, metadata, &["r"]))
}

#[test]
fn a_policy_name_may_have_at_most_63_bytes() {
    let longest = format!("name: {}", "a".repeat(63));
    assert_eq!(metadata_findings("ClusterPolicy", &longest), NONE);
    let found = metadata_findings("ClusterPolicy", &format!("{longest}a"));
    assert_eq!(found, ["policy-metadata metadata.name"]);
}

#[test]
fn autogen_for_all_controllers_is_flagged() {
    let annotation = "pod-policies.kyverno.io/autogen-controllers";
    let listed = format!("name: p, annotations: {{{annotation}: Deployment}}");
    assert_eq!(metadata_findings("ClusterPolicy", &listed), NONE);
    let found = metadata_findings("ClusterPolicy", &listed.replace("Deployment", "all"));
    assert_eq!(
        found,
        [format!(
            "policy-metadata metadata.annotations[{annotation:?}]"
        )]
    );
}

#[test]
fn a_namespace_is_flagged_only_on_a_cluster_policy() {
    let metadata = "name: p, namespace: shop";
    assert_eq!(metadata_findings("Policy", metadata), NONE);
    let found = metadata_findings("ClusterPolicy", metadata);
    assert_eq!(found, ["policy-metadata? metadata.namespace"]);
}

#[test]
fn a_repeated_rule_name_is_flagged_at_the_later_rule() {
    let found = findings(&policy_with("ClusterPolicy", "name: p", &["a", "b", "a"]));
    assert_eq!(found, ["duplicate-rule-name spec.rules[2].name"]);
}

/// Replaces about one value in twelve with one of another shape.
fn mangle(value: &mut Value, random: &mut fastrand::Rng) {
    if random.usize(..12) == 0 {
        let mut shapes = serde_json::json!([null, 1, "{{", [], {}, [null], true]);
        *value = shapes[random.usize(..7)].take();
    } else if let Value::Object(fields) = value {
        for field in fields.values_mut() {
            mangle(field, random);
        }
    } else if let Value::Array(items) = value {
        for item in items {
            mangle(item, random);
        }
    }
}

fn value_at<'a>(mut value: &'a Value, path: &Path) -> Option<&'a Value> {
    for step in &path.0 {
        value = match step {
            Step::Field(name) => value.get(name.as_str())?,
            Step::Index(index) => value.get(index)?,
        };
    }
    Some(value)
}

#[test]
fn no_shape_of_policy_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    for line in KYVERNO.lines().skip(1) {
        let columns: Vec<&str> = line.split('|').collect();
        let text = kyverno("Policy", columns[1], columns[2]);
        let sound = Files::of_text(&text).manifests.remove(0).value;
        for mut policy in vec![sound; 25] {
            mangle(&mut policy["spec"], &mut random);
            let found = check(&policy, &Key::default(), &offline_catalog(), None);
            for finding in found.unwrap_or_default() {
                let value = value_at(&policy, &finding.path);
                assert!(value.is_some(), "{finding:?} has no true path");
            }
        }
    }
}
