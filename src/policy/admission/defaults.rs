//! The server's defaults for the fields that policies read most. Admission sees an object only
//! after they are set.
//!
//! Most follow <https://github.com/kubernetes/kubernetes/blob/master/pkg/apis/core/v1/defaults.go>.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::base::{
    Key, Name,
    json::{drop_nulls, group_and_kind},
};

/// A manifest as the API server would hand it back.
pub fn as_stored(key: &Key, mut object: Value) -> Value {
    object["metadata"]["namespace"] = if key.is_cluster() {
        Value::Null
    } else {
        key.namespace.as_str().into()
    };
    drop_nulls(&mut object);
    let (group, kind) = group_and_kind(&object);
    apply(&Name::new(group), &Name::new(kind), &mut object);
    object
}

fn apply(group: &str, kind: &str, object: &mut Value) {
    match (group, kind) {
        ("", "Namespace") => edit_at(object, "/metadata", namespace_metadata),
        ("", "Secret") => secret(object),
        ("", "Service") => edit_at(object, "/spec", service),
        ("", "Pod") => edit_at(object, "/spec", pod),
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") => {
            edit_at(object, "/spec", |spec| fill(spec, &json!({"replicas": 1})));
            edit_at(object, "/spec/template/spec", pod);
        }
        ("apps", "DaemonSet") | ("batch", "Job") => edit_at(object, "/spec/template/spec", pod),
        ("batch", "CronJob") => edit_at(object, "/spec/jobTemplate/spec/template/spec", pod),
        _ => {}
    }
}

fn namespace_metadata(metadata: &mut Value) {
    let name_label = json!({"kubernetes.io/metadata.name": metadata["name"]});
    fill(metadata, &json!({"labels": {}}));
    edit_at(metadata, "/labels", |labels| fill(labels, &name_label));
}

fn secret(object: &mut Value) {
    fill(object, &json!({"type": "Opaque"}));
    let string_data = object
        .as_object_mut()
        .and_then(|fields| fields.remove("stringData"));
    let Some(Value::Object(string_data)) = string_data else {
        return;
    };
    let mut data = object["data"].as_object().cloned().unwrap_or_default();
    for (key, text) in string_data {
        let base64 = json!(ByteString(text.as_str().unwrap_or_default().into()));
        data.insert(key, base64);
    }
    object["data"] = data.into();
}

fn service(spec: &mut Value) {
    fill(
        spec,
        &json!({"type": "ClusterIP", "sessionAffinity": "None"}),
    );
    for port in items_mut(spec, "ports") {
        fill(
            port,
            &json!({"protocol": "TCP", "targetPort": port["port"]}),
        );
    }
}

fn pod(spec: &mut Value) {
    let defaults = json!({
        "securityContext": {},
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
    });
    fill(spec, &defaults);
    for list in ["containers", "initContainers"] {
        for item in items_mut(spec, list) {
            container(item);
        }
    }
}

fn container(container: &mut Value) {
    let pull_policy = pull_policy(container["image"].as_str().unwrap_or_default());
    fill(
        container,
        &json!({"imagePullPolicy": pull_policy, "resources": {}}),
    );
    for port in items_mut(container, "ports") {
        fill(port, &json!({"protocol": "TCP"}));
    }
    edit_at(container, "/resources/limits", quantities_as_strings);
    edit_at(container, "/resources/requests", quantities_as_strings);
}

/// `Always` for the tag `latest`, which is also what an image with neither tag nor digest means.
fn pull_policy(image: &str) -> &'static str {
    let reference = image.split('@').next().unwrap_or_default();
    // A colon before the last slash is a registry's port.
    let name = reference.rsplit('/').next().unwrap_or_default();
    let is_latest = match name.split_once(':') {
        Some((_, tag)) => tag == "latest",
        None => !image.contains('@'),
    };
    if is_latest { "Always" } else { "IfNotPresent" }
}

/// A manifest may say `cpu: 1`, but the server writes every quantity as a string.
fn quantities_as_strings(amounts: &mut Value) {
    let Value::Object(amounts) = amounts else {
        return;
    };
    for amount in amounts.values_mut() {
        if amount.is_number() {
            *amount = amount.to_string().into();
        }
    }
}

/// Sets each of the default fields that the object lacks.
fn fill(object: &mut Value, defaults: &Value) {
    let (Value::Object(fields), Value::Object(defaults)) = (object, defaults) else {
        return;
    };
    for (name, default) in defaults {
        fields.entry(name).or_insert_with(|| default.clone());
    }
}

fn items_mut<'a>(object: &'a mut Value, list: &str) -> &'a mut [Value] {
    match object.get_mut(list) {
        Some(Value::Array(items)) => items,
        _ => &mut [],
    }
}

fn edit_at(object: &mut Value, pointer: &str, edit: impl FnOnce(&mut Value)) {
    if let Some(value) = object.pointer_mut(pointer) {
        edit(value);
    }
}
