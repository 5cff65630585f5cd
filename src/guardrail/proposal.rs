//! Which assertions a proposed write would break. Both worlds are judged by local RBAC alone.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::Compiled;
use crate::{
    base::{Key, Name},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{Enforcement, Stored, Verdict},
    },
    effective::Facts,
    model::core::Namespace,
    rbac::SharedOracle,
    snapshot::{Kind, Snapshot},
};

pub struct Breach {
    pub action: Enforcement,
    pub namespace: Name,
    pub result: GuardrailResult,
}

/// The assertions that would stop passing, or would fail in a namespace that they newly select.
pub fn breaches(before: &Snapshot, after: &Snapshot, kind: Kind, key: &Key) -> Vec<Breach> {
    let now = Timestamp::now();
    let oracles: [SharedOracle; 2] = [before, after].map(|world| Arc::new(world.rbac.clone()) as _);
    let results = |guardrail: &Compiled, world: &Snapshot, oracle: &SharedOracle, name: &str| {
        let namespace = world.namespace(name).filter(|namespace| guardrail.selects(namespace));
        namespace.map(|it| guardrail.evaluate(&Facts::new(world, it, oracle, now), oracle)).unwrap_or_default()
    };
    let mut found = Vec::new();
    let guardrails = after.all::<Stored>(Kind::Guardrail).map(|(_, stored)| &stored.compiled);
    for guardrail in guardrails.filter(|it| it.spec.action != Enforcement::Audit) {
        for namespace in affected(guardrail, before, after, kind, key) {
            let new = results(guardrail, after, &oracles[1], &namespace.name);
            if new.iter().all(|it| it.result == Verdict::Pass) {
                continue;
            }
            let old = results(guardrail, before, &oracles[0], &namespace.name);
            let broken = new.into_iter().zip(&guardrail.assertions).enumerate().filter(|(index, (it, compiled))| {
                it.result != Verdict::Pass
                    && compiled.is_ok()
                    && old.get(*index).is_none_or(|old| old.result == Verdict::Pass)
            });
            let action = guardrail.spec.action;
            found.extend(broken.map(|(_, (result, _))| Breach { action, namespace: namespace.name.clone(), result }));
        }
    }
    found
}

/// The namespaces in which the write can change what the guardrail reads.
fn affected<'a>(
    guardrail: &Compiled,
    before: &Snapshot,
    after: &'a Snapshot,
    kind: Kind,
    key: &Key,
) -> Vec<&'a Namespace> {
    let home = if kind == Kind::Namespace { &key.name } else { &key.namespace };
    let reads = |fields: &[&str]| {
        guardrail.reads().flat_map(|it| &it.effective).any(|it| it == "*" || fields.contains(&it.as_str()))
    };
    let everywhere = if Kind::RBAC.contains(&kind) {
        let indirectly = reads(&["executors", "findings"]);
        if before.rbac.generation() == after.rbac.generation()
            || !(indirectly || guardrail.reads().any(|it| it.authorizer))
        {
            return Vec::new();
        }
        indirectly
            || key.is_cluster()
            || guardrail.reads().flat_map(|it| &it.namespaces).any(|it| it == "*" || it == home)
    } else {
        home == crate::policy::mesh::root_namespace(after) && reads(&["mtls", "attached", "findings"])
    };
    if everywhere { after.namespaces().collect() } else { after.namespace(home).into_iter().collect() }
}
