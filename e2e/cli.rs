//! The commands, as a user runs them.

use std::{collections::BTreeSet, process::Stdio};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    cache::{aggregated, random_question, random_rbac},
    support::{operator::converged, *},
};

fn offline(args: &str, input: &str) -> Output {
    run(&mut command(INFORCE, args), input)
}

#[test]
fn outputs_are_as_recorded() {
    let deployer = "--as system:serviceaccount:shop:deployer -n shop --from examples";
    let commands = [
        ("explain-workload", "explain -n shop deploy/legacy --from examples".to_owned()),
        ("explain-all", "explain -A --from examples".into()),
        ("explain-policy", "explain -A --policy no-latest-tag --from examples".into()),
        ("can-i-yes", format!("can-i update deploy/legacy {deployer}")),
        ("can-i-subresource", format!("can-i delete pods/log {deployer}")),
        ("can-i-list", format!("can-i --list {deployer}")),
        ("who-can", "who-can get pods --subresource log -n shop --from examples".into()),
        ("who-can-yaml", "who-can get pods --subresource log -n shop --from examples --no-default-rbac -o yaml".into()),
        ("lint", "lint -f e2e/fixtures/broken.yaml".into()),
        ("lint-examples", "lint -f examples -o json".into()),
        ("preflight", format!("preflight -f e2e/fixtures/change.yaml {deployer}")),
        ("preflight-fix", format!("preflight -f e2e/fixtures/change.yaml --fix {deployer}")),
        ("diff", "diff -f e2e/fixtures/change.yaml --from examples".into()),
        ("diff-markdown", "diff -f e2e/fixtures/change.yaml --from examples -o markdown".into()),
        ("diff-prune", "diff --from examples -f examples/shop.yaml examples/guardrails --prune".into()),
        ("incomplete", "who-can get secrets -n nowhere --no-default-rbac --from e2e/fixtures/broken.yaml".into()),
    ];
    for (name, args) in commands {
        let Output { code, out, err } = offline(&args, "");
        insta::assert_snapshot!(name, format!("$ inforce {args}\n{out}{err}exit {code}"));
    }
}

#[test]
fn generated_files_have_not_drifted() {
    let committed = |path: &str| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    for plural in ["effectivepolicies", "executors", "guardrails"] {
        assert!(
            offline(&format!("crds {plural}"), "").ok() == committed(&format!("crds/{plural}.yaml")),
            "run make generate"
        );
    }
    assert!(offline("lint --list-rules", "").ok() == committed("docs/rules.md"), "run make generate");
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
        "lint -f -",
        "lint -f - -o sarif",
    ];
    for args in commands.into_iter().chain(["explain -n a --from -", "diff --from examples -f -"]) {
        let Output { out, err, .. } = offline(args, &objects);
        assert!((out.clone() + &err).contains("@all") && !(out + &err).contains(['\u{1b}', '\u{202e}']), "{args}");
    }
    let markdown = offline("diff --from examples -f - -o markdown", &objects).out;
    let row = markdown.lines().find(|line| line.contains("User x")).unwrap();
    assert_eq!((row.matches('|').count(), row.matches('`').count()), (5, 6), "{row}");
}

#[test]
fn it_behaves_as_a_unix_tool_and_a_kubectl_plugin() {
    let mut child = command(INFORCE, "can-i --list -A --as x --as-group system:masters --from examples")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), vec![]));
    for name in
        ["explain", "can-i", "who-can", "lint", "preflight", "diff", "run", "crds", "completion", "install-plugin"]
    {
        assert!(offline(&format!("{name} --help"), "").ok().contains("Examples:"), "{name}");
    }
    assert!(offline("completion bash", "").ok().contains("who-can"));
    let sarif = offline("lint -f e2e/fixtures/broken.yaml -o sarif --ignore unreadable,peer-mode-invalid", "").json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "e2e/fixtures/broken.yaml"
    );
    assert!(!column(&sarif["runs"][0]["results"], "ruleId").contains(&"peer-mode-invalid".into()));

    let folder = tempfile::tempdir().unwrap();
    offline(&format!("install-plugin --dir {}", folder.path().display()), "").ok();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let kubectl = |args: &str| run(command("kubectl", args).env("PATH", &path), "").ok();
    assert!(kubectl("inforce explain -n shop --from examples").starts_with("mTLS in shop: STRICT"));
    assert!(kubectl("__complete inforce who").starts_with("who-can\n"));
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let scalars = "on no Y ~ 010 08 0x1F 0o17 0b11 1_000 1e3 1.0 1.10 .5 +1 -0 1:30 2024-01-01 0x 1e400 '010' TRUE tRUE 9007199254740993";
    let fields: String = scalars.split(' ').enumerate().map(|(index, it)| format!("  v{index}: {it}\n")).collect();
    let manifest = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\nspec:\n{fields}  keys: {{010: a, on: b}}\n  m: {{z: 1, <<: {{z: 2, w: 2}}, w: 3}}\n"
    );
    let theirs = run(&mut command("kubectl", "label --local -f - a=b -o json"), &manifest).json()["spec"].take();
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
    let verdict = &offline(&format!("preflight -f - --as x --from {} -o json", world.path().display()), &manifest)
        .json()["objects"][0]["admission"];
    assert_eq!(verdict["allowed"], true, "{verdict:#}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dump_gives_the_servers_answers() {
    let (cluster, mut random) = (Cluster::bare(""), Rng::with_seed(11));
    cluster.control("controllers", "");
    random_rbac(&cluster, &mut random).await;
    aggregated(&cluster).await;
    let dump = |format: &str| {
        cluster.file(
            &cluster
                .kubectl(&format!("get roles,clusterroles,rolebindings,clusterrolebindings -A -o {format}"), "")
                .ok(),
        )
    };
    let (dumps, mut allowed) = ([dump("yaml"), dump("json")], 0);
    for round in 0..80 {
        let (spec, _) = random_question(&mut random);
        let (it, groups) = (
            &spec["resourceAttributes"],
            column(
                &json!(spec["groups"].as_array().unwrap().iter().map(|it| json!({"g": it})).collect::<Vec<_>>()),
                "g",
            ),
        );
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let what = match &spec["nonResourceAttributes"] {
            Value::Null => {
                let scope = if it["namespace"] == "" { "-A".into() } else { format!("-n {}", text(&it["namespace"])) };
                format!(
                    "{} {} {} --subresource={} {scope}",
                    text(&it["verb"]),
                    text(&it["resource"]),
                    text(&it["name"]),
                    text(&it["subresource"])
                )
            }
            path => format!("{} {}", text(&path["verb"]), text(&path["path"])),
        };
        let (truth, user) = (cluster.admin.allows(&spec).await.unwrap(), text(&spec["user"]));
        let who = format!("--as {user} --as-group {}", groups.join(" --as-group "));
        let from = format!("--from {}", dumps[round % 2]);
        let world = if round % 8 == 0 { "" } else { &from };
        let answer = cluster.inforce(&format!("can-i {what} {who} {world} -o json"), "");
        assert_eq!((answer.code, &answer.json()["allowed"]), (i32::from(!truth), &json!(truth)), "{spec}");
        let names = |it: &Value| match it["kind"].as_str().unwrap() {
            "Group" => groups.contains(&text(&it["name"])),
            "User" => it["name"] == user,
            _ => user == format!("system:serviceaccount:{}:{}", text(&it["namespace"]), text(&it["name"])),
        };
        assert_eq!(
            cluster.inforce(&format!("who-can {what} {world} -o json"), "").json()["subjects"]
                .as_array()
                .unwrap()
                .iter()
                .any(names),
            truth,
            "{spec}"
        );
        allowed += usize::from(truth);
    }
    assert!((10..70).contains(&allowed), "too one-sided: {allowed}");

    // The built-in tables are this server's, less what was added above.
    let defaults = "-l kubernetes.io/bootstrapping=rbac-defaults -A -o json";
    let defaults =
        cluster.kubectl(&format!("get roles,clusterroles,rolebindings,clusterrolebindings {defaults}"), "").ok();
    assert_eq!(
        offline("diff --from examples/mesh.yaml -f -", &defaults).ok(),
        "No change in effect.\n",
        "run make builtin"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn diff_predicts_the_statuses_that_an_apply_brings() {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    let _operator = Operator::start(&cluster, "").await;
    // What the statuses say, as (namespace, category, subject, value).
    let published = async || {
        converged(&cluster).await;
        let mut said = BTreeSet::new();
        for policy in cluster.kubectl("get effectivepolicies -A -o json", "").json()["items"].as_array().unwrap() {
            let (status, text) =
                (&policy["status"], |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned));
            let mut say = |category: &str, subject: String, value: String| {
                said.insert((text(&policy["metadata"]["namespace"]), category.to_owned(), subject, value))
            };
            let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
            say("mtls", "namespace".into(), text(&status["mtls"]["mode"]));
            for workload in items(&status["mtls"]["workloads"]).iter().take(1) {
                say("mtls", "workload app=legacy".into(), text(&workload["mode"]));
                items(&workload["ports"]).iter().for_each(|it| {
                    _ = say("mtls", format!("workload app=legacy port {}", it["port"]), text(&it["mode"]))
                });
            }
            items(&status["admission"]).iter().for_each(|it| {
                _ = say("admission", format!("{}/{}", text(&it["kind"]), text(&it["name"])), text(&it["action"]))
            });
            items(&status["guardrails"]).iter().for_each(|it| {
                _ = say(
                    "guardrail",
                    format!("Guardrail/{} {}", text(&it["name"]), text(&it["assertion"])),
                    text(&it["result"]),
                )
            });
            items(&status["findings"]).iter().for_each(|it| {
                _ = say("finding", format!("{} {}", text(&it["rule"]), text(&it["object"])), text(&it["severity"]))
            });
            items(&status["executors"]).iter().for_each(|it| {
                _ = say(
                    "executor",
                    format!("Executor/{}", text(&it["name"])),
                    if it["authorized"] == true { "Authorized" } else { "Denied" }.into(),
                )
            });
        }
        said
    };
    let before = published().await;
    let predicted = cluster.inforce("diff -f e2e/fixtures/change.yaml -o json", "");
    let side = |side: &str| -> BTreeSet<_> {
        let changes = predicted.json()["changes"].as_array().unwrap().clone();
        let stated = changes.into_iter().filter(|it| it["category"] != "rights" && it[side].is_string());
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        stated
            .map(|it| {
                (
                    text(&it["namespace"]),
                    text(&it["category"]),
                    text(&it["subject"]),
                    text(&it[side]).split([' ', ':']).next().unwrap().to_owned(),
                )
            })
            .collect()
    };
    cluster.kubectl("apply -f e2e/fixtures/change.yaml", "").ok();
    let after = published().await;
    assert_eq!((predicted.code, side("before"), side("after")), (1, &before - &after, &after - &before));
    assert_eq!(
        side("after").iter().map(|it| it.1.clone()).collect::<BTreeSet<_>>().len(),
        5,
        "the change must reach every category"
    );
    assert_eq!(cluster.inforce("diff -f e2e/fixtures/change.yaml", "").ok(), "No change in effect.\n");

    // Somebody with few rights gets an incomplete answer, never a wrong one.
    let limited =
        format!("--kubeconfig {}", cluster.kubeconfig(&cluster.server, &cluster.token("default/limited").await));
    for (args, right) in [
        ("explain -n shop", "list peerauthentications.security.istio.io in shop"),
        ("who-can get pods -n shop", "list rolebindings.rbac.authorization.k8s.io in shop"),
    ] {
        let answer = cluster.inforce(&format!("{args} {limited} -o json"), "");
        assert!(
            answer.code == 2
                && answer.json()["mtls"].is_null()
                && answer.json()["complete"] == false
                && answer.err.contains(right),
            "{answer:#?}"
        );
    }
    assert_eq!(cluster.inforce(&format!("can-i get /version {limited}"), "").code, 0);
    let mut impersonates = rule("impersonate", "", "users");
    impersonates["resourceNames"] = json!(["jane"]);
    cluster.put_all(&[role("as", &[impersonates]), binding("as", "as", &["ServiceAccount default/limited"])]).await;
    until(1, async || cluster.inforce(&format!("can-i get pods --as jane {limited}"), "").code).await;
    let unusable = [
        ("--kubeconfig /nonexistent".to_owned(), "no cluster"),
        ("--context wrong".into(), "has no context \"wrong\"; give --context one of local"),
        (format!("--kubeconfig {}", cluster.kubeconfig(&cluster.server, "expired")), "log in again"),
        (
            format!("--kubeconfig {}", cluster.kubeconfig(&format!("https://127.0.0.1:{}", cluster::free_port()), "x")),
            "Connection refused",
        ),
    ];
    for (flags, cause) in unusable {
        let failed = cluster.inforce(&format!("explain {flags}"), "");
        assert!(failed.code == 2 && failed.err.lines().count() == 1 && failed.err.contains(cause), "{failed:#?}");
    }
}
