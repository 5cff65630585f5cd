//! How many of a namespace's workloads its mTLS mode really covers.

use super::{AUTHORIZATION_POLICIES, Member, PEER_AUTHENTICATIONS, Roll, members, mtls_inputs};
use crate::{
    base::{Gap, Gaps},
    crd::effective_policy::{DataPlane, Mesh, MeshWorkload, Mode, MtlsSummary},
    model::core::Namespace,
    policy::workloads::{self, ORDINAL_LABELS},
    snapshot::{Inputs, Place, Snapshot},
};

pub fn inputs() -> Inputs {
    let is_installed = |snapshot: &Snapshot, _: &str| members::is_installed(snapshot);
    mtls_inputs().and([workloads::input(Place::Own).when(is_installed)])
}

/// Each workload of the namespace. A StatefulSet comes pod by pod if a PeerAuthentication tells its
/// pods apart.
pub fn members<'a>(snapshot: &'a Snapshot, namespace: &'a Namespace) -> Vec<Member<'a>> {
    let mut policies = snapshot.within(&PEER_AUTHENTICATIONS, &namespace.name);
    let is_by_pod = policies.any(|(_, own)| {
        ORDINAL_LABELS
            .iter()
            .any(|key| own.selector.contains_key(*key))
    });
    let roll = Roll::new(snapshot, namespace);
    let pods = workloads::pods(snapshot, namespace).flat_map(|pod| pod.split_if(is_by_pod));
    pods.map(|pod| roll.member(pod)).collect()
}

/// `mode` is the namespace's. No PeerAuthentication holds for a gateway, so those are left out.
pub fn coverage(members: &[Member<'_>], mode: Mode) -> Mesh {
    let members = members.iter().filter(|own| own.plane != DataPlane::Gateway);
    let mut workloads: Vec<_> = members.map(|member| entry(member, mode)).collect();
    workloads.sort_by_key(|workload| workload.mtls);
    Mesh {
        workload_count: workloads.len(),
        covered_count: workloads.iter().filter(|own| own.covered).count(),
        workloads,
    }
}

/// Why it cannot be told of some workloads whether they are covered.
pub fn doubts(members: &[Member<'_>]) -> Gaps {
    let unknown = members.iter().filter_map(why_unknown);
    unknown.map(Gap::new).collect()
}

fn why_unknown(member: &Member<'_>) -> Option<String> {
    match member.ambient_differs {
        _ if member.is_in_doubt => Some(format!("the {}", members::IN_DOUBT)),
        Some(how) if member.plane == DataPlane::Ambient => Some(format!("in ambient mode {how}")),
        _ => None,
    }
}

pub fn entry(member: &Member<'_>, of_namespace: Mode) -> MeshWorkload {
    let is_inside = member.plane != DataPlane::None;
    let (mode, port) = member.weakest();
    let (mtls, reason) = match why_unknown(member) {
        Some(why) => (MtlsSummary::Unknown, Some(why)),
        None if !is_inside => (MtlsSummary::None, Some(member.why_outside.into())),
        None => (
            MtlsSummary::Mode(mode),
            (mode < of_namespace).then(|| why_weaker(member, port)),
        ),
    };
    let has_sidecar = member.plane == DataPlane::Sidecar;
    MeshWorkload {
        name: member.pod.short_name(),
        data_plane: member.plane,
        revision: has_sidecar.then(|| member.revision.name.clone()),
        tag: member.revision.tag.clone().filter(|_| has_sidecar),
        mtls,
        covered: reason.is_none(),
        reason,
    }
}

fn why_weaker(member: &Member<'_>, port: Option<u16>) -> String {
    let setting = member.mode(port);
    let source = setting.source_name();
    let source = source.as_deref().unwrap_or("Istio's default");
    match (member.skips_sidecar(port), port) {
        (true, Some(port)) => format!("port {port} skips the sidecar"),
        (true, None) => "its annotations let ports skip the sidecar".into(),
        (false, Some(port)) => format!("{source} sets {} for port {port}", setting.mode),
        (false, None) => format!("{source} sets {}", setting.mode),
    }
}

/// Whether anything shows that Istio is in use. Files, unlike a cluster, do not say what is
/// installed.
pub fn is_in_evidence(snapshot: &Snapshot) -> bool {
    let kinds = [
        super::MESH_CONFIG.kind(),
        super::INJECTORS.kind(),
        super::REQUEST_AUTHENTICATIONS.kind(),
        PEER_AUTHENTICATIONS.kind(),
        AUTHORIZATION_POLICIES.kind(),
    ];
    let has_member = |namespace: &Namespace| {
        let is_inside = |member: &Member<'_>| member.plane != DataPlane::None;
        members::is_enrolled(namespace) || members(snapshot, namespace).iter().any(is_inside)
    };

    kinds.into_iter().any(|kind| snapshot.count(kind) > 0) || snapshot.namespaces().any(has_member)
}
