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
}

#[test]
fn a_character_that_only_looks_right_is_named() {
    let cause = |text| read(text, true).1.concat();
    assert!(cause("apiVersion:\u{a0}v1\nkind: Namespace\n").contains("no-break space"));
    assert!(cause("{apiVersion: v1, kind: Ｐｏｄ, metadata: {name: a}}").contains("not ASCII"));
}

/// Why a manifest of this type is set aside, if it is.
fn slip(api_version: &str, kind: &str) -> Option<String> {
    let mut files = Files::of_text(&crate::testing::object(api_version, kind, "a", ""));
    files.set_aside_unserved(&Catalog::built_in());
    assert_eq!(files.manifests.len() + files.broken.len(), 1);
    files.broken.pop().map(|broken| broken.cause)
}

#[test]
fn a_misspelt_type_is_an_error_that_names_the_right_one() {
    for (api_version, kind, cure) in [
        (
            "rbac.authorization.k8s.io/v1",
            "Rolebinding",
            "did you mean RoleBinding?",
        ),
        (
            "rbac.authorization.k8.io/v1",
            "Role",
            "did you mean rbac.authorization.k8s.io/v1?",
        ),
        (
            "rbac.authorization.k8s.io",
            "Role",
            "did you mean rbac.authorization.k8s.io/v1?",
        ),
        (
            "v1",
            "RoleBinding",
            "did you mean rbac.authorization.k8s.io/v1?",
        ),
        (
            "rbac.authorization.k8s.io/v1beta1",
            "Role",
            "write rbac.authorization.k8s.io/v1",
        ),
        (
            "networking.istio.io/v1",
            "PeerAuthentication",
            "did you mean security.istio.io/v1?",
        ),
        (
            "extensions/v1beta1",
            "NetworkPolicy",
            "did you mean networking.k8s.io/v1?",
        ),
        ("kyverno.io/v2", "ClusterPolicy", "write kyverno.io/v1"),
    ] {
        let cause = slip(api_version, kind).unwrap_or_default();
        assert!(cause.ends_with(cure), "{api_version} {kind}: {cause}");
    }
}

#[test]
fn another_projects_namesake_is_no_slip() {
    for (api_version, kind) in [
        ("serving.knative.dev/v1", "Service"),
        ("iam.aws.upbound.io/v1beta1", "Role"),
        ("projectcalico.org/v3", "NetworkPolicy"),
        ("apps.kruise.io/v1beta1", "StatefulSet"),
        ("json.kyverno.io/v1alpha1", "ValidatingPolicy"),
        ("authentication.istio.io/v1alpha1", "Policy"),
        (
            "admissionregistration.k8s.io/v1beta1",
            "MutatingAdmissionPolicy",
        ),
        (
            "admissionregistration.k8s.io/v1beta1",
            "MutatingAdmissionPolicyBinding",
        ),
    ] {
        assert_eq!(slip(api_version, kind), None, "{api_version} {kind}");
    }
}

/// As if each text were a file in a folder.
fn found_in_folder(texts: &[&str]) -> Files {
    let raw = |text: &&str| Raw {
        name: "f".into(),
        bytes: text.as_bytes().into(),
        named: false,
    };
    Files::parse(
        texts.iter().map(raw).collect(),
        Detail::Objects,
        crate::source::kinds::resources(),
    )
}

#[test]
fn what_is_not_meant_as_a_manifest_is_counted_and_need_not_parse() {
    let audit = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: []";
    let files = found_in_folder(&[audit, "// a comment\n{\"a\": 1,}: [", "replicas: 2", ROLE]);
    assert_eq!((files.manifests.len(), files.gaps()), (1, Gaps::new()));
    assert_eq!(
        files.passed_over.to_string(),
        "3 files that are not manifests"
    );
}

#[test]
fn a_template_is_a_gap_only_for_the_kinds_that_it_may_give() {
    let files = found_in_folder(&[&format!("{{{{- if .Values.rbac }}}}\n{ROLE}{{{{- end }}}}")]);
    assert_eq!(
        (files.broken.len(), files.passed_over.to_string()),
        (0, "1 template".into())
    );
    let gaps = |kind: &str| files.gaps_among(|own| own.may_be(|own| own == kind)).len();
    assert_eq!([gaps("Role"), gaps("Service")], [1, 0]);
}

#[test]
fn a_variable_of_kyvernos_with_no_quotes_is_a_mistake_and_no_template() {
    let files = found_in_folder(&[&format!("{ROLE}x: {{{{ request.name }}}}")]);
    assert_eq!(
        (files.broken.len(), files.passed_over),
        (1, PassedOver::default())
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
