//! Our CEL against the API server's: each line of `fixtures/expressions.cel` must give the same
//! text, or fail in both, and each of `fixtures/edges.cel` the same verdict.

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

/// A policy that holds only this expression, and a ConfigMap that meets only that policy.
fn probe(index: usize, expression: &str) -> ([Value; 2], Value) {
    let labels = json!({"p": index.to_string()});
    let policy = json!({
        "matchConstraints": {"objectSelector": {"matchLabels": labels}},
        "validations": [{"expression": expression, "message": "is false"}],
    });
    let data = json!({
        "a": "x", "bad": "(", "look": "(?!a)", "star": "*a", "day": "1d", "num": "5", "junk": "5sx",
        "empty": "", "date": "2020-01-01", "spaced": "2020-01-01 00:00:00Z",
    });
    let deny = json!({"validationActions": ["Deny"]});
    let body = json!({"metadata": {"labels": labels}, "data": data});
    (
        native(&format!("p{index}"), policy, deny),
        object("ConfigMap", &format!("default/c{index}"), body),
    )
}

fn outcome(refusal: Option<&str>) -> &'static str {
    match refusal {
        None => "true",
        Some(message) if message.ends_with("is false") => "false",
        Some(_) => "an error",
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edge_of_the_language_gives_the_servers_verdict_or_none() {
    let cluster = Cluster::bare("");
    let lines = include_str!("fixtures/edges.cel").lines();
    let (mut expressions, mut policies, mut objects) = (Vec::new(), Vec::new(), Vec::new());
    for (index, expression) in lines.chain(["false"]).enumerate() {
        let (policy, object) = probe(index, expression);
        if cluster.admin.dry_create(&policy[0]).await.0 == 201 {
            expressions.push(expression);
            policies.extend(policy);
            objects.push(object);
        }
    }
    cluster.put_all(&policies).await;
    let last = objects.last().unwrap();
    until(422, async || cluster.admin.dry_create(last).await.0).await;

    let from = cluster.file(&list(&policies));
    let args = format!("preflight -f - -o json --from {from} --as admin --as-group system:masters");
    let report = cluster.inforce(&args, &list(&objects)).json();
    let (mut differences, mut unknown) = (Vec::new(), Vec::new());
    for (index, expression) in expressions.iter().enumerate() {
        let (_, reply) = cluster.admin.dry_create(&objects[index]).await;
        let theirs = outcome(reply["message"].as_str());
        let admission = &report["objects"][index]["admission"];
        let ours = outcome(admission["messages"][0].as_str());
        if admission["unknown"] != json!([]) {
            unknown.push(expression);
        } else if ours != theirs {
            differences.push(format!("{expression} is {theirs}, not {ours}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    assert!(unknown.len() * 20 < expressions.len(), "{unknown:#?}");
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
