//! Preflight from files: what makes a verdict a no, and what keeps it from being a yes.

use serde_json::{Value, json};

use crate::support::*;

const ADMIN: &str = "--as admin --as-group system:masters";
const POD: &str = "{containers: [{name: app, image: 'app:1'}]}";
const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";
const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}";
const ON_CONFIG_MAPS: &str =
    "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}";

fn preflight(flags: &str, world: &[&str], applied: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, world.join("\n---\n")).unwrap();
    let args = format!(
        "preflight -n shop -f - --from {} {flags}",
        file.path().display()
    );
    run(&mut command(INFORCE, &args), &applied.join("\n---\n"))
}

#[track_caller]
fn assert_says(world: &[&str], applied: &[&str], code: i32, words: &str) {
    let said = preflight(ADMIN, world, applied);
    assert!(said.code == code && said.out.contains(words), "{said:#?}");
}

fn manifest(api_version: &str, kind: &str, fields: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}, {fields}}}")
}

fn deployment(pod: &str) -> String {
    let spec = format!(
        "selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}"
    );
    manifest("apps/v1", "Deployment", &format!("spec: {{{spec}}}"))
}

fn kyverno(resources: &str, body: &str) -> String {
    let rule = format!("{{name: r, match: {{any: [{{resources: {{{resources}}}}}]}}, {body}}}");
    manifest(
        "kyverno.io/v1",
        "ClusterPolicy",
        &format!("spec: {{rules: [{rule}]}}"),
    )
}

fn webhook(kind: &str, fields: &str) -> String {
    let webhooks =
        format!("webhooks: [{{name: w.example.com, rules: [{ON_CONFIG_MAPS}], {fields}}}]");
    manifest(
        "admissionregistration.k8s.io/v1",
        &format!("{kind}WebhookConfiguration"),
        &webhooks,
    )
}

fn native(rule: &str, expression: &str) -> String {
    let version = "admissionregistration.k8s.io/v1";
    let spec = format!(
        "spec: {{matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: {expression:?}}}]}}"
    );
    let binding = manifest(
        version,
        "ValidatingAdmissionPolicyBinding",
        "spec: {policyName: a, validationActions: [Deny]}",
    );
    format!(
        "{}\n---\n{binding}",
        manifest(version, "ValidatingAdmissionPolicy", &spec)
    )
}

#[test]
fn a_workload_whose_pods_would_be_refused_is_refused_with_each_check() {
    let baseline = SHOP.replace(
        "shop",
        "shop, labels: {pod-security.kubernetes.io/enforce: baseline}",
    );
    let pod =
        "{hostPID: true, containers: [{name: app, image: a, securityContext: {privileged: true}}]}";
    let said = preflight(
        &format!("{ADMIN} -o json"),
        &[&baseline],
        &[&deployment(pod)],
    );
    let outcome = &said.json()["objects"][0];
    assert_eq!(
        (said.code, &outcome["admission"]["allowed"]),
        (1, &json!(true))
    );
    assert_eq!(
        outcome["pods"]["failures"][0]["checks"],
        json!(["host namespaces", "privileged"])
    );
}

#[test]
fn only_a_kyverno_rule_that_could_refuse_the_object_makes_it_unknown() {
    let enforce = "validate: {failureAction: Enforce, deny: {}}";
    let cases = [
        ("kinds: [ConfigMap]", enforce, 2),
        (
            "kinds: [ConfigMap]",
            "mutate: {patchStrategicMerge: {data: {a: b}}}",
            2,
        ),
        (
            "kinds: [ConfigMap]",
            "validate: {failureAction: Audit, deny: {}}",
            0,
        ),
        ("kinds: [Secret]", enforce, 0),
        ("kinds: [ConfigMap], names: [other]", enforce, 0),
        ("kinds: [ConfigMap], operations: [UPDATE]", enforce, 0),
        ("kinds: [ConfigMap], namespaces: [other]", enforce, 0),
    ];
    for (resources, body, code) in cases {
        let words = if code == 2 {
            "ClusterPolicy a may"
        } else {
            "ok: "
        };
        assert_says(
            &[SHOP, &kyverno(resources, body)],
            &[CONFIG_MAP],
            code,
            words,
        );
    }
}

#[test]
fn a_kyverno_rule_for_pods_makes_a_workload_unknown() {
    let policy = kyverno(
        "kinds: [Pod]",
        "validate: {failureAction: Enforce, deny: {}}",
    );
    assert_says(
        &[SHOP, &policy],
        &[&deployment(POD)],
        2,
        "ClusterPolicy a may refuse it",
    );
}

#[test]
fn a_webhook_makes_unknown_what_it_would_be_sent() {
    assert_says(
        &[SHOP, &webhook("Validating", "")],
        &[CONFIG_MAP],
        2,
        "w.example.com",
    );
    let skipped = webhook(
        "Validating",
        "matchConditions: [{name: a, expression: \"object.metadata.name != 'c'\"}]",
    );
    assert_says(&[SHOP, &skipped], &[CONFIG_MAP], 0, "ok: ");
}

#[test]
fn only_a_mutating_webhook_could_overturn_a_no() {
    let denies = native(ON_CONFIG_MAPS, "false");
    assert_says(
        &[SHOP, &denies, &webhook("Validating", "")],
        &[CONFIG_MAP],
        1,
        "refused",
    );
    assert_says(
        &[SHOP, &denies, &webhook("Mutating", "")],
        &[CONFIG_MAP],
        2,
        "may change or refuse it",
    );
}

#[test]
fn a_verdict_that_turns_on_a_default_that_is_not_known_is_unknown() {
    let rule = "{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE], resources: ['*']}";
    let class = manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        "provisioner: a.example.com",
    );
    assert_says(
        &[&native(rule, "has(object.reclaimPolicy)")],
        &[&class],
        2,
        "defaults for a StorageClass",
    );
    assert_says(
        &[&native(rule, "object.provisioner != ''")],
        &[&class],
        0,
        "ok: ",
    );
    let policy = kyverno("kinds: [Pod]", "validate: {deny: {}}");
    assert_says(
        &[&native(rule, "!has(object.spec.background)")],
        &[&policy],
        2,
        "the CRD of ClusterPolicy",
    );
}

#[test]
fn a_policy_that_comes_in_the_same_apply_may_not_be_in_force_yet() {
    assert_says(
        &[SHOP],
        &[&native(ON_CONFIG_MAPS, "false"), CONFIG_MAP],
        2,
        "takes a moment to follow",
    );
}

#[test]
fn a_quota_is_unknown_until_its_usage_is_known_or_does_not_matter() {
    let quota = |hard: u32, status: &str| {
        manifest(
            "v1",
            "ResourceQuota",
            &format!("spec: {{hard: {{configmaps: {hard}}}}}, {status}"),
        )
    };
    let one_used = "status: {used: {configmaps: 1}}";
    assert_says(
        &[SHOP, &quota(2, "")],
        &[CONFIG_MAP],
        2,
        "ResourceQuota a limits configmaps",
    );
    assert_says(&[SHOP, &quota(0, "")], &[CONFIG_MAP], 1, "has no room");
    assert_says(&[SHOP, &quota(2, one_used)], &[CONFIG_MAP], 0, "ok: ");
    assert_says(
        &[SHOP, &quota(2, one_used)],
        &[CONFIG_MAP, &CONFIG_MAP.replace(": c", ": d")],
        1,
        "has no room",
    );
    assert_says(&[SHOP, &quota(0, "")], &[&deployment(POD)], 0, "ok: ");
}

#[test]
fn a_stateful_set_is_refused_for_a_claim_that_would_be() {
    let range = manifest(
        "v1",
        "LimitRange",
        "spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 5Gi}}]}",
    );
    let spec = |size: &str| {
        format!(
            "spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}"
        )
    };
    let set = |size: &str| {
        let claims = format!(
            "volumeClaimTemplates: [{{metadata: {{name: data}}, {}}}], selector:",
            spec(size)
        );
        deployment(POD)
            .replace("Deployment", "StatefulSet")
            .replace("selector:", &claims)
    };
    assert_says(&[SHOP, &range], &[&set("5Gi")], 0, "ok: ");
    assert_says(&[SHOP, &range], &[&set("6Gi")], 1, "the claim data-a-0: ");
    let kept =
        manifest("v1", "PersistentVolumeClaim", &spec("6Gi")).replace("name: a", "name: data-a-0");
    assert_says(&[SHOP, &range, &kept], &[&set("6Gi")], 0, "ok: ");
}

#[test]
fn a_node_port_outside_the_usual_range_is_unknown() {
    let service = |port: u16| {
        manifest(
            "v1",
            "Service",
            &format!("spec: {{type: NodePort, ports: [{{port: 80, nodePort: {port}}}]}}"),
        )
    };
    assert_says(&[SHOP], &[&service(30000)], 0, "ok: ");
    assert_says(&[SHOP], &[&service(8080)], 2, "30000-32767");
}

#[test]
fn a_quota_on_memory_refuses_a_pod_that_names_none() {
    let quota = manifest(
        "v1",
        "ResourceQuota",
        "spec: {hard: {limits.memory: 1Gi}}, status: {used: {limits.memory: 0}}",
    );
    let range = manifest(
        "v1",
        "LimitRange",
        "spec: {limits: [{type: Container, default: {memory: 1Mi}}]}",
    );
    assert_says(
        &[SHOP, &quota],
        &[&deployment(POD)],
        1,
        "every container set limits.memory",
    );
    assert_says(&[SHOP, &quota, &range], &[&deployment(POD)], 0, "ok: ");
}

#[test]
fn a_guardrail_refuses_only_if_it_enforces() {
    let assertion = "{name: no-secrets, expression: \"!authorizer.group('').resource('secrets').namespace('shop').check('get').allowed()\"}";
    let guardrail = |action: &str| {
        manifest(
            "inforce.dev/v1alpha1",
            "Guardrail",
            &format!(
                "spec: {{action: {action}, subject: {{user: jane}}, assertions: [{assertion}]}}"
            ),
        )
    };
    let binding = binding("shop/jane", "edit", &["User jane"]).to_string();
    assert_says(
        &[SHOP, &guardrail("Deny")],
        &[&binding],
        1,
        "assertion no-secrets would fail in shop",
    );
    assert_says(
        &[SHOP, &guardrail("Warn")],
        &[&binding],
        0,
        "assertion no-secrets would fail in shop",
    );
}

#[test]
fn a_namespace_is_missed_only_among_files_that_name_some() {
    assert_says(
        &[&SHOP.replace("shop", "other")],
        &[CONFIG_MAP],
        2,
        "namespace shop is not among the files",
    );
    assert_says(&[], &[CONFIG_MAP], 0, "ok: ");
}

#[test]
fn a_dump_that_is_applied_again_needs_only_the_right_to_get_it() {
    let mut dumped = named("ConfigMap", "shop/c");
    dumped["metadata"]["annotations"] = json!({});
    dumped["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
        dumped.to_string().into();
    dumped["metadata"]["uid"] = "1".into();
    let world = [dumped, binding("shop/jane", "view", &["User jane"])].map(|own| own.to_string());
    let said = preflight("--as jane", &[&world[0], &world[1]], &[CONFIG_MAP]);
    assert!(
        said.code == 0 && said.out.starts_with("ok: leave unchanged"),
        "{said:#?}"
    );
}

fn fix_for_cluster_admin(flag: &str) -> Output {
    let binding = binding(
        "operator",
        "cluster-admin",
        &["ServiceAccount shop/operator"],
    )
    .to_string();
    preflight(
        &format!("--as system:serviceaccount:shop:ci {flag}"),
        &[SHOP],
        &[&binding],
    )
}

#[test]
fn a_fix_marks_each_grant_that_comes_from_an_escalation() {
    let fix = fix_for_cluster_admin("--fix");
    let mark = "# ESCALATION: granted only because ClusterRoleBinding operator hands it out.\n";
    assert!(
        fix.out.contains(&format!("{mark}- apiGroups:\n  - \"*\"")),
        "{}",
        fix.out
    );
    assert_eq!(
        [
            fix.out.matches(mark).count(),
            fix.err.matches("escalation: this gives").count()
        ],
        [2, 2]
    );
}

#[test]
fn a_fix_for_access_leaves_escalations_out_and_has_the_same_name() {
    let [all, access] = ["--fix", "--fix=access"].map(fix_for_cluster_admin);
    assert!(
        !access.out.contains('*') && access.out.contains("clusterrolebindings"),
        "{}",
        access.out
    );
    let name = |fix: &Output| {
        serde_saphyr::from_multiple::<Value>(&fix.out).unwrap()[0]["metadata"]["name"].clone()
    };
    assert_eq!(name(&all), name(&access));
}

#[test]
fn a_fix_takes_over_no_role_of_its_name_that_the_user_does_not_hold() {
    let fix = |world: &[&str]| preflight("--as jane --fix=access", world, &[CONFIG_MAP]).out;
    let mut planted = serde_saphyr::from_multiple::<Value>(&fix(&[SHOP])).unwrap();
    planted[0]["rules"] = json!([rule("*", "", "secrets")]);
    planted[1]["subjects"][0]["name"] = "another".into();
    assert_eq!(fix(&[SHOP, &list(&planted)]), fix(&[SHOP]));
}
