//! What differs, in effect, between two snapshots. Names, order and sources do not count.

mod edits;
mod modes;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::{
    base::{Key, Name, show_labels, text::some_of},
    crd::{effective_policy::EffectivePolicyStatus, executor},
    effective::Facts,
    model::core::Namespace,
    rbac::{Binding, Rbac, SharedOracle, Subject, rights::lacking},
    snapshot::{Kind, Snapshot},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Mtls,
    Attached,
    Rights,
    Admission,
    /// A policy that stays in force, but says something else.
    Edited,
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
    let (now, renames) = (Timestamp::now(), edits::renames(before, after));
    let oracles = [before, after].map(|world| Arc::new(world.rbac.clone()) as SharedOracle);
    for name in affected(before, after) {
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
        modes::changed(old, new).into_iter().for_each(|(subject, [old, new])| add(Category::Mtls, &subject, old, new));
    }
    changes.extend(executors(before, after, &renames));
    let reported: BTreeSet<String> = changes.iter().map(|change| change.subject.clone()).collect();
    for (kind, key) in edits::edited(before, after) {
        let subject = kind.title(key);
        if !reported.contains(&subject) && !reported.contains(&kind.title(&Key::cluster(key.name.clone()))) {
            let after = Some("its rules change; what they now allow is not worked out".into());
            changes.push(Change {
                category: Category::Edited,
                subject,
                before: None,
                after,
                namespace: key.namespace.clone(),
            });
        }
    }
    changes.sort();
    changes
}

/// The namespaces whose status may differ.
fn affected<'a>(before: &'a Snapshot, after: &'a Snapshot) -> BTreeSet<&'a Name> {
    let asks = [Kind::Guardrail, Kind::ClusterPolicy, Kind::Policy].iter().any(|&kind| !after.objects(kind).is_empty());
    let root = crate::policy::mesh::root_namespace(after);
    let mut everywhere =
        before.catalog != after.catalog || Kind::INPUTS.iter().any(|&it| before.state(it) != after.state(it));
    let mut homes = BTreeSet::new();
    for &kind in Kind::INPUTS {
        for key in after.changes_since(before, kind).map(|change| change.key) {
            let home = if kind == Kind::Namespace { &key.name } else { &key.namespace };
            homes.insert(home);
            everywhere |= match kind {
                _ if Kind::RBAC.contains(&kind) => asks,
                _ => home.is_empty() || home == root || kind == Kind::MeshConfig || Kind::ADMISSION.contains(&kind),
            };
        }
    }
    let all = before.namespaces().chain(after.namespaces()).map(|namespace| &namespace.name);
    if everywhere { all.collect() } else { homes }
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
        let text = crate::base::text::join(parts.into_iter().filter(|part| !part.is_empty()), " ");
        said.insert((Category::Attached, renamed(format!("{}/{}", it.kind, it.policy)), String::new()), text);
    }
    for it in &status.admission {
        let actions =
            said.entry((Category::Admission, renamed(format!("{}/{}", it.kind, it.name)), String::new())).or_default();
        *actions += &format!("{}{:?} ({:?})", if actions.is_empty() { "" } else { ", " }, it.action, it.coverage);
    }
    for it in &status.guardrails {
        let assertion = renames.get(&format!("Guardrail/{} {}", it.name, it.assertion)).cloned();
        let subject =
            assertion.unwrap_or_else(|| format!("{} {}", renamed(format!("Guardrail/{}", it.name)), it.assertion));
        said.insert((Category::Guardrail, subject, String::new()), format!("{:?}", it.result));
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

fn executors(before: &Snapshot, after: &Snapshot, renames: &BTreeMap<String, String>) -> Vec<Change> {
    let keys: BTreeSet<&Key> =
        before.objects(Kind::Executor).keys().chain(after.objects(Kind::Executor).keys()).collect();
    let renamed: BTreeSet<&String> = renames.iter().flat_map(|(old, new)| [old, new]).collect();
    // Under either name, a renamed Executor's job is the same.
    let requirements = |key: &Key| {
        [before, after].map(|world| world.get::<executor::Stored>(Kind::Executor, key).map(|it| &it.requirements))
    };
    let mut changes = Vec::new();
    for key in keys {
        let [old, new] = match requirements(key) {
            [Some(_), None] if renamed.contains(&Kind::Executor.title(key)) => continue,
            [None, new] if renamed.contains(&Kind::Executor.title(key)) => [new, new],
            jobs => jobs,
        };
        let untouched = |requirements: &crate::policy::executor::Requirements| {
            !requirements.hands_out_rights() && !after.rbac.changed_since(before.rbac.generation(), &requirements.who)
        };
        if old == new
            && before.catalog == after.catalog
            && new.is_some_and(|requirements| requirements.as_deref().is_ok_and(untouched))
        {
            continue;
        }
        let [old, new] = [(before, old), (after, new)].map(|(world, requirements)| {
            let Ok(requirements) = requirements? else { return Some("Unknown: its spec is malformed".to_owned()) };
            let status = requirements.evaluate(world, &world.rbac);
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
