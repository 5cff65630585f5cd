//! What lint finds in files taken together, and where it puts the caret.

use super::*;

/// The rule of each finding among files, and the text that it points at.
fn underlined(text: &str) -> Vec<String> {
    let (files, snapshot) = (Files::of_text(text), snapshot(text));
    let mut definitions = Definitions::default();
    definitions.add_crds(files.manifests.iter().map(|manifest| &manifest.value));
    let defined = files
        .manifests
        .iter()
        .filter_map(|own| Resource::defined_by(&own.value));
    let catalog = snapshot.catalog.with(defined);
    let alone = files
        .manifests
        .iter()
        .map(|own| check_manifest(own, &definitions, &catalog, None));
    let oracle = snapshot.rbac.to_oracle();
    let found = Found {
        alone: alone.collect(),
        in_context: in_context(
            Context::local(&snapshot, &oracle, testing::NOW),
            &files.manifests,
            Among::Files,
        ),
    };
    let mut linted = Linted::default();
    linted.add(&files, None, found, &[Rule::PolicyWithoutBinding]);
    let show = |own: &Located| {
        format!(
            "{} {}",
            own.finding.rule.id(),
            &own.file.text[own.range.clone()]
        )
    };
    linted.findings.iter().map(show).collect()
}

#[test]
fn the_caret_is_on_the_mistake_however_the_expression_is_written() {
    for written in [
        "has(effective.mtls) && effective.mtls.mod == 'mod'",
        "'''mod'' != '''' && effective.mtls.mod == ''a'''",
        r#""\"mod\" != \"é\" &&\n effective.mtls.mod == 'a'""#,
        ">-\n      'mod' != '' &&\n      effective.mtls.mod == 'a'",
        "|\n      'mod' != '' &&\n\n        effective.mtls.mod == 'a'",
    ] {
        let text = format!(
            "apiVersion: inforce.dev/v1alpha1\nkind: Guardrail\nmetadata: {{name: g}}\n\
             spec:\n  assertions:\n  - name: a\n    expression: {written}\n"
        );
        assert_eq!(underlined(&text), ["cel-type mod"], "{written}");
    }
}

fn validating(group: &str, resource: &str, expression: &str) -> String {
    format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy\nmetadata: {{name: p}}\n\
         spec:\n  matchConstraints: {{resourceRules: [{{apiGroups: ['{group}'], apiVersions: [v1], \
         operations: [CREATE], resources: [{resource}]}}]}}\n  validations: [{{expression: \"{expression}\"}}]\n"
    )
}

#[test]
fn a_policy_is_checked_against_the_kind_that_it_matches() {
    let about = |resource| underlined(&validating("apps", resource, "object.spec.replicas < 5"));
    assert_eq!(about("deployments"), NONE);
    assert_eq!(about("daemonsets"), ["cel-type replicas"]);
}

#[test]
fn a_policy_is_checked_against_a_crd_among_the_files() {
    let crd = "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
        metadata: {name: widgets.example.com}\nspec: {group: example.com, scope: Namespaced, \
        names: {plural: widgets, kind: Widget}, versions: [{name: v1, served: true, storage: true, schema: \
        {openAPIV3Schema: {type: object, properties: {size: {type: string, enum: [Small, Large]}}}}}]}\n";
    let policy = validating("example.com", "widgets", "object.size != 'large'");
    assert_eq!(underlined(&policy), NONE);
    assert_eq!(underlined(&(policy + crd)), ["cel-type large"]);
}

#[test]
fn a_guardrail_that_selects_none_of_the_namespaces_at_hand_is_warned_of() {
    let rail = testing::guardrail(
        "rail",
        "namespaceSelector: {matchLabels: {env: prod}}",
        &["true"],
    );
    let beside = |labels| underlined(&(testing::namespace("shop", labels) + &rail));
    assert_eq!(
        beside("env: production"),
        ["selector-selects-nothing namespaceSelector"]
    );
    assert_eq!(beside("env: prod"), NONE);
    assert_eq!(underlined(&rail), NONE);
}
