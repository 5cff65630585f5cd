//! The rule that comes nearest to allowing a connection, and how it misses.

use super::{Gate, Other, RuleOf};
use crate::{
    base::{Labels, Selector, Truth, text::join},
    model::{
        network::{Direction, Peer, Ports},
        port::Port,
        workload::ContainerPort,
    },
};

/// Fewer wrong parts are nearer, and then a smaller difference in spelling.
type Distance = (usize, usize);

impl<'a> Gate<'a> {
    /// `declared` are the destination's ports.
    pub fn nearest_miss(
        &self,
        other: Other<'_>,
        port: Port,
        declared: &[ContainerPort],
    ) -> Option<(RuleOf<'a>, String)> {
        let misses = self.rules().filter_map(|rule| {
            let (distance, text) = miss(rule, other, port, declared)?;
            Some((distance, rule, text))
        });
        let (_, rule, text) = misses.min_by_key(|(distance, ..)| *distance)?;
        Some((rule, text))
    }
}

fn miss(
    of: RuleOf<'_>,
    other: Other<'_>,
    port: Port,
    declared: &[ContainerPort],
) -> Option<(Distance, String)> {
    let who = match of.direction {
        Direction::Ingress => "the caller",
        Direction::Egress => "the destination",
    };
    let has_port = of.rule.has_port(port, declared);
    if of.is_about(other) != Truth::No {
        let undeclared = of.rule.ports.iter().find_map(|ports| match ports {
            Ports::Named(_, name) if ports.resolve(declared).is_none() => Some(name),
            _ => None,
        });
        let how = match undeclared {
            Some(name) => format!("the pod declares no port named {name}"),
            None => format!("the connection arrives on {port}"),
        };
        let text = format!("allows {who} on {}, and {how}", of.rule.show_ports());
        return (!has_port).then_some(((1, 0), text));
    }
    let home = &of.policy.key.namespace;
    let peers = of.rule.peers.iter();
    let ((parts, spelling), peer, how) = peers
        .map(|peer| {
            let (distance, how) = peer_miss(peer, home, other);
            (distance, peer, how)
        })
        .min_by_key(|(distance, ..)| *distance)?;
    let ports = if has_port {
        String::new()
    } else {
        format!(" on {}", of.rule.show_ports())
    };
    let text = format!("allows {peer}{ports}, and {who} {how}");
    Some(((parts + usize::from(!has_port), spelling), text))
}

fn peer_miss(peer: &Peer, home: &str, other: Other<'_>) -> (Distance, String) {
    const FAR: Distance = (3, 0);
    let (namespaces, pods, pod) = match (peer, other) {
        (Peer::Pods { namespaces, pods }, Other::Pod(pod)) => (namespaces, pods, pod),
        (Peer::Block(_), Other::Address(address)) => return ((1, 0), format!("is {address}")),
        (_, Other::Address(address)) => return (FAR, format!("is {address}")),
        _ => return (FAR, "is a pod".into()),
    };
    let namespace = pod.namespace;
    let of_namespace = match namespaces {
        None if namespace.name == home => None,
        None => Some((
            strsim::levenshtein(home, &namespace.name),
            format!("is in {}, not {home}", namespace.name),
        )),
        Some(selector) => lacks(selector, &namespace.labels)
            .map(|(spelling, has)| (spelling, format!("is in {}, which {has}", namespace.name))),
    };
    let misses = Vec::from_iter(
        [lacks(pods, &pod.labels), of_namespace]
            .into_iter()
            .flatten(),
    );
    let spelling = misses.iter().map(|(spelling, _)| spelling).sum();
    let texts = misses.iter().map(|(_, text)| text);
    ((misses.len(), spelling), join(texts, " and "))
}

/// What the labels have under the selector's keys, if it does not select them.
fn lacks(selector: &Selector, labels: &Labels) -> Option<(usize, String)> {
    if selector.matches(labels) {
        return None;
    }
    let mut keys = Vec::from_iter(selector.keys());
    keys.dedup();
    let has = keys.into_iter().map(|key| match labels.get(key) {
        Some(value) => format!("{key}={value}"),
        None => format!("no label {key}"),
    });
    let has = join(has, ", ");
    Some((
        strsim::levenshtein(&selector.to_string(), &has),
        format!("has {has}"),
    ))
}
