//! An end of a connection as people write it, and the pods that it stands for.

use std::{fmt, net::IpAddr, ptr};

use anyhow::{Result, bail, ensure};

use crate::{
    base::{
        Gaps, Key, Name, selects,
        text::{did_you_mean, join},
    },
    catalog::Catalog,
    model::{
        core::{Service, ServicePort},
        port::{Port, Protocol},
        workload::ContainerPort,
    },
    policy::workloads::{self, Pod, SERVICES, WORKLOADS},
    reach::{Node, running},
    snapshot::{Kind, Scope, Snapshot},
};

pub enum Endpoint {
    /// One outside the cluster.
    Address(IpAddr),
    /// With no kind, a Service or else a workload.
    Object(Key, Option<Kind>),
}

/// What an endpoint has turned out to be.
pub struct Found<'a> {
    pub name: String,
    pub service: Option<(&'a Key, &'a Service)>,
    /// Positions among the nodes of its namespace.
    pub nodes: Vec<usize>,
    /// Why it may stand for other pods too.
    pub gaps: Gaps,
}

fn kinds() -> impl Iterator<Item = Kind> {
    [SERVICES.kind()].into_iter().chain(workloads::kinds())
}

impl Endpoint {
    /// `[NAMESPACE/][KIND/]NAME`, a Service's DNS name, or an address.
    pub fn parse(text: &str, namespace: &str, catalog: &Catalog) -> Result<Self> {
        if let Ok(address) = text.trim_matches(['[', ']']).parse() {
            return Ok(Self::Address(address));
        }
        ensure!(
            text.parse::<ipnet::IpNet>().is_err(),
            "{text} is a range; give one address in it"
        );
        ensure!(
            !text.contains(':'),
            "{text} is no name or address; give a port with --port"
        );
        let kind = |name: &str| {
            if let Some(kind) = kinds().find(|own| own.name().eq_ignore_ascii_case(name)) {
                return Ok(Some(kind));
            }
            let resource = catalog.resolve(name)?;
            match kinds().find(|own| own.group() == resource.group && own.name() == resource.kind) {
                Some(kind) => Ok(Some(kind)),
                None => bail!(
                    "a {} is neither a workload nor a Service; name one of its pods",
                    resource.kind
                ),
            }
        };
        let (namespace, kind, name) = match Vec::from_iter(text.split('/'))[..] {
            [namespace, of, name] => (namespace, kind(of)?, name),
            [first, name] => {
                kind(first).map_or((first, None, name), |kind| (namespace, kind, name))
            }
            [host] => match Vec::from_iter(host.split('.'))[..] {
                [name] => (namespace, None, name),
                [name, namespace] | [name, namespace, "svc", ..] => {
                    (namespace, Some(SERVICES.kind()), name)
                }
                [pod, _, namespace, "svc", ..] => (namespace, kind("pod")?, pod),
                _ => bail!(
                    "{text} is no Service's name; for a host outside the cluster, give its address"
                ),
            },
            _ => bail!("write {text} as NAMESPACE/KIND/NAME"),
        };
        ensure!(
            !namespace.is_empty() && !name.is_empty(),
            "write {text} as NAMESPACE/KIND/NAME"
        );
        Ok(Self::Object(Key::new(namespace, name), kind))
    }

    pub fn namespace(&self) -> Option<&Name> {
        match self {
            Self::Address(_) => None,
            Self::Object(key, _) => Some(&key.namespace),
        }
    }

    /// Says so if it is the address of one of these.
    pub fn note<'a>(&self, mut nodes: impl Iterator<Item = &'a Node<'a>>) -> Option<String> {
        let Self::Address(address) = self else {
            return None;
        };
        let name = nodes
            .find(|node| node.pod().addresses.contains(address))?
            .pod()
            .full_name();
        Some(format!(
            "{address} is taken to be outside the cluster. To ask about the pod that has it, name {name}."
        ))
    }

    /// `nodes` are those of its namespace.
    pub fn find<'a>(&self, snapshot: &'a Snapshot, nodes: &[Node<'_>]) -> Result<Found<'a>> {
        let (key, kind) = match self {
            Self::Object(key, kind) => (key, *kind),
            Self::Address(address) => {
                return Ok(Found {
                    name: address.to_string(),
                    service: None,
                    nodes: Vec::new(),
                    gaps: Gaps::new(),
                });
            }
        };
        let candidates = Vec::from_iter(kinds().filter(|own| kind.is_none_or(|kind| kind == *own)));
        let found = candidates
            .iter()
            .find_map(|&kind| of_kind(snapshot, kind, key, nodes));
        let Some(found) = found else {
            let gaps = snapshot.gaps(&candidates, &Scope::of(&key.namespace));
            if let Some(gap) = gaps.first().or(snapshot.unparsed.first()) {
                bail!("{self} was not found, but {gap}");
            }
            let others = candidates
                .iter()
                .flat_map(|&kind| snapshot.keys_within(kind, &key.namespace));
            bail!(
                "there is no {self}{}",
                did_you_mean(&key.name, others.map(|own| &*own.name))
            );
        };
        if let Some((_, service)) = found.service.filter(|_| found.nodes.is_empty()) {
            ensure!(
                !service.selector.is_empty(),
                "Service {key} has no selector; name a pod or an address behind it"
            );
            let why = found.gaps.first().map(|gap| format!(", but {gap}"));
            bail!(
                "Service {key} selects no workload{}",
                why.unwrap_or_default()
            );
        }
        Ok(found)
    }
}

fn of_kind<'a>(
    snapshot: &'a Snapshot,
    kind: Kind,
    key: &Key,
    nodes: &[Node<'_>],
) -> Option<Found<'a>> {
    let positions = |is_wanted: &dyn Fn(&Node<'_>) -> bool| {
        Vec::from_iter((0..nodes.len()).filter(|&own| is_wanted(&nodes[own])))
    };
    let mut rests_on = vec![running::PODS.kind()];
    let mut service = None;
    let mut found = if kind == SERVICES.kind() {
        let mut services = snapshot.within(&SERVICES, &key.namespace);
        let selector = &service
            .insert(services.find(|own| own.0 == key)?)
            .1
            .selector;
        rests_on.extend(workloads::kinds());
        let mut found =
            positions(&|node| !selector.is_empty() && selects(selector, &node.pod().labels));
        // Where pods are seen to run, a workload with none is no backend.
        let is_running = |own: &usize| !nodes[*own].pod().addresses.is_empty();
        if found.iter().any(is_running) {
            found.retain(is_running);
        }
        found
    } else if kind.name() == "Pod" {
        let is_it = |node: &Node<'_>| node.pod().kind == "Pod" && node.pod().name == key.name;
        let mut found = positions(&|node| is_it(node) || node.pod().replicas.contains(&key.name));
        found.extend(positions(&|node| has_ordinal(node.pod(), &key.name)));
        rests_on.clear();
        vec![*found.first()?]
    } else {
        let spec = snapshot.get(WORKLOADS.iter().find(|own| own.kind() == kind)?, key)?;
        let is_template = |node: &Node<'_>| ptr::eq(node.pod().spec, spec);
        positions(&|node| {
            is_template(node) || node.stray_of.is_some_and(|own| is_template(&nodes[own]))
        })
    };
    // A template that none of its running pods is like says only what later ones will be.
    let superseded = Vec::from_iter(found.iter().filter_map(|&own| nodes[own].stray_of));
    found.retain(|own| !superseded.contains(own) || !nodes[*own].pod().addresses.is_empty());
    Some(Found {
        name: format!(
            "{}/{}/{}",
            key.namespace,
            kind.name().to_lowercase(),
            key.name
        ),
        gaps: snapshot.gaps(&rests_on, &Scope::of(&key.namespace)),
        nodes: found,
        service,
    })
}

/// Whether it is a StatefulSet that makes a pod of this name.
fn has_ordinal(set: &Pod<'_>, name: &str) -> bool {
    let index = name
        .strip_prefix(&*set.name)
        .and_then(|rest| rest.strip_prefix('-')?.parse().ok());
    set.kind == "StatefulSet" && index.is_some_and(|own| set.spec.ordinals.contains(&own))
}

impl<'a> Found<'a> {
    /// Where a port of its Service leads on a pod. One that lacks a named port is no endpoint. Nothing
    /// translates a headless Service's, so the caller may as well dial it as it stands.
    pub fn targets(&self, port: &ServicePort, declared: &[ContainerPort]) -> Vec<Port> {
        let is_headless = self.service.is_some_and(|(_, own)| own.is_headless);
        let target = port.target(declared);
        let dialled = target
            .and(Some(port.dialled()))
            .filter(|own| is_headless && Some(*own) != target);
        target.into_iter().chain(dialled).collect()
    }

    /// The ports of its Service that fit what was given. Empty if it is no Service.
    pub fn service_ports(
        &self,
        number: Option<u16>,
        protocol: Option<Protocol>,
    ) -> Result<Vec<&'a ServicePort>> {
        let Some((key, service)) = self.service else {
            return Ok(Vec::new());
        };
        let fits = |own: &&ServicePort| {
            number.is_none_or(|number| number == own.port)
                && protocol.is_none_or(|given| given == own.protocol)
        };
        let ports = Vec::from_iter(service.ports.iter().filter(fits));
        let all = join(service.ports.iter().map(ServicePort::dialled), ", ");
        ensure!(
            !service.ports.is_empty(),
            "Service {key} has no ports; name its workload instead"
        );
        ensure!(
            !ports.is_empty(),
            "Service {key} has no such port, only {all}"
        );
        Ok(ports)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Object(key, Some(kind)) => write!(f, "{} {key}", kind.name()),
            Self::Object(key, None) => write!(f, "Service or workload {key}"),
        }
    }
}
