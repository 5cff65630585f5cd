//! A folder for each subject, with its tables, inputs, evaluation, findings and lint. None imports
//! another.

pub mod admission;
pub mod executor;
pub mod grants;
pub mod mesh;
pub mod network;
pub mod workloads;

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::Key,
    finding::Finding,
    rbac::SharedOracle,
    schema::Schemas,
    snapshot::{Authority, Body, CLUSTER_FINDINGS_NAMESPACE, Inputs, Kind, Snapshot, Table},
};

/// All that pure logic may read.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub snapshot: &'a Snapshot,
    pub oracle: &'a SharedOracle,
    /// Who is behind the oracle.
    pub authority: Authority,
    /// `None` where mutations are not checked against schemas.
    pub schemas: Option<&'a Schemas>,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    /// With the snapshot's own RBAC for an oracle, from
    /// [`Rbac::to_oracle`](crate::rbac::Rbac::to_oracle).
    pub fn local(snapshot: &'a Snapshot, oracle: &'a SharedOracle, now: Timestamp) -> Self {
        Self {
            snapshot,
            oracle,
            authority: Authority::LocalRbac,
            schemas: None,
            now,
        }
    }
}

/// A source of findings.
pub struct Finder {
    pub looks_at: LooksAt,
    pub inputs: fn(Authority) -> Inputs,
    /// The findings about the objects that are [at home](crate::snapshot::home_of) in a namespace.
    pub find: fn(Context<'_>, &str) -> Vec<Finding>,
}

pub enum LooksAt {
    /// Each manifest on its own, which lint does too.
    Manifest,
    /// Each object on its own, as it is stored.
    StoredObject,
    /// How objects of these kinds fit in with others.
    Relations(&'static [Kind]),
    /// How a controller is set up, which the files that are linted seldom show.
    Installation,
}

/// The objects of a table whose findings appear in this namespace.
fn at_home<'a, T: Body>(
    snapshot: &'a Snapshot,
    table: &'static Table<T>,
    namespace: &str,
) -> impl Iterator<Item = (&'a Key, &'a T)> + use<'a, T> {
    let objects = if table.kind().is_namespaced() {
        Some(snapshot.within(table, namespace))
    } else {
        holds_cluster_findings(snapshot, namespace).then(|| snapshot.within(table, ""))
    };
    objects.into_iter().flatten()
}

/// The condition on the inputs behind findings about cluster-scoped objects.
fn holds_cluster_findings(_: &Snapshot, namespace: &str) -> bool {
    namespace == CLUSTER_FINDINGS_NAMESPACE
}
