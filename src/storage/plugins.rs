//! What the admission plugins that are on by default add to a new object.

use serde_json::{Value, json};

use super::edit::{each_container, fill, object_at, push};
use crate::base::json::{group_and_kind, items};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_VOLUME: &str = "kube-api-access-x7k2p";

pub fn account_of(pod: &Value) -> &str {
    pod["spec"]["serviceAccountName"]
        .as_str()
        .unwrap_or("default")
}

/// `account` is a pod's ServiceAccount, or null if that is not at hand.
pub fn admit(object: &mut Value, account: &Value) {
    match group_and_kind(object) {
        ("", "Pod") => {
            let name = json!(account_of(object));
            let spec = object_at(object, "spec");
            fill(
                spec,
                json!({"serviceAccountName": name, "serviceAccount": name, "imagePullSecrets": account["imagePullSecrets"]}),
            );
            let mounts_token = [&*spec, account]
                .iter()
                .find_map(|own| own["automountServiceAccountToken"].as_bool());
            if mounts_token != Some(false) {
                mount_token(spec);
            }
            fill(
                spec,
                json!({"priority": 0, "preemptionPolicy": "PreemptLowerPriority"}),
            );
            tolerate_brief_outages(spec);
        }
        ("", "PersistentVolumeClaim") => {
            let metadata = object_at(object, "metadata");
            let protection = json!("kubernetes.io/pvc-protection");
            if !items(&metadata["finalizers"]).contains(&protection) {
                push(metadata, "finalizers", protection);
            }
        }
        _ => {}
    }
}

/// LimitRanger: each container gets the limits and requests that it does not set.
pub fn default_resources(pod: &mut Value, limits: &Value, requests: &Value) {
    each_container(object_at(pod, "spec"), |container| {
        for (path, defaults) in [
            ("resources.limits", limits),
            ("resources.requests", requests),
        ] {
            if defaults.as_object().is_some_and(|own| !own.is_empty()) {
                fill(object_at(container, path), defaults.clone());
            }
        }
    });
}

fn mount_token(spec: &mut Value) {
    let mut is_needed = false;
    each_container(spec, |container| {
        if items(&container["volumeMounts"])
            .iter()
            .all(|mount| mount["mountPath"] != TOKEN_PATH)
        {
            push(
                container,
                "volumeMounts",
                json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_PATH, "readOnly": true}),
            );
            is_needed = true;
        }
    });
    if !is_needed {
        return;
    }
    let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
    let sources = json!([
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
    ]);
    push(
        spec,
        "volumes",
        json!({"name": TOKEN_VOLUME, "projected": {"defaultMode": 420, "sources": sources}}),
    );
}

fn tolerate_brief_outages(spec: &mut Value) {
    for key in [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
    ] {
        let covers = |own: &Value| {
            (own["key"].is_null() || own["key"] == key)
                && (own["effect"].is_null() || own["effect"] == "NoExecute")
        };
        if !items(&spec["tolerations"]).iter().any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
            push(spec, "tolerations", toleration);
        }
    }
}
