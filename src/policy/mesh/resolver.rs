//! Which policies istiod takes into account for a namespace.

use super::{
    MESH_CONFIG, PEER_AUTHENTICATIONS, Resolved,
    revisions::{self, Revision},
};
use crate::{
    base::{Name, Selector},
    model::{core::Namespace, istio::PeerAuthentication},
    snapshot::{Input, Inputs, NAMESPACES, Place, Snapshot},
};

/// What a [`Resolver`] reads, apart from the policies.
pub fn inputs() -> Inputs {
    let has_selectors = |snapshot: &Snapshot, _: &str| !discovery_selectors(snapshot).is_empty();
    Inputs::from([
        Input::new(Place::Own, [NAMESPACES.kind(), MESH_CONFIG.kind()]),
        Input::new(Place::Root(root_namespace), [NAMESPACES.kind()]).when(has_selectors),
        revisions::input(),
    ])
}

pub fn root_namespace(snapshot: &Snapshot) -> &str {
    let configured = snapshot
        .only(&MESH_CONFIG)
        .map(|config| &config.root_namespace);
    let root = snapshot
        .settings
        .root_namespace
        .as_ref()
        .or(configured)
        .filter(|root| !root.is_empty());
    root.map_or("istio-system", |root| root)
}

fn discovery_selectors(snapshot: &Snapshot) -> &[Selector] {
    snapshot
        .only(&MESH_CONFIG)
        .map_or(&[], |config| &config.discovery_selectors)
}

/// Whether istiod sees the namespace at all. The root namespace gets no exemption.
pub fn is_discovered(snapshot: &Snapshot, namespace: &str) -> bool {
    let selectors = discovery_selectors(snapshot);
    let is_selected = |namespace: &Namespace| {
        selectors
            .iter()
            .any(|selector| selector.matches(&namespace.labels))
    };
    selectors.is_empty() || snapshot.namespace(namespace).is_some_and(is_selected)
}

/// Why a PeerAuthentication does not even compete.
pub enum Ignored<'a> {
    Undiscovered,
    OtherRevision(&'a Name),
    /// It is in the root namespace, and has a selector.
    RootSelector,
}

/// The mesh as one namespace's sidecars see it.
pub struct Resolver<'a> {
    snapshot: &'a Snapshot,
    pub(super) namespace: &'a Namespace,
    pub(super) root: &'a str,
    /// That of the istiod that the sidecars talk to.
    pub(super) revision: Name,
}

impl<'a> Resolver<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &'a Namespace) -> Self {
        Self {
            snapshot,
            namespace,
            root: root_namespace(snapshot),
            revision: Revision::of(snapshot, namespace, None).name,
        }
    }

    /// For a pod that has a revision of its own.
    pub fn under(self, revision: &Revision) -> Self {
        Self {
            revision: revision.name.clone(),
            ..self
        }
    }

    pub fn resolve(&self) -> Resolved<'a> {
        let competes = |policy: &&PeerAuthentication| self.ignored(policy).is_none();
        let own = self.own_policies().into_iter().filter(competes);
        let (whole, workloads): (Vec<_>, _) = own.partition(|policy| policy.selector.is_empty());
        Resolved {
            mesh: self.policies(self.root).into_iter().find(competes),
            namespace: whole.first().copied(),
            workloads,
        }
    }

    pub(super) fn is_root(&self) -> bool {
        self.namespace.name == self.root
    }

    /// Oldest first. The sort is stable and the table is in order of names, which break ties.
    pub(super) fn policies(&self, namespace: &str) -> Vec<&'a PeerAuthentication> {
        let mut policies: Vec<_> = self
            .snapshot
            .within(&PEER_AUTHENTICATIONS, namespace)
            .map(|(_, policy)| policy)
            .collect();
        policies.sort_by_key(|policy| policy.created);
        policies
    }

    /// Those below the mesh level, of which the root namespace has none.
    pub(super) fn own_policies(&self) -> Vec<&'a PeerAuthentication> {
        if self.is_root() {
            Vec::new()
        } else {
            self.policies(&self.namespace.name)
        }
    }

    pub(super) fn ignored<'p>(&self, policy: &'p PeerAuthentication) -> Option<Ignored<'p>> {
        if !is_discovered(self.snapshot, &policy.key.namespace) {
            return Some(Ignored::Undiscovered);
        }
        if let Some(revision) = &policy.revision
            && *revision != self.revision
        {
            return Some(Ignored::OtherRevision(revision));
        }
        (policy.key.namespace == self.root && !policy.selector.is_empty())
            .then_some(Ignored::RootSelector)
    }
}

/// Why `winner` comes before `loser`.
pub fn precedence(winner: &PeerAuthentication, loser: &PeerAuthentication) -> String {
    let why = if winner.created < loser.created {
        "is older"
    } else {
        "is as old and sorts first by name"
    };
    format!("{} {why}", winner.key)
}
