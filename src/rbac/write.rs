//! Writes of roles and bindings, and RBAC as they would leave it.

use std::{fmt, sync::Arc};

use anyhow::Result;
use serde_json::Value;

use super::{Binding, GROUP, Identity, Rbac, Role, Topic, role_title};
use crate::base::{Key, Read, json::group_and_kind};

/// A role or a binding that is written.
#[derive(Clone, Debug, PartialEq)]
pub enum RbacWrite {
    Role(Arc<Role>),
    Binding(Arc<Binding>),
}

impl RbacWrite {
    /// `None` for a manifest of any other kind. `namespace` is where it goes if it is namespaced.
    pub fn of(manifest: &Value, namespace: &str) -> Result<Option<Self>> {
        let (group, kind) = group_and_kind(manifest);
        let namespace = if kind.starts_with("Cluster") {
            ""
        } else {
            namespace
        };
        let key = Key::new(namespace, Key::of(manifest).name);
        Ok(match (group, kind) {
            (GROUP, "Role" | "ClusterRole") => Some(Self::Role(Role::read(&key, manifest)?.into())),
            (GROUP, "RoleBinding" | "ClusterRoleBinding") => {
                Some(Self::Binding(Binding::read(&key, manifest)?.into()))
            }
            _ => None,
        })
    }

    /// The parts of RBAC that decide whether `who` holds what this hands out.
    pub fn topics<'a>(&self, who: &'a Identity) -> impl Iterator<Item = Topic> + use<'a> {
        let role = match self {
            Self::Role(role) => &role.key,
            Self::Binding(binding) => &binding.role,
        };
        Topic::rights(who, &self.key().namespace).chain([Topic::roles(&role.namespace)])
    }

    pub fn key(&self) -> &Key {
        match self {
            Self::Role(role) => &role.key,
            Self::Binding(binding) => &binding.key,
        }
    }
}

impl fmt::Display for RbacWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => f.write_str(&role_title(&role.key)),
            Self::Binding(binding) => binding.fmt(f),
        }
    }
}

impl Rbac {
    /// The role or binding of that kind, as it is now.
    pub fn stored(&self, kind: &str, key: &Key) -> Option<RbacWrite> {
        if kind.ends_with("Binding") {
            self.bindings.get(key).cloned().map(RbacWrite::Binding)
        } else {
            self.roles.get(key).cloned().map(RbacWrite::Role)
        }
    }

    /// Makes the object that the write is about what it is in `other`.
    pub fn restore(&mut self, write: &RbacWrite, other: &Self) {
        let key = write.key();
        match write {
            RbacWrite::Role(_) => self.set_role(key, other.roles.get(key).cloned()),
            RbacWrite::Binding(_) => self.set_binding(key, other.bindings.get(key).cloned()),
        }
    }

    /// RBAC once these writes are stored, and before the aggregation controller has seen them.
    pub(super) fn with<'a>(&self, writes: impl IntoIterator<Item = &'a RbacWrite>) -> Self {
        let mut after = self.clone();
        for write in writes {
            match write {
                RbacWrite::Role(role) => after.set_role(&role.key, Some(role.clone())),
                RbacWrite::Binding(binding) => {
                    after.set_binding(&binding.key, Some(binding.clone()))
                }
            }
        }
        after
    }
}
