//! Istio's security policies: which mTLS mode holds, what attaches, and what is ignored.
//!
//! <https://istio.io/latest/docs/concepts/security/#peer-authentication>

mod ambient;
mod attached;
pub mod chain;
pub mod coverage;
mod findings;
pub mod lint;
pub mod members;
mod mtls;
mod resolver;
mod revisions;
mod service_ports;
#[cfg(test)]
mod tests;

pub use attached::{attached, attached_inputs};
pub use findings::FINDER;
pub use members::{Member, Roll};
pub use mtls::{Membership, Resolved, Winners, membership, mtls_inputs};
pub use resolver::{Resolver, root_namespace};
pub use revisions::Revision;

use crate::{
    base::Key,
    model::{
        Settings,
        istio::{Attachable, GROUP, Injector, MeshConfig, PeerAuthentication},
        vap,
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
pub static INJECTORS: Table<Injector> = Table::cluster(
    vap::GROUP,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
)
.only(Injector::is_one);

fn config_map(settings: &Settings) -> Key {
    let name = match settings.revision.as_str() {
        "default" => "istio".to_owned(),
        revision => format!("istio-{revision}"),
    };
    Key::new(settings.istio_namespace.clone(), name)
}
