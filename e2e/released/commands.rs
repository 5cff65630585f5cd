//! The data and the exit code of each command, for a yes, a no and a "could not tell".

use std::path::Path;

use serde_json::{Value, json};

use super::{
    INPUTS, assert_none,
    compare::{ANY_TEXT, losses},
    from_yaml, recorded,
};
use crate::support::*;

fn documents(args: &str, printed: &str) -> Vec<Value> {
    if args.ends_with("-o json") || args.ends_with("-o sarif") {
        return serde_json::Deserializer::from_str(printed)
            .into_iter()
            .map(Result::unwrap)
            .collect();
    }
    let documents = printed
        .split("\n---\n")
        .filter(|document| !document.trim().is_empty());
    documents.map(from_yaml).collect()
}

/// The release named a fix after its rules, so that none could replace an earlier one.
fn with_any_name_of_a_fix(recorded: Value) -> Value {
    serde_json::from_str(&recorded.to_string().replace("preflight-3b2ab298", ANY_TEXT)).unwrap()
}

fn assert_runs_are_kept(name: &str) {
    let mut lost = Vec::new();
    for released in with_any_name_of_a_fix(recorded(name)).as_array().unwrap() {
        let args = released["args"].as_str().unwrap();
        let output = run(
            command(INFORCE, args).current_dir(Path::new(ROOT).join(INPUTS)),
            "",
        );
        // A usage error exits 2 as well, and must not pass for "could not tell".
        assert!(!output.err.contains("Usage:"), "{output:#?}");
        let today =
            json!({"args": args, "exit": output.code, "documents": documents(args, &output.out)});
        lost.extend(losses(&format!("`{args}`"), released, &today));
    }
    assert_none(&lost);
}

#[test]
fn explain_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("explain");
}

#[test]
fn explain_policy_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("explain-policy");
}

#[test]
fn can_i_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("can-i");
}

#[test]
fn who_can_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("who-can");
}

#[test]
fn lint_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("lint");
}

#[test]
fn preflight_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("preflight");
}

#[test]
fn diff_keeps_its_data_and_exit_codes() {
    assert_runs_are_kept("diff");
}

#[test]
fn lint_keeps_its_rule_ids() {
    let table = run(&mut command(INFORCE, "lint --list-rules"), "").ok();
    let mut ids: Vec<&str> = table
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split('`').next())
        .collect();
    ids.sort_unstable();
    assert_none(&losses("rules", &recorded("rules"), &json!(ids)));
}
