//! Which protocol a sidecar takes a port to carry.
//!
//! <https://istio.io/latest/docs/ops/configuration/traffic-management/protocol-selection/>

use crate::model::core::ServicePort;

/// Where the server speaks first, so that sniffing would hang.
const SERVER_FIRST: [u16; 4] = [25, 53, 3306, 27017];

#[derive(Clone, Copy, PartialEq)]
pub enum Carries {
    Http,
    Tcp,
    /// HTTP if the first bytes look like it.
    Sniffed,
}

impl Carries {
    pub fn of(port: &ServicePort) -> Self {
        let declared = match &port.app_protocol {
            Some(protocol) => protocol.as_str(),
            None => port.name.split('-').next().unwrap_or_default(),
        };
        match declared.to_lowercase().as_str() {
            "http" | "http2" | "grpc" | "grpc-web" | "kubernetes.io/h2c" | "kubernetes.io/ws" => {
                Self::Http
            }
            "tcp" | "tls" | "https" | "mongo" | "mysql" | "redis" => Self::Tcp,
            _ if SERVER_FIRST.contains(&port.port) => Self::Tcp,
            _ => Self::Sniffed,
        }
    }
}
