//! The binary as a Unix tool, and as a kubectl plugin.

use std::process::Stdio;

use super::offline;
use crate::support::*;

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = command(
        INFORCE,
        "can-i --list -A --as x --as-group system:masters --from examples/mesh.yaml",
    )
    .stdout(Stdio::piped())
    .stderr(Stdio::piped())
    .spawn()
    .unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), vec![]));
}

#[test]
fn every_help_has_examples() {
    for name in [
        "explain",
        "can-i",
        "who-can",
        "lint",
        "preflight",
        "diff",
        "run",
        "crds",
        "completion",
        "install-plugin",
    ] {
        assert!(
            offline(&format!("{name} --help"), "")
                .ok()
                .contains("Examples:"),
            "{name}"
        );
    }
}

#[test]
fn completion_offers_the_commands() {
    assert!(offline("completion bash", "").ok().contains("who-can"));
}

#[test]
fn it_runs_and_completes_as_a_kubectl_plugin() {
    let folder = tempfile::tempdir().unwrap();
    offline(
        &format!("install-plugin --dir {}", folder.path().display()),
        "",
    )
    .ok();
    let path = format!(
        "{}:{}",
        folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    let kubectl = |args: &str| run(command("kubectl", args).env("PATH", &path), "").ok();
    assert!(kubectl("inforce explain -n shop --from examples").starts_with("mTLS in shop: STRICT"));
    assert!(kubectl("__complete inforce who").starts_with("who-can\n"));
}
