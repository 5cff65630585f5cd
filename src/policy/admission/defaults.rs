//! The server's defaults for the fields that policies read most. Admission sees an object only after they are set.

use serde_json::{Value, json};

fn fill(object: &mut Value, defaults: &Value) {
    if let (Some(fields), Some(defaults)) = (object.as_object_mut(), defaults.as_object()) {
        defaults.iter().for_each(|(name, default)| _ = fields.entry(name).or_insert_with(|| default.clone()));
    }
}

fn edit_items(object: &mut Value, list: &str, change: impl Fn(&mut Value)) {
    object.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(change);
}

fn edit_at(object: &mut Value, pointer: &str, change: impl FnOnce(&mut Value)) {
    object.pointer_mut(pointer).into_iter().next().map(change);
}

pub fn apply(group: &str, kind: &str, object: &mut Value) {
    match (group, kind) {
        ("", "Namespace") => edit_at(object, "/metadata", |metadata| {
            let name = json!({"kubernetes.io/metadata.name": metadata["name"]});
            fill(metadata, &json!({"labels": {}}));
            edit_at(metadata, "/labels", |labels| fill(labels, &name));
        }),
        ("", "Secret") => secret(object),
        ("", "Service") => edit_at(object, "/spec", |spec| {
            fill(spec, &json!({"type": "ClusterIP", "sessionAffinity": "None"}));
            edit_items(spec, "ports", |port| fill(port, &json!({"protocol": "TCP", "targetPort": port["port"]})));
        }),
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

fn secret(object: &mut Value) {
    fill(object, &json!({"type": "Opaque"}));
    if let Some(Value::Object(plain)) = object.as_object_mut().and_then(|fields| fields.remove("stringData")) {
        let mut data = object["data"].as_object().cloned().unwrap_or_default();
        let encode = |text: &Value| json!(k8s_openapi::ByteString(text.as_str().unwrap_or_default().into()));
        data.extend(plain.iter().map(|(key, text)| (key.clone(), encode(text))));
        object["data"] = data.into();
    }
}

fn pod(spec: &mut Value) {
    let defaults = json!({
        "securityContext": {}, "restartPolicy": "Always", "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30,
    });
    fill(spec, &defaults);
    ["containers", "initContainers"].into_iter().for_each(|list| edit_items(spec, list, container));
}

fn container(container: &mut Value) {
    let image = container["image"].as_str().unwrap_or_default();
    let (reference, pinned) = image.split_once('@').map_or((image, false), |(reference, _)| (reference, true));
    let tag = reference.rsplit('/').next().and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
    let pull = if tag.map_or(!pinned, |tag| tag == "latest") { "Always" } else { "IfNotPresent" };
    fill(container, &json!({"imagePullPolicy": pull, "resources": {}}));
    edit_items(container, "ports", |port| fill(port, &json!({"protocol": "TCP"})));
    for list in ["/resources/limits", "/resources/requests"] {
        edit_at(container, list, |amounts| {
            let numbers = amounts.as_object_mut().into_iter().flatten().filter(|(_, amount)| amount.is_number());
            numbers.for_each(|(_, amount)| *amount = amount.to_string().into());
        });
    }
}
