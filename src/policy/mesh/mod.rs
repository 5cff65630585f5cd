//! Istio's security policies: which mTLS mode holds, what attaches, and what is ignored.
//!
//! <https://istio.io/latest/docs/concepts/security/#peer-authentication>

mod ambient;
pub mod attached;
pub mod authorization;
pub mod chain;
pub mod client_tls;
pub mod coverage;
mod findings;
pub mod lint;
pub mod members;
mod mtls;
pub mod protocol;
mod resolver;
pub mod revisions;
mod service_ports;
#[cfg(test)]
mod tests;

pub use findings::FINDER;
pub use members::{Member, Roll};
pub use mtls::{Membership, Resolved, Setting, Winners, membership, mtls_inputs};
pub use resolver::{Resolver, is_discovered, root_namespace};
pub use revisions::Revision;

use crate::{
    base::Key,
    model::{
        Settings,
        istio::{
            AuthorizationPolicy, DestinationRule, GROUP, Injector, MeshConfig, NETWORKING_GROUP,
            PeerAuthentication, RequestAuthentication,
        },
        vap,
    },
    snapshot::Table,
};

pub static MESH_CONFIG: Table<MeshConfig> = Table::namespaced("", "ConfigMap", "configmaps")
    .pinned(config_map)
    .beside(&[GROUP]);
pub static PEER_AUTHENTICATIONS: Table<PeerAuthentication> =
    Table::namespaced(GROUP, "PeerAuthentication", "peerauthentications");
pub static AUTHORIZATION_POLICIES: Table<AuthorizationPolicy> =
    Table::namespaced(GROUP, "AuthorizationPolicy", "authorizationpolicies");
pub static REQUEST_AUTHENTICATIONS: Table<RequestAuthentication> =
    Table::namespaced(GROUP, "RequestAuthentication", "requestauthentications");
pub static DESTINATION_RULES: Table<DestinationRule> =
    Table::namespaced(NETWORKING_GROUP, "DestinationRule", "destinationrules")
        .only(DestinationRule::sets_tls);
pub static INJECTORS: Table<Injector> = Table::cluster(
    vap::GROUP,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
)
.only(Injector::is_one);

pub fn config_map(settings: &Settings) -> Key {
    let name = match settings.config_revision().as_str() {
        "default" => "istio".to_owned(),
        revision => format!("istio-{revision}"),
    };
    Key::new(settings.istio_namespace.clone(), name)
}
