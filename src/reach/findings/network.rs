//! NetworkPolicies that shut more than was meant.

use std::collections::BTreeSet;

use super::{Survey, is_generated, names};
use crate::{
    base::Key,
    crd::effective_policy::DataPlane,
    finding::{Path, Rule},
    model::{
        network::{Direction, NetworkPolicy, Peer, Ports, Rule as NetworkRule},
        port::{Port, Protocol},
    },
    policy::network::{NETWORK_POLICIES, RuleOf},
    reach::{Node, ways::TUNNEL},
};

/// OpenShift's DNS pods listen on the second.
const DNS_PORTS: [u16; 2] = [53, 5353];

impl Survey<'_, '_> {
    pub(super) fn flag_network(
        &mut self,
        rule: Rule,
        key: &Key,
        path: Path,
        message: impl AsRef<str>,
    ) {
        self.flag(rule, NETWORK_POLICIES.kind(), key, path, message);
    }

    pub(super) fn network_policies(&mut self) {
        let selected = self.grouped(|node| {
            let policies = node.ingress.policies.iter().chain(&node.egress.policies);
            BTreeSet::from_iter(policies.map(|policy| &policy.key))
        });
        let policies = self
            .snapshot
            .within(&NETWORK_POLICIES, &self.namespace.name);
        let policies = Vec::from_iter(policies.map(|(_, policy)| policy));
        let means_to_shut_all = policies.iter().any(|policy| {
            policy.pods.selects_all()
                && policy.rules(Direction::Ingress).is_some()
                && !policy.shuts_ingress_by_default
        });
        for policy in policies {
            let nodes = selected.get(&policy.key).map_or(&[][..], Vec::as_slice);
            self.policy_types(policy, means_to_shut_all);
            let is_picky = !policy.pods.selects_all() && !policy.pods.keys().any(is_generated);
            if self.knows_pods && is_picky && nodes.is_empty() {
                let message = format!("no workload has the labels {}", policy.pods);
                self.flag_network(
                    Rule::SelectsNoWorkload,
                    &policy.key,
                    Path::of(&["spec", "podSelector"]),
                    message,
                );
            }
            for rule in Direction::BOTH
                .into_iter()
                .flat_map(|own| RuleOf::all(policy, own))
            {
                self.peers_and_ports(rule, nodes);
            }
        }
        self.dns();
        self.tunnel();
    }

    fn policy_types(&mut self, policy: &NetworkPolicy, means_to_shut_all: bool) {
        if let Some(direction) = policy.ignored {
            let field = direction.field();
            let message = format!("these rules are ignored, since policyTypes leaves out {field}");
            self.flag_network(
                Rule::RulesIgnored,
                &policy.key,
                Path::of(&["spec", field]),
                message,
            );
        }
        if policy.shuts_ingress_by_default && !means_to_shut_all {
            let message = "with no policyTypes this also shuts its pods to all ingress";
            self.flag_network(
                Rule::EgressShutsIngress,
                &policy.key,
                Path::of(&["spec", "egress"]),
                message,
            );
        }
    }

    fn dns(&mut self) {
        let is_dns_home = self.namespace.name == "kube-system";
        let lacking = self.grouped(|node| {
            let gate = &node.egress;
            let lacks =
                gate.is_shut() && !gate.rules().any(|own| may_reach_dns(own.rule, is_dns_home));
            // The cure belongs with the rules, if there are any.
            let with_rules = gate.rules().next().map(|own| (&own.policy.key, true));
            with_rules
                .or(gate.policies.first().map(|own| (&own.key, false)))
                .filter(|_| lacks)
        });
        for ((key, has_rules), nodes) in lacking {
            let message = format!(
                "no egress rule allows DNS on 53/UDP, so no name resolves for {}",
                names(&nodes)
            );
            self.flag_network(Rule::EgressWithoutDns, key, Path::of(&["spec"]), message);
            if !has_rules {
                self.soften();
            }
        }
    }

    fn tunnel(&mut self) {
        let by_rule = |direction, wanted: fn(&[RuleOf<'_>]) -> Option<usize>| {
            self.grouped(|node: &Node<'_>| {
                let gate = node.gate(direction);
                let is_judged = node.member.plane == DataPlane::Ambient && gate.is_shut();
                let rules = Vec::from_iter(gate.rules().filter(|_| is_judged));
                wanted(&rules).map(|position| (&rules[position].policy.key, rules[position].path()))
            })
        };
        let blocked = Direction::BOTH.map(|direction| {
            by_rule(direction, |rules| {
                let has_tunnel = rules.iter().any(|own| own.rule.has_port(TUNNEL, &[]));
                rules
                    .iter()
                    .position(|own| !has_tunnel && is_for_the_mesh(*own))
            })
        });
        let undone = by_rule(Direction::Ingress, |rules| {
            let is_limited = rules.iter().any(|own| !own.rule.peers.is_empty());
            rules.iter().position(|own| {
                is_limited
                    && own.rule.peers.is_empty()
                    && !own.rule.ports.is_empty()
                    && own.rule.has_port(TUNNEL, &[])
            })
        });
        for ((key, path), nodes) in blocked.into_iter().flatten() {
            let message = format!(
                "no rule allows {TUNNEL}, which carries all traffic in the mesh for the ambient {}",
                names(&nodes)
            );
            self.flag_network(Rule::TunnelBlocked, key, path, message);
        }
        for ((key, path), nodes) in undone {
            let message = format!(
                "{TUNNEL} is open to all, so the other rules limit no caller in the mesh for the ambient {}",
                names(&nodes)
            );
            self.flag_network(Rule::TunnelOpen, key, path, message);
        }
    }
}

/// An egress rule may well be for DNS or the outside, unless it names pods of its own namespace.
fn is_for_the_mesh(of: RuleOf<'_>) -> bool {
    of.direction == Direction::Ingress || of.rule.peers.iter().any(is_neighbour)
}

fn is_neighbour(peer: &Peer) -> bool {
    matches!(
        peer,
        Peer::Pods {
            namespaces: None,
            ..
        }
    )
}

fn may_reach_dns(rule: &NetworkRule, is_dns_home: bool) -> bool {
    let is_named = |ports: &Ports| matches!(ports, Ports::Named(Protocol::Udp, _));
    let has_port = DNS_PORTS
        .iter()
        .any(|&own| rule.has_port(Port::new(own, Protocol::Udp), &[]));
    (has_port || rule.ports.iter().any(is_named))
        && (is_dns_home || rule.peers.is_empty() || !rule.peers.iter().all(is_neighbour))
}
