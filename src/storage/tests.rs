//! The server is the oracle for the rest, in `e2e/preflight`.

use serde_json::{Value, json};

use super::{merge::*, *};
use crate::{base::text::join, finding::Findings, yaml::parse_embedded};

fn yaml(text: &str) -> Value {
    parse_embedded(text).unwrap()
}

fn deployment(spec: &str, pod: &str) -> Value {
    let template = format!("{{metadata: {{labels: {{a: b}}}}, spec: {{{pod}}}}}");
    yaml(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}, {spec}}}}}"
    ))
}

const ONE: &str = "containers: [{name: a, image: 'a:1'}]";

fn stored(manifest: &Value) -> Value {
    as_stored(manifest, Typing::of(manifest, None), true)
}

#[test]
fn an_apply_keeps_what_others_set_and_drops_what_it_no_longer_sets() {
    let mut live = stored(&deployment(
        "",
        "containers: [{name: a, image: 'a:1'}, {name: old}]",
    ));
    edit::push(
        &mut live["spec"]["template"]["spec"],
        "containers",
        json!({"name": "theirs"}),
    );
    let merged = client_side(&live, &deployment("", ONE)).unwrap();
    let containers = merged["spec"]["template"]["spec"]["containers"]
        .as_array()
        .unwrap();
    assert_eq!(
        join(containers.iter().map(|own| &own["name"]), " "),
        r#""a" "theirs""#
    );
    assert_eq!(containers[0]["imagePullPolicy"], "IfNotPresent");
}

#[test]
fn an_apply_of_the_same_manifest_sends_nothing() {
    let manifest = deployment("strategy: {type: RollingUpdate}", ONE);
    assert_eq!(client_side(&stored(&manifest), &manifest), None);
}

#[test]
fn a_new_strategy_leaves_no_default_of_the_old() {
    let merged = client_side(
        &stored(&deployment("", ONE)),
        &deployment("strategy: {type: Recreate}", ONE),
    );
    assert_eq!(
        merged.unwrap()["spec"]["strategy"],
        json!({"type": "Recreate"})
    );
}

#[test]
fn a_patch_names_only_what_differs() {
    let [from, to] = ["{a: {b: 1, c: 2}, d: 3}", "{a: {b: 1, e: [4]}, d: 3}"].map(yaml);
    assert_eq!(patch(&from, &to), json!({"a": {"c": null, "e": [4]}}));
}

fn shared_config_map() -> Value {
    yaml(
        "{apiVersion: v1, kind: ConfigMap, data: {ours: a, both: a, theirs: a}, metadata: {uid: u, managedFields: [
          {manager: kubectl, operation: Apply, fieldsV1: {'f:data': {'f:ours': {}, 'f:both': {}}}},
          {manager: helm, operation: Update, fieldsV1: {'f:data': {'.': {}, 'f:both': {}, 'f:theirs': {}}}}]}}",
    )
}

#[test]
fn a_server_side_apply_removes_only_what_it_alone_held() {
    let merged = server_side(
        &shared_config_map(),
        &Value::Null,
        &yaml("{data: {new: a}}"),
    );
    assert_eq!(merged["data"], yaml("{both: a, theirs: a, new: a}"));
}

#[test]
fn a_server_side_apply_conflicts_where_it_changes_what_another_holds() {
    let live = shared_config_map();
    let merged = server_side(
        &live,
        &Value::Null,
        &yaml("{data: {ours: b, both: a, theirs: b}}"),
    );
    let found = conflicts(&live, &merged).unwrap();
    let shown = found
        .iter()
        .map(|(path, manager)| format!("{path} {manager}"));
    assert_eq!(join(shown, ", "), "data.theirs helm");
}

#[test]
fn a_field_of_the_wrong_type_is_named_and_stops_nothing() {
    let wrong = ["3", "text", "[3]", "[[]]", "{a: 3}", "null"];
    let kinds = [
        "v1 Pod",
        "v1 Service",
        "v1 Secret",
        "v1 Namespace",
        "apps/v1 StatefulSet",
        "batch/v1 Job",
        "apps/v1 DaemonSet",
    ];
    let places = [
        "spec: X",
        "data: X, stringData: X",
        "spec: {ports: X, containers: X, template: X}",
        "spec: {template: {metadata: X, spec: {containers: X, volumes: X}}}",
    ];
    let mut named = 0;
    let cases = kinds
        .iter()
        .flat_map(|kind| places.map(|place| (kind, place)));
    for ((kind, place), value) in cases.flat_map(|case| wrong.map(|value| (case, value))) {
        let (version, kind) = kind.split_once(' ').unwrap();
        let fields = place.replace('X', value);
        let manifest = yaml(&format!(
            "{{apiVersion: {version}, kind: {kind}, metadata: {{name: a}}, {fields}}}"
        ));
        let typing = Typing::of(&manifest, None);
        let object = stored(&manifest);
        let mut findings = Findings::default();
        check_fields(&mut findings, &decode(manifest.clone(), typing), typing);
        named += usize::from(findings.len() > 0);
        validate(&mut findings, &object, Some(&manifest));
        with_unknowns(&object, typing, Role::Created);
        pods::started_by(&object);
        client_side(&object, &manifest);
    }
    assert!(named > 120, "{named}");
}
