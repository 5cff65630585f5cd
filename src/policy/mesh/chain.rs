//! The way from mesh to port for one workload: each level's winner, and why each other candidate lost.

use serde::Serialize;

use super::{Policy, Resolver, precedence, selects};
use crate::{
    base::{Labels, show_labels},
    model::{core::Namespace, istio::Mode},
    snapshot::Snapshot,
};

#[derive(Serialize)]
pub struct Level {
    pub level: String,
    pub winner: Option<String>,
    /// What the winner sets. `None` inherits.
    pub sets: Option<Mode>,
    pub losers: Vec<Loser>,
}

#[derive(Serialize)]
pub struct Loser {
    pub policy: String,
    pub why: String,
}

/// With no labels the chain ends at the namespace. With no ports it shows those that the winner names.
pub fn chain(snapshot: &Snapshot, namespace: &Namespace, labels: Option<&Labels>, ports: &[u16]) -> Vec<Level> {
    let resolver = Resolver::new(snapshot);
    let level = |name: &str, candidates: &[Policy]| {
        let (mut winner, mut losers) = (None::<Policy>, Vec::new());
        for policy in candidates {
            let why = match (&policy.revision, &winner) {
                _ if !resolver.discovers(&policy.key.namespace) => "its namespace is outside discoverySelectors".into(),
                (Some(other), _) if !resolver.serves(namespace, Some(other)) => format!("it is for revision {other}"),
                _ if policy.key.namespace == resolver.root && !policy.selector.is_empty() => {
                    "a selector in the root namespace does nothing".into()
                }
                _ if labels.is_some_and(|labels| !selects(&policy.selector, labels)) => {
                    format!("it selects {}", show_labels(&policy.selector))
                }
                (_, Some(winner)) => precedence(winner, policy),
                (_, None) => {
                    winner = Some(policy.clone());
                    continue;
                }
            };
            losers.push(Loser { policy: policy.key.to_string(), why });
        }
        let (key, sets) = (winner.as_ref().map(|it| it.key.to_string()), winner.as_ref().and_then(|it| it.mode));
        (Level { level: name.into(), winner: key, sets, losers }, winner)
    };
    let own = if namespace.name == resolver.root { Vec::new() } else { resolver.policies(&namespace.name) };
    let (whole, selective): (Vec<_>, Vec<_>) = own.into_iter().partition(|policy| policy.selector.is_empty());
    let mut levels = vec![level("mesh", &resolver.policies(resolver.root)).0, level("namespace", &whole).0];
    let (workload, winner) = level("workload", if labels.is_some() { &selective } else { &[] });
    levels.extend(labels.map(|_| workload));
    let named: Vec<u16> = winner.iter().flat_map(|winner| winner.ports.keys().copied()).collect();
    for port in if ports.is_empty() { &named } else { ports } {
        let entry = winner.as_ref().and_then(|winner| Some((winner.key.to_string(), *winner.ports.get(port)?)));
        let (winner, sets) = entry.unzip();
        levels.push(Level { level: format!("port {port}"), winner, sets: sets.flatten(), losers: Vec::new() });
    }
    levels
}
