//! One caller and one destination, through every layer.

use std::{fmt, net::IpAddr, slice, sync::LazyLock};

use super::{
    Node,
    ways::{TUNNEL, Transport, Way},
};
use crate::{
    base::{Gap, Key, Truth},
    crd::effective_policy::{DataPlane, Mode},
    model::{
        core::ServicePort,
        istio::Attachment,
        network::Direction,
        port::{Port, Protocol},
        workload::ContainerPort,
    },
    policy::{
        mesh::{
            Setting,
            authorization::{Attempt, Caller, Decision, Enforcer, Request, RuleOf, Why},
            protocol::Carries,
        },
        network::{Gate, Opening, Other, Verdict},
    },
};

static OPEN: [Gate<'static>; 2] = [
    Gate::open(Direction::Ingress),
    Gate::open(Direction::Egress),
];

#[derive(Clone, Copy)]
pub enum End<'a> {
    Node(&'a Node<'a>),
    /// One outside the cluster.
    Address(&'a IpAddr),
}

/// What is asked beside the two ends and the port.
#[derive(Clone, Copy)]
pub struct Asking<'a> {
    pub request: &'a Request,
    pub is_plaintext: bool,
    /// The one that is dialled. Without one, it may be any of the destination's or none.
    pub service: Option<(&'a Key, &'a ServicePort)>,
}

pub struct Link<'a> {
    pub source: End<'a>,
    pub destination: End<'a>,
    pub asking: Asking<'a>,
    /// Both ends are one pod.
    pub is_loop: bool,
    pub egress: Opening<'a>,
    pub ingress: Opening<'a>,
}

#[derive(Clone)]
pub struct Outcome<'a> {
    /// Whether any request gets through. Authorization has the conditions.
    pub allowed: Truth,
    pub egress: Verdict<'a>,
    pub ingress: Verdict<'a>,
    pub mtls: Handshake<'a>,
    pub authorization: Decision<'a>,
    /// The port that NetworkPolicy sees.
    pub on_the_wire: Port,
    way: Way,
}

#[derive(Clone)]
pub struct Handshake<'a> {
    pub allowed: Truth,
    /// `None` where no proxy receives the connection, or no mode holds for it.
    pub setting: Option<Setting<'a>>,
    /// Why the caller sends plaintext, if it does.
    pub why_plain: Option<&'static str>,
}

impl Asking<'_> {
    /// Any request, by any way.
    pub fn anything() -> Self {
        static ANY: LazyLock<Request> = LazyLock::new(Request::default);
        Self {
            request: &ANY,
            is_plaintext: false,
            service: None,
        }
    }
}

impl<'a> End<'a> {
    pub fn node(self) -> Option<&'a Node<'a>> {
        match self {
            Self::Node(node) => Some(node),
            Self::Address(_) => None,
        }
    }

    pub fn as_other(self) -> Other<'a> {
        match self {
            Self::Node(node) => Other::Pod(node.pod()),
            Self::Address(address) => Other::Address(*address),
        }
    }

    pub fn ports(self) -> &'a [ContainerPort] {
        self.node().map_or(&[], |node| &node.pod().ports)
    }

    fn addresses(self) -> &'a [IpAddr] {
        match self {
            Self::Node(node) => &node.pod().addresses,
            Self::Address(address) => slice::from_ref(address),
        }
    }
}

impl fmt::Display for End<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => f.write_str(&node.pod().full_name()),
            Self::Address(address) => address.fmt(f),
        }
    }
}

impl<'a> Link<'a> {
    pub fn new(source: End<'a>, destination: End<'a>, asking: Asking<'a>) -> Self {
        let [open_in, open_out] = &OPEN;
        // A pod can always reach itself. Another replica is an ordinary peer.
        let is_loop = source
            .node()
            .zip(destination.node())
            .is_some_and(|(one, other)| one.pod().kind == "Pod" && one.key() == other.key());
        let gated = |end: End<'a>| end.node().filter(|_| !is_loop);
        let egress = gated(source).map_or(open_out, |node| &node.egress);
        let ingress = gated(destination).map_or(open_in, |node| &node.ingress);
        Self {
            egress: egress.toward(destination.as_other()),
            ingress: ingress.toward(source.as_other()),
            source,
            destination,
            asking,
            is_loop,
        }
    }

    /// `port` is the one that the destination's pod is reached on.
    pub fn at(&self, port: Port) -> Outcome<'a> {
        let (expected, others) = self.ways(port);
        let mut outcome = self.by(expected, port);
        for (way, gap) in others {
            outcome.allow_for(&self.by(way, port), &gap);
        }
        outcome
    }

    fn by(&self, way: Way, port: Port) -> Outcome<'a> {
        let is_tunnelled = matches!(way.transport, Transport::Tunnel | Transport::Waypoint(_));
        let on_the_wire = if is_tunnelled { TUNNEL } else { port };
        let [mut egress, ingress] = match &way.transport {
            Transport::Waypoint(gap) => self.around_waypoint(gap, way.server, port),
            _ => [&self.egress, &self.ingress]
                .map(|own| own.at(on_the_wire, self.destination.ports())),
        };
        egress.allowed = egress.allowed.and(self.in_registry(port));
        let mtls = self.handshake(&way, port);
        let mut authorization = self.authorize(&way, port);
        if let Transport::Waypoint(gap) = &way.transport
            && self.has_policy_at_waypoint()
        {
            authorization.allowed = authorization.allowed.and(Truth::Unknown(gap.clone()));
        }
        let layers = [
            &egress.allowed,
            &ingress.allowed,
            &mtls.allowed,
            &authorization.allowed,
        ];
        Outcome {
            allowed: Truth::all(layers.map(Truth::clone)),
            egress,
            ingress,
            mtls,
            authorization,
            on_the_wire,
            way,
        }
    }

    /// Each end sees the waypoint as its peer, and the waypoint may have policies of its own.
    fn around_waypoint(&self, gap: &Gap, server: DataPlane, port: Port) -> [Verdict<'a>; 2] {
        let onward = if server == DataPlane::Ambient {
            TUNNEL
        } else {
            port
        };
        let [egress, mut ingress] =
            [(&self.egress, TUNNEL), (&self.ingress, onward)].map(|(own, port)| {
                own.gate
                    .toward(Other::Unknown(gap))
                    .at(port, self.destination.ports())
            });
        let may_be_isolated =
            |node: &Node<'_>| node.area.has_network_policies || node.has_waypoint_elsewhere();
        if self.destination.node().is_some_and(may_be_isolated) {
            ingress.allowed = ingress.allowed.and(Truth::Unknown(gap.clone()));
        }
        [egress, ingress]
    }

    fn has_policy_at_waypoint(&self) -> bool {
        let Some(node) = self.destination.node() else {
            return false;
        };
        let is_dialled = |name: &str| match self.asking.service {
            Some((key, _)) => key.name == name,
            None => node.services.iter().any(|(key, _)| key.name == name),
        };
        let is_aimed = |own: &Attachment| {
            own.targets
                .iter()
                .any(|own| own.kind != "Service" || is_dialled(&own.name))
        };
        let area = &node.area;
        node.has_waypoint_elsewhere()
            || area.authorization_gap.is_some()
            || area
                .authorizing
                .all
                .iter()
                .any(|own| own.is_enforced() && is_aimed(&own.attachment))
            || area
                .authenticating
                .all
                .iter()
                .any(|own| is_aimed(&own.attachment))
    }

    fn in_registry(&self, port: Port) -> Truth {
        let (End::Node(node), End::Address(_)) = (self.source, self.destination) else {
            return Truth::Yes;
        };
        if node.member.plane != DataPlane::Sidecar || port.protocol != Protocol::Tcp {
            Truth::Yes
        } else if node.area.config.is_registry_only() {
            Truth::Unknown(Gap::new(
                "the mesh is REGISTRY_ONLY, and ServiceEntries are not evaluated",
            ))
        } else {
            Truth::Yes.unless(&node.area.config_gap)
        }
    }

    /// The node whose proxy receives the connection.
    fn receiver(&self, way: &Way, port: Port) -> Option<&'a Node<'a>> {
        self.destination.node().filter(|node| match way.server {
            DataPlane::None => false,
            DataPlane::Sidecar => node.member.sidecar_captures(port),
            DataPlane::Ambient | DataPlane::Gateway => port.protocol == Protocol::Tcp,
        })
    }

    fn handshake(&self, way: &Way, port: Port) -> Handshake<'a> {
        let why_plain = match way.transport {
            Transport::Plain(why) => Some(why),
            _ => None,
        };
        let unseen = |allowed| Handshake {
            allowed,
            setting: None,
            why_plain,
        };
        let node = match self.receiver(way, port) {
            Some(_) if way.server == DataPlane::Gateway => return unseen(Truth::Yes),
            Some(node) => node,
            None => return unseen((way.transport != Transport::Mutual).into()),
        };
        let setting = node.member.mode(Some(port.number));
        let is_ambient = way.server == DataPlane::Ambient;
        let allowed = match (&way.transport, node.member.ambient_differs) {
            (Transport::Plain(_), Some(how)) if is_ambient => {
                Truth::Unknown(Gap::new(format_args!("in ambient mode {how}")))
            }
            (Transport::Plain(_), _) => {
                Truth::from(setting.mode != Mode::Strict).unless(&node.area.mtls_gap)
            }
            (Transport::Mutual, _) => (is_ambient || setting.mode != Mode::Disable).into(),
            (Transport::Tunnel | Transport::Waypoint(_), _) => Truth::Yes,
        };
        Handshake {
            allowed,
            setting: Some(setting),
            why_plain,
        }
    }

    fn authorize(&self, way: &Way, port: Port) -> Decision<'a> {
        let Some(node) = self.receiver(way, port) else {
            return Decision::new(Truth::Yes, Why::Unseen);
        };
        let attempt = self.attempt(way, port);
        let mut decision = node
            .authorizer
            .decide(self.enforcer(node, way, port), attempt);
        let is_sniffed = way.server != DataPlane::Ambient && node.carries(port) == Carries::Sniffed;
        if is_sniffed && decision.allowed == Truth::Yes && decision.conditions.is_empty() {
            let as_tcp = || node.authorizer.decide(Enforcer::Tcp, attempt).allowed;
            let hangs_on_protocol =
                || node.area.services_gap.is_some() || !attempt.request.is_http();
            if hangs_on_protocol() && as_tcp() != Truth::Yes {
                decision.conditions.push("only HTTP".into());
                decision.allowed = Truth::Yes.unless(&node.area.services_gap);
            }
        }
        // No policy that was not read can allow what a DENY refuses. But one may give a token or an
        // identity that a negated test misses, and the root namespace may be another.
        let stands = |of: RuleOf<'_>| {
            of.policy.attachment.key.namespace == node.pod().namespace.name
                && !of.rule.tests().any(|own| own.is_negated)
        };
        let is_denied =
            decision.allowed == Truth::No && matches!(decision.why, Why::Matches(of) if stands(of));
        if !is_denied {
            decision.allowed = decision.allowed.unless(&node.area.authorization_gap);
        }
        decision
    }

    fn enforcer(&self, node: &Node<'_>, way: &Way, port: Port) -> Enforcer {
        match node.carries(port) {
            _ if way.server == DataPlane::Ambient => Enforcer::Ztunnel,
            Carries::Tcp => Enforcer::Tcp,
            Carries::Http | Carries::Sniffed => Enforcer::Http,
        }
    }

    fn attempt<'w>(&'w self, way: &'w Way, port: Port) -> Attempt<'w> {
        let (caller, source) = match (&way.transport, self.source) {
            (Transport::Waypoint(gap), _) => (Caller::Unknown(gap), &[][..]),
            (Transport::Mutual | Transport::Tunnel, End::Node(node)) => {
                (Caller::Known(node.identity()), self.source.addresses())
            }
            _ => (Caller::Anonymous, self.source.addresses()),
        };
        Attempt {
            caller,
            source,
            destination: self.destination.addresses(),
            port: port.number,
            request: self.asking.request,
        }
    }

    /// The ALLOW rule that comes nearest to admitting what had this outcome.
    pub fn nearest_miss(&self, outcome: &Outcome<'_>, port: Port) -> Option<String> {
        let node = self.destination.node()?;
        let enforcer = self.enforcer(node, &outcome.way, port);
        let (rule, how) = node
            .authorizer
            .nearest_miss(enforcer, self.attempt(&outcome.way, port))?;
        Some(format!("{rule} {how}"))
    }

    /// Whether a rule lost its HTTP tests on the way to this outcome.
    pub fn is_blind_to_http(&self, outcome: &Outcome<'_>, port: Port) -> bool {
        let enforcer = |node| self.enforcer(node, &outcome.way, port);
        self.destination
            .node()
            .is_some_and(|node| enforcer(node) != Enforcer::Http)
    }
}

impl Outcome<'_> {
    /// Makes unknown whatever another possibility would have come out differently.
    pub fn allow_for(&mut self, other: &Self, gap: &Gap) {
        let settle = |own: &mut Truth, other: &Truth| {
            if own.known().is_some() && own != other {
                *own = Truth::Unknown(gap.clone());
            }
        };
        settle(&mut self.allowed, &other.allowed);
        settle(&mut self.egress.allowed, &other.egress.allowed);
        settle(&mut self.ingress.allowed, &other.ingress.allowed);
        settle(&mut self.mtls.allowed, &other.mtls.allowed);
        settle(
            &mut self.authorization.allowed,
            &other.authorization.allowed,
        );
        if self.authorization.conditions != other.authorization.conditions {
            for truth in [&mut self.allowed, &mut self.authorization.allowed] {
                *truth = truth.clone().and(Truth::Unknown(gap.clone()));
            }
        }
    }
}
