//! Which pods are in the mesh. Istio's policies do nothing for the others.
//!
//! <https://istio.io/latest/docs/setup/additional-setup/sidecar-injection/>

use std::{cell::RefCell, collections::HashMap};

use super::{
    PEER_AUTHENTICATIONS, Resolver, ambient,
    mtls::{Setting, Winners},
    revisions::{self, INJECTION_LABEL, Revision},
};
use crate::{
    base::{Name, SyncState},
    crd::effective_policy::{DataPlane, Mode},
    model::{
        core::Namespace,
        istio::{PeerAuthentication, REVISION_LABEL},
        port::{Port, Protocol},
        workload::{
            ContainerPort, DATAPLANE_LABEL, EXCLUDED_IN, INCLUDED_IN, INJECT, INTERCEPTION, Proxy,
            REDIRECTION,
        },
    },
    policy::workloads::Pod,
    snapshot::Snapshot,
};

/// A sidecar's own, for health and metrics.
pub const PROXY_PORTS: [u16; 3] = [15020, 15021, 15090];
pub const IN_DOUBT: &str =
    "Namespace was not read, and its labels decide whether pods are in the mesh";
const NEVER_INJECTED: [&str; 4] = [
    "kube-node-lease",
    "kube-public",
    "kube-system",
    "local-path-storage",
];

/// A workload, and where it stands with the mesh.
#[derive(Clone)]
pub struct Member<'a> {
    /// With the labels that injection adds.
    pub pod: Pod<'a>,
    pub plane: DataPlane,
    /// Why it is outside, if it is.
    pub why_outside: &'static str,
    /// It may have a sidecar all the same, since its Namespace was not read.
    pub is_in_doubt: bool,
    pub revision: Revision,
    /// The mode of its namespace, under its revision.
    pub inherited: Setting<'a>,
    /// The workload-level PeerAuthentication that wins.
    pub policy: Option<&'a PeerAuthentication>,
    /// How ambient mode would resolve its policies differently.
    pub ambient_differs: Option<&'static str>,
}

/// Works out the members of one namespace.
pub struct Roll<'a> {
    snapshot: &'a Snapshot,
    pub namespace: &'a Namespace,
    by_revision: RefCell<HashMap<Name, Winners<'a>>>,
}

pub fn is_installed(snapshot: &Snapshot) -> bool {
    *snapshot.state(PEER_AUTHENTICATIONS.kind()) != SyncState::Absent
}

/// Whether the namespace's labels put its pods in the mesh.
pub fn is_enrolled(namespace: &Namespace) -> bool {
    injects(namespace) == Some(true) || ambient::is_ambient(namespace)
}

/// `None` if the namespace leaves it to each pod.
fn injects(namespace: &Namespace) -> Option<bool> {
    match namespace.labels.get(INJECTION_LABEL) {
        Some(value) => Some(value == "enabled"),
        None => namespace
            .labels
            .contains_key(REVISION_LABEL)
            .then_some(true),
    }
}

pub fn is_never_injected(namespace: &Namespace) -> bool {
    NEVER_INJECTED.contains(&namespace.name.as_str())
}

fn opts_out(pod: &Pod<'_>) -> bool {
    pod.label(INJECT).or(pod.annotation(INJECT)) == Some("false")
}

impl<'a> Roll<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &'a Namespace) -> Self {
        Self {
            snapshot,
            namespace,
            by_revision: RefCell::default(),
        }
    }

    pub fn member(&self, mut pod: Pod<'a>) -> Member<'a> {
        let (plane, why_outside) = match self.plane(&pod) {
            Ok(plane) => (plane, ""),
            Err(why) => (DataPlane::None, why),
        };
        if plane == DataPlane::Sidecar && !pod.spec.is_admitted {
            inject(&mut pod);
        }
        let revision = match &pod.spec.proxy {
            Some(Proxy::Sidecar(Some(name))) => Revision::called(self.snapshot, name),
            _ => Revision::of(self.snapshot, self.namespace, Some(&pod.labels)),
        };
        let mut by_revision = self.by_revision.borrow_mut();
        let winners = by_revision.entry(revision.name.clone()).or_insert_with(|| {
            let resolver = Resolver::new(self.snapshot, self.namespace);
            Winners::new(resolver.under(&revision).resolve())
        });
        let policy = winners.of(&pod.labels);
        Member {
            is_in_doubt: plane == DataPlane::None && self.may_be_injected(&pod),
            inherited: winners.resolved.under(None, None),
            ambient_differs: ambient::departure(&winners.resolved, policy),
            pod,
            plane,
            why_outside,
            revision,
            policy,
        }
    }

    fn plane(&self, pod: &Pod<'_>) -> Result<DataPlane, &'static str> {
        match pod.spec.proxy {
            _ if !is_installed(self.snapshot) => Err("Istio is not installed"),
            Some(Proxy::Gateway) => Ok(DataPlane::Gateway),
            _ if pod.spec.host_network => Err("it uses the host's network"),
            Some(Proxy::Sidecar(_)) => Ok(DataPlane::Sidecar),
            None if is_never_injected(self.namespace) => Err("Istio leaves its namespace alone"),
            None => self.injection(pod).or_else(|why| self.ambient(pod, why)),
        }
    }

    fn injection(&self, pod: &Pod<'_>) -> Result<DataPlane, &'static str> {
        let asks = pod.label(INJECT) == Some("true") || pod.label(REVISION_LABEL).is_some();
        match injects(self.namespace) {
            _ if opts_out(pod) => Err("sidecar.istio.io/inject is false"),
            Some(false) => Err("its namespace turns injection off"),
            None if !asks && pod.annotation(INJECT).is_some() => {
                Err("sidecar.istio.io/inject must be a label, not an annotation")
            }
            None if !asks => Err("its namespace has no label for injection or ambient mode"),
            _ if pod.spec.is_admitted => Err("it was started without a sidecar"),
            _ if revisions::is_gone(self.snapshot, self.namespace, &pod.labels) => {
                Err("istio.io/rev names a revision that has no injector")
            }
            _ => Ok(DataPlane::Sidecar),
        }
    }

    fn ambient(&self, pod: &Pod<'_>, why_not: &'static str) -> Result<DataPlane, &'static str> {
        let own = pod.label(DATAPLANE_LABEL);
        if own != Some("ambient") && !ambient::is_ambient(self.namespace) {
            Err(why_not)
        } else if own == Some("none") || pod.annotation(REDIRECTION) == Some("disabled") {
            Err("it opts out of ambient mode")
        } else {
            Ok(DataPlane::Ambient)
        }
    }

    fn may_be_injected(&self, pod: &Pod<'_>) -> bool {
        self.namespace.implied
            && is_installed(self.snapshot)
            && !is_never_injected(self.namespace)
            && !(opts_out(pod) || pod.spec.host_network || pod.spec.is_admitted)
    }
}

/// Adds what a selector or a port name can see of a sidecar.
fn inject(pod: &mut Pod<'_>) {
    let first = |keys: [&str; 2]| keys.into_iter().find_map(|key| pod.label(key));
    let name = first(["app.kubernetes.io/name", "app"]).unwrap_or(&pod.name);
    let version = first(["app.kubernetes.io/version", "version"]).unwrap_or("latest");
    let added = [
        ("security.istio.io/tlsMode", "istio".to_owned()),
        ("service.istio.io/canonical-name", name.to_owned()),
        ("service.istio.io/canonical-revision", version.to_owned()),
    ];
    for (key, value) in added {
        pod.labels.entry(key.into()).or_insert(value);
    }
    pod.ports.push(ContainerPort {
        name: "http-envoy-prom".into(),
        port: Port::tcp(15090),
    });
}

/// The numbers in an annotation such as `80, 443`.
pub fn listed_ports(annotation: Option<&str>) -> impl Iterator<Item = u16> {
    let items = annotation.unwrap_or_default().split(',');
    items.filter_map(|item| item.trim().parse().ok())
}

impl<'a> Member<'a> {
    pub fn mode(&self, port: Option<u16>) -> Setting<'a> {
        self.inherited.under(self.policy, port)
    }

    /// Whether a sidecar would see what arrives on the port.
    pub fn sidecar_captures(&self, port: Port) -> bool {
        let lists = |key| listed_ports(self.pod.annotation(key)).any(|own| own == port.number);
        let is_included = if self.includes_all() {
            !lists(EXCLUDED_IN)
        } else {
            lists(INCLUDED_IN)
        };
        port.protocol == Protocol::Tcp
            && is_included
            && !PROXY_PORTS.contains(&port.number)
            && self.pod.annotation(INTERCEPTION) != Some("NONE")
    }

    fn includes_all(&self) -> bool {
        self.pod.annotation(INCLUDED_IN).is_none()
    }

    /// The ports that its PeerAuthentication or its annotations treat unlike the others.
    pub fn named_ports(&self) -> impl Iterator<Item = u16> {
        let of_policy = self.policy.into_iter().flat_map(|own| own.ports.keys());
        let listed = [INCLUDED_IN, EXCLUDED_IN].map(|key| listed_ports(self.pod.annotation(key)));
        of_policy.copied().chain(listed.into_iter().flatten())
    }

    /// The weakest mode that any of its ports is really in. One that skips the sidecar is as good as
    /// DISABLE. The port is `None` for all that are not named.
    pub fn weakest(&self) -> (Mode, Option<u16>) {
        let mode = |port: Option<u16>| match self.plane {
            // Ambient mode cannot turn mTLS off.
            DataPlane::Ambient => self.mode(port).mode.max(Mode::Permissive),
            _ if self.skips_sidecar(port) => Mode::Disable,
            _ => self.mode(port).mode,
        };
        let named = self.named_ports().filter(|own| !PROXY_PORTS.contains(own));
        let weakest = named.map(|port| (mode(Some(port)), Some(port))).min();
        let rest = (mode(None), None);
        weakest.map_or(rest, |named| named.min(rest))
    }

    pub fn skips_sidecar(&self, port: Option<u16>) -> bool {
        let skips = match port {
            Some(number) => !self.sidecar_captures(Port::tcp(number)),
            None => !self.includes_all() || self.pod.annotation(INTERCEPTION) == Some("NONE"),
        };
        self.plane == DataPlane::Sidecar && skips
    }
}
