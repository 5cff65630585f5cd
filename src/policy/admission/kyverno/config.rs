//! What the way that Kyverno is set up keeps from reaching any policy.

use super::{CONFIG, registration};
use crate::{
    model::{
        core::Namespace,
        kyverno::{KindPattern, glob},
    },
    policy::admission::Coverage,
    snapshot::Snapshot,
};

/// How many of the namespace's requests of one kind are let through to admission.
pub fn admitted(snapshot: &Snapshot, namespace: &Namespace, kind: &KindPattern) -> Coverage {
    if registration::is_missing(snapshot) {
        return Coverage::Exempt(registration::NOT_REGISTERED.into());
    }
    let Some(config) = snapshot.only(&CONFIG) else {
        return Coverage::Full;
    };
    if !config.namespace_selector.matches(&namespace.labels) {
        return Coverage::Exempt(
            "the webhooks selector in Kyverno's ConfigMap leaves this namespace out".into(),
        );
    }
    let mut coverage = match config.exempts_requests {
        Some(key) => {
            Coverage::Partial(format!("{key} in Kyverno's ConfigMap exempts some requests").into())
        }
        None => Coverage::Full,
    };
    for filter in &config.filters {
        if !filter.kind.covers(kind) || !glob(&filter.namespace, &namespace.name) {
            continue;
        }
        let skipped = match filter.name.as_str() {
            "*" => Coverage::Full,
            name if kind.kind == "Namespace" => {
                Coverage::all_or_nothing(glob(name, &namespace.name))
            }
            "" => Coverage::NOTHING,
            _ => Coverage::SOME,
        };
        let why = || format!("resourceFilters in Kyverno's ConfigMap skips {}", kind.kind).into();
        coverage = coverage.minus(&skipped, why);
    }
    coverage
}
