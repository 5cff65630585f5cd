//! What is wrong with the policies that are stored: what lint finds, and what Kyverno itself
//! reports.

use std::{
    any::Any,
    cell::LazyCell,
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use serde_json::Value;

use super::{CEL_POLICIES, CONTROLLER, POLICIES};
use crate::{
    base::Memo,
    finding::{Finding, Findings, Node, ObjectRef, Path, Rule},
    model::kyverno::Linted,
    policy::{Context, Finder, LooksAt, admission::lint, at_home, holds_cluster_findings},
    rbac::Transcript,
    schema::GroupVersion,
    snapshot::{Authority, Input, Inputs, Kind, Place, Snapshot, Table},
};

pub static READINESS_FINDER: Finder = Finder {
    looks_at: LooksAt::StoredObject,
    inputs: |_| homed(POLICIES.map(Table::kind)),
    find: unready,
};

pub static LINT_FINDER: Finder = Finder {
    looks_at: LooksAt::Manifest,
    inputs: |authority| {
        homed(POLICIES.map(Table::kind))
            .and(lint_inputs(authority).when(checks_permissions))
            .and(Inputs::union(POLICIES.map(Inputs::resources_named_by)))
    },
    find: |context, namespace| lint_all(context, policies(context.snapshot, namespace)),
};

pub static CEL_LINT_FINDER: Finder = Finder {
    looks_at: LooksAt::Manifest,
    inputs: |_| {
        homed(CEL_POLICIES.iter().map(Table::kind)).and(Inputs::union(
            CEL_POLICIES.iter().map(Inputs::resources_named_by),
        ))
    },
    find: |context, namespace| lint_all(context, cel_policies(context.snapshot, namespace)),
};

/// What lint reads of a cluster, to check that Kyverno holds the rights that a rule needs.
pub fn lint_inputs(authority: Authority) -> Inputs {
    Inputs::from([
        Input::new(Place::Anywhere, [CONTROLLER.kind()]),
        Input::access(authority, Place::Anywhere),
    ])
}

/// The OpenAPI documents that the namespace's findings check mutations against.
pub fn wanted_schemas(snapshot: &Snapshot, namespace: &str) -> BTreeSet<GroupVersion> {
    lint::wanted_schemas(
        policies(snapshot, namespace).map(|policy| policy.manifest),
        &snapshot.catalog,
    )
}

/// The objects of these kinds that are at home in the namespace.
fn homed(kinds: impl IntoIterator<Item = Kind>) -> Inputs {
    let (namespaced, cluster): (Vec<_>, Vec<_>) =
        kinds.into_iter().partition(|kind| kind.is_namespaced());
    Inputs::from([
        Input::new(Place::Anywhere, cluster).when(holds_cluster_findings),
        Input::new(Place::Own, namespaced),
    ])
}

fn checks_permissions(snapshot: &Snapshot, namespace: &str) -> bool {
    snapshot.catalog.is_live() && policies(snapshot, namespace).next().is_some()
}

/// A policy of any kind, as lint sees it.
struct Stored<'a> {
    object: ObjectRef,
    manifest: &'a Value,
    linted: &'a Memo<Linted>,
}

fn policies<'a>(snapshot: &'a Snapshot, namespace: &'a str) -> impl Iterator<Item = Stored<'a>> {
    POLICIES.into_iter().flat_map(move |table| {
        at_home(snapshot, table, namespace).map(|(key, policy)| Stored {
            object: table.kind().object(key),
            manifest: &policy.manifest,
            linted: &policy.linted,
        })
    })
}

fn cel_policies<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
) -> impl Iterator<Item = Stored<'a>> {
    CEL_POLICIES.iter().flat_map(move |table| {
        at_home(snapshot, table, namespace).map(|(key, policy)| Stored {
            object: table.kind().object(key),
            manifest: &policy.manifest,
            linted: &policy.linted,
        })
    })
}

fn lint_all<'a>(context: Context<'_>, policies: impl Iterator<Item = Stored<'a>>) -> Vec<Finding> {
    let mut found = Vec::new();
    let sources = LazyCell::new(|| lint_sources(context));
    for policy in policies {
        let is_current = |kept: &Linted| {
            let [old, new] =
                [&kept.sources, &*sources].map(|own| own.iter().map(|own| own.as_ptr().addr()));
            old.eq(new) && kept.transcript.holds(&**context.oracle)
        };
        let linted = policy.linted.get(is_current, || {
            let (findings, transcript) = Transcript::record(context.oracle, |oracle| {
                lint_one(Context { oracle, ..context }, &policy)
            });
            Linted {
                findings,
                sources: sources.clone(),
                transcript,
            }
        });
        found.extend(linted.findings.iter().cloned());
    }
    found
}

/// All that lint reads, apart from the policy and the oracle.
fn lint_sources(
    Context {
        snapshot, schemas, ..
    }: Context<'_>,
) -> Vec<Weak<dyn Any + Send + Sync>> {
    let mut sources: Vec<Arc<dyn Any + Send + Sync>> =
        vec![snapshot.catalog.clone(), snapshot.settings.clone()];
    for (key, _) in snapshot.all(&CONTROLLER) {
        sources.extend(snapshot.shared(&CONTROLLER, key).map(|own| own as _));
    }
    let documents = schemas.iter().flat_map(|schemas| schemas.0.values());
    sources.extend(documents.flatten().map(|document| document.clone() as _));
    sources.iter().map(Arc::downgrade).collect()
}

fn lint_one(context: Context<'_>, policy: &Stored<'_>) -> Vec<Finding> {
    let catalog = &context.snapshot.catalog;
    let cluster = catalog.is_live().then(|| context.into());
    let mut findings = Findings::about(policy.object.clone());
    lint::check(
        &mut findings,
        &Node::root(policy.manifest),
        catalog,
        cluster,
    );
    findings.finish()
}

fn unready(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for table in POLICIES {
        for (key, _) in at_home(snapshot, table, namespace).filter(|(_, policy)| policy.unready) {
            let message = "does nothing: Kyverno reports that it is not Ready";
            let finding = Finding::new(Rule::PolicyNotReady, table.kind().object(key), message);
            found.push(finding.at(Path::of(&["status", "conditions"])));
        }
    }
    found
}
