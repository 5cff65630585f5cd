//! Where ambient mode, a separate implementation, departs from the sidecar rules.

use super::{Resolved, findings::finding};
use crate::{
    crd::effective_policy::Mode::{self, Disable, Permissive, Strict},
    finding::{Finding, Rule, Severity},
    model::{core::Namespace, istio::PeerAuthentication, workload::DATAPLANE_LABEL},
};

pub fn is_ambient(namespace: &Namespace) -> bool {
    namespace
        .labels
        .get(DATAPLANE_LABEL)
        .is_some_and(|mode| mode == "ambient")
}

fn differs(namespace: &Namespace, policy: &PeerAuthentication, how: &str) -> Finding {
    let found = finding(
        Rule::AmbientDiffers,
        policy,
        &[],
        format!("in ambient mode {how}"),
    );
    if is_ambient(namespace) {
        Finding {
            severity: Severity::Warning,
            ..found
        }
    } else {
        found
    }
}

fn has_port(policy: &PeerAuthentication, mode: Mode) -> bool {
    policy.ports.values().any(|&own| own == Some(mode))
}

pub fn tie(
    namespace: &Namespace,
    winner: &PeerAuthentication,
    loser: &PeerAuthentication,
) -> Option<Finding> {
    if winner.created != loser.created || !is_ambient(namespace) {
        return None;
    }
    let how = format!(
        "either this or {} may win: they are equally old, and names break no tie",
        winner.key
    );
    Some(differs(namespace, loser, &how))
}

/// For the winner at the mesh or namespace level.
pub fn whole(namespace: &Namespace, policy: &PeerAuthentication, is_root: bool) -> Option<Finding> {
    if is_root && policy.blank_selector {
        let how = "an empty selector keeps this from reaching other namespaces; remove it";
        return Some(differs(namespace, policy, how));
    }
    disabled(namespace, policy)
}

fn disabled(namespace: &Namespace, policy: &PeerAuthentication) -> Option<Finding> {
    let disables = policy.mode == Some(Disable) || has_port(policy, Disable);
    let how = "DISABLE is unsupported and acts like PERMISSIVE";
    (disables && is_ambient(namespace)).then(|| differs(namespace, policy, how))
}

pub fn workload(
    namespace: &Namespace,
    resolved: &Resolved<'_>,
    policy: &PeerAuthentication,
) -> Option<Finding> {
    match of_ports(resolved, policy) {
        Some(how) => Some(differs(namespace, policy, how)),
        None => disabled(namespace, policy),
    }
}

/// Why a pod under this workload policy, or under none, may not be in the mode that a sidecar would.
pub fn departure(
    resolved: &Resolved<'_>,
    policy: Option<&PeerAuthentication>,
) -> Option<&'static str> {
    let source = resolved.under(policy, None).source;
    if source == resolved.mesh && source.is_some_and(|root| root.blank_selector) {
        return Some("the mesh-wide policy does not count, since it has an empty selector");
    }
    of_ports(resolved, policy?)
}

fn of_ports(resolved: &Resolved<'_>, policy: &PeerAuthentication) -> Option<&'static str> {
    let has_blank_parent = resolved.namespace.is_some_and(|own| own.blank_selector);
    let inherits_strict = resolved.under(None, None).mode == Strict;
    let strict_by_mesh = resolved.mesh_wide().mode == Strict
        && resolved
            .namespace
            .is_none_or(|policy| policy.mode.is_none());
    Some(match policy.mode {
        None if inherits_strict && has_blank_parent && has_port(policy, Permissive) => {
            "no port stays STRICT, since the namespace's policy has an empty selector"
        }
        None if inherits_strict && has_port(policy, Disable) && !has_port(policy, Permissive) => {
            "the DISABLE port stays STRICT"
        }
        Some(Permissive | Disable) if strict_by_mesh && has_port(policy, Strict) => {
            "no rule is built for the STRICT port"
        }
        None if strict_by_mesh && resolved.namespace.is_some() && has_port(policy, Permissive) => {
            "the PERMISSIVE port drops the STRICT rule for the whole workload"
        }
        _ => return None,
    })
}
