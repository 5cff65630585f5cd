//! A workload, with every policy that bears on its connections.

use std::{collections::BTreeSet, rc::Rc, sync::LazyLock};

use super::{Access, Selectors, running};
use crate::{
    base::{Gap, Key, Name},
    crd::effective_policy::DataPlane,
    model::{
        core::{Namespace, Service, ServicePort},
        istio::{
            AuthorizationPolicy, MeshConfig, RequestAuthentication, WAYPOINT_LABEL,
            WAYPOINT_NAMESPACE_LABEL,
        },
        network::{ALL_PORTS, Direction},
        port::{Port, Protocol},
        workload::GATEWAY_LABEL,
    },
    policy::{
        mesh::{
            self, AUTHORIZATION_POLICIES, MESH_CONFIG, Member, REQUEST_AUTHENTICATIONS, Roll,
            attached::InScope,
            authorization::{Authorizer, Identity},
            client_tls::ClientTls,
            protocol::Carries,
        },
        network::{Gate, Gates, NETWORK_POLICIES},
        workloads::{self, Pod, SERVICES, Services},
    },
    snapshot::{Inputs, Scope, Snapshot},
};

/// What the nodes of one namespace share.
pub struct Area<'a> {
    pub snapshot: &'a Snapshot,
    namespace: &'a Namespace,
    gates: Gates<'a>,
    pub authorizing: InScope<'a, AuthorizationPolicy>,
    pub authenticating: InScope<'a, RequestAuthentication>,
    services: Services<'a>,
    pub config: &'a MeshConfig,
    /// Its own DestinationRules, and the root namespace's.
    pub client_tls: [ClientTls<'a>; 2],
    pub has_network_policies: bool,
    /// Why each of these is not certain, for a workload in the mesh.
    pub mtls_gap: Option<Gap>,
    pub authorization_gap: Option<Gap>,
    pub config_gap: Option<Gap>,
    pub client_tls_gap: Option<Gap>,
    pub services_gap: Option<Gap>,
}

pub struct Node<'a> {
    pub area: Rc<Area<'a>>,
    pub member: Member<'a>,
    principal: String,
    pub ingress: Gate<'a>,
    pub egress: Gate<'a>,
    pub authorizer: Authorizer<'a>,
    /// Those that select it, the oldest first.
    pub services: Vec<(&'a Key, &'a Service)>,
    /// For a running pod that is unlike its template: the position of that among its namespace's.
    pub stray_of: Option<usize>,
    /// Its headless Services that also have a pod with no sidecar.
    pub mixed_services: Vec<&'a Key>,
}

impl<'a> Area<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &'a Namespace) -> Rc<Self> {
        static DEFAULTS: LazyLock<MeshConfig> = LazyLock::new(MeshConfig::default);
        static INPUTS: LazyLock<[Inputs; 3]> = LazyLock::new(|| {
            [
                mesh::mtls_inputs(),
                mesh::attached::policy_inputs(),
                super::client_tls_inputs(),
            ]
        });
        let name = &namespace.name;
        let [mtls_gap, authorization_gap, client_tls_gap] = INPUTS
            .each_ref()
            .map(|inputs| inputs.gaps(snapshot, name).pop_first());
        let undiscovered = (!mesh::is_discovered(snapshot, name)).then(|| {
            Gap::new(format_args!(
                "{name} is outside the mesh's discoverySelectors, but has pods with a proxy"
            ))
        });
        let unplaced = undiscovered.or_else(|| mesh::revisions::unread_tags(snapshot, name));
        // Only commands read DestinationRules.
        let reads_client_tls = !snapshot
            .state_in(mesh::DESTINATION_RULES.kind(), &Scope::of(name))
            .is_syncing();
        Rc::new(Self {
            snapshot,
            namespace,
            gates: Gates::new(snapshot, namespace),
            authorizing: InScope::new(snapshot, &AUTHORIZATION_POLICIES, name),
            authenticating: InScope::new(snapshot, &REQUEST_AUTHENTICATIONS, name),
            services: Services::of(snapshot, name),
            config: snapshot.only(&MESH_CONFIG).unwrap_or(&DEFAULTS),
            client_tls: [name, mesh::root_namespace(snapshot)]
                .map(|own| ClientTls::of(snapshot, own)),
            has_network_policies: snapshot
                .keys_within(NETWORK_POLICIES.kind(), name)
                .next()
                .is_some(),
            mtls_gap: mtls_gap.or(unplaced.clone()),
            authorization_gap: authorization_gap.or(unplaced),
            config_gap: snapshot
                .gaps(&[MESH_CONFIG.kind()], &Scope::All)
                .pop_first(),
            client_tls_gap: client_tls_gap.filter(|_| reads_client_tls),
            services_gap: snapshot
                .gaps(&[SERVICES.kind()], &Scope::of(name))
                .pop_first(),
        })
    }

    /// Each workload, and then each running pod that the selectors tell from its own.
    pub fn nodes(self: &Rc<Self>, selectors: &Selectors<'_>) -> Vec<Node<'a>> {
        let is_by_pod = selectors.tell_ordinals_apart(&self.namespace.name);
        let roll = Roll::new(self.snapshot, self.namespace);
        let pods = workloads::pods(self.snapshot, self.namespace);
        let pods = pods.flat_map(|pod| pod.split_if(is_by_pod));
        let mut members = Vec::from_iter(pods.map(|pod| roll.member(pod)));
        let strays = running::compare(self.snapshot, &roll, selectors, &mut members);
        let strays = strays.into_iter().map(|stray| Node {
            stray_of: stray.of,
            ..self.of_member(stray.member)
        });
        let templates = members.into_iter().map(|member| self.of_member(member));
        let mut nodes = Vec::from_iter(templates.chain(strays));
        let outside = nodes.iter().filter(|node| !node.is_in_mesh());
        let fronts = outside.flat_map(|node| &node.services);
        let mixed = BTreeSet::from_iter(
            fronts
                .filter(|(_, own)| own.is_headless)
                .map(|(key, _)| *key),
        );
        for node in &mut nodes {
            let keys = node.services.iter().map(|(key, _)| *key);
            node.mixed_services = keys.filter(|key| mixed.contains(key)).collect();
        }
        nodes
    }

    pub fn node(self: &Rc<Self>, pod: Pod<'a>) -> Node<'a> {
        self.of_member(Roll::new(self.snapshot, self.namespace).member(pod))
    }

    fn of_member(self: &Rc<Self>, member: Member<'a>) -> Node<'a> {
        let pod = &member.pod;
        let mut policies = self.authorizing.on(&member);
        policies.retain(|policy| policy.is_enforced());
        Node {
            area: self.clone(),
            principal: format!(
                "{}/ns/{}/sa/{}",
                self.config.trust_domain(),
                pod.namespace.name,
                pod.spec.account
            ),
            ingress: self.gates.of(pod, Direction::Ingress),
            egress: self.gates.of(pod, Direction::Egress),
            authorizer: Authorizer {
                policies,
                authentications: self.authenticating.on(&member),
                config: self.config,
                is_config_read: self.snapshot.count(MESH_CONFIG.kind()) > 0
                    && member.revision.name == *self.snapshot.settings.config_revision(),
                is_gateway: member.plane == DataPlane::Gateway,
            },
            services: self.services.selecting(&pod.labels),
            stray_of: None,
            mixed_services: Vec::new(),
            member,
        }
    }
}

impl<'a> Node<'a> {
    pub fn pod(&self) -> &Pod<'a> {
        &self.member.pod
    }

    pub fn is_in_mesh(&self) -> bool {
        self.member.plane != DataPlane::None
    }

    /// What it is known by, if it uses mTLS.
    pub fn identity(&self) -> Identity<'_> {
        Identity {
            principal: &self.principal,
            namespace: &self.pod().namespace.name,
            account: &self.pod().spec.account,
        }
    }

    /// Each port of its Services, with the port that it leads to.
    pub fn service_ports(&self) -> impl Iterator<Item = (&'a Key, &'a ServicePort, Port)> {
        self.services.iter().flat_map(move |&(key, service)| {
            let ports = service.ports.iter();
            ports.filter_map(move |own| Some((key, own, own.target(&self.pod().ports)?)))
        })
    }

    /// The ports that it or its Services declare.
    pub fn declared_ports(&self) -> impl Iterator<Item = Port> {
        let targets = self.service_ports().map(|(.., target)| target);
        self.pod().ports.iter().map(|own| own.port).chain(targets)
    }

    /// The mesh cannot close UDP and SCTP, so a workload that it shuts to all would list every caller
    /// for ports that nothing listens on.
    pub fn ports_of_note(&self) -> Access {
        if !self.is_in_mesh() {
            return Access::everything();
        }
        let others = self
            .declared_ports()
            .filter(|own| own.protocol != Protocol::Tcp);
        let others = BTreeSet::from_iter(others).into_iter();
        let others = others.map(|own| (own.protocol, own.number..=own.number));
        Access::of(others.chain([(Protocol::Tcp, ALL_PORTS)]))
    }

    pub fn gate(&self, direction: Direction) -> &Gate<'a> {
        match direction {
            Direction::Ingress => &self.ingress,
            Direction::Egress => &self.egress,
        }
    }

    /// Whether a link reads the same of both.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.member, &other.member);
        let has_same_gate = |direction| {
            let [one, other] = [self, other].map(|node| node.gate(direction));
            one.policies == other.policies && one.doubt == other.doubt
        };
        (own.pod.spec, &own.pod.labels, own.pod.namespace) == (theirs.pod.spec, &theirs.pod.labels, theirs.pod.namespace)
            && (own.plane, own.is_in_doubt, own.ambient_differs) == (theirs.plane, theirs.is_in_doubt, theirs.ambient_differs)
            && (own.inherited, own.policy) == (theirs.inherited, theirs.policy)
            && Direction::BOTH.into_iter().all(has_same_gate)
            && self.authorizer == other.authorizer
            && (&self.services, &self.mixed_services) == (&other.services, &other.mixed_services)
            && (&self.area.mtls_gap, &self.area.authorization_gap) == (&other.area.mtls_gap, &other.area.authorization_gap)
            // Any policy of its namespace may be about its waypoint.
            && self.any_waypoint().is_none()
    }

    /// If Services disagree, the oldest wins.
    pub fn carries(&self, port: Port) -> Carries {
        let mut leading_here = self.service_ports().filter(|(.., target)| *target == port);
        match leading_here.next() {
            // A gateway's listeners are set by Gateways, which are not read.
            Some((_, own, _)) if self.member.plane != DataPlane::Gateway => Carries::of(own),
            _ => Carries::Sniffed,
        }
    }

    /// The waypoint that an object with this label of its own is behind.
    pub fn waypoint<'n>(&'n self, own: Option<&'n str>) -> Option<&'n str> {
        let of_namespace = self.pod().namespace.labels.get(WAYPOINT_LABEL);
        let name = own.or(of_namespace.map(String::as_str));
        // A waypoint is not behind itself.
        name.filter(|name| *name != "none" && self.pod().label(GATEWAY_LABEL) != Some(name))
    }

    /// One that it, or any of its Services, is behind.
    pub fn any_waypoint(&self) -> Option<&str> {
        let of_services = self.services.iter().map(|(_, own)| own.waypoint.as_deref());
        let mut labels = of_services.chain([self.pod().label(WAYPOINT_LABEL)]);
        labels.find_map(|own| self.waypoint(own))
    }

    /// Whether that may be in another namespace, whose policies are not read for this.
    pub fn has_waypoint_elsewhere(&self) -> bool {
        let pod = self.pod();
        [&pod.labels, &pod.namespace.labels]
            .iter()
            .any(|own| own.contains_key(WAYPOINT_NAMESPACE_LABEL))
            || self
                .services
                .iter()
                .any(|(_, own)| own.has_waypoint_elsewhere)
    }

    pub fn key(&self) -> (&Name, &str, &Name) {
        let pod = self.pod();
        (&pod.namespace.name, pod.kind, &pod.name)
    }
}
