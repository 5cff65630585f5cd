//! PeerAuthentication precedence, as Istio resolves it for sidecars: mesh, namespace, workload,
//! port.

use std::sync::LazyLock;

use super::{
    PEER_AUTHENTICATIONS, Resolver, members,
    resolver::{self, is_discovered, root_namespace},
};
use crate::{
    base::{Labels, SelectorIndex, requirements, selects},
    crd::effective_policy::{Mode, Mtls, MtlsSummary, Port, Workload},
    model::{core::Namespace, istio::PeerAuthentication},
    snapshot::{Input, Inputs, Place, Snapshot},
};

pub fn mtls_inputs() -> Inputs {
    let policies = Inputs::from([
        Input::new(Place::Own, [PEER_AUTHENTICATIONS.kind()]),
        Input::new(Place::Root(root_namespace), [PEER_AUTHENTICATIONS.kind()]),
    ]);
    resolver::inputs().and(policies)
}

/// Where a namespace stands with the mesh.
#[derive(Debug, PartialEq)]
pub enum Membership<'a> {
    /// The cluster has no PeerAuthentication CRD.
    NoMesh,
    /// An input has a gap.
    Unknown,
    /// Outside `discoverySelectors`.
    Undiscovered,
    Member(Resolved<'a>),
}

pub fn membership<'a>(snapshot: &'a Snapshot, namespace: &'a Namespace) -> Membership<'a> {
    static INPUTS: LazyLock<Inputs> = LazyLock::new(mtls_inputs);
    if !members::is_installed(snapshot) {
        Membership::NoMesh
    } else if !INPUTS.gaps(snapshot, &namespace.name).is_empty() {
        Membership::Unknown
    } else if !is_discovered(snapshot, &namespace.name) {
        Membership::Undiscovered
    } else {
        Membership::Member(Resolver::new(snapshot, namespace).resolve())
    }
}

impl<'a> Membership<'a> {
    pub fn resolved(&self) -> Option<&Resolved<'a>> {
        match self {
            Self::Member(resolved) => Some(resolved),
            Self::NoMesh | Self::Unknown | Self::Undiscovered => None,
        }
    }

    pub fn summary(&self) -> MtlsSummary {
        match self {
            Self::Member(resolved) => MtlsSummary::Mode(resolved.under(None, None).mode),
            Self::Unknown => MtlsSummary::Unknown,
            Self::NoMesh | Self::Undiscovered => MtlsSummary::None,
        }
    }
}

/// The policies that count in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved<'a> {
    pub(super) mesh: Option<&'a PeerAuthentication>,
    pub(super) namespace: Option<&'a PeerAuthentication>,
    /// Oldest first.
    pub workloads: Vec<&'a PeerAuthentication>,
}

/// The same with an index, to look many pods up.
pub struct Winners<'a> {
    pub resolved: Resolved<'a>,
    index: SelectorIndex,
}

impl<'a> Winners<'a> {
    pub fn new(resolved: Resolved<'a>) -> Self {
        let policies = resolved.workloads.iter();
        Self {
            index: SelectorIndex::new(policies.map(|policy| requirements(&policy.selector))),
            resolved,
        }
    }

    pub fn of(&self, labels: &Labels) -> Option<&'a PeerAuthentication> {
        let candidates = self.index.candidates(labels).into_iter();
        candidates
            .map(|position| self.resolved.workloads[position])
            .find(|policy| selects(&policy.selector, labels))
    }
}

/// A mode, and the policy that it comes from: none for Istio's default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting<'a> {
    pub mode: Mode,
    pub source: Option<&'a PeerAuthentication>,
}

impl<'a> Setting<'a> {
    const DEFAULT: Self = Self {
        mode: Mode::Permissive,
        source: None,
    };

    /// The policy's mode if it sets one, and otherwise this, inherited.
    fn then(
        self,
        policy: Option<&'a PeerAuthentication>,
        mode: impl Fn(&PeerAuthentication) -> Option<Mode>,
    ) -> Self {
        match policy.and_then(mode) {
            Some(mode) => Self {
                mode,
                source: policy,
            },
            None => self,
        }
    }

    /// What becomes of a namespace's mode where this workload policy wins, or none does.
    pub fn under(self, workload: Option<&'a PeerAuthentication>, port: Option<u16>) -> Self {
        self.then(workload, |policy| policy.mode)
            .then(workload, |policy| *policy.ports.get(&port?)?)
    }

    pub fn source_name(&self) -> Option<String> {
        self.source.map(|policy| policy.key.to_string())
    }
}

impl<'a> Resolved<'a> {
    /// The mode of a workload, or of one of its ports. Allocates nothing.
    pub fn lookup(&self, labels: &Labels, port: Option<u16>) -> Setting<'a> {
        self.under(self.workload_policy(labels), port)
    }

    pub fn workload_policy(&self, labels: &Labels) -> Option<&'a PeerAuthentication> {
        self.workloads
            .iter()
            .copied()
            .find(|policy| selects(&policy.selector, labels))
    }

    pub(super) fn mesh_wide(&self) -> Setting<'a> {
        Setting::DEFAULT.then(self.mesh, |policy| policy.mode)
    }

    /// The mode where this workload policy wins, or none does.
    pub fn under(
        &self,
        workload: Option<&'a PeerAuthentication>,
        port: Option<u16>,
    ) -> Setting<'a> {
        self.mesh_wide()
            .then(self.namespace, |policy| policy.mode)
            .under(workload, port)
    }

    pub fn status(&self) -> Mtls {
        let setting = self.under(None, None);
        Mtls {
            mode: setting.mode,
            source: setting.source_name(),
            workloads: self
                .workloads
                .iter()
                .map(|policy| self.workload_status(policy))
                .collect(),
            workload_count: self.workloads.len(),
        }
    }

    fn workload_status(&self, policy: &'a PeerAuthentication) -> Workload {
        let ports = policy.ports.keys().map(|&port| {
            let setting = self.under(Some(policy), Some(port));
            Port {
                port,
                mode: setting.mode,
                source: setting.source_name(),
            }
        });
        let setting = self.under(Some(policy), None);
        Workload {
            policy: policy.key.to_string(),
            selector: policy.selector.clone(),
            mode: setting.mode,
            source: setting.source_name(),
            ports: ports.collect(),
        }
    }
}
