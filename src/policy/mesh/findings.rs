//! PeerAuthentications that lose, are ignored, or do something other than their author meant.

use std::collections::{BTreeSet, HashMap};

use super::{
    Member, Membership, PEER_AUTHENTICATIONS, Resolved, Resolver, ambient, coverage, membership,
    mtls_inputs,
    resolver::{Ignored, precedence},
    service_ports,
};
use crate::{
    base::{Labels, Name, selects, show_labels},
    crd::effective_policy::Mode,
    finding::{Finding, Path, Rule},
    model::{core::Namespace, istio::PeerAuthentication},
    policy::{
        Context, Finder, LooksAt,
        workloads::{self, SERVICES},
    },
    snapshot::{Input, Inputs, Place, Snapshot},
};

/// Partial overlaps are sought among this many of the oldest policies, which keeps the search
/// linear.
const OVERLAP_CANDIDATES: usize = 200;

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Relations(&[PEER_AUTHENTICATIONS.kind()]),
    inputs: |_| mtls_inputs().and(neighbours()),
    find,
};

fn neighbours() -> Inputs {
    let has_policies = |snapshot: &Snapshot, namespace: &str| {
        let mut policies = snapshot.keys_within(PEER_AUTHENTICATIONS.kind(), namespace);
        policies.next().is_some()
    };
    let services = Input::new(Place::Own, [SERVICES.kind()]);
    Inputs::from([services, workloads::input(Place::Own).unless_forbidden()]).when(has_policies)
}

pub(super) fn finding(
    rule: Rule,
    policy: &PeerAuthentication,
    path: &[&str],
    message: String,
) -> Finding {
    Finding::new(
        rule,
        PEER_AUTHENTICATIONS.kind().object(&policy.key),
        message,
    )
    .at(Path::of(path))
}

/// Each finding is about a policy of this namespace, so one about a mesh-wide policy appears once.
fn find(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let Some(namespace) = snapshot.namespace(namespace) else {
        return Vec::new();
    };
    let membership = membership(snapshot, namespace);
    if matches!(membership, Membership::NoMesh | Membership::Unknown) {
        return Vec::new();
    }
    let resolver = Resolver::new(snapshot, namespace);
    let policies = resolver.policies(&namespace.name);
    if policies.is_empty() {
        return Vec::new();
    }
    let members = coverage::members(snapshot, namespace);
    let in_use: BTreeSet<&Name> = members.iter().map(|own| &own.revision.name).collect();
    let mut found = Vec::new();
    for policy in policies {
        if let Some(why) = resolver.ignored(policy) {
            if !matches!(why, Ignored::OtherRevision(other) if in_use.contains(other)) {
                found.push(ignored(&resolver, policy, why));
            }
        } else if let Some(resolved) = membership.resolved()
            && policy.selector.is_empty()
        {
            found.extend(without_selector(&resolver, resolved, policy));
        }
    }
    if let Some(resolved) = membership.resolved() {
        found.extend(with_selectors(snapshot, namespace, resolved, &members));
    }
    found
}

fn ignored(resolver: &Resolver<'_>, policy: &PeerAuthentication, why: Ignored<'_>) -> Finding {
    match why {
        Ignored::Undiscovered => {
            let message = format!(
                "ignored: {} is outside the mesh's discoverySelectors",
                policy.key.namespace
            );
            finding(Rule::Undiscovered, policy, &[], message)
        }
        Ignored::OtherRevision(other) => {
            let message = format!(
                "ignored here: it is for revision {other}, not {}",
                resolver.revision
            );
            finding(
                Rule::OtherRevision,
                policy,
                &["metadata", "labels"],
                message,
            )
        }
        Ignored::RootSelector => {
            let message =
                "ignored: in the root namespace a policy with a selector does nothing".into();
            finding(Rule::RootSelector, policy, &["spec", "selector"], message)
        }
    }
}

fn without_selector(
    resolver: &Resolver<'_>,
    resolved: &Resolved<'_>,
    policy: &PeerAuthentication,
) -> Vec<Finding> {
    let winner = if resolver.is_root() {
        resolved.mesh
    } else {
        resolved.namespace
    };
    match winner.filter(|winner| winner.key != policy.key) {
        Some(winner) => shadowed(resolver.namespace, winner, policy, "").collect(),
        None => Vec::from_iter(ambient::whole(
            resolver.namespace,
            policy,
            resolver.is_root(),
        )),
    }
}

fn shadowed(
    namespace: &Namespace,
    winner: &PeerAuthentication,
    loser: &PeerAuthentication,
    also: &str,
) -> impl Iterator<Item = Finding> {
    let message = format!("has no effect: {}{also}", precedence(winner, loser));
    [finding(Rule::Shadowed, loser, &[], message)]
        .into_iter()
        .chain(ambient::tie(namespace, winner, loser))
}

fn with_selectors(
    snapshot: &Snapshot,
    namespace: &Namespace,
    resolved: &Resolved<'_>,
    members: &[Member<'_>],
) -> Vec<Finding> {
    let policies = &resolved.workloads;
    let mut with_ports = Vec::new();
    let mut found = Vec::new();
    for (index, (policy, shadow)) in policies.iter().zip(shadows(policies)).enumerate() {
        if let Some(winner) = shadow {
            found.extend(shadowed(
                namespace,
                winner,
                policy,
                ", and selects every pod that this does",
            ));
            continue;
        }
        found.extend(partly_shadowed(
            &policies[..index.min(OVERLAP_CANDIDATES)],
            policy,
        ));
        found.extend(rejects_clients(resolved, policy));
        found.extend(ambient::workload(namespace, resolved, policy));
        with_ports.extend((!policy.ports.is_empty()).then_some(*policy));
    }
    found.extend(service_ports::find(
        snapshot,
        &namespace.name,
        &with_ports,
        members,
    ));
    found
}

/// For each policy, the oldest one that selects all of its pods. Each is indexed under its rarest
/// label.
fn shadows<'a>(policies: &[&'a PeerAuthentication]) -> Vec<Option<&'a PeerAuthentication>> {
    let mut uses: HashMap<(&String, &String), usize> = HashMap::new();
    for label in policies.iter().flat_map(|policy| &policy.selector) {
        *uses.entry(label).or_default() += 1;
    }
    let mut by_label: HashMap<(&String, &String), Vec<usize>> = HashMap::new();
    let mut shadows = Vec::new();
    for (index, policy) in policies.iter().enumerate() {
        let candidates = policy
            .selector
            .iter()
            .filter_map(|label| by_label.get(&label))
            .flatten()
            .copied();
        let winner = candidates
            .filter(|&older| selects(&policies[older].selector, &policy.selector))
            .min();
        if winner.is_none()
            && let Some(rarest) = policy.selector.iter().min_by_key(|label| uses[label])
        {
            by_label.entry(rarest).or_default().push(index);
        }
        shadows.push(winner.map(|older| policies[older]));
    }
    shadows
}

fn partly_shadowed(older: &[&PeerAuthentication], policy: &PeerAuthentication) -> Option<Finding> {
    let mut differing = older
        .iter()
        .filter(|older| older.mode != policy.mode || older.ports != policy.ports);
    let winner = differing.find(|older| can_overlap(&older.selector, &policy.selector))?;
    let labels = show_labels(&winner.selector);
    let message = format!(
        "loses on pods that also have {labels}: {}",
        precedence(winner, policy)
    );
    Some(finding(
        Rule::PartlyShadowed,
        policy,
        &["spec", "selector"],
        message,
    ))
}

fn can_overlap(one: &Labels, other: &Labels) -> bool {
    one.iter()
        .all(|(key, value)| other.get(key).is_none_or(|theirs| theirs == value))
}

/// Clients consult only the namespace's mode, and send plaintext if it is DISABLE.
fn rejects_clients(resolved: &Resolved<'_>, policy: &PeerAuthentication) -> Option<Finding> {
    let inherited = resolved.under(None, None);
    if inherited.mode != Mode::Disable {
        return None;
    }
    let message = format!(
        "STRICT will reject its clients: {} sets DISABLE for the namespace, so they send plaintext",
        inherited.source?.key
    );
    if policy.mode == Some(Mode::Strict) {
        return Some(finding(
            Rule::StrictUnderDisable,
            policy,
            &["spec", "mtls", "mode"],
            message,
        ));
    }
    let (port, _) = policy
        .ports
        .iter()
        .find(|(_, mode)| **mode == Some(Mode::Strict))?;
    Some(finding(
        Rule::StrictUnderDisable,
        policy,
        &["spec", "portLevelMtls", &port.to_string()],
        message,
    ))
}
