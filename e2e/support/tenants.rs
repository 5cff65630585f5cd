//! An Executor whose yes is watched, and the large objects that must not keep that yes alive.

use serde_json::{Value, json};

use super::*;

pub fn applying(place: &str, prune: bool, manifests: &[Value]) -> Value {
    with_spec(
        "Executor",
        place,
        json!({"serviceAccountName": "ci", "prune": prune, "manifests": manifests}),
    )
}

pub fn grant() -> Value {
    binding("default/ci", "everything", &["ServiceAccount ci"])
}

/// Makes this Executor `default/ci` authorized, and a guardrail that says so pass.
pub async fn authorized(cluster: &Cluster, executor: &Value) {
    let assertion =
        json!({"name": "all", "expression": "effective.executors.all(e, e.authorized)"});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let spec = json!({"namespaceSelector": selector, "assertions": [assertion]});
    let everything = role(
        "everything",
        &[rule("get,create,update,patch,delete,escalate", "*", "*")],
    );
    cluster
        .put_all(&[everything, grant(), with_spec("Guardrail", "rail", spec)])
        .await;
    cluster.create_many([executor.clone()].into_iter()).await;
    until([true; 3], async || yeses(cluster).await).await;
}

/// Whether the Executor, its EffectivePolicy and the Guardrail each say yes.
pub async fn yeses(cluster: &Cluster) -> [bool; 3] {
    let policy = cluster.effective("default").await;
    [
        cluster.authorized("default/ci").await == "True",
        policy["executors"][0]["authorized"] == true || policy["guardrails"][0]["result"] == "Pass",
        condition(&cluster.status("Guardrail", "rail").await, "Satisfied") == "True",
    ]
}

/// A Role with each of these verbs on 120 resources of 100 groups.
pub fn wide_role(place: &str, verbs: &str) -> Value {
    let names =
        |stem: &str, count| Vec::from_iter((0..count).map(|n| format!("{stem}{n}"))).join(",");
    role(
        place,
        &[rule(verbs, &names("group", 100), &names("things", 120))],
    )
}

/// An Executor of whole ConfigMaps, each of 26 KB. Sixty nearly fill an object of etcd.
pub fn bulky(place: &str, maps: usize) -> Value {
    let config_map = |n| {
        let data = json!({"data": {"file": "x".repeat(25_950)}});
        object("ConfigMap", &format!("default/map-{n}"), data)
    };
    applying(place, true, &Vec::from_iter((0..maps).map(config_map)))
}
