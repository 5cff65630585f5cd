//! How far a namespace is isolated. It goes by the policies alone, so it holds for pods to come.

use ipnet::IpNet;

use super::{NETWORK_POLICIES, foreign};
use crate::{
    base::{Gap, Gaps, Labels, text::some_of},
    crd::effective_policy::{Isolation, Network, NetworkEntry},
    model::{
        core::Namespace,
        network::{ALL_PORTS, Direction, NetworkPolicy, Peer, Ports, Rule},
        port::Protocol,
    },
    snapshot::Snapshot,
};

const SHOWN_POLICIES: usize = 3;

pub fn isolation(snapshot: &Snapshot, namespace: &Namespace, direction: Direction) -> Network {
    let policies = policies(snapshot, namespace, direction);
    let entry = |(policy, rules): &(&NetworkPolicy, &[Rule])| NetworkEntry {
        name: policy.key.name.clone(),
        selector: policy.pods.to_string(),
        allows: rules.iter().map(|rule| rule.show(direction)).collect(),
    };
    let reason = doubts(snapshot, namespace, direction).pop_first();
    Network {
        isolation: match reason {
            Some(_) => Isolation::Unknown,
            None => by_network_policies(&policies),
        },
        reason: reason.map(|gap| gap.to_string()),
        policy_count: policies.len(),
        policies: policies.iter().map(entry).collect(),
    }
}

/// Names the other engines' policies that have a say.
pub fn doubts(snapshot: &Snapshot, namespace: &Namespace, direction: Direction) -> Gaps {
    let policies = policies(snapshot, namespace, direction);
    let is_isolated = policies.iter().any(|(policy, _)| policy.pods.selects_all());
    let mut others = foreign::selecting(snapshot, namespace);
    others.retain(|other| other.can_overturn(direction, is_isolated));
    let mut names = Vec::from_iter(others.iter().map(|other| other.object()));
    names.dedup();
    if names.is_empty() {
        return Gaps::new();
    }
    Gaps::from([Gap::new(format_args!(
        "{} is also governed by what is not evaluated: {}",
        direction.field(),
        some_of(names, SHOWN_POLICIES, ", ")
    ))])
}

fn policies<'a>(
    snapshot: &'a Snapshot,
    namespace: &Namespace,
    direction: Direction,
) -> Vec<(&'a NetworkPolicy, &'a [Rule])> {
    let policies = snapshot.within(&NETWORK_POLICIES, &namespace.name);
    policies
        .filter_map(|(_, policy)| Some((policy, policy.rules(direction)?)))
        .collect()
}

fn by_network_policies(policies: &[(&NetworkPolicy, &[Rule])]) -> Isolation {
    let mut for_all = policies.iter().filter(|(own, _)| own.pods.selects_all());
    let is_open = for_all
        .clone()
        .any(|(_, rules)| rules.iter().any(Rule::allows_everything));
    // A selector such as `tier notin (db)` takes in a pod that asks for nothing.
    let opens_by_default = |(policy, rules): &(&NetworkPolicy, &[Rule])| {
        policy.pods.matches(&Labels::new()) && rules.iter().any(is_sweeping)
    };
    if policies.is_empty() || is_open {
        Isolation::Open
    } else if for_all.next().is_some() && !policies.iter().any(opens_by_default) {
        Isolation::DeniedByDefault
    } else {
        Isolation::PartlyIsolated
    }
}

/// Whether it allows all of TCP with the whole cluster, or with every address.
fn is_sweeping(rule: &Rule) -> bool {
    let any_namespace = Namespace::implied("*").labels;
    let is_every_pod = |peer: &Peer| match peer {
        Peer::Pods {
            namespaces: Some(namespaces),
            pods,
        } => pods.matches(&Labels::new()) && namespaces.matches(&any_namespace),
        _ => false,
    };
    let ranges = rule.peers.iter().filter_map(|peer| match peer {
        Peer::Block(block) => Some(block.cidr),
        Peer::Pods { .. } => None,
    });
    let is_every_address = IpNet::aggregate(&ranges.collect())
        .iter()
        .any(|own| own.prefix_len() == 0);
    let all_of_tcp = Ports::Range(Protocol::Tcp, ALL_PORTS);
    (rule.ports.is_empty() || rule.ports.contains(&all_of_tcp))
        && (rule.peers.is_empty() || is_every_address || rule.peers.iter().any(is_every_pod))
}
