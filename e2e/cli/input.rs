//! Answers from files, against kubectl and the API server.

use fastrand::Rng;
use serde_json::{Value, json};

use super::offline;
use crate::{
    cache::random::{aggregated, random_question, random_rbac},
    support::*,
};

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let scalars = "on no Y ~ 010 08 0x1F 0o17 0b11 1_000 1e3 1.0 1.10 .5 +1 -0 1:30 2024-01-01 0x 1e400 '010' TRUE tRUE 9007199254740993";
    let fields: String = scalars
        .split(' ')
        .enumerate()
        .map(|(index, scalar)| format!("  v{index}: {scalar}\n"))
        .collect();
    let manifest = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\nspec:\n{fields}  keys: {{010: a, on: b}}\n  m: {{z: 1, <<: {{z: 2, w: 2}}, w: 3}}\n"
    );
    let theirs = run(
        &mut command("kubectl", "label --local -f - a=b -o json"),
        &manifest,
    )
    .json()["spec"]
        .take();
    // A policy that compares each field with kubectl's reading of it.
    let same = |(name, value): (&String, &Value)| json!({"expression": format!("object.spec.?{name}.orValue(null) == {}", value)});
    let validations: Vec<Value> = theirs.as_object().unwrap().iter().map(same).collect();
    let world = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &world,
        list(&crate::admission::native(
            "same",
            json!({"validations": validations}),
            json!({"validationActions": ["Deny"]}),
        )),
    )
    .unwrap();
    let verdict = &offline(
        &format!(
            "preflight -f - --as x --from {} -o json",
            world.path().display()
        ),
        &manifest,
    )
    .json()["objects"][0]["admission"];
    assert_eq!(verdict["allowed"], true, "{verdict:#}");
}

/// What a review's spec asks, as arguments of `can-i` and `who-can`.
fn as_arguments(spec: &Value) -> String {
    if let Some(attributes) = spec.get("nonResourceAttributes") {
        return format!(
            "{} {}",
            text(&attributes["verb"]),
            text(&attributes["path"])
        );
    }
    let [verb, resource, name, subresource, namespace] =
        ["verb", "resource", "name", "subresource", "namespace"]
            .map(|field| text(&spec["resourceAttributes"][field]));
    let scope = if namespace.is_empty() {
        "-A".into()
    } else {
        format!("-n {namespace}")
    };
    format!("{verb} {resource} {name} --subresource={subresource} {scope}")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dump_gives_the_servers_answers() {
    let cluster = Cluster::bare("");
    let mut random = Rng::with_seed(11);
    cluster.control("controllers", "");
    random_rbac(&cluster, &mut random).await;
    aggregated(&cluster).await;
    let dump = |format: &str| {
        cluster.file(
            &cluster
                .kubectl(
                    &format!(
                        "get roles,clusterroles,rolebindings,clusterrolebindings -A -o {format}"
                    ),
                    "",
                )
                .ok(),
        )
    };
    let dumps = [dump("yaml"), dump("json")];
    let mut allowed = 0;
    for round in 0..80 {
        let (spec, _) = random_question(&mut random);
        let what = as_arguments(&spec);
        let user = text(&spec["user"]);
        let groups = texts(&spec["groups"]);
        let truth = cluster.admin.allows(&spec).await.unwrap();
        let who = format!("--as {user} --as-group {}", groups.join(" --as-group "));
        let from = format!("--from {}", dumps[round % 2]);
        let world = if round % 8 == 0 { "" } else { &from };
        let answer = cluster.inforce(&format!("can-i {what} {who} {world} -o json"), "");
        assert_eq!(
            (answer.code, &answer.json()["allowed"]),
            (i32::from(!truth), &json!(truth)),
            "{spec}"
        );
        let names_the_user = |subject: &Value| {
            let name = text(&subject["name"]);
            match subject["kind"].as_str().unwrap() {
                "Group" => groups.contains(&name),
                "User" => name == user,
                _ => {
                    user == format!(
                        "system:serviceaccount:{}:{name}",
                        text(&subject["namespace"])
                    )
                }
            }
        };
        let listed = cluster
            .inforce(&format!("who-can {what} {world} -o json"), "")
            .json();
        assert_eq!(
            listed["subjects"]
                .as_array()
                .unwrap()
                .iter()
                .any(names_the_user),
            truth,
            "{spec}"
        );
        allowed += usize::from(truth);
    }
    assert!((10..70).contains(&allowed), "too one-sided: {allowed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_built_in_rbac_is_the_servers() {
    let cluster = Cluster::bare("");
    cluster.control("controllers", "");
    let defaults = "-l kubernetes.io/bootstrapping=rbac-defaults -A -o json";
    let defaults = cluster
        .kubectl(
            &format!("get roles,clusterroles,rolebindings,clusterrolebindings {defaults}"),
            "",
        )
        .ok();
    assert_eq!(
        offline("diff --from examples/mesh.yaml -f -", &defaults).ok(),
        "No change in effect.\n",
        "run make builtin"
    );
}
