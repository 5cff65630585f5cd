//! AuthorizationPolicies that the workloads' proxies will not enforce as they read.

use super::{
    Survey, names,
    peers::{Destination, service_port},
};
use crate::{
    base::Key,
    crd::effective_policy::DataPlane,
    finding::{Path, Rule},
    model::{
        istio::{
            AuthorizationPolicy,
            authorization::{Action, Attribute, Test},
        },
        port::Port,
        workload::GATEWAY_LABEL,
    },
    policy::mesh::{
        AUTHORIZATION_POLICIES, REQUEST_AUTHENTICATIONS,
        authorization::{Attempt, Caller, Enforcer, Identity, Request, RuleOf},
        protocol::Carries,
    },
    policy::workloads::Pod,
    reach::Node,
};

impl<'a> Survey<'_, 'a> {
    pub(super) fn flag_mesh(
        &mut self,
        rule: Rule,
        key: &Key,
        path: Path,
        message: impl AsRef<str>,
    ) {
        self.flag(rule, AUTHORIZATION_POLICIES.kind(), key, path, message);
    }

    pub(super) fn authorization(&mut self) {
        let selected = self.grouped(|node| {
            let policies = node
                .authorizer
                .policies
                .iter()
                .filter(|_| node.is_in_mesh());
            policies.map(|policy| &policy.attachment.key)
        });
        for &policy in &self.area.authorizing.all {
            let key = &policy.attachment.key;
            let nodes = selected.get(key).map_or(&[][..], Vec::as_slice);
            // A policy of the root namespace is told of here only for what it does here.
            self.shuts_tcp(policy, nodes);
            self.lost_on_ztunnel(policy, nodes);
            self.unchecked_tokens(policy, nodes);
            if key.namespace == self.namespace.name {
                self.selector(
                    AUTHORIZATION_POLICIES.kind(),
                    key,
                    &policy.attachment.selector,
                );
                self.values(policy);
                self.service_ports(policy, nodes);
            }
        }
        self.tokens();
        self.waypoints();
    }

    fn shuts_tcp(&mut self, policy: &AuthorizationPolicy, nodes: &[&Node<'_>]) {
        let mut rules = RuleOf::all(policy).filter(|_| policy.action == Action::Deny);
        let is_unbounded = |own: &RuleOf<'_>| {
            let attributes = || own.rule.tests().map(|test| &test.attribute);
            attributes().any(Attribute::is_http) && !attributes().any(|own| *own == Attribute::Port)
        };
        let Some(rule) = rules.find(is_unbounded) else {
            return;
        };
        let sidecars = nodes
            .iter()
            .filter(|node| node.member.plane == DataPlane::Sidecar);
        let mut ports = sidecars.flat_map(|node| node.service_ports().map(move |own| (node, own)));
        let is_tcp = |node: &Node<'_>, target| {
            node.member.sidecar_captures(target) && node.carries(target) == Carries::Tcp
        };
        if let Some((_, (service, own, _))) =
            ports.find(|(node, (.., target))| is_tcp(node, *target))
        {
            let message = format!(
                "on TCP this rule loses its HTTP fields and denies the rest, such as port {} of Service {service}",
                own.port
            );
            self.flag_mesh(
                Rule::DenyShutsTcp,
                &policy.attachment.key,
                rule.path(),
                message,
            );
        }
    }

    fn lost_on_ztunnel(&mut self, policy: &AuthorizationPolicy, nodes: &[&Node<'_>]) {
        let mut nodes = nodes.to_vec();
        nodes.retain(|node| node.member.plane == DataPlane::Ambient);
        let lost = policy.tests().find(|test| Enforcer::Ztunnel.cannot(test));
        let (path, what) = match (policy.action, lost) {
            _ if nodes.is_empty() => return,
            (Action::Custom, _) => (
                Path::of(&["spec", "action"]),
                "skips a CUSTOM policy".into(),
            ),
            (Action::Allow, Some(test)) => (
                test.path.clone(),
                format!("cannot see {}, and drops the rule", test.name),
            ),
            (_, Some(test)) => (
                test.path.clone(),
                format!("cannot see {}, and denies more or nothing", test.name),
            ),
            (_, None) => return,
        };
        let message = format!("for the ambient {}, ztunnel {what}", names(&nodes));
        self.flag_mesh(Rule::HttpOnZtunnel, &policy.attachment.key, path, message);
    }

    fn unchecked_tokens(&mut self, policy: &AuthorizationPolicy, nodes: &[&Node<'_>]) {
        let mut nodes = nodes.to_vec();
        nodes.retain(|node| {
            node.member.plane != DataPlane::Ambient && node.authorizer.authentications.is_empty()
        });
        if let Some(test) = policy
            .tests()
            .find(|test| test.attribute.is_of_token())
            .filter(|_| !nodes.is_empty())
        {
            let message = format!(
                "no RequestAuthentication attaches to {}, so no request has a token",
                names(&nodes)
            );
            self.flag_mesh(
                Rule::TokenNeverRead,
                &policy.attachment.key,
                test.path.clone(),
                message,
            );
        }
    }

    fn service_ports(&mut self, policy: &AuthorizationPolicy, nodes: &[&Node<'_>]) {
        let of_ports = Vec::from_iter(
            policy
                .tests()
                .filter(|test| test.attribute == Attribute::Port),
        );
        if of_ports.is_empty() || !self.knows_pods || self.is_root() {
            return;
        }
        let destinations: Vec<Destination<'_>> = nodes
            .iter()
            .map(|own| (own.pod(), own.services.clone()))
            .collect();
        for Test { values, path, .. } in of_ports {
            let ports =
                Vec::from_iter(values.iter().map(|value| value.parse().ok().map(Port::tcp)));
            for (index, port) in ports.iter().enumerate() {
                let is_listed = |_: &Pod<'_>, target| ports.contains(&Some(target));
                if let Some(message) =
                    port.and_then(|port| service_port(port, &destinations, is_listed))
                {
                    self.flag_mesh(
                        Rule::ServicePort,
                        &policy.attachment.key,
                        path.clone().index(index),
                        message,
                    );
                }
            }
        }
    }

    fn tokens(&mut self) {
        let undemanded = self.grouped(|node| {
            let authorizer = &node.authorizer;
            let mut tests = authorizer.policies.iter().flat_map(|own| own.tests());
            let mut rules = authorizer.authentications.iter().flat_map(|own| &own.rules);
            let is_demanded = tests.any(|test| test.attribute.is_of_token())
                || rules.any(|own| own.demands_token());
            let policies = authorizer.authentications.iter();
            policies
                .filter(move |_| node.is_in_mesh() && !is_demanded)
                .map(|own| &own.attachment.key)
        });
        let kind = REQUEST_AUTHENTICATIONS.kind();
        for (key, policy) in self
            .snapshot
            .within(&REQUEST_AUTHENTICATIONS, &self.namespace.name)
        {
            self.selector(kind, key, &policy.attachment.selector);
            if let Some(nodes) = undemanded.get(key).filter(|_| !policy.rules.is_empty()) {
                let message = format!(
                    "nothing demands a token, so a request with none reaches {}",
                    names(nodes)
                );
                self.flag(
                    Rule::TokenNotDemanded,
                    kind,
                    key,
                    Path::of(&["spec", "jwtRules"]),
                    message,
                );
            }
        }
    }

    fn waypoints(&mut self) {
        let waypoints = self.grouped(|node| node.pod().label(GATEWAY_LABEL));
        let shut_out = self.grouped(|node| {
            let name = node
                .any_waypoint()
                .filter(|_| node.member.plane == DataPlane::Ambient)?;
            let policy = node.authorizer.with(Action::Allow).next()?;
            // Istio names the account after the Gateway, and files have no workload to show it.
            let made = waypoints.get(name).and_then(|own| own.first());
            let account = made.map_or(name, |own| own.identity().account);
            (!node.has_waypoint_elsewhere() && !admits(node, account))
                .then_some((&policy.attachment.key, name))
        });
        for ((key, waypoint), nodes) in shut_out {
            let message = format!(
                "no rule allows {waypoint}, the waypoint through which the mesh reaches {}",
                names(&nodes)
            );
            self.flag_mesh(Rule::WaypointOmitted, key, Path::of(&["spec"]), message);
        }
    }
}

/// Whether it may admit this account of its own namespace, on any port that it declares.
fn admits(node: &Node<'_>, account: &str) -> bool {
    let namespace = node.identity().namespace;
    let waypoint = Identity {
        principal: &format!(
            "{}/ns/{namespace}/sa/{account}",
            node.area.config.trust_domain()
        ),
        namespace,
        account,
    };
    let request = Request::default();
    let mut ports = node.declared_ports().map(|port| port.number).chain([0]);
    ports.any(|port| {
        let attempt = Attempt {
            caller: Caller::Known(waypoint),
            source: &[],
            destination: &[],
            port,
            request: &request,
        };
        node.authorizer
            .decide(Enforcer::Ztunnel, attempt)
            .allowed
            .known()
            != Some(false)
    })
}
