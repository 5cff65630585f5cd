//! What one pod lets through in one direction.

use std::{net::IpAddr, sync::LazyLock};

use super::{
    NETWORK_POLICIES,
    foreign::{self, Foreign},
};
use crate::{
    base::{Gap, SelectorIndex, Truth},
    finding::Path,
    model::{
        core::{NAME_LABEL, Namespace},
        network::{Block, Direction, NetworkPolicy, Peer, Rule},
        port::Port,
        workload::ContainerPort,
    },
    policy::workloads::Pod,
    snapshot::{Inputs, Snapshot},
};

/// The policies of one namespace.
pub struct Gates<'a> {
    policies: Vec<&'a NetworkPolicy>,
    index: SelectorIndex,
    foreign: Vec<Foreign<'a>>,
    foreign_index: SelectorIndex,
    gap: Option<Gap>,
}

#[derive(Clone)]
pub struct Gate<'a> {
    pub direction: Direction,
    /// Those that isolate the pod.
    pub policies: Vec<&'a NetworkPolicy>,
    /// Why no answer of it is certain.
    pub doubt: Option<Gap>,
    /// The other engine's policy that is behind that.
    pub foreign: Option<Foreign<'a>>,
    is_on_host: bool,
}

/// The far end of a connection.
#[derive(Clone, Copy)]
pub enum Other<'a> {
    Pod(&'a Pod<'a>),
    /// One outside the cluster.
    Address(IpAddr),
    /// Some pod, and why it cannot be told which.
    Unknown(&'a Gap),
}

#[derive(Clone, Copy)]
pub struct RuleOf<'a> {
    pub policy: &'a NetworkPolicy,
    pub direction: Direction,
    pub index: usize,
    pub rule: &'a Rule,
}

/// A gate, as one peer finds it.
pub struct Opening<'a> {
    pub gate: &'a Gate<'a>,
    /// Those that may be about the peer.
    rules: Vec<(RuleOf<'a>, Truth)>,
    /// What becomes of a connection that no rule allows.
    otherwise: Truth,
}

#[derive(Clone)]
pub struct Verdict<'a> {
    pub allowed: Truth,
    /// The one that allows it, or may.
    pub rule: Option<RuleOf<'a>>,
}

impl<'a> Gates<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &Namespace) -> Self {
        static INPUTS: LazyLock<Inputs> = LazyLock::new(super::inputs);
        let policies = snapshot.within(&NETWORK_POLICIES, &namespace.name);
        let policies = Vec::from_iter(policies.map(|(_, policy)| policy));
        let foreign = foreign::selecting(snapshot, namespace);
        Self {
            index: SelectorIndex::new(policies.iter().map(|own| own.pods.requirements())),
            foreign_index: SelectorIndex::new(foreign.iter().map(|own| own.pods.requirements())),
            gap: INPUTS.gaps(snapshot, &namespace.name).pop_first(),
            policies,
            foreign,
        }
    }

    pub fn of(&self, pod: &Pod<'_>, direction: Direction) -> Gate<'a> {
        let candidates = self.index.candidates(&pod.labels).into_iter();
        let policies: Vec<_> = candidates
            .map(|position| self.policies[position])
            .filter(|policy| policy.rules(direction).is_some() && policy.pods.matches(&pod.labels))
            .collect();
        let candidates = self.foreign_index.candidates(&pod.labels).into_iter();
        let foreign = candidates
            .map(|position| self.foreign[position])
            .find(|other| {
                other.can_overturn(direction, !policies.is_empty())
                    && other.pods.matches(&pod.labels)
            });
        let of_foreign = foreign.map(|other| {
            Gap::new(format_args!(
                "its {} is also governed by {}, which is not evaluated",
                direction.field(),
                other.object().kind
            ))
        });
        Gate {
            doubt: self.gap.clone().or(of_foreign),
            is_on_host: pod.spec.host_network,
            direction,
            policies,
            foreign,
        }
    }
}

impl<'a> Gate<'a> {
    /// That of an address outside the cluster.
    pub const fn open(direction: Direction) -> Self {
        Self {
            direction,
            policies: Vec::new(),
            doubt: None,
            foreign: None,
            is_on_host: false,
        }
    }

    pub fn is_isolated(&self) -> bool {
        !self.policies.is_empty()
    }

    /// Whether it surely refuses a pod that no rule is about.
    pub fn is_shut(&self) -> bool {
        self.is_isolated() && self.doubt.is_none() && !self.is_on_host
    }

    pub fn rules(&self) -> impl Iterator<Item = RuleOf<'a>> {
        let policies = self.policies.iter();
        policies.flat_map(|policy| RuleOf::all(policy, self.direction))
    }

    pub fn toward(&'a self, other: Other<'_>) -> Opening<'a> {
        static ON_HOST: LazyLock<Gap> = LazyLock::new(|| {
            Gap::new(
                "what NetworkPolicy does with a pod on the host's network is up to the network plugin",
            )
        });
        let is_other_on_host = matches!(other, Other::Pod(pod) if pod.spec.host_network);
        // Such a pod usually counts as its node, which no selector matches.
        let other = if is_other_on_host {
            Other::Unknown(&ON_HOST)
        } else {
            other
        };
        let rules = self.rules().map(|rule| (rule, rule.is_about(other)));
        Opening {
            gate: self,
            rules: rules.filter(|(_, truth)| *truth != Truth::No).collect(),
            otherwise: if !self.is_isolated() {
                Truth::Yes
            } else if self.is_on_host || is_other_on_host {
                Truth::Unknown(ON_HOST.clone())
            } else {
                Truth::No
            },
        }
    }
}

impl<'a> RuleOf<'a> {
    pub fn all(policy: &'a NetworkPolicy, direction: Direction) -> impl Iterator<Item = Self> {
        let rules = policy.rules(direction).unwrap_or_default().iter();
        rules.enumerate().map(move |(index, rule)| Self {
            policy,
            direction,
            index,
            rule,
        })
    }

    pub fn path(&self) -> Path {
        Path::of(&["spec", self.direction.field()]).index(self.index)
    }

    pub fn is_about(&self, other: Other<'_>) -> Truth {
        let home = &self.policy.key.namespace;
        let peers = self.rule.peers.iter();
        let truths = peers.map(|peer| selects_peer(peer, home, other));
        truths.max().unwrap_or(Truth::Yes)
    }
}

/// `home` is the policy's namespace.
pub fn selects_peer(peer: &Peer, home: &str, other: Other<'_>) -> Truth {
    match (peer, other) {
        (Peer::Block(block), Other::Address(address)) => block.contains(&address).into(),
        (Peer::Pods { .. }, Other::Address(_)) => Truth::No,
        (_, Other::Unknown(gap)) => Truth::Unknown(gap.clone()),
        (Peer::Block(block), Other::Pod(pod)) => block_selects(block, pod),
        (Peer::Pods { pods, .. }, Other::Pod(pod)) if !pods.matches(&pod.labels) => Truth::No,
        (Peer::Pods { namespaces, .. }, Other::Pod(Pod { namespace, .. })) => match namespaces {
            None => (namespace.name == home).into(),
            Some(selector) if namespace.implied && selector.keys().any(|key| key != NAME_LABEL) => {
                Truth::Unknown(Gap::new(format_args!(
                    "Namespace {} itself was not read, so its labels are not known",
                    namespace.name
                )))
            }
            Some(selector) => selector.matches(&namespace.labels).into(),
        },
    }
}

fn block_selects(block: &Block, pod: &Pod<'_>) -> Truth {
    static UP_TO_PLUGIN: LazyLock<Gap> =
        LazyLock::new(|| Gap::new("whether an ipBlock matches pods is up to the network plugin"));
    let may_hold = match &pod.addresses[..] {
        [] => block.may_hold_pods(),
        known => known.iter().any(|address| block.contains(address)),
    };
    if may_hold {
        Truth::Unknown(UP_TO_PLUGIN.clone())
    } else {
        Truth::No
    }
}

impl<'a> Opening<'a> {
    /// `declared` are the destination's ports.
    pub fn at(&self, port: Port, declared: &[ContainerPort]) -> Verdict<'a> {
        let mut best = Verdict {
            allowed: self.otherwise.clone(),
            rule: None,
        };
        for (rule, truth) in &self.rules {
            if *truth > best.allowed && rule.rule.has_port(port, declared) {
                best.allowed = truth.clone();
                best.rule = Some(*rule);
            }
        }
        best.allowed = best.allowed.unless(&self.gate.doubt);
        best
    }

    /// Whether it refuses the peer on every port.
    pub fn is_shut(&self) -> bool {
        self.rules.is_empty() && self.otherwise == Truth::No && self.gate.doubt.is_none()
    }

    pub fn rules(&self) -> impl Iterator<Item = &'a Rule> {
        self.rules.iter().map(|(own, _)| own.rule)
    }
}
