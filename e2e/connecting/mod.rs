//! The kubeconfigs that people have, each put to kubectl and to us.

mod files;
mod oidc;
mod plugins;
mod proxies;
mod renewal;
mod servers;

use std::fs;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::support::*;

const JANE: &str = "system:serviceaccount:default:jane";

type Environment<'a> = &'a [(&'a str, &'a str)];

/// A cluster, and a token of [`JANE`].
async fn with_jane() -> (Cluster, String) {
    let cluster = Cluster::bare("");
    let token = cluster.token("default/jane").await;
    (cluster, token)
}

/// Writes a kubeconfig for the cluster.
fn as_user(cluster: &Cluster, user: Value) -> String {
    cluster.file(&cluster.kubeconfig_of(&cluster.server, user).to_string())
}

fn base64_of(path: &str) -> String {
    text(&json!(ByteString(fs::read(path).unwrap())))
}

fn with(
    cluster: &Cluster,
    program: &str,
    args: &str,
    kubeconfig: &str,
    environment: Environment<'_>,
) -> Output {
    let mut command = cluster.command(program, args);
    command
        .env("KUBECONFIG", kubeconfig)
        .envs(environment.iter().copied());
    run(&mut command, "")
}

#[track_caller]
fn kubectls_user(cluster: &Cluster, kubeconfig: &str, environment: Environment<'_>) -> String {
    let args = "auth whoami -o jsonpath={.status.userInfo.username}";
    with(cluster, "kubectl", args, kubeconfig, environment).ok()
}

fn ask(cluster: &Cluster, kubeconfig: &str, environment: Environment<'_>) -> Output {
    with(
        cluster,
        INFORCE,
        "can-i get /version -o json",
        kubeconfig,
        environment,
    )
}

#[track_caller]
fn our_user(cluster: &Cluster, kubeconfig: &str, environment: Environment<'_>) -> String {
    text(&ask(cluster, kubeconfig, environment).json()["user"])
}

#[track_caller]
fn assert_both_are(user: &str, cluster: &Cluster, kubeconfig: &str, environment: Environment<'_>) {
    assert_eq!(kubectls_user(cluster, kubeconfig, environment), user);
    assert_eq!(our_user(cluster, kubeconfig, environment), user);
}

#[track_caller]
fn assert_refused(failed: &Output, cause: &str) {
    assert!(
        failed.code == 2 && failed.err.lines().count() == 1 && failed.err.contains(cause),
        "{cause}: {failed:#?}"
    );
}
