//! What the commands print.

use serde_json::json;

use super::offline;
use crate::support::*;

const DEPLOYER: &str = "--as system:serviceaccount:shop:deployer -n shop --from examples";

fn assert_recorded(name: &str, args: &str) {
    let Output { code, out, err } = offline(args, "");
    insta::assert_snapshot!(name, format!("$ inforce {args}\n{out}{err}exit {code}"));
}

#[test]
fn explain_prints_as_recorded() {
    assert_recorded(
        "explain-workload",
        "explain -n shop deploy/legacy --from examples",
    );
    assert_recorded("explain-all", "explain -A --from examples");
    assert_recorded(
        "explain-policy",
        "explain -A --policy no-latest-tag --from examples",
    );
}

#[test]
fn can_i_prints_as_recorded() {
    assert_recorded(
        "can-i-yes",
        &format!("can-i update deploy/legacy {DEPLOYER}"),
    );
    assert_recorded(
        "can-i-subresource",
        &format!("can-i delete pods/log {DEPLOYER}"),
    );
    assert_recorded("can-i-list", &format!("can-i --list {DEPLOYER}"));
}

#[test]
fn who_can_prints_as_recorded() {
    assert_recorded(
        "who-can",
        "who-can get pods --subresource log -n shop --from examples",
    );
    assert_recorded(
        "who-can-yaml",
        "who-can get pods --subresource log -n shop --from examples --no-default-rbac -o yaml",
    );
}

#[test]
fn routes_print_as_recorded() {
    let from = "--from examples --from docs/access.yaml";
    assert_recorded(
        "who-can-indirect",
        &format!("who-can get secrets -n shop --indirect {from}"),
    );
    assert_recorded(
        "can-i-become",
        &format!("can-i become cluster-admin --as jane --as-group dev {from}"),
    );
    assert_recorded(
        "who-can-named",
        &format!("who-can create,get sa --subresource token --any-namespace {from}"),
    );
}

#[test]
fn lint_prints_as_recorded() {
    assert_recorded("lint", "lint -f e2e/fixtures/broken.yaml");
    assert_recorded("lint-examples", "lint -f examples -o json");
}

#[test]
fn preflight_prints_as_recorded() {
    assert_recorded(
        "preflight",
        &format!("preflight -f e2e/fixtures/change.yaml {DEPLOYER}"),
    );
    assert_recorded(
        "preflight-fix",
        &format!("preflight -f e2e/fixtures/change.yaml --fix {DEPLOYER}"),
    );
}

#[test]
fn diff_prints_as_recorded() {
    assert_recorded("diff", "diff -f e2e/fixtures/change.yaml --from examples");
    assert_recorded(
        "diff-markdown",
        "diff -f e2e/fixtures/change.yaml --from examples -o markdown",
    );
    assert_recorded(
        "diff-prune",
        "diff --from examples -f examples/shop.yaml examples/guardrails --prune",
    );
}

#[test]
fn an_incomplete_answer_prints_as_recorded() {
    assert_recorded(
        "incomplete",
        "who-can get secrets -n nowhere --no-default-rbac --from e2e/fixtures/broken.yaml",
    );
}

#[test]
fn sarif_names_the_file_and_leaves_out_ignored_rules() {
    let sarif = offline(
        "lint -f e2e/fixtures/broken.yaml -o sarif --ignore unreadable,peer-mode-invalid",
        "",
    )
    .json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "e2e/fixtures/broken.yaml"
    );
    assert!(!column(&sarif["runs"][0]["results"], "ruleId").contains(&"peer-mode-invalid".into()));
}

#[test]
fn generated_files_have_not_drifted() {
    let committed = |path: &str| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    for plural in ["effectivepolicies", "executors", "guardrails"] {
        assert!(
            offline(&format!("crds {plural}"), "").ok()
                == committed(&format!("crds/{plural}.yaml")),
            "run make generate"
        );
    }
    assert!(
        offline("lint --list-rules", "").ok() == committed("docs/rules.md"),
        "run make generate"
    );
}

#[test]
fn text_from_objects_stays_text() {
    let name = "x\u{1b}[2J\u{202e}|`<b>@all\n# h";
    let objects = list(&[
        binding("b", "cluster-admin", &[&format!("User {name}")]),
        with_spec("PeerAuthentication", "a/p", json!({name: 1})),
    ]);
    let commands = [
        "who-can get pods --from -",
        "who-can get pods --from - -o json",
        "who-can get pods --from - -o yaml",
        "who-can become cluster-admin --from -",
        "audit --from -",
        "audit --from - -o sarif",
        "lint -f -",
        "lint -f - -o sarif",
    ];
    for args in commands
        .into_iter()
        .chain(["explain -n a --from -", "diff --from examples -f -"])
    {
        let Output { out, err, .. } = offline(args, &objects);
        assert!(
            (out.clone() + &err).contains("@all") && !(out + &err).contains(['\u{1b}', '\u{202e}']),
            "{args}"
        );
    }
    let markdown = offline("diff --from examples -f - -o markdown", &objects).out;
    let lines = markdown.lines().filter(|line| line.contains("User x"));
    let markup: Vec<_> = lines
        .map(|line| (line.matches('|').count(), line.matches('`').count()))
        .collect();
    assert_eq!(
        markup[..2],
        [(0, 2), (6, 6)],
        "a sentence, and then a row: {markdown}"
    );
}
