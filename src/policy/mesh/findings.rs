//! PeerAuthentications that lose, are ignored, or do something other than their author meant.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Membership, Policy, Resolved, Resolver, ambient, precedence, selects};
use crate::{
    base::{Labels, show_labels},
    finding::{Finding, Path, Rule},
    model::{
        core::{Namespace, Service},
        istio::Mode,
    },
    snapshot::{Kind, Snapshot},
};

/// Partial overlaps are sought among this many of the oldest policies, which keeps the search linear.
const OVERLAP_CANDIDATES: usize = 200;

pub(super) fn finding(rule: Rule, policy: &Policy, path: &[&str], message: String) -> Finding {
    Finding::new(rule, Kind::PeerAuthentication.object(&policy.key), message).at(Path::of(path))
}

/// Each finding is about a policy of this namespace, so one about a mesh-wide policy appears once.
pub fn findings(snapshot: &Snapshot, namespace: &Namespace) -> Vec<Finding> {
    let resolver = Resolver::new(snapshot);
    let policies = resolver.policies(&namespace.name);
    let resolved = match snapshot.mesh(&namespace.name).map(AsRef::as_ref) {
        Some(Membership::Member(resolved)) => resolved,
        Some(Membership::Undiscovered) => {
            let message = || format!("ignored: {} is outside the mesh's discoverySelectors", namespace.name);
            return policies.iter().map(|policy| finding(Rule::Undiscovered, policy, &[], message())).collect();
        }
        _ => return Vec::new(),
    };
    let is_root = namespace.name == resolver.root;
    let winner = if is_root { &resolved.mesh } else { &resolved.namespace };
    let mut found = Vec::new();
    for policy in &policies {
        if let Some(other) = policy.revision.as_ref().filter(|it| !resolver.serves(namespace, Some(it))) {
            let message = format!("ignored here: it is for revision {other}, not {}", resolver.revision(namespace));
            found.push(finding(Rule::OtherRevision, policy, &["metadata", "labels"], message));
        } else if is_root && !policy.selector.is_empty() {
            let message = "ignored: in the root namespace a policy with a selector does nothing".into();
            found.push(finding(Rule::RootSelector, policy, &["spec", "selector"], message));
        } else if let Some(winner) = winner.as_ref().filter(|it| policy.selector.is_empty() && it.key != policy.key) {
            found.push(finding(Rule::Shadowed, policy, &[], format!("has no effect: {}", precedence(winner, policy))));
            found.extend(ambient::tie(namespace, winner, policy));
        } else if policy.selector.is_empty() {
            found.extend(ambient::whole(namespace, policy, is_root));
        }
    }
    found.extend(workload_findings(snapshot, namespace, resolved));
    found
}

fn workload_findings(snapshot: &Snapshot, namespace: &Namespace, resolved: &Resolved) -> Vec<Finding> {
    let mut found = Vec::new();
    for (index, (policy, shadow)) in resolved.workloads.iter().zip(shadows(&resolved.workloads)).enumerate() {
        if let Some(winner) = shadow {
            let message =
                format!("has no effect: {}, and selects every pod that this does", precedence(winner, policy));
            found.push(finding(Rule::Shadowed, policy, &[], message));
            found.extend(ambient::tie(namespace, winner, policy));
            continue;
        }
        let differs = |older: &&Policy| (older.mode, &older.ports) != (policy.mode, &policy.ports);
        let mut older = resolved.workloads[..index.min(OVERLAP_CANDIDATES)].iter().filter(differs);
        if let Some(winner) = older.find(|older| can_overlap(&older.selector, &policy.selector)) {
            let message = format!(
                "loses on pods that also have {}: {}",
                show_labels(&winner.selector),
                precedence(winner, policy)
            );
            found.push(finding(Rule::PartlyShadowed, policy, &["spec", "selector"], message));
        }
        found.extend(rejects_clients(resolved, policy));
        found.extend(service_ports(snapshot, policy));
        found.extend(ambient::workload(namespace, resolved, policy));
    }
    found
}

/// For each policy, the oldest one that selects all of its pods. Each is filed under its rarest label.
fn shadows(policies: &[Policy]) -> impl Iterator<Item = Option<&Policy>> {
    let mut uses: HashMap<(&String, &String), usize> = HashMap::new();
    policies.iter().flat_map(|policy| &policy.selector).for_each(|label| *uses.entry(label).or_default() += 1);
    let mut filed: HashMap<(&String, &String), Vec<usize>> = HashMap::new();
    policies.iter().enumerate().map(move |(index, policy)| {
        let candidates = policy.selector.iter().filter_map(|label| filed.get(&label)).flatten().copied();
        let winner = candidates.filter(|&older| selects(&policies[older].selector, &policy.selector)).min();
        if let (None, Some(rarest)) = (winner, policy.selector.iter().min_by_key(|label| uses[label])) {
            filed.entry(rarest).or_default().push(index);
        }
        winner.map(|older| &policies[older])
    })
}

fn can_overlap(one: &Labels, other: &Labels) -> bool {
    one.iter().all(|(key, value)| other.get(key).is_none_or(|theirs| theirs == value))
}

/// Clients consult only the namespace's mode, and send plaintext if it is DISABLE.
fn rejects_clients(resolved: &Resolved, policy: &Policy) -> Option<Finding> {
    let disabled_by = Some(resolved.under(None, None)).filter(|it| it.mode == Mode::Disable)?.source?;
    let strict_port = policy.ports.iter().find(|(_, mode)| **mode == Some(Mode::Strict));
    let path = match (policy.mode, strict_port) {
        (Some(Mode::Strict), _) => ["spec", "mtls", "mode"].map(String::from),
        (_, Some((port, _))) => ["spec".into(), "portLevelMtls".into(), port.to_string()],
        _ => return None,
    };
    let message = format!(
        "STRICT will reject its clients: {} sets DISABLE for the namespace, so they send plaintext",
        disabled_by.key
    );
    Some(finding(Rule::StrictUnderDisable, policy, &path.each_ref().map(String::as_str), message))
}

fn service_ports(snapshot: &Snapshot, policy: &Policy) -> impl Iterator<Item = Finding> {
    policy.ports.keys().filter_map(|&port| {
        let number = IntOrString::Int(port.into());
        let related = |it: &Labels| !it.is_empty() && (selects(it, &policy.selector) || selects(&policy.selector, it));
        let services =
            snapshot.within::<Service>(Kind::Service, &policy.key.namespace).filter(|(_, it)| related(&it.selector));
        let entries = services.flat_map(|(key, service)| service.ports.iter().map(move |entry| (key, entry)));
        let routes: Vec<_> = entries
            .map(|(key, it)| (key, it.port, it.target_port.clone().unwrap_or(IntOrString::Int(it.port))))
            .collect();
        if routes.iter().any(|(_, _, target)| *target == number) {
            return None;
        }
        // A named target port may well be this number.
        let (service, target) = routes.iter().find_map(|(service, exposed, target)| match target {
            IntOrString::Int(target) if *exposed == i32::from(port) => Some((service, target)),
            _ => None,
        })?;
        let message =
            format!("{port} is the port of Service {service}, but the workload listens on its targetPort, {target}");
        Some(finding(Rule::ServicePort, policy, &["spec", "portLevelMtls", &port.to_string()], message))
    })
}
