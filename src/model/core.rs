//! Built-in kinds other than RBAC and admission.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::{Value, json};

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

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServicePort {
    pub port: i32,
    pub target_port: Option<IntOrString>,
}

impl Read for Service {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        field(object, "spec")
    }
}
