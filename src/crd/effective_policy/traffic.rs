//! The sections that say what can connect to a namespace's workloads.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MtlsSummary;
use crate::base::Name;

/// How many of the namespace's workloads its mTLS mode really covers. Gateways are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mesh {
    /// Each controller of pods and each pod that has none, the least protected first.
    pub workloads: Vec<MeshWorkload>,
    /// How many workloads there are.
    pub workload_count: usize,
    /// How many are in the mesh, with no port in a weaker mode than the namespace.
    pub covered_count: usize,
}

/// Where one workload stands with the mesh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MeshWorkload {
    /// The workload, as kind/name.
    pub name: Name,
    /// Sidecar, Ambient, or None outside the mesh.
    pub data_plane: DataPlane,
    /// The Istio revision of its sidecar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Name>,
    /// The tag by which it asks for that revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Name>,
    /// The weakest mode of any of its ports, None outside the mesh, or Unknown.
    #[schemars(with = "Name")]
    pub mtls: MtlsSummary,
    /// Whether that is at least the namespace's mode.
    pub covered: bool,
    /// Why it is not covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum DataPlane {
    None,
    Sidecar,
    Ambient,
    Gateway,
}

impl fmt::Display for DataPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
