//! PeerAuthentication precedence, as Istio resolves it for sidecars: mesh, namespace, workload, port.

mod ambient;
mod attached;
pub mod chain;
mod findings;
pub mod lint;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use attached::attached;
pub use findings::findings;

use crate::{
    base::{Labels, selects},
    crd::effective_policy::{Mtls, Port, Workload},
    model::{
        core::Namespace,
        istio::{MeshConfig, Mode, PeerAuthentication, REVISION_LABEL},
    },
    snapshot::{Kind, Snapshot, SyncState},
};

type Policy = Arc<PeerAuthentication>;

/// Where a namespace stands with the mesh.
#[derive(Debug, PartialEq)]
pub enum Membership {
    /// The cluster has no PeerAuthentication CRD.
    NoMesh,
    /// Outside `discoverySelectors`.
    Undiscovered,
    /// An input could not be read.
    Unknown(Vec<String>),
    Member(Resolved),
}

/// The policies that count in one namespace.
#[derive(Debug, PartialEq)]
pub struct Resolved {
    mesh: Option<Policy>,
    namespace: Option<Policy>,
    /// Oldest first.
    workloads: Vec<Policy>,
}

/// A mode, and the policy that it comes from: none for Istio's default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting<'a> {
    pub mode: Mode,
    pub source: Option<&'a PeerAuthentication>,
}

impl<'a> Setting<'a> {
    const DEFAULT: Self = Self { mode: Mode::Permissive, source: None };

    fn then(self, policy: Option<&'a Policy>, mode: impl Fn(&PeerAuthentication) -> Option<Mode>) -> Self {
        policy.and_then(|policy| Some(Self { mode: mode(policy)?, source: Some(policy) })).unwrap_or(self)
    }

    pub fn source_name(&self) -> Option<String> {
        self.source.map(|policy| policy.key.to_string())
    }
}

impl Membership {
    pub fn resolved(&self) -> Option<&Resolved> {
        match self {
            Self::Member(resolved) => Some(resolved),
            _ => None,
        }
    }
}

impl Resolved {
    /// The mode of a workload, or of one of its ports. Allocates nothing.
    pub fn lookup(&self, labels: &Labels, port: Option<u16>) -> Setting<'_> {
        self.under(self.workloads.iter().find(|policy| selects(&policy.selector, labels)), port)
    }

    fn under<'a>(&'a self, workload: Option<&'a Policy>, port: Option<u16>) -> Setting<'a> {
        Setting::DEFAULT
            .then(self.mesh.as_ref(), |policy| policy.mode)
            .then(self.namespace.as_ref(), |policy| policy.mode)
            .then(workload, |policy| policy.mode)
            .then(workload, |policy| *policy.ports.get(&port?)?)
    }

    pub fn workloads(&self) -> &[Policy] {
        &self.workloads
    }

    pub fn status(&self) -> Mtls {
        let workload = |policy: &Policy| {
            let port = |&port: &u16| {
                let setting = self.under(Some(policy), Some(port));
                Port { port, mode: setting.mode, source: setting.source_name() }
            };
            let setting = self.under(Some(policy), None);
            Workload {
                policy: policy.key.to_string(),
                selector: policy.selector.clone(),
                mode: setting.mode,
                source: setting.source_name(),
                ports: policy.ports.keys().map(port).collect(),
            }
        };
        let setting = self.under(None, None);
        Mtls {
            mode: setting.mode,
            source: setting.source_name(),
            workloads: self.workloads.iter().map(workload).collect(),
            workload_count: self.workloads.len(),
        }
    }
}

pub fn root_namespace(snapshot: &Snapshot) -> &str {
    let configured = snapshot.only::<MeshConfig>(Kind::MeshConfig).map(|config| &config.root_namespace);
    let root = snapshot.settings.root_namespace.as_ref().or(configured).filter(|root| !root.is_empty());
    root.map_or("istio-system", |root| root)
}

/// What the resolution of every namespace has in common.
pub struct Resolver<'a> {
    snapshot: &'a Snapshot,
    root: &'a str,
    /// The root namespace's policies with no selector, oldest first.
    mesh_wide: Vec<Policy>,
    /// What could not be read of the inputs that reach every namespace.
    gaps: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let root = root_namespace(snapshot);
        let mut resolver = Self { snapshot, root, mesh_wide: Vec::new(), gaps: snapshot.gaps(Kind::MTLS, &[root]) };
        // The root namespace gets no exemption from discoverySelectors.
        if resolver.discovers(root) {
            resolver.mesh_wide = resolver.policies(root);
            resolver.mesh_wide.retain(|policy| policy.selector.is_empty());
        }
        resolver
    }

    pub fn resolve(&self, namespace: &Namespace) -> Membership {
        if *self.snapshot.state(Kind::PeerAuthentication) == SyncState::Absent {
            return Membership::NoMesh;
        }
        if !self.discovers(&namespace.name) {
            return Membership::Undiscovered;
        }
        let gaps = match self.gaps.is_empty() {
            true => self.snapshot.gaps(&[Kind::PeerAuthentication], &[&namespace.name]),
            false => self.gaps.clone(),
        };
        if !gaps.is_empty() {
            return Membership::Unknown(gaps);
        }
        let counts = |policy: &Policy| self.serves(namespace, policy.revision.as_deref());
        let own = if namespace.name == self.root { Vec::new() } else { self.policies(&namespace.name) };
        let (whole, workloads): (Vec<_>, _) = own.into_iter().filter(counts).partition(|it| it.selector.is_empty());
        let mesh = self.mesh_wide.iter().find(|policy| counts(policy)).cloned();
        Membership::Member(Resolved { mesh, namespace: whole.into_iter().next(), workloads })
    }

    /// Oldest first. The sort is stable and the table is in order of names, which break ties.
    fn policies(&self, namespace: &str) -> Vec<Policy> {
        let objects = self.snapshot.objects_in(Kind::PeerAuthentication, namespace);
        let mut policies: Vec<Policy> = objects.filter_map(|(_, object)| object.shared()).collect();
        policies.sort_by_key(|policy| policy.created);
        policies
    }

    fn discovers(&self, namespace: &str) -> bool {
        let config = self.snapshot.only::<MeshConfig>(Kind::MeshConfig);
        let selectors = config.map(|config| config.discovery_selectors.as_slice()).unwrap_or_default();
        let selected = |namespace: &Namespace| selectors.iter().any(|selector| selector.matches(&namespace.labels));
        selectors.is_empty() || self.snapshot.namespace(namespace).is_some_and(selected)
    }

    /// The revision of the istiod that the namespace's sidecars talk to.
    fn revision<'b>(&'b self, namespace: &'b Namespace) -> &'b str {
        let labelled =
            namespace.labels.get(REVISION_LABEL).filter(|_| !namespace.labels.contains_key("istio-injection"));
        labelled.map(String::as_str).filter(|it| *it != "default").unwrap_or(&self.snapshot.settings.revision)
    }

    fn serves(&self, namespace: &Namespace, policy_revision: Option<&str>) -> bool {
        policy_revision.is_none_or(|revision| revision == self.revision(namespace))
    }
}

/// Why `winner` comes before `loser`.
fn precedence(winner: &PeerAuthentication, loser: &PeerAuthentication) -> String {
    let why = if winner.created < loser.created { "is older" } else { "is as old and sorts first by name" };
    format!("{} {why}", winner.key)
}
