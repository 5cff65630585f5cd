//! The policies of other network engines, which can overturn what NetworkPolicy says.

use crate::{
    base::{Key, Selector},
    finding::ObjectRef,
    model::{
        core::{NAME_LABEL, Namespace},
        network::{Direction, ForeignPolicy},
    },
    snapshot::{Kind, Snapshot, Table},
};

pub const ADMIN: &str = "policy.networking.k8s.io";
pub const ANTREA: &str = "crd.antrea.io";
pub const CALICO: &str = "crd.projectcalico.org";
/// What people write, and Calico's own API server serves.
pub const CALICO_API: &str = "projectcalico.org";
pub const CILIUM: &str = "cilium.io";

const BASELINE: &str = "BaselineAdminNetworkPolicy";

pub static POLICIES: [Table<ForeignPolicy>; 11] = [
    Table::cluster(ADMIN, "AdminNetworkPolicy", "adminnetworkpolicies"),
    Table::cluster(ADMIN, BASELINE, "baselineadminnetworkpolicies"),
    Table::cluster(ADMIN, "ClusterNetworkPolicy", "clusternetworkpolicies"),
    Table::cluster(ANTREA, "ClusterNetworkPolicy", "clusternetworkpolicies"),
    Table::namespaced(ANTREA, "NetworkPolicy", "networkpolicies"),
    Table::cluster(CALICO, "GlobalNetworkPolicy", "globalnetworkpolicies"),
    Table::namespaced(CALICO, "NetworkPolicy", "networkpolicies"),
    Table::cluster(CALICO_API, "GlobalNetworkPolicy", "globalnetworkpolicies").view_of(CALICO),
    Table::namespaced(CALICO_API, "NetworkPolicy", "networkpolicies").view_of(CALICO),
    Table::cluster(
        CILIUM,
        "CiliumClusterwideNetworkPolicy",
        "ciliumclusterwidenetworkpolicies",
    ),
    Table::namespaced(CILIUM, "CiliumNetworkPolicy", "ciliumnetworkpolicies"),
];

/// One such policy, as it bears on one namespace.
#[derive(Clone, Copy)]
pub struct Foreign<'a> {
    kind: Kind,
    key: &'a Key,
    policy: &'a ForeignPolicy,
    pub pods: &'a Selector,
}

impl Foreign<'_> {
    /// `is_isolated` is by a NetworkPolicy.
    pub fn can_overturn(&self, direction: Direction, is_isolated: bool) -> bool {
        let is_baseline = self.policy.is_in_baseline_tier || self.kind.name() == BASELINE;
        self.policy.governs(direction) && !(is_baseline && is_isolated)
    }

    pub fn object(&self) -> ObjectRef {
        self.kind.object(self.key)
    }
}

pub fn selecting<'a>(snapshot: &'a Snapshot, namespace: &Namespace) -> Vec<Foreign<'a>> {
    let may_select = |selector: &Selector| {
        let is_unknown = namespace.implied && selector.keys().any(|key| key != NAME_LABEL);
        is_unknown || selector.matches(&namespace.labels)
    };
    let mut found = Vec::new();
    for table in &POLICIES {
        let kind = table.kind();
        let home = if kind.is_namespaced() {
            &*namespace.name
        } else {
            ""
        };
        for (key, policy) in snapshot.within(table, home) {
            let subjects = policy.subjects.iter();
            let here = subjects.filter(|subject| may_select(&subject.namespaces));
            found.extend(here.map(|subject| Foreign {
                kind,
                key,
                policy,
                pods: &subject.pods,
            }));
        }
    }
    found
}
