//! The defaults that the server sets in code, and so does not publish in OpenAPI.
//!
//! They follow the `defaults.go` of each group in
//! <https://github.com/kubernetes/kubernetes/tree/master/pkg/apis>.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::edit::{self, each_container, fill, items_mut, object_at};
use crate::base::json::items;

/// The kinds of which we know every default.
pub const KNOWN_KINDS: [&str; 26] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "Ingress",
    "Job",
    "LimitRange",
    "Namespace",
    "NetworkPolicy",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "PodTemplate",
    "PriorityClass",
    "ReplicaSet",
    "ReplicationController",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];

/// `0644`.
const FILE_MODE: u32 = 420;
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Of one value of the named type, whose own fields have theirs already.
pub fn set(type_name: &str, value: &mut Value) {
    fill(value, constants(type_name));
    match type_name {
        "Container" | "EphemeralContainer" => fill(
            value,
            json!({"imagePullPolicy": pull_policy(&value["image"])}),
        ),
        "Deployment" | "DaemonSet" | "StatefulSet" => rollout(type_name, object_at(value, "spec")),
        "HorizontalPodAutoscaler" if value["apiVersion"] == "autoscaling/v2" => {
            autoscaler(object_at(value, "spec"))
        }
        "HorizontalPodAutoscaler" => fill(
            object_at(value, "spec"),
            json!({"targetCPUUtilizationPercentage": 80}),
        ),
        "Job" => job(value),
        "LimitRangeItem" if value["type"] == "Container" => {
            for (field, from) in [
                ("default", "max"),
                ("defaultRequest", "default"),
                ("defaultRequest", "min"),
            ] {
                if let Some(amounts) = value.get(from).cloned() {
                    fill(object_at(value, field), amounts);
                }
            }
        }
        "Namespace" => {
            let name = value["metadata"]["name"].clone();
            edit::set(
                object_at(value, "metadata.labels"),
                "kubernetes.io/metadata.name",
                name,
            );
        }
        "NetworkPolicySpec" if items(&value["egress"]).is_empty() => {
            fill(value, json!({"policyTypes": ["Ingress"]}))
        }
        "NetworkPolicySpec" => fill(value, json!({"policyTypes": ["Ingress", "Egress"]})),
        "Pod" => pod(object_at(value, "spec")),
        "PodSpec" => {
            // One is the old name of the other.
            let names = ["serviceAccountName", "serviceAccount"];
            let account = names
                .iter()
                .find_map(|name| value.get(name).cloned())
                .unwrap_or_default();
            names
                .iter()
                .for_each(|name| edit::set(value, name, account.clone()));
        }
        "ReplicationController" => {
            let labels = value["spec"]["template"]["metadata"]["labels"].clone();
            fill(object_at(value, "spec"), json!({"selector": labels}));
            fill(object_at(value, "metadata"), json!({"labels": labels}));
        }
        "RoleRef" if value["apiGroup"] == "" => value["apiGroup"] = RBAC_GROUP.into(),
        "Secret" => secret(value),
        "ServicePort" if value["targetPort"].is_null() || value["targetPort"] == 0 => {
            value["targetPort"] = value["port"].clone()
        }
        "ServiceSpec" => service(value),
        "Subject" if value["kind"] == "User" || value["kind"] == "Group" => {
            fill(value, json!({"apiGroup": RBAC_GROUP}))
        }
        "Volume" if value.as_object().is_some_and(|own| own.len() == 1) => {
            fill(value, json!({"emptyDir": {}}))
        }
        _ => {}
    }
}

fn constants(type_name: &str) -> Value {
    match type_name {
        "ConfigMapVolumeSource"
        | "DownwardAPIVolumeSource"
        | "ProjectedVolumeSource"
        | "SecretVolumeSource" => json!({"defaultMode": FILE_MODE}),
        "Container" | "EphemeralContainer" => {
            json!({"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"})
        }
        "CronJobSpec" => json!({
            "concurrencyPolicy": "Allow", "suspend": false,
            "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
        }),
        "DaemonSetSpec" => json!({"revisionHistoryLimit": 10}),
        "DeploymentSpec" => {
            json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600})
        }
        "HTTPGetAction" => json!({"path": "/", "scheme": "HTTP"}),
        "HorizontalPodAutoscalerSpec" => json!({"minReplicas": 1}),
        "HostPathVolumeSource" => json!({"type": ""}),
        "NetworkPolicyPort" => json!({"protocol": "TCP"}),
        "ObjectFieldSelector" => json!({"apiVersion": "v1"}),
        "PersistentVolumeClaimSpec" => json!({"volumeMode": "Filesystem"}),
        "PersistentVolumeClaimStatus" => json!({"phase": "Pending"}),
        "PodSpec" => json!({
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "securityContext": {},
            "schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 30,
        }),
        "PriorityClass" => json!({"preemptionPolicy": "PreemptLowerPriority"}),
        "Probe" => {
            json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3})
        }
        "ReplicaSetSpec" => json!({"replicas": 1}),
        "ResourceFieldSelector" => json!({"divisor": "0"}),
        "Secret" => json!({"type": "Opaque"}),
        "ServiceAccountTokenProjection" => json!({"expirationSeconds": 3600}),
        "ServiceSpec" => json!({"type": "ClusterIP", "sessionAffinity": "None"}),
        "StatefulSetSpec" => {
            json!({"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady"})
        }
        _ => Value::Null,
    }
}

/// `Always` for the tag `latest`, which is also what an image with neither tag nor digest means.
fn pull_policy(image: &Value) -> &'static str {
    let image = image.as_str().unwrap_or_default();
    let reference = image.split('@').next().unwrap_or_default();
    // A colon before the last slash is a registry's port.
    let name = reference.rsplit('/').next().unwrap_or_default();
    let is_latest = match name.split_once(':') {
        Some((_, tag)) => tag == "latest",
        None => !image.is_empty() && !image.contains('@'),
    };
    if is_latest { "Always" } else { "IfNotPresent" }
}

fn rollout(kind: &str, spec: &mut Value) {
    let (field, pace) = match kind {
        "Deployment" => (
            "strategy",
            json!({"maxUnavailable": "25%", "maxSurge": "25%"}),
        ),
        "DaemonSet" => (
            "updateStrategy",
            json!({"maxUnavailable": 1, "maxSurge": 0}),
        ),
        _ => ("updateStrategy", json!({"partition": 0})),
    };
    let strategy = object_at(spec, field);
    // A StatefulSet that names its type gets no pace unless it asks for one.
    let has_pace = kind != "StatefulSet"
        || strategy["type"].is_null()
        || strategy["rollingUpdate"].is_object();
    fill(strategy, json!({"type": "RollingUpdate"}));
    if has_pace && strategy["type"] == "RollingUpdate" {
        fill(object_at(strategy, "rollingUpdate"), pace);
    }
    if kind == "StatefulSet" {
        let retention = object_at(spec, "persistentVolumeClaimRetentionPolicy");
        fill(
            retention,
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"}),
        );
        for claim in items_mut(spec, "volumeClaimTemplates") {
            fill(
                claim,
                json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}),
            );
        }
    }
}

fn autoscaler(spec: &mut Value) {
    let target = json!({"type": "Utilization", "averageUtilization": 80});
    fill(
        spec,
        json!({"metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]}),
    );
    if spec["behavior"].is_object() {
        let step = |kind, value| json!({"type": kind, "value": value, "periodSeconds": 15});
        let up = [step("Pods", 4), step("Percent", 100)];
        fill(
            object_at(spec, "behavior.scaleUp"),
            json!({"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": up}),
        );
        fill(
            object_at(spec, "behavior.scaleDown"),
            json!({"selectPolicy": "Max", "policies": [step("Percent", 100)]}),
        );
    }
}

/// A CronJob's template gets none of these.
fn job(job: &mut Value) {
    let labels = job["spec"]["template"]["metadata"]["labels"].clone();
    fill(object_at(job, "metadata"), json!({"labels": labels}));
    let spec = object_at(job, "spec");
    if spec["parallelism"].is_null() {
        fill(spec, json!({"completions": 1}));
    }
    let backoff_limit = if spec["backoffLimitPerIndex"].is_null() {
        6
    } else {
        i32::MAX
    };
    let replaced = if spec["podFailurePolicy"].is_null() {
        "TerminatingOrFailed"
    } else {
        "Failed"
    };
    let defaults = json!({
        "parallelism": 1, "backoffLimit": backoff_limit, "completionMode": "NonIndexed",
        "suspend": false, "manualSelector": false, "podReplacementPolicy": replaced,
    });
    fill(spec, defaults);
}

/// A template gets none of these.
fn pod(spec: &mut Value) {
    fill(spec, json!({"enableServiceLinks": true}));
    let is_on_host = spec["hostNetwork"] == true;
    each_container(spec, |container| {
        let limits = container["resources"]["limits"].clone();
        if limits.is_object() {
            fill(object_at(container, "resources.requests"), limits);
        }
        for port in items_mut(container, "ports")
            .iter_mut()
            .filter(|_| is_on_host)
        {
            fill(port, json!({"hostPort": port["containerPort"]}));
        }
    });
}

fn secret(secret: &mut Value) {
    let written = secret["stringData"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    edit::set(secret, "stringData", Value::Null);
    for (key, text) in written {
        let base64 = json!(ByteString(text.as_str().unwrap_or_default().into()));
        edit::set(object_at(secret, "data"), &key, base64);
    }
}

fn service(spec: &mut Value) {
    if spec["sessionAffinity"] == "ClientIP" {
        fill(
            object_at(spec, "sessionAffinityConfig.clientIP"),
            json!({"timeoutSeconds": 10800}),
        );
    } else {
        edit::set(spec, "sessionAffinityConfig", Value::Null);
    }
    let has_external_ips = spec["type"] == "ClusterIP" && spec["externalIPs"].is_array();
    if spec["type"] == "NodePort" || spec["type"] == "LoadBalancer" || has_external_ips {
        fill(spec, json!({"externalTrafficPolicy": "Cluster"}));
    }
    if spec["type"] != "ExternalName" {
        fill(spec, json!({"internalTrafficPolicy": "Cluster"}));
    }
    if spec["type"] == "LoadBalancer" {
        fill(spec, json!({"allocateLoadBalancerNodePorts": true}));
    }
}
