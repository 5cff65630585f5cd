use std::sync::Arc;

use super::*;
use crate::{
    catalog::Catalog,
    manifest::Files,
    policy::{executor::EXECUTORS, mesh::PEER_AUTHENTICATIONS},
    snapshot::Kind,
    testing::{NOW, binding, object, snapshot},
};

const CLUSTER: &str = "
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: gate}, spec: {rules: []}}
---
{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: a-web}, spec: {selector: {matchLabels: {app: web}}, mtls: {mode: STRICT}}}
---
{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: b-old}, spec: {selector: {matchLabels: {v: old}}, mtls: {mode: DISABLE}}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: labels}, spec: {rules: [{name: only, match: {resources: {kinds: [Service, Secret]}}, validate: {deny: {}}}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: grant}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: ci}]}
---
{apiVersion: inforce.dev/v1alpha1, kind: Executor, metadata: {name: job}, spec: {serviceAccountName: ci, needs: [{resource: pods, namespace: default, verbs: [get]}]}}
---
{apiVersion: inforce.dev/v1alpha1, kind: Guardrail, metadata: {name: rail}, spec: {assertions: [{name: never, expression: 'false'}]}}";

fn after(edits: &[(&str, &str)]) -> Vec<String> {
    let edited = edits.iter().fold(CLUSTER.to_owned(), |text, (old, new)| {
        text.replace(old, new)
    });
    assert_ne!(edited, CLUSTER);
    let found = changes(&snapshot(CLUSTER), &snapshot(&edited), NOW);
    let category = |change: &Change| {
        serde_json::json!(change.category)
            .as_str()
            .unwrap()
            .to_owned()
    };
    found
        .iter()
        .map(|change| format!("{} {}", category(change), change.subject))
        .collect()
}

#[test]
fn renames_and_reorderings_show_nothing() {
    for name in [
        "gate", "a-web", "labels", "only", "grant", "job", "rail", "never",
    ] {
        assert_eq!(
            after(&[(&format!("name: {name}"), &format!("name: {name}2"))]),
            [""; 0],
            "{name}"
        );
    }
    assert_eq!(
        after(&[
            ("Service, Secret", "Secret, Service"),
            ("name: labels", "name: tags")
        ]),
        [""; 0]
    );
    assert_eq!(
        after(&[(
            "kind: ServiceAccount, name: ci",
            "kind: User, name: 'system:serviceaccount:default:ci'"
        )]),
        [""; 0]
    );
}

fn wanted_for(cluster: &str, manifests: &str) -> Vec<Kind> {
    let mut cluster = snapshot(cluster);
    cluster.catalog = Arc::new(Catalog {
        documents: Some(Default::default()),
        ..Catalog::clone(&cluster.catalog)
    });
    cluster.catalog = cluster
        .catalog
        .with(Files::of_text(&definition("Gadget")).manifests[0].defines());
    let applied = Files::of_text(manifests).manifests;
    Proposal::new(&cluster, applied, Deleted::Manifests(Vec::new())).wanted(&cluster)
}

fn definition(kind: &str) -> String {
    let names = format!("names: {{kind: {kind}, plural: {}s}}", kind.to_lowercase());
    let spec = format!("spec: {{group: example.com, versions: [{{name: v1}}], {names}}}");
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        kind,
        &spec,
    )
}

#[test]
fn a_change_to_rbac_takes_no_right_to_read_the_mesh() {
    let wanted = wanted_for(CLUSTER, &binding("default/new", "view", "jane"));
    assert!(wanted.contains(&EXECUTORS.kind()) && !wanted.contains(&PEER_AUTHENTICATIONS.kind()));
}

#[test]
fn a_new_definition_can_change_any_verdict_and_a_known_one_none() {
    let reads_executors = |kind| wanted_for(CLUSTER, &definition(kind)).contains(&EXECUTORS.kind());
    assert_eq!(["Widget", "Gadget"].map(reads_executors), [true, false]);
}

#[test]
fn a_namespace_that_only_the_files_name_is_judged_in_full() {
    let wanted = wanted_for(CLUSTER, &binding("elsewhere/new", "view", "jane"));
    assert!(wanted.contains(&PEER_AUTHENTICATIONS.kind()));
}

#[test]
fn a_rename_that_changes_the_winner_shows() {
    assert!(after(&[("a-web", "z-web")]).contains(&"mtls workload app=web,v=old".into()));
}

#[test]
fn an_executor_that_is_not_edited_shows_what_rbac_does_to_it() {
    assert!(
        after(&[("name: view", "name: nothing")])
            .iter()
            .any(|change| change.starts_with("executor "))
    );
}

#[test]
fn a_policy_whose_rules_change_is_listed_as_edited() {
    assert_eq!(
        after(&[("rules: []", "rules: [{}]")]),
        ["edited AuthorizationPolicy/default/gate"]
    );
    assert_eq!(
        after(&[("Service, Secret", "Service")]),
        ["edited ClusterPolicy/labels"]
    );
    assert_eq!(
        after(&[("rules: []", "rules: [{}]"), ("name: gate", "name: open")]).len(),
        2
    );
}

#[test]
fn rules_past_the_budget_are_listed_whole() {
    let names = |stem: &str| crate::base::text::join((0..46).map(|n| format!("{stem}{n}")), ",");
    let rule = |n| {
        let [groups, resources, verbs] = [&format!("g{n}-"), "r", "v"].map(names);
        format!("{{apiGroups: [{groups}], resources: [{resources}], verbs: [{verbs}]}},")
    };
    let rules = format!("rules: [{}]", (0..30).map(rule).collect::<String>());
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "wide",
        &rules,
    );
    let after = snapshot(&(role + &binding("b", "wide", "jane")));
    // 20 rules of 46 cubed fit, and make a line for each group.
    assert_eq!(changes(&snapshot(""), &after, NOW).len(), 20 * 46 + 10);
}
