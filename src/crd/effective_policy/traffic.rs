//! The sections that say what can connect to a namespace's workloads.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MtlsSummary, UNKNOWN};
use crate::base::Name;

/// What NetworkPolicies do in one direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// DeniedByDefault if a policy selects every pod, and none opens a new pod to all on every port. Open if there is no policy, or one allows everything for every pod. Unknown if another engine has a say. Otherwise PartlyIsolated.
    pub isolation: Isolation,
    /// Why it is Unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The NetworkPolicies of this direction.
    pub policies: Vec<NetworkEntry>,
    /// How many there are.
    pub policy_count: usize,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Isolation {
    Unknown,
    Open,
    PartlyIsolated,
    DeniedByDefault,
}

impl Isolation {
    pub fn words(self) -> &'static str {
        match self {
            Self::Unknown => UNKNOWN,
            Self::Open => "open",
            Self::PartlyIsolated => "partly isolated",
            Self::DeniedByDefault => "denied by default",
        }
    }
}

/// A NetworkPolicy. The pods that it selects get only what it, or another that selects them, allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NetworkEntry {
    /// Its name.
    pub name: Name,
    /// The pods that it selects. Empty for every pod.
    pub selector: String,
    /// Each of its rules, in words.
    pub allows: Vec<String>,
}

/// What the enforced AuthorizationPolicies come to. They bind only the workloads in the mesh.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// AllowsAll, DeniesAll, or Rules when it depends on the workload or the request.
    pub effect: Effect,
    /// Whether a new workload refuses the requests that no rule allows.
    pub denies_by_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    AllowsAll,
    Rules,
    DeniesAll,
}

impl Effect {
    pub fn words(self) -> &'static str {
        match self {
            Self::AllowsAll => "allows all",
            Self::Rules => "has rules",
            Self::DeniesAll => "denies all",
        }
    }
}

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
