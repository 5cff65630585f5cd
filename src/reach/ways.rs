//! How a connection travels: in plaintext, over mTLS, through a tunnel or through a waypoint. Where
//! that cannot be told, each possibility is tried, so that it counts only if they end differently.

use super::{End, Link, Node};
use crate::{
    base::{Gap, Key},
    crd::effective_policy::{DataPlane, Mode},
    model::{
        network::Block,
        port::{Port, Protocol},
        workload::{EXCLUDED_OUT, EXCLUDED_RANGES, INCLUDED_RANGES, INTERCEPTION},
    },
    policy::mesh::members::{IN_DOUBT, listed_ports},
};

/// HBONE, on which ambient pods receive from the mesh.
pub const TUNNEL: Port = Port::tcp(15008);

#[derive(Clone, PartialEq)]
pub enum Transport {
    /// With the reason.
    Plain(&'static str),
    Mutual,
    Tunnel,
    Waypoint(Gap),
}

#[derive(Clone, PartialEq)]
pub struct Way {
    pub transport: Transport,
    pub server: DataPlane,
}

impl Link<'_> {
    /// The way that is expected, and each other with why it is possible.
    pub(super) fn ways(&self, port: Port) -> (Way, Vec<(Way, Gap)>) {
        let plane = |end: End<'_>| end.node().map_or(DataPlane::None, |own| own.member.plane);
        let is_in_doubt = |end: End<'_>| end.node().is_some_and(|own| own.member.is_in_doubt);
        let (client, server) = (plane(self.source), plane(self.destination));
        let way = |client, server| Way {
            transport: self.transport(client, server, port),
            server,
        };
        let expected = way(client, server);
        let mut others = Vec::new();
        if port.protocol != Protocol::Tcp {
            return (expected, others);
        }
        let sidecar = DataPlane::Sidecar;
        let (of_client, of_server) = (is_in_doubt(self.source), is_in_doubt(self.destination));
        for (applies, client, server, whose) in [
            (of_server, client, sidecar, "destination's"),
            (of_client, sidecar, server, "caller's"),
            (of_client && of_server, sidecar, sidecar, "caller's"),
        ] {
            if applies {
                others.push((
                    way(client, server),
                    Gap::new(format_args!("the {whose} {IN_DOUBT}")),
                ));
            }
        }
        let (End::Node(source), End::Node(destination)) = (self.source, self.destination) else {
            return (expected, others);
        };
        let with = |transport| Way { transport, server };
        match client {
            _ if self.asking.is_plaintext => {}
            DataPlane::None => {}
            DataPlane::Ambient => match self.waypoint(destination) {
                // Whoever dials a Service goes through its waypoint, but a pod's address may not.
                Some(gap) if self.asking.service.is_some() => {
                    return (with(Transport::Waypoint(gap)), others);
                }
                Some(gap) => others.push((with(Transport::Waypoint(gap.clone())), gap)),
                None => {}
            },
            DataPlane::Sidecar | DataPlane::Gateway => {
                let overrides = self.overrides(source, destination, &expected.transport);
                others.extend(
                    overrides
                        .into_iter()
                        .map(|(transport, gap)| (with(transport), gap)),
                );
            }
        }
        (expected, others)
    }

    fn transport(&self, client: DataPlane, server: DataPlane, port: Port) -> Transport {
        let (End::Node(source), End::Node(destination)) = (self.source, self.destination) else {
            return Transport::Plain("an address is outside the mesh");
        };
        let target = &destination.member;
        let why_plain = match (client, server) {
            _ if port.protocol != Protocol::Tcp => "the mesh carries only TCP",
            _ if self.asking.is_plaintext => "that is what was asked",
            (DataPlane::None, _) => "it is not in the mesh",
            (_, DataPlane::None | DataPlane::Gateway) => "the destination has no sidecar",
            (DataPlane::Sidecar, _) if self.skips_own_sidecar(source, destination, port) => {
                "the connection skips its sidecar"
            }
            (DataPlane::Ambient, _) | (_, DataPlane::Ambient) => return Transport::Tunnel,
            _ if !source.area.config.has_auto_mtls() => "enableAutoMtls is off",
            _ if target.inherited.mode == Mode::Disable => "the destination's namespace is DISABLE",
            _ if target.mode(Some(port.number)).mode == Mode::Disable => "the port is DISABLE",
            _ if !target.sidecar_captures(port) => "the port skips the sidecar",
            _ => return Transport::Mutual,
        };
        Transport::Plain(why_plain)
    }

    /// The annotation names the port that is dialled, which is a Service's if there is one.
    fn skips_own_sidecar(&self, source: &Node<'_>, destination: &Node<'_>, port: Port) -> bool {
        let pod = source.pod();
        let dialled = match self.asking.service {
            Some((_, own)) => own.port,
            None => {
                let mut ports = destination.service_ports();
                let leading_here = ports.find(|(.., target)| *target == port);
                leading_here.map_or(port.number, |(_, own, _)| own.port)
            }
        };
        pod.annotation(INTERCEPTION) == Some("NONE")
            || pod.annotation(INCLUDED_RANGES) == Some("")
            || listed_ports(pod.annotation(EXCLUDED_OUT)).any(|own| own == dialled)
    }

    fn waypoint(&self, destination: &Node<'_>) -> Option<Gap> {
        let mut services = destination.services.iter();
        let name = match self.asking.service {
            Some((key, _)) => {
                destination.waypoint(services.find(|own| own.0 == key)?.1.waypoint.as_deref())
            }
            None => destination.any_waypoint(),
        };
        match name {
            Some(name) => Some(Gap::new(format_args!(
                "the destination is behind the waypoint {name}, which is not evaluated"
            ))),
            None => destination.area.services_gap.clone(),
        }
    }

    /// What may have a sidecar send other than it would by itself.
    fn overrides(
        &self,
        source: &Node<'_>,
        destination: &Node<'_>,
        expected: &Transport,
    ) -> Vec<(Transport, Gap)> {
        const OVERRIDDEN: Transport = Transport::Plain("its settings say so");
        let mut found = Vec::new();
        let ranges = source
            .pod()
            .annotation(EXCLUDED_RANGES)
            .unwrap_or_default()
            .split(',');
        if ranges
            .filter_map(|own| Block::parse(own.trim()))
            .any(|own| own.may_hold_pods())
        {
            let gap = Gap::new("the caller's excludeOutboundIPRanges may take in the destination");
            found.push((OVERRIDDEN, gap));
        }
        let (here, there) = (&source.area, &destination.area);
        let unread = [&here.client_tls_gap, &there.client_tls_gap, &there.mtls_gap];
        let unread = unread
            .into_iter()
            .flatten()
            .next()
            .filter(|_| destination.is_in_mesh());
        found.extend(unread.map(|gap| (OVERRIDDEN, gap.clone())));

        let is_dialled = |key: &&Key| self.asking.service.is_none_or(|(own, _)| own == *key);
        for service in destination
            .services
            .iter()
            .map(|(key, _)| *key)
            .filter(is_dialled)
        {
            let places = [
                &here.client_tls[0],
                &there.client_tls[0],
                &there.client_tls[1],
            ];
            for (key, rule) in places.iter().flat_map(|own| own.for_service(service)) {
                let gap = || {
                    Gap::new(format_args!(
                        "DestinationRule {key} sets the caller's TLS, and is not evaluated"
                    ))
                };
                if rule.has_other {
                    found.push((OVERRIDDEN, gap()));
                }
                if rule.has_mutual && matches!(expected, Transport::Plain(_)) {
                    found.push((Transport::Mutual, gap()));
                }
            }
        }
        found
    }
}
