//! Policies and bindings that do nothing, for want of each other.

use super::{BINDINGS, KINDS, POLICIES, VALIDATING, inputs, is_bound};
use crate::{
    base::Key,
    finding::{Finding, Path, Rule},
    policy::{Context, Finder, LooksAt, holds_cluster_findings},
    snapshot::{Scope, Snapshot},
};

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Relations(&KINDS),
    inputs: |_| inputs().when(holds_cluster_findings),
    find,
};

fn find(Context { snapshot, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    if !holds_cluster_findings(snapshot, namespace) {
        return Vec::new();
    }
    let mut found = Vec::new();
    // What could not be listed is not known to be missing.
    if snapshot.unlisted(&[POLICIES.kind()]).is_empty() {
        found.extend(bindings_without_policy(snapshot));
    }
    // Nor is it known which policy an unreadable binding names.
    if snapshot.gaps(&[BINDINGS.kind()], &Scope::All).is_empty() {
        found.extend(policies_without_binding(snapshot));
    }
    found
}

fn bindings_without_policy(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    snapshot.all(&BINDINGS).filter_map(|(key, binding)| {
        if snapshot.contains(POLICIES.kind(), &Key::cluster(binding.policy_name.clone())) {
            return None;
        }
        let message = format!(
            "does nothing: there is no ValidatingAdmissionPolicy {}",
            binding.policy_name
        );
        let finding = Finding::new(
            Rule::BindingWithoutPolicy,
            BINDINGS.kind().object(key),
            message,
        );
        Some(finding.at(Path::of(&["spec", "policyName"])))
    })
}

fn policies_without_binding(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let unbound = snapshot
        .keys(POLICIES.kind())
        .filter(|key| !is_bound(snapshot, VALIDATING, &key.name));
    let message = "does nothing: no binding names it";
    unbound.map(move |key| {
        Finding::new(
            Rule::PolicyWithoutBinding,
            POLICIES.kind().object(key),
            message,
        )
    })
}
