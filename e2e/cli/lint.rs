//! `lint` against the API server, on seeded mutations of sound objects.

use fastrand::Rng;
use serde_json::{Value, json};

use super::offline;
use crate::support::*;

const TEXTS: &[&str] = &[
    "",
    " ",
    "*",
    "*/*",
    "*/status",
    "pods/*",
    "pods/status",
    "a b",
    "my-var",
    "a/b",
    "a/b/c",
    "..",
    "A",
    "1a",
    "a\nb",
    "namespace",
    "x.example.com/v1",
    "CREATE",
    "create",
    "Deny",
    "Warn",
    "Allow",
    "Ignore",
    "Exact",
    "Cluster",
    "Exists",
    "In",
    "Unauthorized",
    "Forbidden",
    "Role",
    "User",
    "ServiceAccount",
    "/healthz",
    "2024-01-01T00:00:00Z",
];
const EXPRESSIONS: &[&str] = &[
    "",
    " ",
    "1 +",
    "true",
    "1",
    "'a'",
    "null",
    "object.spec",
    "has(objct.spec)",
    "params.data.a == 'a'",
    "variables.b == 1",
    "variables.none == 1",
    "variables.?a.hasValue()",
    "object.metadata.name.startWith('a')",
    "string(object.spec)",
    "authorizer.path('/').check('get').allowed()",
    "string(authorizer.path('/').check('get').allowed())",
    "namespaceObject.metadata.name == request.namespace",
    "[1].first().hasValue()",
    "[1, 1].distinct() == [1]",
];

fn pointers(value: &Value, here: &str, all: &mut Vec<String>) {
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, own)| (name.replace('/', "~1"), own));
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
        .map(|(index, own)| (index.to_string(), own));
    for (step, child) in fields.chain(items) {
        all.push(format!("{here}/{step}"));
        pointers(child, &format!("{here}/{step}"), all);
    }
}

/// Changes one field, and says which.
fn mutate(object: &mut Value, random: &mut Rng) -> String {
    let mut all = Vec::new();
    pointers(object, "", &mut all);
    all.retain(|own| {
        ![
            "/apiVersion",
            "/kind",
            "/metadata",
            "/metadata/name",
            "/metadata/namespace",
        ]
        .contains(&&**own)
    });
    let pointer = all.swap_remove(random.usize(..all.len()));
    let (parent, step) = pointer.rsplit_once('/').unwrap();
    let texts = if step.to_lowercase().ends_with("expression") {
        EXPRESSIONS
    } else {
        TEXTS
    };
    let shapes = json!([null, 0, 7, -1, 1.5, true, [], {}, [null]]);
    let value = object.pointer_mut(&pointer).unwrap();
    match (random.usize(..8), value) {
        (0, value) => *value = shapes[random.usize(..9)].clone(),
        (1 | 2, _) => match object.pointer_mut(parent).unwrap() {
            Value::Object(fields) => {
                let removed = fields.remove(&step.replace("~1", "/")).unwrap();
                if random.bool() {
                    fields.insert(format!("{step}x"), removed);
                }
            }
            list => _ = list.as_array_mut().unwrap().remove(step.parse().unwrap()),
        },
        (3..=5, Value::Array(items)) if !items.is_empty() => items.push(items[0].clone()),
        (_, Value::Array(items)) => {
            items.insert(random.usize(..=items.len()), pick(random, texts).into())
        }
        (_, value @ Value::Number(_)) => *value = random.i64(-2..14).into(),
        (_, value) => *value = pick(random, texts).into(),
    }
    format!("{pointer}, in {}", object.pointer(parent).unwrap())
}

/// `lint` is given the arguments and one object on each line, and must find an error in just those
/// that the server refuses.
async fn assert_agrees(
    cluster: &Cluster,
    sound: &Value,
    url: &str,
    count: usize,
    lint: impl Fn(&str) -> Output,
) {
    let mut random = Rng::with_seed(14);
    let mut mutants = vec![(sound.clone(), "nothing".to_owned())];
    for number in 0..count {
        let mut mutant = sound.clone();
        mutant["metadata"]["name"] = format!("m{number}").into();
        let what = mutate(&mut mutant, &mut random);
        mutants.push((mutant, what));
    }
    let lines: String = mutants
        .iter()
        .map(|(mutant, _)| format!("--- {mutant}\n"))
        .collect();
    let report = lint(&lines).json();
    let errors = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|own| own["severity"] == "error");

    let (mut refused, mut disagreements) = (0, Vec::new());
    for (index, (mutant, what)) in mutants.iter().enumerate() {
        let url = format!("{url}?dryRun=All&fieldValidation=Strict");
        let (code, reply) = cluster.admin.send("POST", &url, mutant).await;
        assert!(index > 0 || code == 201, "{reply}");
        let ours = errors.clone().find(|own| own["line"] == index + 1);
        refused += usize::from(code != 201);
        if ours.is_some() == (code == 201) {
            let said = ours.map_or(&reply["message"], |own| &own["message"]);
            disagreements.push(format!("{code} for {what:.300}: {said:.300}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(
        (count / 5..count * 9 / 10).contains(&refused),
        "too one-sided: {refused}"
    );
}

fn criteria() -> Value {
    let rule = json!({"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
        "resources": ["pods", "pods/status"], "resourceNames": ["a"], "scope": "Namespaced"});
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["c"]}]});
    json!({"resourceRules": [rule], "excludeResourceRules": [rule], "namespaceSelector": selector, "matchPolicy": "Equivalent"})
}

#[tokio::test(flavor = "multi_thread")]
async fn lint_refuses_the_built_in_objects_that_the_server_refuses() {
    let policy = json!({
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": criteria(),
        "matchConditions": [{"name": "example.com/a", "expression": "has(object.spec)"}],
        "variables": [{"name": "a", "expression": "1"}, {"name": "b", "expression": "2"}],
        "validations": [{"expression": "has(params.data)", "message": "m", "messageExpression": "'m'", "reason": "Invalid"}],
        "auditAnnotations": [{"key": "a", "valueExpression": "'v'"}],
    });
    let reference = json!({"name": "a", "namespace": "a", "parameterNotFoundAction": "Deny"});
    let bound = json!({"policyName": "p", "validationActions": ["Deny", "Audit"], "paramRef": reference, "matchResources": criteria()});
    let rules = [
        rule("get,list", "apps", "deployments"),
        json!({"verbs": ["get"], "nonResourceURLs": ["/metrics"]}),
    ];
    let mut whole = role("r", &rules);
    whole["aggregationRule"] = json!({"clusterRoleSelectors": [criteria()["namespaceSelector"]]});
    whole["metadata"]["labels"] = json!({"example.com/a": "b"});
    whole["metadata"]["annotations"] = json!({"example.com/a": "b"});
    let subjects = ["User jane", "ServiceAccount a/b"];

    let cluster = Cluster::bare("");
    for (sound, count) in [
        (with_spec("ValidatingAdmissionPolicy", "p", policy), 1200),
        (
            with_spec("ValidatingAdmissionPolicyBinding", "b", bound),
            500,
        ),
        (whole, 300),
        (role("default/r", &rules[..1]), 100),
        (binding("b", "view", &subjects), 200),
        (binding("default/b", "view", &subjects), 200),
    ] {
        let lint = |objects: &str| offline("lint -f - -o json", objects);
        assert_agrees(&cluster, &sound, &collection_url(&sound), count, lint).await;
    }
}

fn widget_schema() -> Value {
    let text = json!({"type": "string"});
    let port = json!({"type": "object", "required": ["name", "protocol"], "properties": {
        "name": {"type": "string", "pattern": "^[a-z]+$", "maxLength": 5},
        "protocol": {"type": "string", "default": "TCP", "enum": ["TCP", "UDP"]},
        "target": {"x-kubernetes-int-or-string": true},
    }});
    let spec = json!({"type": "object", "required": ["size"], "properties": {
        "size": {"type": "integer", "minimum": 1, "maximum": 10, "exclusiveMaximum": true},
        "max-size": {"type": "integer", "multipleOf": 2},
        "ratio": {"type": "number", "nullable": true},
        "since": {"type": "string", "format": "date-time"},
        "tags": {"type": "array", "items": text, "minItems": 1, "maxItems": 3, "x-kubernetes-list-type": "set"},
        "ports": {"type": "array", "items": port, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "labels": {"type": "object", "additionalProperties": text, "minProperties": 1},
        "source": {"type": "object", "properties": {"git": text, "gitx": text}, "oneOf": [{"required": ["git"]}, {"required": ["gitx"]}]},
        "empty": {"type": "object"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"typed": text}},
    }, "x-kubernetes-validations": [{"rule": "self.size <= self.max__dash__size"}, {"rule": "self.size == oldSelf.size"}]});
    let status = json!({"type": "object", "required": ["phase"], "properties": {"phase": text}});
    json!({"type": "object", "properties": {"spec": spec, "status": status}})
}

#[tokio::test(flavor = "multi_thread")]
async fn lint_refuses_the_custom_resources_that_their_crd_refuses() {
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": widget_schema()}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec =
        json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
    let crd = with_spec("CustomResourceDefinition", "widgets.example.com", spec);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "status": {"phase": "a"}, "spec": {
        "size": 4, "max-size": 6, "ratio": 1, "since": "2024-01-01T00:00:00Z", "tags": ["a", "b"],
        "ports": [{"name": "http", "protocol": "UDP", "target": 80}], "labels": {"a": "b"}, "source": {"git": "a"},
        "empty": {}, "free": {"typed": "a", "other": {"a": 1}},
    }});

    let cluster = Cluster::bare("");
    cluster.put(&crd).await;
    until(true, async || {
        cluster
            .admin
            .text("/openapi/v3/apis/example.com/v1")
            .await
            .contains("max-size")
    })
    .await;
    cluster.crds_served().await;
    let url = "/apis/example.com/v1/widgets";
    let among_files = format!("lint -f - {} -o json", cluster.file(&crd.to_string()));
    assert_agrees(&cluster, &widget, url, 600, |objects| {
        offline(&among_files, objects)
    })
    .await;
    assert_agrees(&cluster, &widget, url, 200, |objects| {
        cluster.inforce("lint --cluster -f - -o json", objects)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rights_that_arrive_with_a_policy_count() {
    let cluster = Cluster::start().await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let mutate =
        json!({"targets": [target], "patchStrategicMerge": {"metadata": {"labels": {"a": "b"}}}});
    let rules = json!([{"name": "r", "match": {"any": [{"resources": {"kinds": ["ConfigMap"]}}]}, "mutate": mutate}]);
    let policy = with_spec("Policy", "default/p", json!({"rules": rules}));
    cluster
        .put(&role(
            "mutates",
            &[rule("get,update", "apps", "deployments")],
        ))
        .await;
    let granted = binding(
        "default/b",
        "mutates",
        &["ServiceAccount kyverno/kyverno-background-controller"],
    );
    let alone = cluster.inforce("lint --cluster -f -", &policy.to_string());
    assert!(
        alone.code == 1 && alone.out.contains("error[permission-missing]"),
        "{alone:#?}"
    );
    cluster
        .inforce("lint --cluster -f -", &list(&[policy, granted]))
        .ok();
}
