//! What an update may not change.

use serde_json::Value;

use super::refuse;
use crate::{
    base::json::group_and_kind,
    finding::{Findings, Node},
    storage::{
        edit::{each_container, set},
        is_from_server,
    },
};

const CANNOT_CHANGE: &str = "cannot be changed; delete the object first";

pub fn check(findings: &mut Findings, root: &Node<'_>, old: &Value) {
    let fixed: &[&str] = match group_and_kind(root.value) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => &["spec.selector"],
        ("apps", "StatefulSet") => &[
            "spec.selector",
            "spec.serviceName",
            "spec.podManagementPolicy",
            "spec.volumeClaimTemplates",
        ],
        // Where a Job runs can be changed until it first starts.
        ("batch", "Job") if old["spec"]["suspend"] == true => {
            &["spec.selector", "spec.template.spec.containers"]
        }
        ("batch", "Job") if old["spec"]["completionMode"] == "Indexed" => {
            &["spec.selector", "spec.template", "spec.completionMode"]
        }
        ("batch", "Job") => &[
            "spec.selector",
            "spec.template",
            "spec.completionMode",
            "spec.completions",
        ],
        ("", "ConfigMap" | "Secret") if old["immutable"] == true => {
            &["data", "binaryData", "immutable", "type"]
        }
        ("", "Secret") => &["type"],
        ("", "Service") if has_address(root.value) && has_address(old) => &["spec.clusterIP"],
        ("", "PersistentVolumeClaim") if old["spec"]["storageClassName"].is_null() => {
            &["spec.accessModes", "spec.volumeMode", "spec.selector"]
        }
        ("", "PersistentVolumeClaim") => &[
            "spec.accessModes",
            "spec.volumeMode",
            "spec.selector",
            "spec.storageClassName",
        ],
        ("", "Pod") if frozen(&root.value["spec"]) != frozen(&old["spec"]) => {
            let why = "of a running pod, little but its images can be changed; delete it first";
            return refuse(findings, &root.get("spec"), why);
        }
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => &["roleRef"],
        ("scheduling.k8s.io", "PriorityClass") => &["value", "preemptionPolicy"],
        ("storage.k8s.io", "StorageClass") => &["provisioner", "parameters"],
        ("networking.k8s.io", "IngressClass") => &["spec.controller"],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &["spec.scope", "spec.names.kind"],
        _ => &[],
    };
    let is_unbound = old["kind"] == "PersistentVolumeClaim"
        && old["status"]["phase"] == "Pending"
        && is_from_server(old);
    for path in fixed.iter().chain(is_unbound.then_some(&"spec.resources")) {
        let new = path
            .split('.')
            .fold(root.clone(), |parent, field| parent.get(field));
        if new.value != path.split('.').fold(old, |parent, field| &parent[field]) {
            refuse(findings, &new, CANNOT_CHANGE);
        }
    }
}

fn has_address(service: &Value) -> bool {
    service["spec"]["type"] != "ExternalName"
}

/// A pod's spec, less what may change.
fn frozen(spec: &Value) -> Value {
    let mut frozen = spec.clone();
    for field in ["activeDeadlineSeconds", "schedulingGates", "tolerations"] {
        set(&mut frozen, field, Value::Null);
    }
    each_container(&mut frozen, |container| {
        set(container, "image", Value::Null)
    });
    frozen
}
