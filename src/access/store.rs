//! The library's copy of RBAC and of discovery. The operator feeds its cache from its snapshot
//! instead.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tokio::sync::watch;
use tracing::warn;

use super::RbacView;
use crate::{
    base::{Key, Read, SyncState, json::drop_nulls},
    catalog::Catalog,
    kube_io::{
        Target,
        watch::{Sink, Watch},
    },
    rbac::{self, Binding, Rbac, RbacWrite, Role, qualified},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Role,
    ClusterRole,
    RoleBinding,
    ClusterRoleBinding,
}

impl Kind {
    fn is_role(self) -> bool {
        matches!(self, Self::Role | Self::ClusterRole)
    }

    fn is_cluster_scoped(self) -> bool {
        matches!(self, Self::ClusterRole | Self::ClusterRoleBinding)
    }

    /// The API server validates these kinds. Should one be unreadable all the same, it grants
    /// nothing locally, and the server's replies about it are disputed.
    fn read(self, key: &Key, mut object: Value) -> Option<RbacWrite> {
        drop_nulls(&mut object);
        let read = if self.is_role() {
            Role::read(key, &object).map(|role| RbacWrite::Role(role.into()))
        } else {
            Binding::read(key, &object).map(|binding| RbacWrite::Binding(binding.into()))
        };
        read.inspect_err(|error| {
            warn!(
                object = key.to_string(),
                cause = error.to_string(),
                "object is unreadable"
            )
        })
        .ok()
    }
}

#[derive(Default)]
pub struct State {
    pub catalog: Arc<Catalog>,
    rbac: Rbac,
    /// For each `Kind`.
    live: [bool; 4],
}

impl State {
    pub fn is_live(&self) -> bool {
        !self.live.contains(&false)
    }

    fn keys(&self, kind: Kind) -> Vec<Key> {
        let mut keys: Vec<Key> = if kind.is_role() {
            self.rbac.roles().map(|role| role.key.clone()).collect()
        } else {
            self.rbac
                .bindings()
                .map(|binding| binding.key.clone())
                .collect()
        };
        keys.retain(|key| key.is_cluster() == kind.is_cluster_scoped());
        keys
    }

    fn set(&mut self, kind: Kind, key: &Key, object: Option<RbacWrite>) {
        match object {
            Some(RbacWrite::Role(role)) => self.rbac.set_role(key, Some(role)),
            Some(RbacWrite::Binding(binding)) => self.rbac.set_binding(key, Some(binding)),
            None if kind.is_role() => self.rbac.set_role(key, None),
            None => self.rbac.set_binding(key, None),
        }
    }
}

pub struct Store {
    pub state: watch::Sender<State>,
    pub view: Arc<RbacView>,
}

impl Store {
    pub fn watches() -> Vec<Watch<Kind>> {
        let kinds = [
            (Kind::Role, "roles"),
            (Kind::ClusterRole, "clusterroles"),
            (Kind::RoleBinding, "rolebindings"),
            (Kind::ClusterRoleBinding, "clusterrolebindings"),
        ];
        let watches = kinds.map(|(kind, plural)| {
            let target = Target {
                group: rbac::GROUP.into(),
                plural: plural.into(),
                only_metadata: false,
                filter: Key::default(),
                beside: &[],
                view_of: None,
            };
            Watch::new(kind, target, qualified(plural, rbac::GROUP))
        });
        watches.into()
    }

    fn edit(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(|state| {
            change(state);
            self.view.publish(&state.rbac, state.is_live());
        });
    }
}

impl Sink for Store {
    type Kind = Kind;
    type Listed = BTreeMap<Key, RbacWrite>;

    fn set_catalog(&self, catalog: Arc<Catalog>) {
        self.edit(|state| state.catalog = catalog);
    }

    fn collect(&self, kind: &Kind, listed: &mut Self::Listed, key: Key, object: Value) {
        if let Some(object) = kind.read(&key, object) {
            listed.insert(key, object);
        }
    }

    fn reset(&self, &kind: &Kind, listed: Self::Listed, sync_state: SyncState) {
        self.edit(|state| {
            for deleted in state
                .keys(kind)
                .iter()
                .filter(|key| !listed.contains_key(key))
            {
                state.set(kind, deleted, None);
            }
            for (key, object) in listed {
                state.set(kind, &key, Some(object));
            }
            state.live[kind as usize] = sync_state == SyncState::Live;
        });
    }

    fn apply(&self, &kind: &Kind, key: Key, object: Option<Value>) {
        let object = object.and_then(|object| kind.read(&key, object));
        self.edit(|state| state.set(kind, &key, object));
    }

    fn set_state(&self, &kind: &Kind, sync_state: SyncState) {
        self.edit(|state| state.live[kind as usize] = sync_state == SyncState::Live);
    }

    fn count(&self, &kind: &Kind) -> usize {
        self.state.borrow().keys(kind).len()
    }
}
