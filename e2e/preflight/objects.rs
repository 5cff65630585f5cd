//! From files, a policy must see the object that the server would show it.

use regex::Regex;
use serde_json::{Value, json};

use super::{complete_cluster, home, read_manifests};
use crate::{admission::native, support::*};

/// What the server draws at random or counts, and we therefore do not know.
const UNFORESEEABLE: [&str; 12] = [
    "clusterIP",
    "clusterIPs",
    "creationTimestamp",
    "generation",
    "healthCheckNodePort",
    "ipFamilies",
    "ipFamilyPolicy",
    "managedFields",
    "nodePort",
    "resourceVersion",
    "status",
    "uid",
];

/// Expressions that hold of exactly this value. Fields that only we may have are those of `written`.
fn describe(path: &str, value: &Value, written: &Value, expressions: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            let below = |name: &str| format!("{path}[{}]", json!(name));
            let mut is_countable = !path.ends_with(r#"["metadata"]"#) && path != "object";
            for (name, field) in fields {
                if UNFORESEEABLE.contains(&name.as_str())
                    && (written[name].is_null() || written[name] == 0)
                {
                    is_countable = false;
                } else {
                    describe(&below(name), field, &written[name], expressions);
                }
            }
            let dropped = written
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| !fields.contains_key(*name));
            expressions.extend(dropped.map(|(name, _)| format!("!({} in {path})", json!(name))));
            expressions.extend(is_countable.then(|| format!("size({path}) == {}", fields.len())));
        }
        Value::Array(items) => {
            expressions.push(format!("size({path}) == {}", items.len()));
            for (index, item) in items.iter().enumerate() {
                describe(
                    &format!("{path}[{index}]"),
                    item,
                    &written[index],
                    expressions,
                );
            }
        }
        scalar => expressions.push(format!("{path} == {scalar}")),
    }
}

/// With our samples in place of what is random, apart from the object's own UID.
fn with_samples(mut stored: Value) -> Value {
    let uid = text(&stored["metadata"]["uid"].take());
    let json = stored
        .to_string()
        .replace(&uid, "3f1c9a52-7b0e-4d68-9c21-5e8a40d7b6f3");
    let token = Regex::new("kube-api-access-[a-z0-9]{5}").unwrap();
    serde_json::from_str(&token.replace_all(&json, "kube-api-access-x7k2p")).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn empty_values_defaults_and_quantities_are_as_the_server_has_them() {
    let cluster = complete_cluster();
    cluster.put_all(&home("shop", json!({}))).await;
    let applied = "-n shop -f e2e/fixtures/defaults.yaml";
    let stored = cluster
        .kubectl(&format!("apply --dry-run=server -o json {applied}"), "")
        .json();
    let written = read_manifests("defaults.yaml");
    assert_eq!(stored["items"].as_array().unwrap().len(), written.len());

    let mut world = vec![named("Namespace", "shop")];
    for (stored, written) in stored["items"].as_array().unwrap().iter().zip(&written) {
        let mut expressions = Vec::new();
        describe(
            "object",
            &with_samples(stored.clone()),
            written,
            &mut expressions,
        );
        let name = text(&written["metadata"]["name"]);
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"], "resourceNames": [name]});
        let validations: Vec<_> = expressions
            .iter()
            .map(|own| json!({"expression": own}))
            .collect();
        let policy =
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
        world.extend(native(
            &name,
            policy,
            json!({"validationActions": ["Deny"]}),
        ));
    }
    let args = format!("preflight {applied} --from - --as admin --as-group system:masters");
    let ours = run(&mut command(INFORCE, &args), &list(&world));
    assert_eq!(ours.code, 0, "{}{}", ours.out, ours.err);
}
