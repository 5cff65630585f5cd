//! The connections that a change opens and closes, of workloads that are there on both sides.

mod blame;
mod services;
mod shift;
mod sides;

use std::collections::BTreeMap;

use super::{Category, Change, Report, Risk, causes::Clause, remarks::Remarks};
use crate::{
    base::{
        Name,
        text::{counted, some_of},
    },
    finding::ObjectRef,
    model::network::Direction,
    policy::{network, workloads},
    reach::{self, Access, End, Group, Link, Map, Node, Selectors},
    snapshot::Snapshot,
};
use blame::Blame;
use shift::Shift;
use sides::Sides;

/// For each risk. A policy for a whole cluster can open or close millions, so the rest are counted.
const MAX_LISTED: usize = 2000;
/// Callers that fare alike are one change from here on.
const MAX_CALLERS: usize = 20;
const SHOWN_CALLERS: usize = 3;
const SHOWN_CONNECTIONS: usize = 2;
const MAX_COMPARED: usize = 1_000_000;

struct Comparison<'a, 'r> {
    sides: &'a Sides<'a>,
    remarks: &'a Remarks,
    report: &'a mut Report<'r>,
    tallies: BTreeMap<Risk, Tally>,
    /// The connections under each cause, risk and verb.
    effects: BTreeMap<(ObjectRef, Risk, &'static str), Vec<String>>,
}

#[derive(Default)]
struct Tally {
    listed: usize,
    unlisted: usize,
}

/// Returns a note if it could not compare them all. Comparing the objects misses no edit all the same.
pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    remarks: &Remarks,
    report: &mut Report<'_>,
) -> Option<String> {
    let inputs = reach::inputs();
    inputs.affected(before, after).all().first()?;
    let kinds = network::kinds().chain(workloads::kinds());
    if let Some(gap) = before.refusals(kinds).first() {
        return Some(format!("Connections were not compared: {gap}."));
    }
    // Nothing is fetched for a change that cannot bear on them.
    if before.is_syncing(&inputs.kinds()) {
        return None;
    }
    let selectors = Selectors::of(&[before, after]);
    let maps = [before, after].map(|side| Map::new(side, &selectors));
    let mut comparison = Comparison {
        sides: &Sides::new(&maps, remarks),
        remarks,
        report,
        tallies: BTreeMap::new(),
        effects: BTreeMap::new(),
    };
    comparison.services();
    let is_whole = comparison.workloads();
    comparison.addresses();
    comparison.finish();
    (!is_whole).then(|| format!("Only the first {MAX_COMPARED} pairs of workloads were compared."))
}

/// Both sides leave out the same ports, or joining the mesh would seem to close them.
fn accesses(links: &[Link<'_>; 2]) -> [Access; 2] {
    let mut destinations = links
        .iter()
        .rev()
        .filter_map(|link| link.destination.node());
    let ports = destinations
        .find(|node| node.is_in_mesh())
        .map_or_else(Access::everything, Node::ports_of_note);
    links.each_ref().map(|link| link.access(&ports))
}

impl Comparison<'_, '_> {
    /// Returns whether it got through all of them.
    fn workloads(&mut self) -> bool {
        let sides = self.sides;
        let mut compared = 0;
        for destination in 0..sides.len() {
            let to = sides.nodes(destination);
            let callers = sides.callers(destination);
            compared += callers.named.len();
            if compared > MAX_COMPARED {
                return false;
            }
            for group in sides.crowds.groups(&callers, destination) {
                let from = sides.nodes(group.first);
                let links =
                    [0, 1].map(|side| reach::link(End::Node(from[side]), End::Node(to[side])));
                for mut shift in Shift::between(accesses(&links)) {
                    let outcomes = shift.examine(&links);
                    let blame = Blame::new(self.remarks, &outcomes, to);
                    let pod = to[1].pod();
                    self.list(
                        group,
                        (&pod.namespace.name, &pod.full_name()),
                        &shift,
                        |caller| {
                            blame
                                .with(&sides.edits[caller])
                                .unwrap_or_else(|| pod.object())
                        },
                    );
                }
            }
        }
        true
    }

    /// Those from and to addresses outside the cluster.
    fn addresses(&mut self) {
        for &workload in &self.sides.changed {
            let nodes = self.sides.nodes(workload);
            let pod = nodes[1].pod();
            for direction in Direction::BOTH {
                for region in reach::regions(&nodes, direction) {
                    let address = End::Address(&region.sample);
                    let links = nodes.map(|node| match direction {
                        Direction::Ingress => reach::link(address, End::Node(node)),
                        Direction::Egress => reach::link(End::Node(node), address),
                    });
                    for mut shift in Shift::between(accesses(&links)) {
                        let outcomes = shift.examine(&links);
                        let cause = Blame::new(self.remarks, &outcomes, nodes)
                            .with(&self.sides.edits[workload]);
                        let cause = cause.unwrap_or_else(|| pod.object());
                        let mut ends = [region.to_string(), pod.full_name()];
                        if direction == Direction::Egress {
                            ends.reverse();
                        }
                        if self.has_room(shift.risk(&cause), 1) {
                            self.explain(&cause, ends.join(" -> "), &pod.namespace.name, &shift);
                        }
                    }
                }
            }
        }
    }

    fn has_room(&mut self, risk: Risk, count: usize) -> bool {
        let tally = self.tallies.entry(risk).or_default();
        let has_room = tally.listed < MAX_LISTED;
        *(if has_room {
            &mut tally.listed
        } else {
            &mut tally.unlisted
        }) += count;
        has_room
    }

    fn list(
        &mut self,
        callers: Group<'_>,
        (namespace, destination): (&Name, &str),
        shift: &Shift,
        cause: impl Fn(usize) -> ObjectRef,
    ) {
        if !self.has_room(shift.risk(&cause(callers.first)), callers.len()) {
            return;
        }
        let mut by_cause: BTreeMap<ObjectRef, Vec<String>> = BTreeMap::new();
        for caller in callers.members() {
            let name = self.sides.nodes(caller)[1].pod().full_name();
            by_cause.entry(cause(caller)).or_default().push(name);
        }
        for (cause, mut names) in by_cause {
            if names.len() > MAX_CALLERS {
                names = vec![some_of(names, SHOWN_CALLERS, ", ")];
            }
            for name in names {
                self.explain(&cause, format!("{name} -> {destination}"), namespace, shift);
            }
        }
    }

    fn explain(&mut self, cause: &ObjectRef, subject: String, namespace: &Name, shift: &Shift) {
        let (risk, (verb, state)) = (shift.risk(cause), shift.words());
        let said = format!("{state} on {}", shift.access);
        let effects = self.effects.entry((cause.clone(), risk, verb)).or_default();
        effects.push(format!("{subject} on {}", shift.access));
        self.report.list(Change {
            category: Category::Connection,
            subject,
            before: (!shift.is_opening).then(|| said.clone()),
            after: shift.is_opening.then_some(said),
            namespace: namespace.clone(),
            risk,
        });
    }

    fn finish(self) {
        for ((cause, risk, verb), connections) in self.effects {
            let text = format!(
                "{verb} {}",
                some_of(connections, SHOWN_CONNECTIONS, " and ")
            );
            self.report
                .causes
                .add(cause, Clause::consequence(risk, text), None);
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
}
