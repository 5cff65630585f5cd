//! Built-in kinds other than RBAC and admission.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::{
    apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString},
    jiff::Timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    istio::{WAYPOINT_LABEL, WAYPOINT_NAMESPACE_LABEL},
    port::{Port, Protocol},
    workload::ContainerPort,
};
use crate::{
    base::{Key, Labels, Name, Read, field},
    manifest::LAST_APPLIED,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: Name,
    pub labels: Labels,
    pub annotations: Labels,
    pub terminating: bool,
    /// Known only from the objects that live in it, so its labels are a guess.
    pub implied: bool,
}

/// Every namespace has it.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

impl Namespace {
    pub fn implied(name: &str) -> Self {
        let labels = Labels::from([(NAME_LABEL.into(), name.into())]);
        Self {
            name: name.into(),
            labels,
            annotations: Labels::new(),
            terminating: false,
            implied: true,
        }
    }

    /// The `namespaceObject` of CEL expressions.
    pub fn to_json(&self) -> Value {
        let phase = if self.terminating {
            "Terminating"
        } else {
            "Active"
        };
        let mut metadata = json!({"name": self.name, "labels": self.labels});
        if !self.annotations.is_empty() {
            metadata["annotations"] = json!(self.annotations);
        }
        json!({"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": phase}})
    }
}

impl Read for Namespace {
    fn read(key: &Key, object: &Value) -> Result<Self> {
        let mut labels: Labels = field(object, "metadata.labels")?;
        labels.insert(NAME_LABEL.into(), key.name.to_string());
        let mut annotations: Labels = field(object, "metadata.annotations")?;
        annotations.remove(LAST_APPLIED);
        let terminating = !object["metadata"]["deletionTimestamp"].is_null()
            || object["status"]["phase"] == "Terminating";
        Ok(Self {
            name: key.name.clone(),
            labels,
            annotations,
            terminating,
            implied: false,
        })
    }
}

/// An object of which only the name matters.
#[derive(Debug, PartialEq)]
pub struct Exists;

impl Read for Exists {
    fn read(_: &Key, _: &Value) -> Result<Self> {
        Ok(Self)
    }
}

/// In whole seconds. A manifest that was never applied is newer than anything that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Created(i64);

impl Created {
    pub fn of(object: &Value) -> Result<Self> {
        let created: Option<Time> = field(object, "metadata.creationTimestamp")?;
        Ok(Self(
            created.map_or(Timestamp::MAX, |time| time.0).as_second(),
        ))
    }

    /// The server keeps or sets the creation time, whatever the manifest says.
    pub fn on_write(stored: Option<Self>) -> Self {
        stored.unwrap_or(Self(Timestamp::MAX.as_second()))
    }
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub created: Created,
    /// Empty if it selects no pods.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    /// The value of `istio.io/use-waypoint`.
    pub waypoint: Option<Name>,
    pub has_waypoint_elsewhere: bool,
    pub address: Option<IpAddr>,
    /// Its name resolves to the pods' own addresses.
    pub is_headless: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(default)]
    pub name: Name,
    pub port: u16,
    #[serde(default)]
    pub protocol: Protocol,
    pub app_protocol: Option<Name>,
    pub target_port: Option<IntOrString>,
}

impl ServicePort {
    pub fn dialled(&self) -> Port {
        Port::new(self.port, self.protocol)
    }

    /// The port that a pod with these ports is reached on. `None` if it lacks the one that is named.
    pub fn target(&self, declared: &[ContainerPort]) -> Option<Port> {
        match &self.target_port {
            Some(IntOrString::String(name)) if !name.is_empty() => {
                let mut named = declared.iter().filter(|own| own.name == name);
                Some(named.find(|own| own.port.protocol == self.protocol)?.port)
            }
            Some(IntOrString::Int(number @ 1..)) => {
                Some(Port::new((*number).try_into().ok()?, self.protocol))
            }
            _ => Some(self.dialled()),
        }
    }
}

impl Read for Service {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let is_alias = object["spec"]["type"] == "ExternalName";
        let labels = &object["metadata"]["labels"];
        let address = object["spec"]["clusterIP"].as_str().unwrap_or_default();
        Ok(Self {
            created: Created::of(object)?,
            selector: if is_alias {
                Labels::new()
            } else {
                field(object, "spec.selector")?
            },
            ports: field(object, "spec.ports")?,
            waypoint: labels[WAYPOINT_LABEL].as_str().map(Name::new),
            has_waypoint_elsewhere: labels.get(WAYPOINT_NAMESPACE_LABEL).is_some(),
            address: address.parse().ok(),
            is_headless: address == "None",
        })
    }

    fn write_over(&mut self, stored: Option<&Self>) {
        self.created = Created::on_write(stored.map(|stored| stored.created));
    }
}
