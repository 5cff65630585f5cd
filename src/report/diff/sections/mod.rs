//! What changes in each namespace's effective policy, and which object is behind it.

mod admission;
mod findings;
mod guardrails;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::{Category, Change, Report, Risk, causes::title, executors, modes, remarks::Remarks};
use crate::{
    base::{Key, Name, show_labels, text::join},
    effective::{Facts, Section},
    finding::ObjectRef,
    guardrail,
    policy::{Context, mesh::MESH_CONFIG},
    snapshot::{Authority, Inputs, Kind, NAMESPACES, Snapshot},
};

pub fn compare(
    before: &Snapshot,
    after: &Snapshot,
    remarks: &Remarks,
    now: Timestamp,
    report: &mut Report<'_>,
) {
    // What any new namespace would inherit is no news, so one is compared with an empty one.
    let mut bare = before.clone();
    let namespaces = after.changes_since(before, &NAMESPACES);
    let new: BTreeSet<Name> = namespaces
        .filter(|own| own.old.is_none())
        .map(|own| own.key.name.clone())
        .collect();
    for namespace in &new {
        bare.imply(namespace);
    }
    let oracles = [&bare, after].map(|side| side.rbac.to_oracle());
    let mut comparison = Comparison {
        sides: [
            Context::local(&bare, &oracles[0], now),
            Context::local(after, &oracles[1], now),
        ],
        remarks,
        new,
        report,
    };
    for section in Section::ALL {
        let namespaces = comparison.affected(section.inputs(Authority::LocalRbac));
        let compare = match section {
            Section::Mtls => Comparison::modes,
            // Comparing the workloads and the modes tells what leaves the mesh, or loses mTLS.
            Section::Mesh => continue,
            // Comparing the policies and the connections says more than these sums do.
            Section::Ingress
            | Section::Egress
            | Section::NetworkPolicies
            | Section::Authorization => continue,
            Section::Attached => Comparison::attached,
            Section::Admission => Comparison::admission,
            // Comparing the objects tells what becomes of a webhook, and of what it selects.
            Section::Webhooks => continue,
            Section::Findings => Comparison::findings,
            Section::Executors => {
                executors::compare(
                    &bare,
                    after,
                    &namespaces,
                    &remarks.renames,
                    comparison.report,
                );
                continue;
            }
        };
        for namespace in &namespaces {
            compare(&mut comparison, namespace);
        }
    }
    let guardrails = guardrail::all(before).chain(guardrail::all(after));
    let inputs = Inputs::union(guardrails.map(|guardrail| guardrail.inputs(Authority::LocalRbac)));
    for namespace in comparison.affected(&inputs.and(guardrail::selection_inputs())) {
        comparison.guardrails(&namespace);
    }
}

struct Comparison<'a, 'r> {
    sides: [Context<'a>; 2],
    remarks: &'a Remarks,
    new: BTreeSet<Name>,
    report: &'a mut Report<'r>,
}

impl<'a> Comparison<'a, '_> {
    fn affected(&self, inputs: &Inputs) -> BTreeSet<Name> {
        let [before, after] = self.sides;
        inputs.affected(before.snapshot, after.snapshot).all()
    }

    /// Before and after. `None` where the namespace does not exist.
    fn facts(&self, namespace: &str) -> [Option<Facts<'a>>; 2] {
        self.sides
            .map(|context| Some(Facts::new(context, context.snapshot.namespace(namespace)?)))
    }

    /// Each subject of which the two sides do not say the same, with what they say.
    fn differing<K: Ord + Clone, V: PartialEq>(
        &self,
        namespace: &str,
        state: impl Fn(&Facts<'_>) -> BTreeMap<K, V>,
    ) -> Vec<(K, [Option<V>; 2])> {
        let [mut old, mut new] = self
            .facts(namespace)
            .map(|facts| facts.as_ref().map(&state).unwrap_or_default());
        let subjects: BTreeSet<K> = old.keys().chain(new.keys()).cloned().collect();
        let said = subjects.into_iter().map(|subject| {
            let values = [old.remove(&subject), new.remove(&subject)];
            (subject, values)
        });
        said.filter(|(_, [old, new])| old != new).collect()
    }

    /// The first of the suspects that changes, or else the namespace, or else an engine's settings.
    fn blame(&self, suspects: Vec<ObjectRef>, namespace: &Name, settings: &[Kind]) -> ObjectRef {
        let own = namespace_object(namespace);
        let pinned = settings
            .iter()
            .filter_map(|kind| Some(kind.object(&kind.pinned(&self.sides[1].snapshot.settings)?)));
        let mut all = suspects.iter().cloned().chain([own.clone()]).chain(pinned);
        all.find(|object| self.remarks.is_edited(object))
            .or(suspects.first().cloned())
            .unwrap_or(own)
    }

    fn modes(&mut self, namespace: &Name) {
        let facts = self.facts(namespace);
        let [old, new] = facts
            .each_ref()
            .map(|facts| facts.as_ref()?.membership().resolved());
        let all = modes::changed(old, new);
        let of_namespace = all
            .iter()
            .find(|own| own.subject == "namespace")
            .map(|own| own.modes);
        for changed in all {
            let [before, after] = changed.modes;
            let risk = Risk::of_strictness(before, after);
            let [from, to] = changed
                .modes
                .map(|mode| mode.map_or("none".into(), |mode| mode.to_string()));
            // A workload that only follows its namespace needs no words of its own.
            let whose = changed
                .subject
                .strip_prefix("workload")
                .filter(|_| of_namespace != Some(changed.modes));
            let whose = whose.map(|own| format!(" for{own}"));
            let effect = format!(
                "{} mTLS from {from} to {to}{}",
                verb(risk),
                whose.unwrap_or_default()
            );
            let cause = self.blame(changed.policies, namespace, &[MESH_CONFIG.kind()]);
            let change = change(
                Category::Mtls,
                changed.subject,
                [before, after],
                namespace,
                risk,
            );
            self.report.explain(change, cause, effect);
        }
    }

    fn attached(&mut self, namespace: &Name) {
        let state = |facts: &Facts<'_>| {
            let entries = facts.attached().into_iter().map(|(policy, entry)| {
                let scope = if entry.targets.is_empty() {
                    show_labels(&entry.selector)
                } else {
                    entry.targets.join(",")
                };
                let dry_run = if entry.dry_run { "(dry run)" } else { "" };
                let parts = [
                    entry.action.as_deref().unwrap_or("attached"),
                    &scope,
                    dry_run,
                ];
                let text = join(parts.into_iter().filter(|part| !part.is_empty()), " ");
                (self.remarks.renames.of(policy), text)
            });
            entries.collect()
        };
        for (policy, said) in self.differing(namespace, state) {
            let change = |said, risk| {
                change(
                    Category::Attached,
                    policy.to_string(),
                    said,
                    namespace,
                    risk,
                )
            };
            // What the policy's own edit does is told with the policy.
            if let Some(risk) = self
                .remarks
                .clauses(&policy)
                .map(|clause| clause.risk)
                .min()
            {
                self.report.list(change(said, risk));
                continue;
            }
            let (risk, verb) = if said[1].is_none() {
                (Risk::Weakens, "detaches")
            } else {
                (Risk::Unknown, "attaches")
            };
            let cause = self.blame(Vec::new(), namespace, &[MESH_CONFIG.kind()]);
            self.report.explain(
                change(said, risk),
                cause,
                format!("{verb} {}", title(&policy)),
            );
        }
    }
}

fn change(
    category: Category,
    subject: String,
    said: [Option<impl ToString>; 2],
    namespace: &Name,
    risk: Risk,
) -> Change {
    let [before, after] = said.map(|own| own.map(|own| own.to_string()));
    Change {
        category,
        subject,
        before,
        after,
        namespace: namespace.clone(),
        risk,
    }
}

fn verb(risk: Risk) -> &'static str {
    match risk {
        Risk::Weakens => "lowers",
        Risk::Tightens => "raises",
        _ => "changes",
    }
}

fn namespace_object(name: &Name) -> ObjectRef {
    NAMESPACES.kind().object(&Key::cluster(name.clone()))
}
