//! A workload, with every policy that bears on its connections.

use std::{rc::Rc, sync::LazyLock};

use super::running;
use crate::{
    base::{Gap, Key, Name},
    crd::effective_policy::DataPlane,
    model::{
        core::{Namespace, Service, ServicePort},
        istio::{AuthorizationPolicy, MeshConfig, RequestAuthentication, WAYPOINT_LABEL},
        network::Direction,
        port::Port,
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
            mtls_gap: mtls_gap.or(undiscovered.clone()),
            authorization_gap: authorization_gap.or(undiscovered),
            client_tls_gap: client_tls_gap.filter(|_| reads_client_tls),
            services_gap: snapshot
                .gaps(&[SERVICES.kind()], &Scope::of(name))
                .pop_first(),
        })
    }

    /// Each workload, and then each running pod that is unlike its own. With `is_by_pod`, a
    /// StatefulSet comes pod by pod.
    pub fn nodes(self: &Rc<Self>, is_by_pod: bool) -> Vec<Node<'a>> {
        let roll = Roll::new(self.snapshot, self.namespace);
        let pods = workloads::pods(self.snapshot, self.namespace);
        let pods = pods.flat_map(|pod| pod.split_if(is_by_pod));
        let mut members = Vec::from_iter(pods.map(|pod| roll.member(pod)));
        let strays = running::compare(self.snapshot, &roll, &mut members);
        let strays = strays.into_iter().map(|stray| Node {
            stray_of: stray.of,
            ..self.of_member(stray.member)
        });
        members
            .into_iter()
            .map(|member| self.of_member(member))
            .chain(strays)
            .collect()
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
                    && member.revision.name == self.snapshot.settings.revision,
                is_gateway: member.plane == DataPlane::Gateway,
            },
            services: self.services.selecting(&pod.labels),
            stray_of: None,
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

    pub fn key(&self) -> (&Name, &str, &Name) {
        let pod = self.pod();
        (&pod.namespace.name, pod.kind, &pod.name)
    }
}
