//! Our CEL against the API server's: each line of `fixtures/expressions.cel` must give the same text, or fail in both.

use serde_json::{Value, json};

use crate::{admission::native, support::*};

#[tokio::test(flavor = "multi_thread")]
async fn the_libraries_agree_with_the_server() {
    let cluster = Cluster::bare("");
    let expressions: Vec<&str> =
        include_str!("fixtures/expressions.cel").lines().filter(|it| !it.is_empty() && !it.starts_with("//")).collect();
    let validation = |(index, expression): (usize, &&str)| json!({"expression": "false", "message": format!("{index} fails"), "messageExpression": format!("'{index} is ' + string({expression}) + '.'")});
    let validations: Vec<Value> = expressions.iter().enumerate().map(validation).collect();
    // The server cuts warnings short once they are long in all, so each object meets only a few policies.
    let mut probes = Vec::new();
    for (index, chunk) in validations.chunks(12).enumerate() {
        let policy = json!({"validations": chunk, "matchConstraints": {"objectSelector": {"matchLabels": {"p": index.to_string()}}}});
        cluster.put_all(&native(&format!("p{index}"), policy, json!({"validationActions": ["Warn"]}))).await;
        probes.push(object(
            "ConfigMap",
            &format!("default/c{index}"),
            json!({"metadata": {"labels": {"p": index.to_string()}}, "data": {"a": "1", "b.c/d": "x"}}),
        ));
    }
    let theirs = || cluster.kubectl("create --dry-run=server -f -", &list(&probes)).err;
    until(expressions.len(), async || theirs().lines().count()).await;
    let ours = cluster.inforce("preflight -f - -o json", &list(&probes)).json();
    let ours =
        ours["objects"].as_array().unwrap().iter().flat_map(|it| it["admission"]["warnings"].as_array().unwrap());
    let (ours, theirs): (Vec<_>, String) =
        (ours.map(|it| format!("Warning: {}", it.as_str().unwrap())).collect(), theirs());
    let differences: Vec<_> =
        expressions.iter().zip(ours.iter().zip(theirs.lines())).filter(|(_, (ours, theirs))| ours != theirs).collect();
    assert!(ours.len() == expressions.len() && differences.is_empty(), "{differences:#?}");
}
