//! What a search looks up in a snapshot, gathered once for each namespace that it comes to.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;

use super::{Goal, SECRETS, kinds, scope::Scope};
use crate::{
    base::Name,
    policy::{
        admission::pod_security,
        executor::derived::{self, loans::Lenders},
        workloads::WORKLOADS,
    },
    rbac::Power,
    snapshot::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, Kind, Snapshot},
};

pub struct World<'a> {
    pub snapshot: &'a Snapshot,
    pub goal: &'a Goal,
    lenders: OnceCell<Arc<Lenders>>,
    cluster: Arc<Scope>,
    namespaces: HashMap<Name, Arc<Scope>>,
    workloads: HashMap<Name, Rc<Workloads>>,
}

/// The names of a namespace's workloads.
#[derive(Default)]
pub struct Workloads {
    /// By the account that they run as.
    pub by_account: BTreeMap<Name, Vec<Name>>,
    pub holding_nodes: Vec<Name>,
}

/// Keeps a result for as long as routes stay the same.
pub fn kept<K, T>(snapshot: &Snapshot, key: K, compute: impl FnOnce() -> T) -> Arc<T>
where
    K: PartialEq + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| [kinds(), &[SECRETS.kind()]].concat());
    snapshot.kept(&KINDS, key, compute)
}

impl<'a> World<'a> {
    pub fn new(snapshot: &'a Snapshot, goal: &'a Goal) -> Self {
        static CLUSTER_WIDE: [Kind; 2] = [CLUSTER_ROLES.kind(), CLUSTER_ROLE_BINDINGS.kind()];
        Self {
            snapshot,
            goal,
            lenders: OnceCell::new(),
            cluster: snapshot.kept(&CLUSTER_WIDE, (), || Scope::of_cluster(&snapshot.rbac)),
            namespaces: HashMap::default(),
            workloads: HashMap::default(),
        }
    }

    pub fn lenders(&self) -> Arc<Lenders> {
        let snapshot = self.snapshot;
        let gather = || snapshot.kept(derived::kinds(), (), || Lenders::of(snapshot));
        self.lenders.get_or_init(gather).clone()
    }

    pub fn scope(&mut self, namespace: &str) -> Arc<Scope> {
        if namespace.is_empty() {
            return self.cluster.clone();
        }
        if let Some(scope) = self.namespaces.get(namespace) {
            return scope.clone();
        }
        let scope = Scope::of_namespace(&self.snapshot.rbac, namespace, &self.cluster);
        let entry = self.namespaces.entry(namespace.into());
        entry.or_insert(Arc::new(scope)).clone()
    }

    /// The objects that some right in the namespace is limited to.
    pub fn names(&mut self, power: Power, namespace: &str) -> BTreeSet<Name> {
        let own = self.scope(namespace);
        let names = own.names(power).chain(self.cluster.names(power));
        names.cloned().collect()
    }

    pub fn is_named(&mut self, power: Power, namespace: &str, name: &Name) -> bool {
        self.scope(namespace).is_named(power, name) || self.cluster.is_named(power, name)
    }

    pub fn workloads(&mut self, namespace: &str) -> Rc<Workloads> {
        let gather = || {
            let mut all = Workloads::default();
            for table in &WORKLOADS {
                for (key, workload) in self.snapshot.within(table, namespace) {
                    let names = all.by_account.entry(workload.account.clone()).or_default();
                    names.push(key.name.clone());
                    all.holding_nodes
                        .extend(workload.holds_node.then(|| key.name.clone()));
                }
            }
            Rc::new(all)
        };
        let entry = self.workloads.entry(namespace.into());
        entry.or_insert_with(gather).clone()
    }

    /// Cluster-wide it is taken that some namespace does, as kube-system must.
    pub fn admits_privileged_pods(&self, namespace: &str) -> bool {
        let admits = |found| pod_security::admits_privileged_pods(found, &self.snapshot.settings);
        namespace.is_empty() || self.snapshot.namespace(namespace).is_some_and(admits)
    }
}
