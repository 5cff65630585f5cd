//! Services, configuration, claims, Ingresses and what scales a workload.

use super::{check_network_policy, check_port, check_spelling, check_unique, refuse, require};
use crate::{
    base::{
        json::group_and_kind,
        names::{is_dns_label, is_dns1035_label},
    },
    finding::{Findings, Node, Rule},
};

const MAX_DATA_BYTES: usize = 1 << 20;

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    match group_and_kind(root.value) {
        ("", "ConfigMap" | "Secret") => check_data(findings, root),
        ("", "Service") => {
            check_spelling(
                findings,
                &root.get("metadata").get("name"),
                is_dns1035_label,
            );
            check_service(findings, &spec);
        }
        ("", "PersistentVolumeClaim") => {
            require(findings, &spec, &["accessModes"]);
            require(
                findings,
                &spec.get("resources").get("requests"),
                &["storage"],
            );
        }
        ("networking.k8s.io", "Ingress") => check_ingress(findings, &spec),
        ("networking.k8s.io", "NetworkPolicy") => check_network_policy(findings, &spec),
        ("policy", "PodDisruptionBudget") => {
            findings.one_of(
                Rule::PolicySchema,
                &spec,
                &["minAvailable", "maxUnavailable"],
                false,
            );
        }
        ("autoscaling", "HorizontalPodAutoscaler") => {
            require(findings, &spec.get("scaleTargetRef"), &["kind", "name"]);
            if spec.value["maxReplicas"].as_i64() < spec.value["minReplicas"].as_i64() {
                refuse(
                    findings,
                    &spec.get("maxReplicas"),
                    "must be at least minReplicas",
                );
            }
        }
        _ => {}
    }
}

fn check_data(findings: &mut Findings, root: &Node<'_>) {
    let data = root.get("data");
    let mut bytes = 0;
    for (key, value) in data.fields().chain(root.get("binaryData").fields()) {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if key.is_empty() || !key.chars().all(is_allowed) {
            refuse(
                findings,
                &value,
                "a key may have only letters, digits, -, _ and .",
            );
        }
        bytes += value.text().len();
    }
    let is_base64 = root.text_of("kind") == "Secret" || root.has("binaryData");
    if bytes
        > if is_base64 {
            MAX_DATA_BYTES.div_ceil(3) * 4
        } else {
            MAX_DATA_BYTES
        }
    {
        refuse(findings, &data, "may have at most 1 MiB");
    }
    let required: &[&str] = match root.text_of("type") {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        _ => &[],
    };
    for key in required.iter().filter(|key| data.value.get(key).is_none()) {
        refuse(
            findings,
            &data,
            format!("a Secret of this type needs the key {key}"),
        );
    }
}

fn check_service(findings: &mut Findings, spec: &Node<'_>) {
    match spec.text_of("type") {
        "ExternalName" => require(findings, spec, &["externalName"]),
        "ClusterIP" if spec.text_of("clusterIP") == "None" => {}
        _ if spec.text_of("clusterIP") == "None" => refuse(
            findings,
            &spec.get("clusterIP"),
            "may be None only for the type ClusterIP",
        ),
        _ => require(findings, spec, &["ports"]),
    }
    check_unique(findings, spec.list("ports").map(|own| own.get("name")));
    let has_several = spec.list("ports").nth(1).is_some();
    for port in spec.list("ports") {
        if has_several {
            require(findings, &port, &["name"]);
        }
        check_spelling(findings, &port.get("name"), is_dns_label);
        for field in ["port", "targetPort", "nodePort"] {
            check_port(findings, &port.get(field));
        }
        if spec.text_of("type") == "ClusterIP" && port.has("nodePort") {
            refuse(
                findings,
                &port.get("nodePort"),
                "may not be set for the type ClusterIP",
            );
        }
    }
}

fn check_ingress(findings: &mut Findings, spec: &Node<'_>) {
    if !spec.has("rules") && !spec.has("defaultBackend") {
        refuse(findings, spec, "needs rules or a defaultBackend");
    }
    for path in spec
        .list("rules")
        .flat_map(|rule| rule.get("http").list("paths"))
    {
        require(findings, &path, &["pathType"]);
        findings.one_of(
            Rule::PolicySchema,
            &path.get("backend"),
            &["service", "resource"],
            true,
        );
        if matches!(path.text_of("pathType"), "Exact" | "Prefix")
            && !path.text_of("path").starts_with('/')
        {
            refuse(findings, &path.get("path"), "must start with /");
        }
    }
}
