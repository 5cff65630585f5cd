//! Rules of a NetworkPolicy whose peers or ports match nothing.

use std::rc::Rc;

use super::{
    Survey,
    elsewhere::{FALSE_NAME_LABEL, Residents, looks_at_pods, selects_any, values},
    is_generated,
};
use crate::{
    base::{Key, Selector},
    finding::{Path, Rule},
    model::{
        core::{NAME_LABEL, Service},
        network::{Direction, Peer, Ports},
        port::Port,
    },
    policy::{network::RuleOf, workloads::Pod},
    reach::Node,
};

/// An egress rule for more workloads than this is not about the ports of any of them.
const MAX_DESTINATIONS: usize = 100;

/// A pod that a rule's ports are about, with its Services.
pub type Destination<'d> = (&'d Pod<'d>, Vec<(&'d Key, &'d Service)>);

impl<'a> Survey<'_, 'a> {
    /// `selected` are the policy's own pods.
    pub(super) fn peers_and_ports(&mut self, of: RuleOf<'a>, selected: &[&Node<'a>]) {
        let places = Vec::from_iter(of.rule.peers.iter().map(|peer| self.places(of, peer)));
        for (index, (peer, places)) in of.rule.peers.iter().zip(&places).enumerate() {
            let path = of.path().field(of.direction.preposition()).index(index);
            self.peer(&of.policy.key, path, peer, places.as_deref());
        }
        if of.rule.ports.is_empty() {
            return;
        }
        let destinations = match of.direction {
            Direction::Ingress => selected
                .iter()
                .map(|own| (own.pod(), own.services.clone()))
                .collect(),
            Direction::Egress => peers_as_destinations(&of.rule.peers, &places).unwrap_or_default(),
        };
        if !destinations.is_empty() && self.knows_pods {
            self.ports(of, &destinations);
        }
    }

    /// The workloads of the namespaces that a peer is in. `None` unless it names them, and they are
    /// known.
    fn places(&self, of: RuleOf<'_>, peer: &Peer) -> Option<Vec<Rc<Residents<'a>>>> {
        let names = match peer {
            Peer::Pods { pods, .. } if !looks_at_pods(of, pods) => Vec::new(),
            Peer::Pods {
                namespaces: None, ..
            } => vec![self.namespace.name.as_str()],
            Peer::Pods {
                namespaces: Some(own),
                ..
            } => values(own, NAME_LABEL),
            Peer::Block(_) => Vec::new(),
        };
        let places = names.iter().map(|name| self.elsewhere.residents(name));
        places
            .collect::<Option<Vec<_>>>()
            .filter(|own| !own.is_empty())
    }

    fn peer(&mut self, key: &Key, path: Path, peer: &Peer, places: Option<&[Rc<Residents<'a>>]>) {
        let Peer::Pods { namespaces, pods } = peer else {
            return;
        };
        if let Some(selector) = namespaces
            && !selector.selects_all()
            && self.elsewhere.knows_namespaces()
            && !selects_any(self.snapshot, selector)
        {
            return self.no_namespace(key, path.field("namespaceSelector"), selector);
        }
        let has_none = |place: &Rc<Residents<'_>>| {
            place
                .selected(&pods.requirements(), |labels| pods.matches(labels))
                .next()
                .is_none()
        };
        let is_picky = !pods.selects_all() && !pods.keys().any(is_generated);
        if is_picky && places.is_some_and(|places| places.iter().all(has_none)) {
            let message = format!("no workload is among the {peer}");
            self.flag_network(
                Rule::SelectsNoWorkload,
                key,
                path.field("podSelector"),
                message,
            );
        }
    }

    fn no_namespace(&mut self, key: &Key, path: Path, selector: &Selector) {
        let mut meant = values(selector, FALSE_NAME_LABEL).into_iter();
        let meant = meant.find(|name| {
            self.snapshot
                .namespace(name)
                .is_some_and(|own| !own.implied)
        });
        let is_live = self.snapshot.catalog.is_live();
        let message = match meant {
            Some(name) => {
                format!("no namespace has the labels {selector}; did you mean {NAME_LABEL}={name}?")
            }
            None if is_live => format!("no namespace has the labels {selector}"),
            // Files seldom hold every namespace that they name.
            None if !values(selector, NAME_LABEL).is_empty() => return,
            None => format!("no namespace among these files has the labels {selector}"),
        };
        self.flag_network(Rule::SelectsNothing, key, path, message);
        if meant.is_none() && !is_live {
            self.soften();
        }
    }

    fn ports(&mut self, of: RuleOf<'_>, destinations: &[Destination<'_>]) {
        for (index, ports) in of.rule.ports.iter().enumerate() {
            let path = of.path().field("ports").index(index);
            match ports {
                Ports::Named(_, name) => {
                    if let Some(message) = undeclared(of, ports, name, destinations) {
                        self.flag_network(Rule::PortNameUndeclared, &of.policy.key, path, message);
                    }
                }
                Ports::Range(protocol, range) if range.len() == 1 => {
                    let port = Port::new(*range.start(), *protocol);
                    let is_allowed = |pod: &Pod<'_>, target| of.rule.has_port(target, &pod.ports);
                    if let Some(message) = service_port(port, destinations, is_allowed) {
                        self.flag_network(Rule::ServicePort, &of.policy.key, path, message);
                    }
                }
                Ports::Range(..) => {}
            }
        }
    }
}

/// Says so if no pod has a port of this name, or if one has it only on its Service.
fn undeclared(
    of: RuleOf<'_>,
    ports: &Ports,
    name: &str,
    destinations: &[Destination<'_>],
) -> Option<String> {
    let lacking = Vec::from_iter(
        destinations
            .iter()
            .filter(|(pod, _)| ports.resolve(&pod.ports).is_none()),
    );
    for (pod, services) in &lacking {
        for (key, service) in services {
            let target = service
                .ports
                .iter()
                .find(|own| own.name == name)
                .and_then(|own| own.target(&pod.ports));
            if target.is_some_and(|target| !of.rule.has_port(target, &pod.ports)) {
                let pod = pod.short_name();
                return Some(format!(
                    "{name} names a port of Service {key}, but no containerPort of {pod}"
                ));
            }
        }
    }
    (lacking.len() == destinations.len())
        .then(|| format!("no pod that this is about declares a port {ports}"))
}

fn peers_as_destinations<'d>(
    peers: &'d [Peer],
    places: &'d [Option<Vec<Rc<Residents<'d>>>>],
) -> Option<Vec<Destination<'d>>> {
    let mut destinations = Vec::new();
    for (peer, places) in peers.iter().zip(places) {
        let Peer::Pods { pods, .. } = peer else {
            return None;
        };
        for place in places.as_ref()? {
            let services = place.services.as_ref()?;
            let members = place.selected(&pods.requirements(), |labels| pods.matches(labels));
            let members = members.take(MAX_DESTINATIONS);
            destinations.extend(members.map(|own| (&own.pod, services.selecting(&own.pod.labels))));
        }
    }
    (destinations.len() < MAX_DESTINATIONS).then_some(destinations)
}

/// Says so if the port is only a Service's, and the rule lacks the one that it leads to.
pub fn service_port(
    port: Port,
    destinations: &[Destination<'_>],
    is_listed: impl Fn(&Pod<'_>, Port) -> bool,
) -> Option<String> {
    let mut mistaken = None;
    for (pod, services) in destinations {
        if pod.ports.iter().any(|own| own.port == port) {
            return None;
        }
        for (key, own) in services
            .iter()
            .flat_map(|(key, own)| own.ports.iter().map(move |own| (key, own)))
        {
            match own.target(&pod.ports) {
                Some(target) if target == port => return None,
                Some(target) if own.dialled() == port && !is_listed(pod, target) => {
                    mistaken = mistaken.or(Some((key, target.number)));
                }
                _ => {}
            }
        }
    }
    let (service, target) = mistaken?;
    Some(format!(
        "{} is the port of Service {service}, but the workload listens on its targetPort, {target}",
        port.number
    ))
}
