//! Each layer's part in an outcome, in words.

use serde::Serialize;

use crate::{
    base::{
        Gap, Truth,
        text::{join, some_of},
    },
    crd::effective_policy::DataPlane,
    model::{
        istio::authorization::Action,
        port::{Port, Protocol},
    },
    policy::{
        mesh::{
            AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS,
            authorization::{RuleOf, Why},
        },
        network::{Gate, NETWORK_POLICIES, Verdict},
    },
    reach::{End, Link, Outcome},
};

const SHOWN_POLICIES: usize = 3;

#[derive(Clone, Serialize)]
pub struct Layers {
    pub egress: Layer,
    pub ingress: Layer,
    pub mtls: Layer,
    pub authorization: Layer,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    pub allowed: Truth,
    pub reason: String,
    /// The one that decides, as `Kind/namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The path of its rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_miss: Option<String>,
}

impl Layer {
    /// What is unknown is its own reason.
    pub fn new(allowed: &Truth, reason: impl Into<String>) -> Self {
        Self {
            reason: match allowed {
                Truth::Unknown(gap) => gap.to_string(),
                _ => reason.into(),
            },
            allowed: allowed.clone(),
            policy: None,
            rule: None,
            nearest_miss: None,
        }
    }

    fn by(self, policy: impl ToString, rule: Option<impl ToString>) -> Self {
        Self {
            policy: Some(policy.to_string()),
            rule: rule.map(|own| own.to_string()),
            ..self
        }
    }

    fn by_policy(self, policy: impl ToString) -> Self {
        self.by(policy, None::<&str>)
    }
}

impl Layers {
    pub fn of(link: &Link<'_>, outcome: &Outcome<'_>, port: Port) -> Self {
        let network = |gate, verdict, own, other| {
            network(link, gate, verdict, [own, other], outcome.on_the_wire, port)
        };
        Self {
            egress: network(
                link.egress.gate,
                &outcome.egress,
                link.source,
                link.destination,
            ),
            ingress: network(
                link.ingress.gate,
                &outcome.ingress,
                link.destination,
                link.source,
            ),
            mtls: mtls(link, outcome, port),
            authorization: authorization(link, outcome, port),
        }
    }

    /// In the order in which a connection meets them.
    pub fn named(&self) -> [(&'static str, &Layer); 4] {
        [
            ("egress", &self.egress),
            ("ingress", &self.ingress),
            ("mTLS", &self.mtls),
            ("authorization", &self.authorization),
        ]
    }

    pub fn each_mut(&mut self) -> [&mut Layer; 4] {
        [
            &mut self.egress,
            &mut self.ingress,
            &mut self.mtls,
            &mut self.authorization,
        ]
    }
}

fn network(
    link: &Link<'_>,
    gate: &Gate<'_>,
    verdict: &Verdict<'_>,
    [own, other]: [End<'_>; 2],
    on_the_wire: Port,
    port: Port,
) -> Layer {
    let layer = |reason: String| Layer::new(&verdict.allowed, reason);
    let Some(node) = own.node() else {
        return layer("the address is outside the cluster".into());
    };
    if let Some(foreign) = gate.foreign {
        let object = foreign.object();
        let reason = format!(
            "{} {} has a say, and is not evaluated",
            object.kind, object.key
        );
        return Layer {
            reason,
            ..layer(String::new())
        }
        .by_policy(object);
    }
    let name = node.pod().full_name();
    let tunnel = if on_the_wire == port {
        String::new()
    } else {
        format!("; the mesh's tunnel uses {on_the_wire}")
    };
    if let Some(of) = verdict.rule {
        let rule = format!(
            "NetworkPolicy {} {}[{}]",
            of.policy.key,
            of.direction.field(),
            of.index
        );
        let reason = match &verdict.allowed {
            Truth::Unknown(gap) => format!("{rule} may allow it, but {gap}"),
            _ => format!("{rule} allows {}{tunnel}", of.rule.show(of.direction)),
        };
        let policy = NETWORK_POLICIES.kind().object(&of.policy.key);
        return Layer {
            reason,
            ..layer(String::new())
        }
        .by(policy, Some(of.path()));
    }
    let Some(first) = gate.policies.first() else {
        return layer(if link.is_loop {
            "a pod can always reach itself".into()
        } else {
            format!("no NetworkPolicy isolates {name}")
        });
    };
    let keys = some_of(
        gate.policies.iter().map(|policy| &policy.key),
        SHOWN_POLICIES,
        ", ",
    );
    let miss = gate.nearest_miss(other.as_other(), on_the_wire, link.destination.ports());
    let miss = miss.filter(|_| verdict.allowed == Truth::No);
    Layer {
        nearest_miss: miss.map(|(of, how)| {
            format!(
                "NetworkPolicy {} {}[{}] {how}",
                of.policy.key,
                of.direction.field(),
                of.index
            )
        }),
        ..layer(format!(
            "{name} is isolated by NetworkPolicy {keys}, and no rule allows this{tunnel}"
        ))
    }
    .by_policy(NETWORK_POLICIES.kind().object(&first.key))
}

/// Why no proxy has a say.
fn unseen(link: &Link<'_>, port: Port) -> String {
    match link.destination.node() {
        None => "the address is outside the mesh".into(),
        Some(node) if !node.is_in_mesh() => format!(
            "the destination is not in the mesh: {}",
            node.member.why_outside
        ),
        Some(_) if port.protocol != Protocol::Tcp => {
            format!("the mesh does not see {}", port.protocol)
        }
        Some(node) if node.member.plane == DataPlane::Gateway => {
            "no PeerAuthentication holds for a gateway".into()
        }
        Some(_) => format!("port {} skips the sidecar", port.number),
    }
}

fn mtls(link: &Link<'_>, outcome: &Outcome<'_>, port: Port) -> Layer {
    let handshake = &outcome.mtls;
    let Some(setting) = handshake.setting else {
        return Layer::new(&handshake.allowed, unseen(link, port));
    };
    let source = match setting.source {
        Some(policy) => format!("from {}", policy.key),
        None => "Istio's default".into(),
    };
    let caller = match (handshake.why_plain, link.source.node()) {
        (None, Some(node)) => format!("is {}", node.identity().principal),
        (_, Some(node)) if !node.is_in_mesh() => {
            format!(
                "sends plaintext, as it is not in the mesh: {}",
                node.member.why_outside
            )
        }
        (why, _) => format!("sends plaintext: {}", why.unwrap_or_default()),
    };
    let layer = Layer::new(
        &handshake.allowed,
        format!("{}, {source}; the caller {caller}", setting.mode),
    );
    match setting.source {
        Some(policy) => layer.by_policy(PEER_AUTHENTICATIONS.kind().object(&policy.key)),
        None => layer,
    }
}

fn authorization(link: &Link<'_>, outcome: &Outcome<'_>, port: Port) -> Layer {
    let decision = &outcome.authorization;
    let mut allowed = decision.allowed.clone();
    if allowed == Truth::Yes && !decision.conditions.is_empty() {
        let conditions = join(&decision.conditions, "; ");
        allowed = Truth::Unknown(Gap::new(format_args!(
            "it depends on the request: {conditions}"
        )));
    }
    let layer = |reason: String| Layer::new(&allowed, reason);
    let by_rule = |of: RuleOf<'_>, reason: String| {
        let policy = AUTHORIZATION_POLICIES
            .kind()
            .object(&of.policy.attachment.key);
        layer(reason).by(policy, Some(of.path()))
    };
    match decision.why {
        Why::Unseen => layer(unseen(link, port)),
        Why::Unguarded => layer("no ALLOW policy attaches, and nothing denies this".into()),
        Why::Matches(of) if of.policy.action == Action::Allow => {
            by_rule(of, format!("{of} allows {}", of.rule))
        }
        Why::Matches(of) => {
            let has_http = of.rule.tests().any(|test| test.attribute.is_http());
            let is_blind = has_http && link.is_blind_to_http(outcome, port);
            let blind = if is_blind {
                "; no proxy reads HTTP on this port, so its HTTP fields are left out"
            } else {
                ""
            };
            by_rule(of, format!("{of} denies {}{blind}", of.rule))
        }
        Why::NoProvider(of) => by_rule(
            of,
            format!(
                "{of} asks the provider {}, which the mesh does not define",
                of.policy.provider
            ),
        ),
        Why::BadToken(policy, how) => {
            let key = &policy.attachment.key;
            layer(format!("RequestAuthentication {key} {how}"))
                .by_policy(REQUEST_AUTHENTICATIONS.kind().object(key))
        }
        Why::Unmatched => {
            let policies = link
                .destination
                .node()
                .into_iter()
                .flat_map(|own| own.authorizer.with(Action::Allow));
            let keys = Vec::from_iter(policies.map(|policy| &policy.attachment.key));
            let reason = format!(
                "no rule of AuthorizationPolicy {} allows this",
                some_of(&keys, SHOWN_POLICIES, ", ")
            );
            Layer {
                policy: keys
                    .first()
                    .map(|key| AUTHORIZATION_POLICIES.kind().object(key).to_string()),
                nearest_miss: link.nearest_miss(outcome, port),
                ..layer(reason)
            }
        }
    }
}
