//! Whether one connection or request gets through.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::{Endpoint, Layer, Layers, endpoint::Found};
use crate::{
    base::{Gap, Gaps, Truth, text::join},
    crd::effective_policy::DataPlane,
    model::{
        core::ServicePort,
        port::{Port, Protocol},
    },
    policy::mesh::authorization::Request,
    reach::{Area, Asking, End, Link, Node, Selectors},
    snapshot::Snapshot,
};

pub struct Question {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// A Service's own, if the destination is one. It may be left out if there is only one.
    pub port: Option<u16>,
    pub protocol: Option<Protocol>,
    pub request: Request,
    pub is_plaintext: bool,
}

#[derive(Serialize)]
pub struct Answer {
    pub source: String,
    pub destination: String,
    pub port: u16,
    pub protocol: Protocol,
    pub allowed: Truth,
    /// What the routes agree on.
    pub layers: Layers,
    /// One pair of pods for each different outcome.
    pub routes: Vec<Route>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub notes: BTreeSet<String>,
    #[serde(skip)]
    pub gaps: Gaps,
}

#[derive(Serialize)]
pub struct Route {
    pub source: String,
    pub destination: String,
    /// The one that the pod is reached on.
    pub port: u16,
    pub allowed: Truth,
    pub layers: Layers,
}

pub fn can_reach(snapshot: &Snapshot, question: &Question) -> Result<Answer> {
    let endpoints = [&question.source, &question.destination];
    ensure!(
        endpoints.iter().any(|own| own.namespace().is_some()),
        "both ends are addresses, which stand for what is outside the cluster"
    );
    let selectors = Selectors::of(&[snapshot]);
    let [near, far] = endpoints.map(|endpoint| {
        let namespace = endpoint
            .namespace()
            .and_then(|name| snapshot.namespace(name));
        namespace.map_or_else(Vec::new, |own| Area::new(snapshot, own).nodes(&selectors))
    });
    let source = question.source.find(snapshot, &near)?;
    let destination = question.destination.find(snapshot, &far)?;
    let sources = ends(&question.source, &source, &near);
    let destinations = ends(&question.destination, &destination, &far);
    let (port, service_port) = dialled(question, &destination, &destinations)?;
    let asking = Asking {
        request: &question.request,
        is_plaintext: question.is_plaintext,
        service: destination.service.map(|(key, _)| key).zip(service_port),
    };

    let mut routes: Vec<Route> = Vec::new();
    let mut notes = BTreeSet::from_iter(
        endpoints
            .iter()
            .filter_map(|own| own.note(near.iter().chain(&far))),
    );
    let targets = |to: End<'_>| match service_port {
        Some(own) => destination.targets(own, to.ports()),
        None => vec![port],
    };
    for (to, target) in destinations
        .iter()
        .flat_map(|&to| targets(to).into_iter().map(move |own| (to, own)))
    {
        for &from in &sources {
            let link = Link::new(from, to, asking);
            let route = Route::of(&link, target);
            if routes
                .iter()
                .all(|other| other.outcome() != route.outcome())
            {
                notes.extend(notes_on(snapshot, &link, target));
                routes.push(route);
            }
        }
    }
    let Some((allowed, layers)) = agreed(&routes) else {
        bail!(
            "no pod of {} declares the port that its targetPort names",
            destination.name
        );
    };
    let mut gaps = &source.gaps | &destination.gaps;
    gaps.extend(snapshot.unparsed.iter().cloned());
    Ok(Answer {
        source: source.name,
        destination: destination.name,
        port: port.number,
        protocol: port.protocol,
        allowed: allowed.unless(&gaps),
        layers,
        routes,
        notes,
        gaps,
    })
}

fn ends<'a>(endpoint: &'a Endpoint, found: &Found<'_>, nodes: &'a [Node<'a>]) -> Vec<End<'a>> {
    match endpoint {
        Endpoint::Address(address) => vec![End::Address(address)],
        Endpoint::Object(..) => found
            .nodes
            .iter()
            .map(|&own| End::Node(&nodes[own]))
            .collect(),
    }
}

fn dialled<'a>(
    question: &Question,
    destination: &Found<'a>,
    ends: &[End<'_>],
) -> Result<(Port, Option<&'a ServicePort>)> {
    let Question { port, protocol, .. } = *question;
    let of_service = destination.service_ports(port, protocol)?;
    let mut ports = Vec::from_iter(of_service.iter().map(|own| (own.dialled(), Some(*own))));
    if let (None, Some(number)) = (destination.service, port) {
        ports.push((Port::new(number, protocol.unwrap_or_default()), None));
    } else if destination.service.is_none() {
        let declared = ends
            .iter()
            .filter_map(|end| end.node())
            .flat_map(|node| &node.pod().spec.ports);
        let declared = declared
            .map(|own| own.port)
            .filter(|own| protocol.is_none_or(|given| given == own.protocol));
        ports.extend(
            BTreeSet::from_iter(declared)
                .into_iter()
                .map(|own| (own, None)),
        );
    }
    // Of one number's several protocols, TCP is meant.
    ports.sort_by_key(|(port, _)| *port);
    match ports[..] {
        [only] => Ok(only),
        [first, ..] if port.is_some() => Ok(first),
        [] => bail!(
            "{} declares no port; give one with --port",
            destination.name
        ),
        _ => {
            let all = join(ports.iter().map(|(port, _)| port), ", ");
            bail!(
                "{} has the ports {all}; choose one with --port",
                destination.name
            )
        }
    }
}

impl Route {
    fn of(link: &Link<'_>, port: Port) -> Self {
        let outcome = link.at(port);
        let layers = Layers::of(link, &outcome, port);
        Self {
            source: link.source.to_string(),
            destination: link.destination.to_string(),
            port: port.number,
            // The layer also counts a request that was not given whole.
            allowed: outcome.allowed.and(layers.authorization.allowed.clone()),
            layers,
        }
    }

    fn outcome(&self) -> (Option<bool>, [Option<bool>; 4]) {
        let layers = self.layers.named().map(|(_, layer)| layer.allowed.known());
        (self.allowed.known(), layers)
    }
}

fn agreed(routes: &[Route]) -> Option<(Truth, Layers)> {
    let (first, others) = routes.split_first()?;
    let (mut allowed, mut layers) = (first.allowed.clone(), first.layers.clone());
    let differs = Truth::Unknown(Gap::new("it is not the same for every pod"));
    for other in others {
        if other.allowed.known() != allowed.known() {
            allowed = differs.clone();
        }
        for (own, (_, theirs)) in layers.each_mut().into_iter().zip(other.layers.named()) {
            if own.allowed.known() != theirs.allowed.known() {
                *own = Layer::new(&differs, "");
            }
        }
    }
    Some((allowed, layers))
}

fn notes_on(snapshot: &Snapshot, link: &Link<'_>, port: Port) -> Vec<String> {
    let mut notes = Vec::new();
    let outcome = link.at(port);
    let ends = [link.source, link.destination].map(End::node);
    for node in ends
        .into_iter()
        .flatten()
        .filter(|node| node.stray_of.is_some())
    {
        let name = node.pod().full_name();
        notes.push(format!(
            "{name} is unlike its template, so a restart may change this."
        ));
    }
    let [source, Some(destination)] = ends else {
        return notes;
    };
    if destination.member.plane == DataPlane::Sidecar {
        notes.extend(destination.member.revision.note(snapshot));
    }
    let has_service = destination
        .service_ports()
        .any(|(.., target)| target == port);
    let is_from_sidecar = source.is_some_and(|own| own.member.plane == DataPlane::Sidecar);
    if is_from_sidecar
        && outcome.mtls.why_plain.is_none()
        && outcome.on_the_wire == port
        && !has_service
    {
        notes.push("No Service leads to this port, and a sidecar that dials a pod's address sends plaintext. To ask about that, add --plaintext.".into());
    }
    if outcome.allowed == Truth::Yes && !outcome.authorization.conditions.is_empty() {
        notes.push(if link.asking.request.is_complete() {
            "Give --host to ask about one request.".into()
        } else {
            "Give --method and --path to ask about one request.".into()
        });
    }
    notes
}
