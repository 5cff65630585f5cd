//! What differs, in effect, between two snapshots. Names, order and sources do not count.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{
        Key, Labels, Name, admission,
        core::Namespace,
        effective_policy::EffectivePolicyStatus,
        executor,
        istio::{Attachable, PeerAuthentication, show_labels},
        kyverno,
        rbac::{Binding, Subject},
    },
    effective::Facts,
    mesh::Resolved,
    rbac::{Rbac, SharedOracle, rights::lacking},
    snapshot::{Kind, Object, Snapshot},
    text::some_of,
};

/// Up to this many selectors in a namespace, pods that carry two of them are considered too.
const MAX_PAIRED_SELECTORS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Mtls,
    Attached,
    Rights,
    Admission,
    Executor,
    Guardrail,
    Finding,
}

/// `before` or `after` is absent for something that appears or goes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub category: Category,
    pub subject: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Empty for cluster-wide rights.
    pub namespace: Name,
}

pub fn changes(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let mut changes = rights(before, after);
    let (now, renames) = (Timestamp::now(), renames(before, after));
    let oracles = [before, after].map(|world| Arc::new(world.rbac.clone()) as SharedOracle);
    let names: BTreeSet<&Name> =
        before.namespaces().chain(after.namespaces()).map(|namespace| &namespace.name).collect();
    for name in names {
        let describe = |world: &Snapshot, oracle: &SharedOracle, namespace: &Namespace| {
            let facts = Facts::new(world, namespace, oracle, now);
            // Executors are compared apart, unless a guardrail needs their results.
            let facts =
                if world.objects(Kind::Guardrail).is_empty() { facts.with_published_executors() } else { facts };
            statements(&facts.status(), &renames)
        };
        let [old, new] = [(before, &oracles[0]), (after, &oracles[1])].map(|(world, oracle)| {
            world.namespace(name).map(|namespace| describe(world, oracle, namespace)).unwrap_or_default()
        });
        let mut add = |category, subject: &str, before, after| {
            changes.push(Change { category, subject: subject.into(), before, after, namespace: name.clone() })
        };
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (old.get(key), new.get(key));
            // A finding's wording may name other objects, so only its presence counts.
            if old.is_some() != new.is_some() || (old != new && key.0 != Category::Finding) {
                add(key.0, &key.1, old.cloned(), new.cloned());
            }
        }
        let [old, new] = [before, after].map(|world| world.mesh(name).and_then(|it| it.resolved()));
        modes(old, new).into_iter().for_each(|(subject, [old, new])| add(Category::Mtls, &subject, old, new));
    }
    changes.extend(executors(before, after));
    changes.sort();
    changes
}

/// What a status says, by category, subject and whatever tells two of one subject apart.
fn statements(
    status: &EffectivePolicyStatus,
    renames: &BTreeMap<String, String>,
) -> BTreeMap<(Category, String, String), String> {
    let mut said: BTreeMap<_, String> = BTreeMap::new();
    let renamed = |title: String| renames.get(&title).cloned().unwrap_or(title);
    for it in &status.attached {
        let scope = if it.targets.is_empty() { show_labels(&it.selector) } else { it.targets.join(",") };
        let parts = [it.action.as_deref().unwrap_or("attached"), &scope, if it.dry_run { "(dry run)" } else { "" }];
        let text = crate::text::join(parts.into_iter().filter(|part| !part.is_empty()), " ");
        said.insert((Category::Attached, renamed(format!("{}/{}", it.kind, it.policy)), String::new()), text);
    }
    for it in &status.admission {
        let actions =
            said.entry((Category::Admission, renamed(format!("{}/{}", it.kind, it.name)), String::new())).or_default();
        *actions += &format!("{}{:?} ({:?})", if actions.is_empty() { "" } else { ", " }, it.action, it.coverage);
    }
    for it in &status.guardrails {
        let guardrail = renamed(format!("Guardrail/{}", it.name));
        said.insert(
            (Category::Guardrail, format!("{guardrail} {}", it.assertion), String::new()),
            format!("{:?}", it.result),
        );
    }
    let mut seen: BTreeMap<(String, String), usize> = BTreeMap::new();
    for it in &status.findings {
        // Indexes change when a list is reordered.
        let (subject, path) =
            (format!("{} {}", it.rule, renamed(it.object.clone())), it.path.replace(|c: char| c.is_ascii_digit(), ""));
        let nth = seen.entry((subject.clone(), path.clone())).and_modify(|count| *count += 1).or_default();
        said.insert((Category::Finding, subject, format!("{path}{nth}")), format!("{}: {}", it.severity, it.message));
    }
    said
}

/// For each object that goes while an equal one comes, its old title and its new one.
fn renames(before: &Snapshot, after: &Snapshot) -> BTreeMap<String, String> {
    fn same<T: 'static, P: PartialEq + ?Sized>(old: &Object, new: &Object, part: impl Fn(&T) -> &P) -> bool {
        old.get().zip(new.get()).is_some_and(|(old, new)| part(old) == part(new))
    }
    let equal = |old: &Object, new: &Object| {
        same(old, new, |it: &admission::Policy| it)
            || same(old, new, |it: &admission::Binding| it)
            || same(old, new, |it: &Attachable| it)
            || same(old, new, |it: &kyverno::Policy| &it.manifest["spec"])
            || same(old, new, |it: &kyverno::CelPolicy| &it.manifest["spec"])
            || same(old, new, |it: &crate::api::guardrail::Stored| &it.compiled.spec)
            || (same(old, new, |it: &PeerAuthentication| &it.selector)
                && same(old, new, |it: &PeerAuthentication| &it.mode))
    };
    let mut renames = BTreeMap::new();
    for &kind in [Kind::MESH, Kind::ADMISSION, &[Kind::Guardrail]].concat().iter() {
        let (gone, mut come): (Vec<_>, Vec<_>) = after
            .changes_since(before, kind)
            .filter(|it| it.old.is_none() || it.new.is_none())
            .partition(|it| it.new.is_none());
        for old in gone {
            let twin = |new: &crate::snapshot::Change<'_>| {
                new.key.namespace == old.key.namespace && old.old.zip(new.new).is_some_and(|(a, b)| equal(a, b))
            };
            if let Some(new) = come.iter().position(twin).map(|index| come.swap_remove(index)) {
                renames.insert(kind.title(old.key), kind.title(new.key));
                renames.insert(
                    kind.title(&Key::cluster(old.key.name.clone())),
                    kind.title(&Key::cluster(new.key.name.clone())),
                );
            }
        }
    }
    renames
}

/// Probes the namespace, each selector on either side, each pair of them, and each port that is named.
fn modes(old: Option<&Resolved>, new: Option<&Resolved>) -> Vec<(String, [Option<String>; 2])> {
    if old == new {
        return Vec::new();
    }
    let policies = || [old, new].into_iter().flatten().flat_map(Resolved::workloads);
    let transition =
        |labels: &Labels, port| [old, new].map(|side| side.map(|it| it.lookup(labels, port).mode.to_string()));
    let ports = |labels: &Labels| -> BTreeSet<Option<u16>> {
        let winners = [old, new]
            .into_iter()
            .flatten()
            .filter_map(|it| it.workloads().iter().find(|it| crate::mesh::selects(&it.selector, labels)));
        winners.flat_map(|winner| winner.ports.keys().copied().map(Some)).chain([None]).collect()
    };
    let selectors: BTreeSet<&Labels> = policies().map(|policy| &policy.selector).collect();
    let mut probes: BTreeMap<Labels, Vec<&Labels>> = selectors.iter().map(|it| ((*it).clone(), Vec::new())).collect();
    probes.insert(Labels::new(), Vec::new());
    for (one, other) in selectors
        .iter()
        .filter(|_| selectors.len() <= MAX_PAIRED_SELECTORS)
        .flat_map(|a| selectors.iter().map(move |b| (*a, *b)))
    {
        let both: Labels = one.clone().into_iter().chain(other.clone()).collect();
        if crate::mesh::selects(one, &both) {
            probes.entry(both).or_insert_with(|| vec![one, other]);
        }
    }
    let mut found = Vec::new();
    for (labels, parts) in &probes {
        for port in ports(labels) {
            let modes = transition(labels, port);
            if modes[0] != modes[1] && parts.iter().all(|part| transition(part, port) != modes) {
                let workload =
                    if labels.is_empty() { "namespace".into() } else { format!("workload {}", show_labels(labels)) };
                found.push((port.map_or(workload.clone(), |port| format!("{workload} port {port}")), modes));
            }
        }
    }
    found
}

fn rights(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let changed = |kinds: [Kind; 2]| kinds.into_iter().flat_map(|kind| after.changes_since(before, kind));
    let roles: Vec<&Key> = changed([Kind::Role, Kind::ClusterRole]).map(|change| change.key).collect();
    let mut changes = Vec::new();
    for (has, lacks, gained) in [(&after.rbac, &before.rbac, true), (&before.rbac, &after.rbac, false)] {
        let edited = changed([Kind::RoleBinding, Kind::ClusterRoleBinding])
            .filter_map(|it| if gained { it.new } else { it.old }?.get::<Binding>());
        let mut handed: BTreeMap<(&Subject, &Name), Vec<&Binding>> = BTreeMap::new();
        for binding in edited.chain(roles.iter().flat_map(|role| has.bindings_of(role)).map(AsRef::as_ref)) {
            binding
                .subjects
                .iter()
                .for_each(|subject| handed.entry((subject, &binding.key.namespace)).or_default().push(binding));
        }
        for ((subject, namespace), bindings) in handed {
            for rule in
                lacking(lacks, &subject.identity(), namespace, bindings.iter().flat_map(|it| Rbac::rules(has, it)))
            {
                let (before, after) =
                    if gained { (None, Some(rule.to_string())) } else { (Some(rule.to_string()), None) };
                changes.push(Change {
                    category: Category::Rights,
                    subject: subject.to_string(),
                    before,
                    after,
                    namespace: namespace.clone(),
                });
            }
        }
    }
    changes
}

fn executors(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let keys: BTreeSet<&Key> =
        before.objects(Kind::Executor).keys().chain(after.objects(Kind::Executor).keys()).collect();
    let mut changes = Vec::new();
    for key in keys {
        let [old, new] =
            [before, after].map(|world| world.get::<executor::Stored>(Kind::Executor, key).map(|it| &it.job));
        let untouched = |job: &crate::executor::Job| {
            !job.hands_out_rights() && !after.rbac.changed_since(before.rbac.generation(), &job.who)
        };
        if old == new && before.catalog == after.catalog && new.is_some_and(|job| job.as_deref().is_ok_and(untouched)) {
            continue;
        }
        let [old, new] = [(before, old), (after, new)].map(|(world, job)| {
            let Ok(job) = job? else { return Some("Unknown: its spec is malformed".to_owned()) };
            let status = job.evaluate(world, &world.rbac);
            Some(match status.authorized() {
                Some(true) => "Authorized".to_owned(),
                Some(false) => format!("Denied {}: {}", status.denied, some_of(&status.denials, 3, "; ")),
                None => format!("Unknown {}: {}", status.unknown, some_of(&status.unknowns, 3, "; ")),
            })
        });
        if old != new {
            let subject = format!("Executor/{}", key.name);
            changes.push(Change {
                category: Category::Executor,
                subject,
                before: old,
                after: new,
                namespace: key.namespace.clone(),
            });
        }
    }
    changes
}
