//! What the aggregation controller would write, where it has not run yet.
//!
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/#aggregated-clusterroles>

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use petgraph::{algo::kosaraju_scc, graph::DiGraph};

use super::{Rbac, Role, Rule};
use crate::base::SelectorIndex;

/// Each ClusterRole points to those that it selects.
type Graph<'a> = DiGraph<&'a Role, ()>;

impl Rbac {
    /// The aggregated ClusterRoles that do not hold what their selectors gather, as they should be.
    /// `None` if that takes more steps: one for each selector that is tried on a role, and for each
    /// rule that is gathered.
    pub(super) fn outdated_aggregates(&self, mut steps: usize) -> Option<Vec<Arc<Role>>> {
        let graph = self.selections(&mut steps)?;
        let mut gathered: Vec<Rc<BTreeSet<&Rule>>> = vec![Rc::default(); graph.node_count()];
        let mut outdated = Vec::new();
        // A group is one role, or a cycle of them. It comes after every group that it selects.
        for group in kosaraju_scc(&graph) {
            let mut rules = BTreeSet::new();
            for &member in &group {
                // The controller overwrites an aggregated role's own rules, unless a cycle hands
                // them back to it.
                if group.len() > 1 || !graph[member].is_aggregated() {
                    rules.extend(&graph[member].rules);
                }
                for source in graph.neighbors(member) {
                    steps = steps.checked_sub(gathered[source.index()].len())?;
                    rules.extend(gathered[source.index()].iter());
                }
            }
            let rules = Rc::new(rules);
            for member in group {
                let role = graph[member];
                if role.is_aggregated() {
                    steps = steps.checked_sub(rules.len())?;
                }
                if role.is_aggregated() && *rules != role.rules.iter().collect() {
                    outdated.push(Arc::new(Role {
                        rules: rules.iter().copied().cloned().collect(),
                        ..role.clone()
                    }));
                }
                gathered[member.index()] = rules.clone();
            }
        }
        Some(outdated)
    }

    fn selections(&self, steps: &mut usize) -> Option<Graph<'_>> {
        let mut graph = Graph::new();
        let mut selectors = Vec::new();
        for role in self.cluster_roles() {
            let node = graph.add_node(role);
            selectors.extend(role.aggregates.iter().map(|selector| (node, selector)));
        }
        let requirements = selectors
            .iter()
            .map(|(_, selector)| selector.requirements());
        let index = SelectorIndex::new(requirements);
        for source in graph.node_indices() {
            let labels = &graph[source].labels;
            for candidate in index.candidates(labels) {
                *steps = steps.checked_sub(1)?;
                let (gatherer, selector) = selectors[candidate];
                if gatherer != source && selector.matches(labels) {
                    graph.add_edge(gatherer, source, ());
                }
            }
        }
        Some(graph)
    }
}
