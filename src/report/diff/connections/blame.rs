//! Which edit is behind a connection that opens or closes.

use crate::{
    base::Key,
    finding::ObjectRef,
    policy::{
        mesh::{
            AUTHORIZATION_POLICIES, MESH_CONFIG, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS,
            authorization::Why,
        },
        network::{NETWORK_POLICIES, Verdict},
        workloads::SERVICES,
    },
    reach::{Node, Outcome},
    report::diff::remarks::Remarks,
    snapshot::NAMESPACES,
};

/// The edits that may be behind a change at one destination, before and after.
pub struct Blame {
    is_at_egress: bool,
    of_policy: Option<ObjectRef>,
    of_destination: Option<ObjectRef>,
}

impl Blame {
    pub fn new(remarks: &Remarks, outcomes: &[Outcome<'_>; 2], to: [&Node<'_>; 2]) -> Self {
        Self {
            is_at_egress: outcomes[0].egress.allowed != outcomes[1].egress.allowed,
            of_policy: first_edited(remarks, suspects(outcomes, to)),
            of_destination: first_edited(remarks, itself(to).chain(surroundings(to[1]))),
        }
    }

    /// `of_caller` is from [`of_caller`].
    pub fn with(&self, of_caller: &Option<ObjectRef>) -> Option<ObjectRef> {
        let order = if self.is_at_egress {
            [of_caller, &self.of_destination, &self.of_policy]
        } else {
            [&self.of_policy, &self.of_destination, of_caller]
        };
        order.into_iter().flatten().next().cloned()
    }
}

/// What has changed about a workload as a caller, if anything has.
pub fn of_caller(remarks: &Remarks, nodes: [&Node<'_>; 2]) -> Option<ObjectRef> {
    let policies = nodes.into_iter().flat_map(egress_policies);
    first_edited(remarks, itself(nodes).chain(policies))
}

pub fn is_policy(object: &ObjectRef) -> bool {
    object.kind.contains("Policy") || object.kind.ends_with("Authentication")
}

pub fn first_edited(
    remarks: &Remarks,
    suspects: impl IntoIterator<Item = ObjectRef>,
) -> Option<ObjectRef> {
    suspects
        .into_iter()
        .find(|object| remarks.is_edited(object))
}

fn egress_policies(node: &Node<'_>) -> Vec<ObjectRef> {
    let own = node
        .egress
        .policies
        .iter()
        .map(|own| NETWORK_POLICIES.kind().object(&own.key));
    own.chain(node.egress.foreign.map(|own| own.object()))
        .collect()
}

/// The workload and its namespace, if what a policy sees of them has changed.
fn itself([old, new]: [&Node<'_>; 2]) -> impl Iterator<Item = ObjectRef> {
    let (old, new) = (old.pod(), new.pod());
    let namespace = NAMESPACES
        .kind()
        .object(&Key::cluster(new.namespace.name.clone()));
    let workload = (old.spec != new.spec).then(|| new.object());
    workload
        .into_iter()
        .chain((old.namespace.labels != new.namespace.labels).then_some(namespace))
}

fn surroundings(node: &Node<'_>) -> impl Iterator<Item = ObjectRef> {
    let config = MESH_CONFIG.kind().pinned(&node.area.snapshot.settings);
    let services = node
        .services
        .iter()
        .map(|(key, _)| SERVICES.kind().object(key));
    services.chain(config.map(|key| MESH_CONFIG.kind().object(&key)))
}

/// The destination's policies in each layer that has changed, those that decide first.
fn suspects(outcomes: &[Outcome<'_>; 2], nodes: [&Node<'_>; 2]) -> Vec<ObjectRef> {
    let [old, new] = outcomes;
    let mut suspects = Vec::new();
    if old.ingress.allowed != new.ingress.allowed {
        let deciding = |verdict: &Verdict<'_>| verdict.rule.map(|own| own.policy.key.clone());
        let isolating = nodes
            .iter()
            .flat_map(|node| &node.ingress.policies)
            .map(|own| own.key.clone());
        let keys = outcomes
            .iter()
            .filter_map(|own| deciding(&own.ingress))
            .chain(isolating);
        suspects.extend(keys.map(|key| NETWORK_POLICIES.kind().object(&key)));
        suspects.extend(
            nodes
                .iter()
                .filter_map(|node| Some(node.ingress.foreign?.object())),
        );
    }
    let terms = |own: &Outcome<'_>| {
        (
            own.authorization.allowed.clone(),
            own.authorization.conditions.clone(),
        )
    };
    if terms(old) != terms(new) {
        let deciding = outcomes
            .iter()
            .filter_map(|own| match own.authorization.why {
                Why::Matches(rule) | Why::NoProvider(rule) => Some(rule.policy),
                _ => None,
            });
        let policies = deciding.chain(
            nodes
                .iter()
                .flat_map(|node| node.authorizer.policies.clone()),
        );
        suspects
            .extend(policies.map(|own| AUTHORIZATION_POLICIES.kind().object(&own.attachment.key)));
        let tokens = nodes
            .iter()
            .flat_map(|node| &node.authorizer.authentications);
        suspects
            .extend(tokens.map(|own| REQUEST_AUTHENTICATIONS.kind().object(&own.attachment.key)));
    }
    if old.mtls.allowed != new.mtls.allowed || terms(old) != terms(new) {
        let sources = outcomes.iter().filter_map(|own| own.mtls.setting?.source);
        suspects.extend(sources.map(|own| PEER_AUTHENTICATIONS.kind().object(&own.key)));
    }
    suspects
}
