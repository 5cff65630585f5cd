//! A pod, or the pods of a controller, trimmed to what policy and routes turn on. Nothing of
//! its environment, images or volumes is kept, so a rollout of a new version changes nothing here.

use std::{net::IpAddr, path::Path};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::port::{Port, Protocol};
use crate::base::{Key, Labels, Name, Read, field, json::items};

pub const DATAPLANE_LABEL: &str = "istio.io/dataplane-mode";
pub const GATEWAY_LABEL: &str = "gateway.networking.k8s.io/gateway-name";

pub const INJECT: &str = "sidecar.istio.io/inject";
pub const INTERCEPTION: &str = "sidecar.istio.io/interceptionMode";
pub const REDIRECTION: &str = "ambient.istio.io/redirection";
pub const INCLUDED_IN: &str = "traffic.sidecar.istio.io/includeInboundPorts";
pub const EXCLUDED_IN: &str = "traffic.sidecar.istio.io/excludeInboundPorts";
pub const EXCLUDED_OUT: &str = "traffic.sidecar.istio.io/excludeOutboundPorts";
pub const INCLUDED_RANGES: &str = "traffic.sidecar.istio.io/includeOutboundIPRanges";
pub const EXCLUDED_RANGES: &str = "traffic.sidecar.istio.io/excludeOutboundIPRanges";

/// The pods' volumes, the kubelet's credentials, and the sockets of container runtimes.
const KEYS_TO_A_NODE: [&str; 8] = [
    "/var/lib/kubelet/pods",
    "/etc/kubernetes/kubelet.conf",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/docker.sock",
    "/var/run/containerd/containerd.sock",
    "/var/run/crio/crio.sock",
    "/var/run/docker.sock",
];

const MESH_ANNOTATIONS: [&str; 8] = [
    INJECT,
    INTERCEPTION,
    REDIRECTION,
    INCLUDED_IN,
    EXCLUDED_IN,
    EXCLUDED_OUT,
    INCLUDED_RANGES,
    EXCLUDED_RANGES,
];

#[derive(Debug, Default, PartialEq)]
pub struct Workload {
    pub labels: Packed,
    /// Only those that set up the mesh.
    pub annotations: Packed,
    pub account: Name,
    pub ports: Box<[ContainerPort]>,
    pub host_network: bool,
    /// Whoever runs code in it has the credentials of its node's pods.
    pub holds_node: bool,
    /// The one that is written into it already.
    pub proxy: Option<Proxy>,
    /// A pod that exists, and so is past injection.
    pub is_admitted: bool,
    pub address: Option<IpAddr>,
    /// Those of a StatefulSet, whose pods have labels of their own.
    pub ordinals: std::ops::Range<u32>,
}

/// Labels as JSON. A map would cost more than all the rest of a workload.
#[derive(Debug, Default, PartialEq)]
pub struct Packed(Box<str>);

impl Packed {
    fn new(labels: &Labels) -> Result<Self> {
        Ok(Self(serde_json::to_string(labels)?.into()))
    }

    pub fn unpack(&self) -> Labels {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPort {
    pub name: Name,
    pub port: Port,
}

#[derive(Debug, PartialEq)]
pub enum Proxy {
    /// With its revision, if that is stated.
    Sidecar(Option<Name>),
    /// An ingress or egress gateway, or a waypoint.
    Gateway,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: Labels,
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account_name: Name,
    service_account: Name,
    host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Name,
    args: Value,
    ports: Vec<WrittenPort>,
    restart_policy: Name,
    security_context: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenPort {
    #[serde(default)]
    name: Name,
    container_port: u16,
    #[serde(default)]
    protocol: Protocol,
}

impl Read for Workload {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let prefix = template_prefix(object);
        let metadata: Metadata = field(object, &format!("{prefix}metadata"))?;
        let spec: Spec = field(object, &format!("{prefix}spec"))?;
        let mut annotations = metadata.annotations;
        let proxy = proxy(&metadata.labels, &annotations, &spec);
        annotations.retain(|key, value| {
            MESH_ANNOTATIONS.contains(&key.as_str()) && !is_default(key, value)
        });
        let accounts = [&spec.service_account_name, &spec.service_account];
        let account = accounts.into_iter().find(|name| !name.is_empty());
        let address = object["status"]["podIP"].as_str();
        let address = address.and_then(|text| text.parse().ok());
        let is_stored = object["metadata"]["uid"].is_string() || address.is_some();
        Ok(Self {
            labels: Packed::new(&metadata.labels)?,
            annotations: Packed::new(&annotations)?,
            account: account.cloned().unwrap_or_else(|| "default".into()),
            ports: ports(&spec),
            host_network: spec.host_network,
            holds_node: holds_node(&spec),
            proxy,
            is_admitted: prefix.is_empty() && is_stored,
            address,
            ordinals: ordinals(object)?,
        })
    }
}

/// Injection writes these out on a pod, and they would set it apart from its template.
fn is_default(annotation: &str, value: &str) -> bool {
    match annotation {
        INCLUDED_IN | INCLUDED_RANGES => value == "*",
        EXCLUDED_IN => value.is_empty() || value == "15020",
        INTERCEPTION => value != "NONE",
        REDIRECTION => value != "disabled",
        _ => value.is_empty(),
    }
}

/// An item of a list does not state its kind, so this goes by the fields.
fn template_prefix(object: &Value) -> &'static str {
    if object["spec"].get("jobTemplate").is_some() {
        "spec.jobTemplate.spec.template."
    } else if object["spec"].get("template").is_some() {
        "spec.template."
    } else {
        ""
    }
}

/// Whether an object of any kind is a pod, or has a pod template.
pub fn has_containers(object: &Value) -> bool {
    let path = format!("{}spec.containers", template_prefix(object));
    field::<Value>(object, &path).is_ok_and(|containers| containers.is_array())
}

fn holds_node(spec: &Spec) -> bool {
    let mut contexts =
        (spec.containers.iter().chain(&spec.init_containers)).map(|own| &own.security_context);
    let is_privileged = |context: &Value| {
        let mut added = items(&context["capabilities"]["add"]).iter();
        context["privileged"] == true || added.any(|own| own == "SYS_ADMIN" || own == "ALL")
    };
    let mut mounted = items(&spec.volumes)
        .iter()
        .filter_map(|own| own["hostPath"]["path"].as_str());
    contexts.any(is_privileged)
        || mounted.any(|path| {
            KEYS_TO_A_NODE
                .iter()
                .any(|own| Path::new(own).starts_with(path))
        })
}

/// An init container that restarts runs beside the others.
fn ports(spec: &Spec) -> Box<[ContainerPort]> {
    let beside = spec.init_containers.iter();
    let beside = beside.filter(|container| container.restart_policy == "Always");
    let containers = spec.containers.iter().chain(beside);
    let ports = containers.flat_map(|container| &container.ports);
    ports
        .map(|written| ContainerPort {
            name: written.name.clone(),
            port: Port::new(written.container_port, written.protocol),
        })
        .collect()
}

fn proxy(labels: &Labels, annotations: &Labels, spec: &Spec) -> Option<Proxy> {
    let is_gateway = |container: &Container| {
        let mut args = items(&container.args).iter();
        container.name == "istio-proxy" && args.any(|arg| arg == "router" || arg == "waypoint")
    };
    let templates = annotations.get("inject.istio.io/templates");
    // Istio keeps the pods that it makes for a Gateway out of ambient mode.
    let is_made = labels.contains_key(GATEWAY_LABEL)
        && labels.get(DATAPLANE_LABEL).is_some_and(|own| own == "none");
    if is_made
        || templates.is_some_and(|names| names.split(',').any(|name| name.trim() == "gateway"))
        || spec.containers.iter().any(is_gateway)
    {
        return Some(Proxy::Gateway);
    }
    let status = annotations.get("sidecar.istio.io/status")?;
    let status: Value = serde_json::from_str(status).unwrap_or_default();
    let revision = status["revision"].as_str().filter(|name| !name.is_empty());
    Some(Proxy::Sidecar(revision.map(Name::new)))
}

fn ordinals(object: &Value) -> Result<std::ops::Range<u32>> {
    let spec = &object["spec"];
    let has_own_field = ["serviceName", "podManagementPolicy"]
        .iter()
        .any(|name| spec.get(name).is_some());
    if object["kind"] != "StatefulSet" && !has_own_field {
        return Ok(0..0);
    }
    let start: u32 = field(object, "spec.ordinals.start")?;
    let replicas: Option<u32> = field(object, "spec.replicas")?;
    Ok(start..start.saturating_add(replicas.unwrap_or(1).max(1)))
}

/// The kind and name of the controller that owns an object, if it is one of Kubernetes' own.
pub fn controller(object: &Value) -> Option<(&str, &str)> {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    let owner = owners.find(|owner| owner["controller"] == true)?;
    let kind = owner["kind"].as_str()?;
    let is_built_in = matches!(owner["apiVersion"].as_str()?, "apps/v1" | "batch/v1")
        || kind == "ReplicationController";
    is_built_in.then_some((kind, owner["name"].as_str()?))
}

/// Whether it runs, or will, and no controller that we read stands for it.
pub fn stands_alone(object: &Value) -> bool {
    // What another project's controller keeps of its earlier versions.
    let is_retired =
        object["spec"]["replicas"] == 0 && object["metadata"]["ownerReferences"].is_array();
    controller(object).is_none() && !is_retired && !has_ended(object)
}

/// A Rollout may instead refer to a Deployment, which then stands for it.
pub fn has_template(object: &Value) -> bool {
    !template_prefix(object).is_empty()
}

pub fn has_ended(object: &Value) -> bool {
    let status = &object["status"];
    let is_final = |condition: &Value| {
        matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
            && condition["status"] == "True"
    };
    matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
        || items(&status["conditions"]).iter().any(is_final)
}
