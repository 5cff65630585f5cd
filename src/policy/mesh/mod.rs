//! Istio's security policies: which mTLS mode holds, what attaches, and what is ignored.
//!
//! <https://istio.io/latest/docs/concepts/security/#peer-authentication>

mod ambient;
mod attached;
pub mod chain;
mod findings;
pub mod lint;
mod mtls;
mod resolver;
mod service_ports;
#[cfg(test)]
mod tests;

pub use attached::{attached, attached_inputs};
pub use findings::FINDER;
pub use mtls::{Membership, Resolved, membership, mtls_inputs};
pub use resolver::{Resolver, root_namespace};

use crate::{
    base::Key,
    model::{
        Settings,
        core::Service,
        istio::{Attachable, GROUP, MeshConfig, PeerAuthentication},
    },
    snapshot::Table,
};

pub static MESH_CONFIG: Table<MeshConfig> = Table::namespaced("", "ConfigMap", "configmaps")
    .pinned(config_map)
    .beside(&[GROUP]);
pub static PEER_AUTHENTICATIONS: Table<PeerAuthentication> =
    Table::namespaced(GROUP, "PeerAuthentication", "peerauthentications");
pub static AUTHORIZATION_POLICIES: Table<Attachable> =
    Table::namespaced(GROUP, "AuthorizationPolicy", "authorizationpolicies");
pub static REQUEST_AUTHENTICATIONS: Table<Attachable> =
    Table::namespaced(GROUP, "RequestAuthentication", "requestauthentications");
pub static SERVICES: Table<Service> = Table::namespaced("", "Service", "services").beside(&[GROUP]);

fn config_map(settings: &Settings) -> Key {
    let name = match settings.revision.as_str() {
        "default" => "istio".to_owned(),
        revision => format!("istio-{revision}"),
    };
    Key::new(settings.istio_namespace.clone(), name)
}
