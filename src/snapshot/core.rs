//! The tables that every subject rests on.

use super::{Kind, Table};
use crate::{
    model::core::Namespace,
    rbac::{Binding, GROUP, Role},
};

pub static NAMESPACES: Table<Namespace> = Table::cluster("", "Namespace", "namespaces");
pub static ROLES: Table<Role> = Table::namespaced(GROUP, "Role", "roles");
pub static CLUSTER_ROLES: Table<Role> = Table::cluster(GROUP, "ClusterRole", "clusterroles");
pub static ROLE_BINDINGS: Table<Binding> = Table::namespaced(GROUP, "RoleBinding", "rolebindings");
pub static CLUSTER_ROLE_BINDINGS: Table<Binding> =
    Table::cluster(GROUP, "ClusterRoleBinding", "clusterrolebindings");

pub static RBAC: [Kind; 4] = [
    ROLES.kind(),
    CLUSTER_ROLES.kind(),
    ROLE_BINDINGS.kind(),
    CLUSTER_ROLE_BINDINGS.kind(),
];
