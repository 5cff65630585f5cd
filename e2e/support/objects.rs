//! Small builders for the objects that tests write.

use serde_json::{Value, json};

/// `place` is `namespace/name`, or a name alone for a cluster-scoped object. `body` holds the other
/// fields.
pub fn object(kind: &str, place: &str, mut body: Value) -> Value {
    body["apiVersion"] = match kind {
        "Namespace"
        | "ConfigMap"
        | "Secret"
        | "ServiceAccount"
        | "Service"
        | "Pod"
        | "LimitRange"
        | "PersistentVolumeClaim"
        | "ResourceQuota" => "v1",
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "PeerAuthentication" | "AuthorizationPolicy" => "security.istio.io/v1",
        "Executor" | "Guardrail" | "EffectivePolicy" => "inforce.dev/v1alpha1",
        "ClusterPolicy" | "Policy" => "kyverno.io/v1",
        "ValidatingPolicy" | "PolicyException" => "policies.kyverno.io/v1",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        "Application" | "AppProject" => "argoproj.io/v1alpha1",
        "ManifestWork" => "work.open-cluster-management.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        _ if kind.starts_with("Validating") => "admissionregistration.k8s.io/v1",
        _ => "rbac.authorization.k8s.io/v1",
    }
    .into();
    body["kind"] = kind.into();
    body["metadata"]["name"] = place.rsplit('/').next().into();
    if let Some((namespace, _)) = place.split_once('/') {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

pub fn named(kind: &str, place: &str) -> Value {
    object(kind, place, json!({}))
}

pub fn with_spec(kind: &str, place: &str, spec: Value) -> Value {
    object(kind, place, json!({"spec": spec}))
}

pub fn namespace(name: &str, labels: Value) -> Value {
    object("Namespace", name, json!({"metadata": {"labels": labels}}))
}

/// Lists are separated by commas.
pub fn rule(verbs: &str, groups: &str, resources: &str) -> Value {
    let list = |text: &str| json!(text.split(',').collect::<Vec<_>>());
    json!({"verbs": list(verbs), "apiGroups": list(groups), "resources": list(resources)})
}

pub fn role(place: &str, rules: &[Value]) -> Value {
    object(
        if place.contains('/') {
            "Role"
        } else {
            "ClusterRole"
        },
        place,
        json!({"rules": rules}),
    )
}

/// `role` is a place too. A subject is `Kind name`, or `ServiceAccount namespace/name`.
pub fn binding(place: &str, role: &str, subjects: &[&str]) -> Value {
    let subject = |text: &&str| {
        let (kind, place) = text.split_once(' ').unwrap();
        let (namespace, name) = place.split_once('/').unwrap_or(("", place));
        json!({"kind": kind, "name": name, "namespace": namespace})
    };
    let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": self::role(role, &[])["kind"], "name": role.rsplit('/').next()});
    let body =
        json!({"roleRef": reference, "subjects": subjects.iter().map(subject).collect::<Vec<_>>()});
    object(
        if place.contains('/') {
            "RoleBinding"
        } else {
            "ClusterRoleBinding"
        },
        place,
        body,
    )
}

pub fn peer(place: &str, mode: &str) -> Value {
    with_spec("PeerAuthentication", place, json!({"mtls": {"mode": mode}}))
}

/// An Executor whose service account has its name, and that needs to get these pods of its
/// namespace.
pub fn executor(place: &str, pods: usize) -> Value {
    let (namespace, name) = place.split_once('/').unwrap();
    let need = |pod| json!({"resource": "pods", "namespace": namespace, "name": format!("pod-{pod}"), "verbs": ["get"]});
    with_spec(
        "Executor",
        place,
        json!({"serviceAccountName": name, "needs": (0..pods).map(need).collect::<Vec<_>>()}),
    )
}

/// A Kyverno Policy, or with no namespace a ClusterPolicy, that forbids pods.
pub fn pod_policy(place: &str, action: &str) -> Value {
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let rule =
        json!({"name": "no", "match": pods, "validate": {"failureAction": action, "deny": {}}});
    let kind = if place.contains('/') {
        "Policy"
    } else {
        "ClusterPolicy"
    };
    with_spec(kind, place, json!({"rules": [rule]}))
}

/// A `kyverno.io` PolicyException that exempts the pods of its own namespace.
pub fn own_exception(place: &str, policy: &str) -> Value {
    let (namespace, _) = place.split_once('/').unwrap();
    let own = json!({"any": [{"resources": {"kinds": ["Pod"], "namespaces": [namespace]}}]});
    let spec = json!({"exceptions": [{"policyName": policy, "ruleNames": ["*"]}], "match": own});
    let mut exception = with_spec("PolicyException", place, spec);
    exception["apiVersion"] = "kyverno.io/v2".into();
    exception
}

/// A Flux Kustomization that acts as `ci`, and has applied the objects with these ids.
pub fn kustomization(place: &str, mut spec: Value, ids: &[impl AsRef<str>]) -> Value {
    spec["serviceAccountName"] = "ci".into();
    let entries = ids.iter().map(|id| json!({"id": id.as_ref(), "v": "v1"}));
    let status = json!({"inventory": {"entries": Vec::from_iter(entries)}});
    object(
        "Kustomization",
        place,
        json!({"spec": spec, "status": status}),
    )
}

pub fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    with_spec(
        "CustomResourceDefinition",
        &format!("{plural}.example.com"),
        spec,
    )
}

pub fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

pub fn collection_url(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let plural = kind
        .strip_suffix('y')
        .map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    format!(
        "/{}/{version}{scope}/{plural}",
        if version == "v1" { "api" } else { "apis" }
    )
}

pub fn url(object: &Value) -> String {
    format!(
        "{}/{}",
        collection_url(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}
