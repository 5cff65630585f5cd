//! The way from mesh to port for one workload: each level's winner, and why each other candidate
//! lost.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{
    Resolver,
    resolver::{Ignored, precedence},
};
use crate::{
    base::{Labels, selects, show_labels},
    crd::effective_policy::Mode,
    model::istio::PeerAuthentication,
};

#[derive(Serialize)]
pub struct Step {
    pub level: Level,
    pub winner: Option<String>,
    /// What the winner sets. `None` inherits.
    pub sets: Option<Mode>,
    pub losers: Vec<Loser>,
    /// What holds at this level, set or inherited.
    #[serde(skip)]
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Mesh,
    Namespace,
    Workload,
    Port(u16),
}

#[derive(Serialize)]
pub struct Loser {
    pub policy: String,
    pub why: String,
}

impl Resolver<'_> {
    /// With no labels the chain ends at the namespace. With no ports it shows those that the winner
    /// names.
    pub fn chain(&self, labels: Option<&Labels>, ports: &[u16]) -> Vec<Step> {
        let resolved = self.resolve();
        let step = |level,
                    mode,
                    winner: Option<&PeerAuthentication>,
                    candidates: &[&PeerAuthentication]| Step {
            level,
            mode,
            winner: winner.map(|policy| policy.key.to_string()),
            sets: winner.and_then(|policy| policy.mode),
            losers: candidates
                .iter()
                .filter_map(|policy| self.loser(policy, winner, labels))
                .collect(),
        };
        let (whole, selective): (Vec<_>, Vec<_>) = self
            .own_policies()
            .into_iter()
            .partition(|policy| policy.selector.is_empty());
        let mut chain = vec![
            step(
                Level::Mesh,
                resolved.mesh_wide().mode,
                resolved.mesh,
                &self.policies(self.root),
            ),
            step(
                Level::Namespace,
                resolved.under(None, None).mode,
                resolved.namespace,
                &whole,
            ),
        ];
        let Some(labels) = labels else { return chain };

        let workload = resolved.workload_policy(labels);
        chain.push(step(
            Level::Workload,
            resolved.under(workload, None).mode,
            workload,
            &selective,
        ));
        let named: Vec<u16> = workload
            .iter()
            .flat_map(|policy| policy.ports.keys().copied())
            .collect();
        for &port in if ports.is_empty() { &named } else { ports } {
            let winner = workload.filter(|policy| policy.ports.contains_key(&port));
            let sets = winner.and_then(|policy| policy.ports[&port]);
            let mode = resolved.under(workload, Some(port)).mode;
            chain.push(Step {
                sets,
                ..step(Level::Port(port), mode, winner, &[])
            });
        }
        chain
    }

    fn loser(
        &self,
        policy: &PeerAuthentication,
        winner: Option<&PeerAuthentication>,
        labels: Option<&Labels>,
    ) -> Option<Loser> {
        let why = match self.ignored(policy) {
            Some(Ignored::Undiscovered) => "its namespace is outside discoverySelectors".into(),
            Some(Ignored::OtherRevision(other)) => format!("it is for revision {other}"),
            Some(Ignored::RootSelector) => "a selector in the root namespace does nothing".into(),
            None if labels.is_some_and(|labels| !selects(&policy.selector, labels)) => {
                format!("it selects {}", show_labels(&policy.selector))
            }
            None => precedence(winner.filter(|winner| winner.key != policy.key)?, policy),
        };
        Some(Loser {
            policy: policy.key.to_string(),
            why,
        })
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mesh => f.write_str("mesh"),
            Self::Namespace => f.write_str("namespace"),
            Self::Workload => f.write_str("workload"),
            Self::Port(port) => write!(f, "port {port}"),
        }
    }
}

impl Serialize for Level {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
