//! Our CEL against the API server's: each line of `fixtures/expressions.cel` must give the same
//! text, or fail in both.

use serde_json::{Value, json};

use crate::{admission::native, support::*};

#[tokio::test(flavor = "multi_thread")]
async fn the_libraries_agree_with_the_server() {
    let cluster = Cluster::bare("");
    let expressions: Vec<&str> = include_str!("fixtures/expressions.cel")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .collect();
    let validation = |(index, expression): (usize, &&str)| json!({"expression": "false", "message": format!("{index} fails"), "messageExpression": format!("'{index} is ' + string({expression}) + '.'")});
    let validations: Vec<Value> = expressions.iter().enumerate().map(validation).collect();
    // The server cuts warnings short once they are long in all, so each object meets only a few
    // policies.
    let mut probes = Vec::new();
    for (index, chunk) in validations.chunks(12).enumerate() {
        let policy = json!({"validations": chunk, "matchConstraints": {"objectSelector": {"matchLabels": {"p": index.to_string()}}}});
        cluster
            .put_all(&native(
                &format!("p{index}"),
                policy,
                json!({"validationActions": ["Warn"]}),
            ))
            .await;
        probes.push(object(
            "ConfigMap",
            &format!("default/c{index}"),
            json!({"metadata": {"labels": {"p": index.to_string()}}, "data": {"a": "1", "b.c-d": "x"}}),
        ));
    }
    let theirs = || {
        cluster
            .kubectl("create --dry-run=server -f -", &list(&probes))
            .err
    };
    let last = format!("'p{}'", probes.len() - 1);
    until(true, async || theirs().contains(&last)).await;
    let ours = cluster
        .inforce("preflight -f - -o json", &list(&probes))
        .json();
    let objects = ours["objects"].as_array().unwrap();
    let warnings = objects
        .iter()
        .flat_map(|object| texts(&object["admission"]["warnings"]));
    let ours: Vec<String> = warnings
        .map(|warning| format!("Warning: {warning}"))
        .collect();
    let theirs = theirs();
    let differences: Vec<_> = expressions
        .iter()
        .zip(ours.iter().zip(theirs.lines()))
        .filter(|(_, (ours, theirs))| ours != theirs)
        .collect();
    assert_eq!(
        [ours.len(), theirs.lines().count()],
        [expressions.len(); 2],
        "{theirs}"
    );
    assert!(differences.is_empty(), "{differences:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn policies_see_the_common_defaults() {
    let cluster = Cluster::bare("");
    let container = json!({"name": "a", "image": "a:5000/b", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}});
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container, {"name": "b", "image": "b:1"}]}});
    let shown = "string(object.spec.replicas) + object.spec.template.spec.restartPolicy + object.spec.template.spec.containers.map(c, \
        c.imagePullPolicy + c.resources.?limits.?cpu.orValue('-') + c.?ports[?0].?protocol.orValue('-')).join()";
    let cases = [
        (
            with_spec(
                "Deployment",
                "default/d",
                json!({"selector": {"matchLabels": {"a": "b"}}, "template": template}),
            ),
            shown,
        ),
        (
            with_spec("Service", "default/s", json!({"ports": [{"port": 80}]})),
            "object.spec.type + string(object.spec.ports[0].targetPort)",
        ),
        (
            object("Secret", "default/s", json!({"stringData": {"a": "b"}})),
            "object.type + object.data.a + string(has(object.stringData))",
        ),
    ];
    for (object, shown) in &cases {
        let kind = object["kind"].as_str().unwrap().to_lowercase();
        let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [format!("{kind}s")]}]);
        let policy = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false", "messageExpression": shown}]});
        cluster
            .put_all(&native(
                &kind,
                policy,
                json!({"validationActions": ["Deny"]}),
            ))
            .await;
        until(422, async || cluster.admin.dry_create(object).await.0).await;
        let theirs = cluster.admin.dry_create(object).await.1["message"]
            .as_str()
            .unwrap()
            .to_owned();
        let ours = cluster
            .inforce("preflight -f - -o json", &object.to_string())
            .json()["objects"][0]["admission"]["messages"][0]
            .take();
        assert!(
            theirs.ends_with(&format!("request: {}", ours.as_str().unwrap()))
                && !theirs.contains("failed expression"),
            "{theirs}, {ours}"
        );
    }
}
