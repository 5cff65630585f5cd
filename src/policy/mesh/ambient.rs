//! Where ambient mode, a separate implementation, departs from the sidecar rules.

use super::{Policy, Resolved, findings::finding};
use crate::{
    finding::{Finding, Rule, Severity},
    model::{
        core::Namespace,
        istio::Mode::{self, Disable, Permissive, Strict},
    },
};

fn is_ambient(namespace: &Namespace) -> bool {
    namespace.labels.get("istio.io/dataplane-mode").is_some_and(|mode| mode == "ambient")
}

fn differs(namespace: &Namespace, policy: &Policy, how: &str) -> Option<Finding> {
    let found = finding(Rule::AmbientDiffers, policy, &[], format!("in ambient mode {how}"));
    Some(if is_ambient(namespace) { Finding { severity: Severity::Warning, ..found } } else { found })
}

pub fn tie(namespace: &Namespace, winner: &Policy, loser: &Policy) -> Option<Finding> {
    let how = format!("either this or {} may win: they are equally old, and names break no tie", winner.key);
    differs(namespace, loser, &how).filter(|_| winner.created == loser.created && is_ambient(namespace))
}

/// For the winner at the mesh or namespace level.
pub fn whole(namespace: &Namespace, policy: &Policy, is_root: bool) -> Option<Finding> {
    if is_root && policy.blank_selector {
        return differs(namespace, policy, "an empty selector keeps this from reaching other namespaces; remove it");
    }
    disabled(namespace, policy)
}

fn disabled(namespace: &Namespace, policy: &Policy) -> Option<Finding> {
    let disables = policy.ports.values().chain([&policy.mode]).any(|mode| *mode == Some(Disable));
    differs(namespace, policy, "DISABLE is unsupported and acts like PERMISSIVE")
        .filter(|_| disables && is_ambient(namespace))
}

pub fn workload(namespace: &Namespace, resolved: &Resolved, policy: &Policy) -> Option<Finding> {
    let mode = |level: &Option<Policy>| level.as_ref().and_then(|policy| policy.mode);
    let has_port = |wanted: Mode| policy.ports.values().any(|mode| *mode == Some(wanted));
    let strict_by_mesh = mode(&resolved.mesh) == Some(Strict) && mode(&resolved.namespace).is_none();
    let how = match policy.mode {
        None if resolved.under(None, None).mode == Strict && has_port(Disable) && !has_port(Permissive) => {
            "the DISABLE port stays STRICT"
        }
        Some(Permissive | Disable) if strict_by_mesh && has_port(Strict) => "no rule is built for the STRICT port",
        None if strict_by_mesh && resolved.namespace.is_some() && has_port(Permissive) => {
            "the PERMISSIVE port drops the STRICT rule for the whole workload"
        }
        _ => return disabled(namespace, policy),
    };
    differs(namespace, policy, how)
}
