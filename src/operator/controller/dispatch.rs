//! Works out what each change to the snapshot reaches, and queues just that.

use std::{convert::Infallible, sync::Arc};

use super::{
    Controller,
    executor::contradicts,
    queue::Priority::{self, Routine, Urgent},
};
use crate::{
    base::Key,
    crd::{effective_policy, executor, guardrail},
    policy::{executor::Requirements, mesh},
    snapshot::{Change, Kind, Snapshot},
};

impl Controller {
    pub(super) async fn dispatch(self: Arc<Self>) -> Infallible {
        let mut changes = self.view().subscribe();
        let mut old = self.view().synced(super::executor::INPUTS).await;
        self.sweep(&old);
        loop {
            changes.changed().await.ok();
            let new = changes.borrow_and_update().clone();
            self.route(&old, &new);
            old = new;
        }
    }

    fn namespace(&self, name: &str, priority: Priority) {
        self.queue(Kind::EffectivePolicy).add(Key::new(name, effective_policy::NAME), priority);
    }

    fn all_namespaces(&self, snapshot: &Snapshot) {
        snapshot.namespaces().for_each(|namespace| self.namespace(&namespace.name, Routine));
        // If namespaces cannot be listed, what is published must still be withdrawn.
        snapshot.objects(Kind::EffectivePolicy).keys().for_each(|key| self.namespace(&key.namespace, Routine));
    }

    /// Queues everything. An Executor whose published status local RBAC contradicts goes first.
    fn sweep(&self, snapshot: &Snapshot) {
        let executors = || snapshot.all::<executor::Stored>(Kind::Executor);
        for (key, _) in executors().filter(|(_, it)| contradicts(snapshot, it)) {
            self.queue(Kind::Executor).add(key.clone(), Urgent);
        }
        let (unpublished, published): (Vec<_>, Vec<_>) = executors().partition(|(_, it)| it.summary.is_none());
        unpublished
            .into_iter()
            .chain(published)
            .for_each(|(key, _)| self.queue(Kind::Executor).add(key.clone(), Routine));
        snapshot.objects(Kind::Guardrail).keys().for_each(|key| self.queue(Kind::Guardrail).add(key.clone(), Routine));
        self.all_namespaces(snapshot);
    }

    fn route(&self, old: &Snapshot, new: &Snapshot) {
        let sources_changed = Kind::WATCHED.iter().any(|&kind| old.state(kind) != new.state(kind));
        // While the rest still sync, the workers wait anyway, and the last source to arrive sweeps.
        if (sources_changed && !new.is_syncing(super::executor::INPUTS)) || !Arc::ptr_eq(&old.catalog, &new.catalog) {
            self.sweep(new);
        }
        if old.rbac.generation() != new.rbac.generation() {
            self.rbac_changed(old, new);
        }
        let (mut mesh_wide, mut everywhere) = (false, false);
        let root = mesh::root_namespace(new);
        for &kind in Kind::WATCHED {
            for change in new.changes_since(old, kind) {
                let Key { namespace, name } = change.key;
                match kind {
                    Kind::Executor => self.executor_changed(&change),
                    Kind::EffectivePolicy => self.namespace(namespace, Routine),
                    Kind::Guardrail => {
                        let [old, new] =
                            [change.old, change.new].map(|it| Some(&it?.get::<guardrail::Stored>()?.compiled));
                        everywhere |= old != new || new.is_none();
                        self.queue(kind).add(change.key.clone(), Urgent);
                    }
                    Kind::Namespace => {
                        self.namespace(name, Urgent);
                        everywhere |= name == root;
                    }
                    Kind::PeerAuthentication => {
                        self.namespace(namespace, Urgent);
                        mesh_wide |= namespace == root;
                    }
                    // RBAC reaches a status through the ledgers, unless it is unreadable and so a finding.
                    _ if Kind::RBAC.contains(&kind) => {
                        if [change.old, change.new]
                            .into_iter()
                            .flatten()
                            .any(|it| it.get::<crate::snapshot::Unreadable>().is_some())
                        {
                            self.namespace(
                                if namespace.is_empty() {
                                    crate::effective::CLUSTER_FINDINGS_NAMESPACE
                                } else {
                                    namespace
                                },
                                Urgent,
                            );
                        }
                    }
                    Kind::AuthorizationPolicy | Kind::RequestAuthentication if namespace == root => everywhere = true,
                    // An exception reaches wherever its match says, and its findings depend on policies elsewhere.
                    Kind::Exception | Kind::CelException => everywhere = true,
                    _ if namespace.is_empty() || kind.pinned(&new.settings).is_some() => everywhere = true,
                    _ => {
                        self.namespace(namespace, Urgent);
                        if Kind::ADMISSION.contains(&kind) {
                            let exceptions =
                                new.objects(Kind::Exception).keys().chain(new.objects(Kind::CelException).keys());
                            exceptions.for_each(|key| self.namespace(&key.namespace, Routine));
                        }
                    }
                }
            }
        }
        if everywhere {
            self.all_namespaces(new);
        } else if mesh_wide {
            let affected = new.namespaces().filter(|it| old.mesh(&it.name) != new.mesh(&it.name));
            affected.for_each(|namespace| self.namespace(&namespace.name, Routine));
        }
    }

    fn rbac_changed(&self, old: &Snapshot, new: &Snapshot) {
        let mut state = self.shared.state.lock();
        for ((kind, key), read_set) in &mut state.read_sets {
            match read_set.holds(&new.rbac) {
                true => read_set.advance(&new.rbac),
                false => self.queue(*kind).add(key.clone(), Urgent),
            }
        }
        drop(state);
        // After a restart an Executor can wait long for its first check, and has no ledger until then.
        for key in self.queue(Kind::Executor).waiting(Routine) {
            let affected = |requirements: &Requirements| {
                requirements.hands_out_rights() || new.rbac.changed_since(old.rbac.generation(), &requirements.who)
            };
            let stored = new
                .get::<executor::Stored>(Kind::Executor, &key)
                .filter(|it| it.requirements.as_deref().is_ok_and(affected));
            if stored.is_some_and(|stored| contradicts(new, stored)) {
                self.queue(Kind::Executor).add(key, Urgent);
            }
        }
    }

    fn executor_changed(&self, change: &Change<'_>) {
        let [old, new] = [change.old, change.new].map(|object| object?.get::<executor::Stored>());
        // A first check can wait behind other first checks. A change to what is published cannot.
        let published = old.is_some_and(|old| old.summary.is_some());
        let priority = if published { Urgent } else { Routine };
        self.queue(Kind::Executor).add(change.key.clone(), priority);
        if old.map(|it| (&it.summary, &it.service_account_name))
            != new.map(|it| (&it.summary, &it.service_account_name))
        {
            self.namespace(&change.key.namespace, priority);
        }
    }
}
