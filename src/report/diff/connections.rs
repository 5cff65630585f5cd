//! The connections that a change opens and closes, between workloads that are there on both sides.

use std::collections::BTreeMap;

use super::{Category, Change, Report, Risk, causes::Clause, remarks::Remarks};
use crate::{
    base::{
        Key, Truth,
        text::{counted, some_of},
    },
    finding::ObjectRef,
    policy::{
        mesh::{
            AUTHORIZATION_POLICIES, MESH_CONFIG, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS,
            authorization::Why,
        },
        network::{NETWORK_POLICIES, Verdict},
        workloads::SERVICES,
    },
    reach::{self, Access, Crowds, End, Group, Link, Map, Node, Outcome, Sources, Span},
    snapshot::{NAMESPACES, Snapshot},
};

/// For each risk. A policy for a whole cluster can open or close millions, so the rest are counted.
const MAX_LISTED: usize = 2000;
/// Callers that fare alike are one change from here on.
const MAX_CALLERS: usize = 20;
const SHOWN_CALLERS: usize = 3;

/// The ports that open, or those that close.
struct Shift {
    access: Access,
    is_opening: bool,
    /// False if either side is unknown.
    is_certain: bool,
}

struct Comparison<'a, 'r> {
    maps: &'a [Map<'a>; 2],
    /// The positions of each workload that is on both sides.
    pairs: Vec<[usize; 2]>,
    /// For each workload, what changed about it as a caller, if anything did.
    edits: Vec<Option<ObjectRef>>,
    remarks: &'a Remarks,
    report: &'a mut Report<'r>,
    tallies: BTreeMap<Risk, Tally>,
}

#[derive(Default)]
struct Tally {
    listed: usize,
    unlisted: usize,
}

pub fn compare(before: &Snapshot, after: &Snapshot, remarks: &Remarks, report: &mut Report<'_>) {
    let inputs = reach::inputs();
    let is_read = |side: &Snapshot| side.unlisted(&inputs.kinds()).is_empty();
    if !is_read(before) || !is_read(after) || inputs.affected(before, after).all().is_empty() {
        return;
    }
    let is_by_pod = [before, after].into_iter().any(reach::tells_ordinals_apart);
    let maps = [before, after].map(|side| Map::with(side, is_by_pod));
    let [old, new] = maps.each_ref().map(|map| &map.nodes);
    let positions: BTreeMap<_, usize> = old.iter().map(Node::key).zip(0..).collect();
    let pairs = new
        .iter()
        .zip(0..)
        .filter_map(|(node, own)| Some([*positions.get(&node.key())?, own]));
    let pairs = Vec::from_iter(pairs);
    let edits = pairs.iter().map(|&[one, other]| {
        let nodes = [&old[one], &new[other]];
        first_edited(
            remarks,
            nodes
                .map(egress_policies)
                .concat()
                .into_iter()
                .chain(itself(nodes)),
        )
    });
    let mut comparison = Comparison {
        maps: &maps,
        edits: edits.collect(),
        pairs,
        remarks,
        report,
        tallies: BTreeMap::new(),
    };
    comparison.run();
}

impl<'a> Comparison<'a, '_> {
    fn nodes(&self, workload: usize) -> [&'a Node<'a>; 2] {
        [0, 1].map(|side| &self.maps[side].nodes[self.pairs[workload][side]])
    }

    fn run(&mut self) {
        let crowd = |(pair, edit): (&[usize; 2], &Option<ObjectRef>)| {
            let crowds = [0, 1].map(|side| self.maps[side].crowds.of[pair[side]]);
            (crowds, edit.as_ref().map(is_policy))
        };
        let crowds = Crowds::by(self.pairs.iter().zip(&self.edits).map(crowd));
        let workloads =
            [0, 1].map(|side| BTreeMap::from_iter(self.pairs.iter().map(|own| own[side]).zip(0..)));
        for destination in 0..self.pairs.len() {
            let sides = [0, 1].map(|side| self.maps[side].sources(self.pairs[destination][side]));
            let named = sides
                .iter()
                .zip(&workloads)
                .flat_map(|(sources, workloads)| {
                    sources
                        .named
                        .iter()
                        .filter_map(|own| workloads.get(own).copied())
                });
            let has_crowds = sides.iter().any(|own| own.has_crowds);
            let sources = Sources::new(named.collect(), destination, has_crowds);
            for group in crowds.groups(&sources, destination) {
                self.compare(group, destination);
            }
        }
        for (&risk, tally) in self.tallies.iter().filter(|(_, own)| own.unlisted > 0) {
            self.report.list(Change {
                category: Category::Connection,
                subject: "others".into(),
                before: None,
                after: Some(counted(tally.unlisted, "more connection")),
                namespace: "".into(),
                risk,
            });
        }
    }

    fn compare(&mut self, group: Group<'_>, destination: usize) {
        let (from, to) = (self.nodes(group.first), self.nodes(destination));
        let links = [0, 1].map(|side| reach::link(End::Node(from[side]), End::Node(to[side])));
        for shift in shifts(links.each_ref().map(Link::access)) {
            let outcomes = links
                .each_ref()
                .map(|link| link.at(shift.access.0[0].first_port()));
            let is_at_egress = outcomes[0].egress.allowed != outcomes[1].egress.allowed;
            let policy = first_edited(self.remarks, suspects(&outcomes, to));
            let of_destination = first_edited(self.remarks, itself(to).chain(surroundings(to[1])));
            let blame = |caller: usize| {
                let order = match is_at_egress {
                    true => [&self.edits[caller], &of_destination, &policy],
                    false => [&policy, &of_destination, &self.edits[caller]],
                };
                let cause = order.into_iter().flatten().next();
                cause.cloned().unwrap_or_else(|| to[1].pod().object())
            };
            let risk = shift.risk(&blame(group.first));
            let tally = self.tallies.entry(risk).or_default();
            if tally.listed >= MAX_LISTED {
                tally.unlisted += group.len();
                continue;
            }
            tally.listed += group.len();
            let mut by_cause: BTreeMap<ObjectRef, Vec<String>> = BTreeMap::new();
            for caller in group.members() {
                let name = self.nodes(caller)[1].pod().full_name();
                by_cause.entry(blame(caller)).or_default().push(name);
            }
            for (cause, mut callers) in by_cause {
                if callers.len() > MAX_CALLERS {
                    callers = vec![some_of(callers, SHOWN_CALLERS, ", ")];
                }
                for caller in callers {
                    self.explain(&cause, &caller, to[1], &shift);
                }
            }
        }
    }

    fn explain(&mut self, cause: &ObjectRef, source: &str, destination: &Node<'_>, shift: &Shift) {
        let risk = shift.risk(cause);
        let subject = format!("{source} -> {}", destination.pod().full_name());
        let (verb, state) = match (shift.is_opening, shift.is_certain) {
            (true, true) => ("opens", "allowed"),
            (true, false) => ("may open", "may be allowed"),
            (false, true) => ("closes", "allowed"),
            (false, false) => ("may close", "may be allowed"),
        };
        let said = format!("{state} on {}", shift.access);
        let effect = format!("{verb} {subject} on {}", shift.access);
        self.report
            .causes
            .add(cause.clone(), Clause::new(risk, effect), None);
        self.report.list(Change {
            category: Category::Connection,
            subject,
            before: (!shift.is_opening).then(|| said.clone()),
            after: shift.is_opening.then_some(said),
            namespace: destination.pod().namespace.name.clone(),
            risk,
        });
    }
}

impl Shift {
    /// To close a connection is what a policy is for. Anything else that does so breaks it.
    fn risk(&self, cause: &ObjectRef) -> Risk {
        match (self.is_opening, is_policy(cause)) {
            (true, _) => Risk::Weakens,
            (false, true) => Risk::Tightens,
            (false, false) => Risk::Breaks,
        }
    }
}

fn is_policy(object: &ObjectRef) -> bool {
    object.kind.contains("Policy") || object.kind.ends_with("Authentication")
}

/// Where both sides have conditions, the edit of the policy says more than the ports can.
fn shifts([old, new]: [Access; 2]) -> Vec<Shift> {
    let rank = |span: &Span| (span.allowed == Truth::Yes, span.conditions.is_empty());
    let covers = |other: &Span, own: &Span| rank(other) >= rank(own);
    let mut shifts = Vec::new();
    for (is_opening, more, less) in [(true, &new, &old), (false, &old, &new)] {
        let access = more.without(less, covers);
        if !access.is_empty() {
            let spans = access.0.iter().cloned().chain(less.within(&access).0);
            shifts.push(Shift {
                is_certain: spans.into_iter().all(|span| span.allowed == Truth::Yes),
                is_opening,
                access,
            });
        }
    }
    shifts
}

fn first_edited(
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
