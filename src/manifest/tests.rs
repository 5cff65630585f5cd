use serde_json::json;

use super::*;
use crate::yaml::parse_embedded;

const ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata:\n  name: a\n";

fn read(text: &str, named: bool) -> (Vec<String>, Vec<String>) {
    let mut input = Files::of_text("");
    input.add(
        &Arc::new(File::new("f".into(), text.into())),
        Detail::Objects,
        named,
        &mut Budget::new(text.len(), yaml::ALLOWANCE),
    );
    let found = input
        .manifests
        .iter()
        .map(|one| format!("{} {} {}", one.place(), one.kind(), one.key));
    (
        found.collect(),
        input.broken.iter().map(Broken::to_string).collect(),
    )
}

#[test]
fn a_broken_document_is_placed_and_spoils_no_other() {
    let (found, broken) = read(
        &format!("# é\n---\n{ROLE}---\na: b: c\n--- # note\n\n---\n{ROLE}"),
        true,
    );
    assert_eq!(found, ["f:3 Role a", "f:12 Role a"]);
    assert!(
        matches!(&broken[..], [only] if only.starts_with("f:8: ")),
        "{broken:?}"
    );
}

#[test]
fn lists_and_json_streams_are_unwrapped() {
    let typed = r#"{"apiVersion": "v1", "kind": "NamespaceList", "items": [
        {"metadata": {"name": "a"}}]}
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "\ud83d\ude00"}}"#;
    assert_eq!(
        read(typed, true),
        (
            vec!["f:2 Namespace a".into(), "f:3 Namespace 😀".into()],
            vec![]
        )
    );
    let dump = "apiVersion: v1\r\nitems:\r\n- {apiVersion: v1, kind: Namespace, metadata: {name: b}}\r\nkind: List\r\n";
    assert_eq!(read(dump, true).0, ["f:3 Namespace b"]);
}

#[test]
fn other_files_in_a_folder_are_passed_over_but_half_written_manifests_are_not() {
    for other in [
        "replicas: 2",
        "apiVersion: v2\nname: chart",
        "- op: add",
        "kind: Kustomization\nresources: []",
    ] {
        assert_eq!(read(other, false), (vec![], vec![]), "{other}");
    }
    assert_eq!(
        read("kind: Role\nmetadata: {name: a}", false).1,
        ["f:1: apiVersion: missing, or not a string"]
    );
    assert_eq!(read("replicas: 2", true).1.len(), 1);
    assert!(read(&ROLE.repeat(2), true).1[0].starts_with("f:6: kind appears twice"));
}

#[test]
fn slips_are_not_passed_over() {
    assert_eq!(
        read(&format!("# note\n{ROLE}").replace('\n', "\r"), true).0,
        ["f:2 Role a"]
    );
    let twice = Files::of_text(&format!("{ROLE}---\n{ROLE}rules: []\n"));
    assert_eq!(
        twice.conflicts(),
        ["test.yaml:6: Role default/a replaces the one at test.yaml:1"]
    );
    let mut input = Files::of_text("");
    input.add(
        &Arc::new(File::new("f".into(), ROLE.replace("Role", "Rolebinding"))),
        Detail::Objects,
        false,
        &mut Budget::new(0, 0),
    );
    input.place(&Catalog::built_in(), "default");
    assert_eq!(
        input.broken[0].to_string(),
        "f:1: kind: there is no Rolebinding; did you mean RoleBinding?"
    );
}

#[test]
fn anchors_merge_and_keys_become_text() {
    let value = parse_embedded(
        "a: &a {x: 1, z: 1}\nb: {<<: [*a, {x: 2, w: 2}], z: 3}\nc: {8080: on, no: '010'}",
    )
    .unwrap();
    assert_eq!(value["b"], json!({"x": 1, "w": 2, "z": 3}));
    assert_eq!(value["c"], json!({"8080": true, "false": "010"}));
}

#[test]
fn bombs_are_refused() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let laughs = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let chain = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect::<String>();
    let cause = |text: &str| parse_embedded(text).unwrap_err().to_string();
    assert!(cause(&laughs).starts_with("the values take more memory"));
    assert!(cause(&format!("a0: &a0 x\n{chain}")).contains("nested more than 100"));
    assert!(cause(&format!("{}x", "- ".repeat(150))).contains("nested more than 100"));
    assert!(cause("a: &a [*a]").contains("contains it"));
    assert_eq!(
        read(
            &format!("{}1{}", "{\"a\":".repeat(100_000), "}".repeat(100_000)),
            true
        )
        .1
        .len(),
        1
    );
}

fn parse_all(texts: &[&str]) -> Files {
    let raw = |text: &&str| Raw {
        name: "f".into(),
        bytes: text.as_bytes().into(),
        named: true,
    };
    Files::parse(texts.iter().map(raw).collect(), Detail::Objects, &[])
}

#[test]
fn dense_values_are_refused_and_spoil_no_other_document() {
    let yaml = format!("{ROLE}x: [{}]\n---\n{ROLE}", "{a: 1},".repeat(150_000));
    let json = format!(r#"{{"x": [{}1]}}"#, r#"{"a":1},"#.repeat(200_000));
    for (text, sound) in [(yaml, 1), (json, 0)] {
        let files = parse_all(&[&text]);
        let cause = &files.broken[0].cause;
        assert!(cause.contains("limit of 50 times"), "{cause}");
        assert_eq!(files.manifests.len(), sound);
    }
}

#[test]
fn punctuation_in_a_json_string_weighs_no_more_than_other_text() {
    let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "x": "\"{{".repeat(200_000)});
    assert_eq!(parse_all(&[&object.to_string()]).manifests.len(), 1);
}

#[test]
fn many_files_share_one_allowance_for_their_aliases() {
    let copies = "*a,".repeat(2000);
    let ten_mebibytes = format!("{ROLE}a: &a {}\nb: [{copies}]", "x".repeat(5200));
    let files = parse_all(&[&*ten_mebibytes; 20]);
    assert_eq!((files.manifests.len(), files.broken.len()), (6, 14));
}

#[test]
fn apply_keeps_what_others_set_and_drops_what_it_no_longer_sets() {
    let last = json!({"metadata": {"labels": {"mine": "1"}}}).to_string();
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": last});
    let live = json!({"metadata": {"uid": "u", "annotations": annotations, "labels": {"mine": "1", "theirs": "1"}}});
    let applied = applied_over(&live, &json!({"metadata": {"labels": {"new": "1"}}}));
    assert_eq!(
        applied["metadata"]["labels"],
        json!({"new": "1", "theirs": "1"})
    );
}
