//! How a connection travels: in plaintext, over mTLS, through a tunnel or through a waypoint. Where
//! that cannot be told, each possibility is tried, so that it counts only if they end differently.

use std::net::IpAddr;

use super::{End, Link, Node};
use crate::{
    base::{Gap, Key, selects},
    crd::effective_policy::{DataPlane, Mode},
    model::{
        istio::DestinationRule,
        network::Block,
        port::{Port, Protocol},
        workload::{EXCLUDED_OUT, EXCLUDED_RANGES, INCLUDED_RANGES, INTERCEPTION},
    },
    policy::{
        mesh::members::{IN_DOUBT, listed_ports},
        workloads::Pod,
    },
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
                let overrides = self.overrides(source, destination, port, &expected.transport);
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
                "the destination is behind a waypoint, {name}, which is not evaluated"
            ))),
            None => destination.area.services_gap.clone(),
        }
    }

    /// What may have a sidecar send other than it would by itself.
    fn overrides(
        &self,
        source: &Node<'_>,
        destination: &Node<'_>,
        port: Port,
        expected: &Transport,
    ) -> Vec<(Transport, Gap)> {
        let (here, there) = (&source.area, &destination.area);
        let unread = [&here.client_tls_gap, &there.client_tls_gap, &there.mtls_gap];
        // The first reason for each is enough.
        let mut plain = unread
            .into_iter()
            .flatten()
            .find(|_| destination.is_in_mesh())
            .cloned();
        let mut mutual = None;
        let is_dialled = |key: &Key| self.asking.service.is_none_or(|(own, _)| own == key);
        let dialled = destination.services.iter().find(|(key, _)| is_dialled(key));
        if may_skip_by_address(source.pod(), dialled.and_then(|(_, own)| own.address)) {
            plain.get_or_insert_with(|| {
                Gap::new("the caller's annotations may let this address skip its sidecar")
            });
        }
        for (service, own, _) in destination
            .service_ports()
            .filter(|own| own.2 == port && is_dialled(own.0))
        {
            if destination.mixed_services.contains(&service) {
                plain.get_or_insert_with(|| Gap::new(format_args!(
                    "the headless Service {service} also has pods with no sidecar, so its callers may send plaintext to all"
                )));
            }
            let places = [
                &here.client_tls[0],
                &there.client_tls[0],
                &there.client_tls[1],
            ];
            let rules = places.iter().flat_map(|place| place.for_service(service));
            for (key, rule) in rules.filter(|(key, rule)| is_for(key, rule, source.pod())) {
                for tls in rule
                    .tls
                    .iter()
                    .filter(|tls| tls.port.is_none_or(|only| only == u64::from(own.port)))
                {
                    let reason = if tls.is_istio_mutual {
                        &mut mutual
                    } else {
                        &mut plain
                    };
                    reason.get_or_insert_with(|| {
                        Gap::new(format_args!(
                            "DestinationRule {key} sets the caller's TLS, and is not evaluated"
                        ))
                    });
                }
            }
        }
        let plain = plain.map(|gap| (Transport::Plain("its settings say so"), gap));
        let mutual = mutual
            .filter(|_| matches!(expected, Transport::Plain(_)))
            .map(|gap| (Transport::Mutual, gap));
        plain.into_iter().chain(mutual).collect()
    }
}

fn is_for(key: &Key, rule: &DestinationRule, client: &Pod<'_>) -> bool {
    rule.selector.is_empty()
        || (key.namespace == client.namespace.name && selects(&rule.selector, &client.labels))
}

/// `address` is the Service's, if that is known.
fn may_skip_by_address(client: &Pod<'_>, address: Option<IpAddr>) -> bool {
    let may_hold = |ranges: &str| {
        let mut blocks = ranges.split(',').filter_map(|own| Block::parse(own.trim()));
        blocks
            .any(|block| address.map_or_else(|| block.may_hold_pods(), |own| block.contains(&own)))
    };
    client.annotation(EXCLUDED_RANGES).is_some_and(may_hold)
        || client
            .annotation(INCLUDED_RANGES)
            .is_some_and(|own| !may_hold(own))
}
