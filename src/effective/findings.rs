//! Every source of findings.

use crate::{
    finding::{Finding, Rule},
    policy::{
        Context, Finder, LooksAt,
        admission::{kyverno, vap},
        executor::derived,
        mesh,
    },
    reach,
    snapshot::{CLUSTER_FINDINGS_NAMESPACE, Inputs},
};

pub static FINDERS: [&Finder; 10] = [
    &mesh::FINDER,
    &reach::FINDER,
    &vap::FINDER,
    &kyverno::REGISTRATION_FINDER,
    &kyverno::READINESS_FINDER,
    &kyverno::EXCEPTION_FINDER,
    &kyverno::LINT_FINDER,
    &kyverno::CEL_LINT_FINDER,
    &derived::FINDER,
    &UNREADABLE_FINDER,
];

static UNREADABLE_FINDER: Finder = Finder {
    looks_at: LooksAt::StoredObject,
    inputs: |_| Inputs::unreadable_objects(),
    find: unreadable,
};

fn unreadable(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let mut objects: Vec<_> = snapshot.unreadable_within(namespace).collect();
    if namespace == CLUSTER_FINDINGS_NAMESPACE {
        objects.extend(snapshot.unreadable_within(""));
    }
    let findings = objects
        .into_iter()
        .map(|(kind, key, cause)| Finding::new(Rule::Unreadable, kind.object(key), cause));
    findings.collect()
}
