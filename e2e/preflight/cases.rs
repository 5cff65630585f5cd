//! Applies on which it is easy to differ from kubectl and the server. Each folder of
//! `fixtures/preflight` has what is there already, and what is applied.

use serde_json::{Value, json};

use super::{complete_cluster, home, policies_in_force, read_manifests};
use crate::support::*;

const JANE: &str = "--as jane";
const REPLACE: &str = "--method replace";
const SERVER_SIDE: &str = "--method server-side";
const DRY: &str = "apply --dry-run=server";
const DRY_SERVER_SIDE: &str = "apply --server-side --dry-run=server";

/// A folder, our flags, kubectl's, and its exit code.
const CASES: [(&str, &str, &str, i32); 36] = [
    ("binding-before-role", JANE, "apply --as jane", 1),
    ("cel-has-on-null", "", DRY, 0),
    ("cel-orvalue-eager", "", DRY, 0),
    ("cel-regex-bracket", "", DRY, 0),
    ("crd-default", "", DRY, 0),
    ("csa-removed-field", "", DRY, 1),
    ("field-manager", "", DRY, 1),
    ("generate-name", REPLACE, "create --dry-run=server", 0),
    ("hpa-equivalent", "", DRY, 1),
    ("image-with-space", "", DRY, 1),
    ("last-applied", "", DRY, 0),
    ("mutating-policy", "", DRY, 0),
    ("namespace-after-object", "", "apply", 1),
    ("netpol-bare-address", "", DRY, 1),
    ("netpol-policytypes", "", DRY, 0),
    ("node-port-twice", "", "apply", 1),
    ("omitempty-empty-map", "", DRY, 1),
    ("omitempty-false", "", DRY, 0),
    ("param-arrives", "", "apply", 0),
    ("param-for-namespace", "", DRY, 0),
    ("param-kind-missing", "", DRY, 1),
    ("pod-before-account", "", "apply", 1),
    ("pod-default-sa", "", DRY, 1),
    ("quantity-canonical", "", DRY, 0),
    (
        "replace-needs-no-get",
        "--method replace --as jane",
        "replace --as jane --validate=false",
        0,
    ),
    ("self-grant", JANE, "apply --as jane", 0),
    ("ssa-conflict", SERVER_SIDE, DRY_SERVER_SIDE, 1),
    ("ssa-default-conflict", SERVER_SIDE, DRY_SERVER_SIDE, 1),
    ("ssa-new-forms", SERVER_SIDE, DRY_SERVER_SIDE, 0),
    ("ssa-recreate", SERVER_SIDE, DRY_SERVER_SIDE, 1),
    ("ssa-removed-security", SERVER_SIDE, DRY_SERVER_SIDE, 1),
    ("ssa-takes-over", SERVER_SIDE, DRY_SERVER_SIDE, 0),
    ("terminating-namespace", "", DRY, 1),
    ("three-checks", "", DRY, 1),
    ("update-immutable-containers", "", DRY, 0),
    ("variables-index", "", DRY, 0),
];

/// Only the server can run a mutation.
const UNKNOWN_WITHOUT_DRY_RUN: [&str; 1] = ["mutating-policy"];
/// Nor do these files say which CRDs there are, or who manages a field.
const UNKNOWN_FROM_FILES: [&str; 6] = [
    "mutating-policy",
    "param-kind-missing",
    "ssa-conflict",
    "ssa-default-conflict",
    "ssa-new-forms",
    "ssa-takes-over",
];

/// With each policy confined to the case's namespace, so that all can share a cluster.
fn world_of(case: &str, file: &str) -> Vec<Value> {
    let mut objects = read_manifests(&format!("preflight/{case}/{file}.yaml"));
    for object in &mut objects {
        if text(&object["kind"]).ends_with("AdmissionPolicy") && case != "param-for-namespace" {
            let own = json!({"matchLabels": {"kubernetes.io/metadata.name": case}});
            object["spec"]["matchConstraints"]["namespaceSelector"] = own;
        }
    }
    objects
}

fn set_up(cluster: &Cluster, case: &str, flags: &str, file: &str) {
    let objects = world_of(case, file);
    let verb = match (file, case) {
        ("live", _) if flags == SERVER_SIDE => "apply --server-side",
        (_, "ssa-conflict") => "create",
        _ => "apply",
    };
    let namespace = if case == "terminating-namespace" {
        "dying"
    } else {
        case
    };
    if !objects.is_empty() {
        cluster
            .kubectl(&format!("{verb} -n {namespace} -f -"), &list(&objects))
            .ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_agrees_with_kubectl_by_dry_run_and_without() {
    let cluster = complete_cluster();
    cluster.control("controllers", "");
    for (case, flags, ..) in CASES {
        cluster.put_all(&home(case, json!({}))).await;
        for file in ["live", "setup"] {
            set_up(&cluster, case, flags, file);
        }
    }
    cluster.delete(&named("Namespace", "dying")).await;
    policies_in_force(&cluster).await;

    let mut differences = Vec::new();
    for (case, flags, theirs, expected) in CASES {
        let applied = format!("-n {case} -f e2e/fixtures/preflight/{case}/apply.yaml");
        let kubectl = async || {
            let output = cluster.kubectl(&format!("{theirs} {applied}"), "");
            (output.code != expected).then(|| format!("{case}: {}{}", output.out, output.err))
        };
        // The server is slow to take up params, mutations and CRDs.
        if theirs.contains("--dry-run") {
            until(None, kubectl).await;
        }
        let without = if UNKNOWN_WITHOUT_DRY_RUN.contains(&case) {
            2
        } else {
            expected
        };
        for (how, expected) in [("", expected), ("--no-dry-run", without)] {
            let ours = cluster.inforce(&format!("preflight {applied} {flags} {how}"), "");
            if ours.code != expected {
                differences.push(format!("{case} {how}: {}{}", ours.out, ours.err));
            }
        }
        until(None, kubectl).await;
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn each_agrees_from_files_or_is_unknown_for_a_reason() {
    let mut differences = Vec::new();
    for (case, flags, _, expected) in CASES {
        let mut world = [world_of(case, "live"), world_of(case, "setup")].concat();
        if case == "terminating-namespace" {
            world[0]["status"] = json!({"phase": "Terminating"});
        }
        world.push(named("Namespace", case));
        let who = if flags.contains(JANE) {
            ""
        } else {
            "--as admin --as-group system:masters"
        };
        let args = format!(
            "preflight -n {case} -f e2e/fixtures/preflight/{case}/apply.yaml --from - {flags} {who}"
        );
        let ours = run(&mut command(INFORCE, &args), &list(&world));
        let expected = if UNKNOWN_FROM_FILES.contains(&case) {
            2
        } else {
            expected
        };
        if ours.code != expected || ours.out.is_empty() {
            differences.push(format!("{case}: {}{}", ours.out, ours.err));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_no_policy_refuses_may_still_be_refused() {
    let cluster = Cluster::bare("");
    let folder = "e2e/fixtures/preflight/false-yes";
    cluster.control("controllers", "");
    cluster
        .kubectl(&format!("apply -f {folder}/world.yaml"), "")
        .ok();
    let quota = named("ResourceQuota", "locked/q");
    let mut counted = quota.clone();
    counted["status"] =
        json!({"hard": {"services.loadbalancers": "0"}, "used": {"services.loadbalancers": "0"}});
    assert_eq!(
        cluster
            .admin
            .send("APPLY", &format!("{}/status", url(&quota)), &counted)
            .await
            .0,
        200
    );

    let from_files = format!("--from {folder}/world.yaml");
    for file in [
        "1-privileged-pod",
        "2-quota",
        "3-schema",
        "4-immutable",
        "5-removed-api",
        "6-no-namespace",
    ] {
        let applied = format!("-f {folder}/{file}.yaml --as system:serviceaccount:locked:ci");
        until(1, async || {
            cluster.kubectl(&format!("{DRY} {applied}"), "").code
        })
        .await;
        for how in ["", "--no-dry-run", &from_files] {
            let ours = cluster.inforce(&format!("preflight {applied} {how}"), "");
            assert!(
                ours.code == 1 && ours.out.starts_with("refused"),
                "{file} {how}: {ours:#?}"
            );
        }
    }
}
