//! Random RBAC, and random questions about it.

use std::collections::BTreeSet;

use fastrand::Rng;
use inforce::{Action, Identity, Question};
use serde_json::{Value, json};

use crate::support::*;

const NAMESPACES: [&str; 2] = ["default", "kube-public"];

/// A role or a binding, of few enough names that they collide, dangle and are overwritten.
pub fn random_object(random: &mut Rng) -> Value {
    let scope = pick(random, &["", "default/", "kube-public/"]);
    let place = format!("{scope}r{}", random.usize(..5));
    if random.bool() {
        let mut one = |_| {
            let verbs = pick(random, &["get", "get,list", "update", "create,delete", "*"]);
            if scope.is_empty() && random.usize(..4) == 0 {
                return json!({"verbs": verbs.split(',').collect::<Vec<_>>(), "nonResourceURLs": [pick(random, &["/a", "/a/*", "/a*", "*"])]});
            }
            let resources = pick(
                random,
                &[
                    "pods",
                    "pods/log",
                    "pods/*",
                    "deployments,secrets",
                    "*/scale",
                    "deployments/scale",
                    "*",
                ],
            );
            let mut rule = rule(verbs, pick(random, &["", "apps", ",apps", "*"]), resources);
            rule["resourceNames"] =
                json!([&[][..], &[], &["a"], &["a", "b"], &["*"]][random.usize(..5)]);
            rule
        };
        let mut role = role(&place, &(0..3).map(&mut one).collect::<Vec<_>>());
        role["metadata"]["labels"] = json!({"gathered": random.bool().to_string()});
        return role;
    }
    let bare = if scope.is_empty() {
        "User bob"
    } else {
        "ServiceAccount ci"
    };
    let subjects = [
        "User alice",
        "User dev",
        "Group dev",
        "Group alice",
        "ServiceAccount default/ci",
        bare,
        "User system:serviceaccount:kube-public:ci",
        "Group system:serviceaccounts:default",
        "Group system:serviceaccounts",
        "User system:serviceaccounts",
    ];
    // A binding's role cannot change, so it follows from the name.
    let name = pick(
        random,
        &["r0", "r1", "r2", "r3", "r4", "gathering", "missing"],
    );
    let local = !scope.is_empty() && random.bool();
    let role = if local {
        format!("{scope}{name}")
    } else {
        name.into()
    };
    binding(
        &format!("{scope}{name}-{local}"),
        &role,
        &[pick(random, &subjects), pick(random, &subjects)],
    )
}

pub async fn random_rbac(cluster: &Cluster, random: &mut Rng) {
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"gathered": "true"}}]});
    cluster
        .put(&object(
            "ClusterRole",
            "gathering",
            json!({"aggregationRule": selectors}),
        ))
        .await;
    for _ in 0..70 {
        cluster.put(&random_object(random)).await;
    }
}

/// A review's spec, and the same as a question.
pub fn random_question(random: &mut Rng) -> (Value, Question) {
    let (user, groups) = match pick(random, &["alice", "bob", "dev", "default", "kube-public"]) {
        namespace if NAMESPACES.contains(&namespace) => (
            format!("system:serviceaccount:{namespace}:ci"),
            vec![
                format!("system:serviceaccounts:{namespace}"),
                "system:serviceaccounts".into(),
            ],
        ),
        user => (
            user.into(),
            if random.bool() {
                vec!["dev".to_owned()]
            } else {
                vec![]
            },
        ),
    };
    let groups = [groups, vec!["system:authenticated".into()]].concat();
    let mut spec = json!({"user": user, "groups": groups});
    let verb = pick(random, &["get", "list", "update", "create"]);
    let action = if random.usize(..6) == 0 {
        let path = pick(random, &["/a", "/a/b", "/ab", "/b"]);
        spec["nonResourceAttributes"] = json!({"verb": verb, "path": path});
        Action::path(verb, path)
    } else {
        let (group, resource) =
            [("", "pods"), ("", "secrets"), ("apps", "deployments")][random.usize(..3)];
        let subresource = pick(random, &["", "", "log", "scale"]);
        let name = pick(random, &["", "a", "c"]);
        let namespace = pick(random, &["", "default", "kube-public"]);
        spec["resourceAttributes"] = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name, "namespace": namespace});
        Action::resource(verb, group, resource)
            .subresource(subresource)
            .name(name)
            .namespace(namespace)
    };
    (spec, Question::new(&Identity::user(&user, &groups), action))
}

/// Waits until the aggregation controller has caught up with the labelled roles.
pub async fn aggregated(cluster: &Cluster) {
    let rules = |roles: &[Value]| -> BTreeSet<String> {
        roles
            .iter()
            .filter_map(|role| role["rules"].as_array())
            .flatten()
            .map(Value::to_string)
            .collect()
    };
    let sources = cluster
        .admin
        .send(
            "GET",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=gathered=true",
            &Value::Null,
        )
        .await
        .1;
    until(rules(sources["items"].as_array().unwrap()), async || {
        rules(&[cluster.get(&named("ClusterRole", "gathering")).await])
    })
    .await;
}
