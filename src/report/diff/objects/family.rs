//! The ways in which a kind can bear on policy.

use crate::{
    crd,
    model::{istio, kyverno, vap},
    rbac,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Comparing the sections and the rights shows all that it does.
    Evaluated,
    Namespace,
    /// It refuses or changes requests to the API server.
    Admission,
    Exception,
    /// It allows or denies connections.
    Traffic,
    /// A policy of which we know no more than that it is one.
    Recognised,
    /// It has a controller apply objects that are not among the files.
    Installer,
    /// Any other. It may still run pods, or be read by a policy.
    Other,
}

/// Every kind of these groups is policy, or settles how policy is enforced.
const POLICY_GROUPS: [&str; 13] = [
    "authorization.openshift.io",
    "capsule.clastix.io",
    "config.gatekeeper.sh",
    "expansion.gatekeeper.sh",
    "externaldata.gatekeeper.sh",
    "hnc.x-k8s.io",
    "install.istio.io",
    "mutations.gatekeeper.sh",
    "policies.kubewarden.io",
    "policy.linkerd.io",
    "rbacmanager.reactiveops.io",
    "security.openshift.io",
    "templates.gatekeeper.sh",
];

/// In any group. So is each kind whose name ends in Policy.
const POLICY_KINDS: [&str; 17] = [
    "CiliumCIDRGroup",
    "ClusterGroup",
    "DestinationRule",
    "EgressFirewall",
    "EnvoyFilter",
    "FelixConfiguration",
    "GlobalContextEntry",
    "GlobalNetworkSet",
    "HostEndpoint",
    "LimitRange",
    "NetworkSet",
    "ReferenceGrant",
    "ResourceQuota",
    "ServiceEntry",
    "Sidecar",
    "Tier",
    "WasmPlugin",
];

impl Family {
    /// Those whose objects may select others, or read them.
    pub const POLICIES: [Self; 5] = [
        Self::Evaluated,
        Self::Admission,
        Self::Exception,
        Self::Traffic,
        Self::Recognised,
    ];

    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            (rbac::GROUP, _) | (istio::GROUP, "PeerAuthentication") => Self::Evaluated,
            (crd::GROUP, "Executor") => Self::Evaluated,
            ("", "Namespace") => Self::Namespace,
            (kyverno::GROUP | kyverno::CEL_GROUP, "PolicyException") => Self::Exception,
            (kyverno::GROUP, "Policy" | "ClusterPolicy")
            | (kyverno::CEL_GROUP | vap::GROUP | "constraints.gatekeeper.sh", _)
            | (crd::GROUP, "Guardrail") => Self::Admission,
            ("networking.k8s.io", "NetworkPolicy") | (istio::GROUP, "AuthorizationPolicy") => {
                Self::Traffic
            }
            ("helm.toolkit.fluxcd.io" | "kustomize.toolkit.fluxcd.io", _)
            | ("source.toolkit.fluxcd.io", "GitRepository" | "OCIRepository")
            | ("helm.cattle.io", _)
            | ("work.open-cluster-management.io", "ManifestWork")
            | ("argoproj.io", "Application" | "ApplicationSet") => Self::Installer,
            (istio::GROUP, _) | ("argoproj.io", "AppProject") => Self::Recognised,
            // One picks a tag to deploy, and the other is what the operator publishes.
            ("image.toolkit.fluxcd.io" | crd::GROUP, _) => Self::Other,
            _ if kind.ends_with("Policy")
                || POLICY_KINDS.contains(&kind)
                || POLICY_GROUPS.contains(&group) =>
            {
                Self::Recognised
            }
            _ => Self::Other,
        }
    }
}
