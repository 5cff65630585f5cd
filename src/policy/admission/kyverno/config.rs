//! What the way that Kyverno is set up keeps from reaching any policy.

use std::sync::Arc;

use super::{CONFIG, CONTROLLER, registration};
use crate::{
    base::{Gap, Name, SyncState},
    model::{
        core::Namespace,
        kyverno::{KindPattern, glob},
    },
    policy::admission::Coverage,
    snapshot::Snapshot,
};

/// The ConfigMap that Kyverno reads, if ours is another. Its chart names it after the release.
fn other_name(snapshot: &Snapshot) -> Option<&Name> {
    let name = snapshot.only(&CONTROLLER)?.config_map.as_ref()?;
    (*name != snapshot.settings.kyverno_config_map).then_some(name)
}

/// The operator cannot follow the name, since its rights name the ConfigMap too.
pub(super) fn misnamed(snapshot: &Snapshot) -> Option<Gap> {
    let name = other_name(snapshot)?;
    Some(Gap::new(format_args!(
        "Kyverno reads the ConfigMap {name}; give that name in --kyverno-config-map, or in the chart's kyverno.configMap"
    )))
}

/// Returns whether the name changed. [`CONFIG`] is then to be read again.
pub fn follow_config_name(snapshot: &mut Snapshot) -> bool {
    let Some(name) = other_name(snapshot).cloned() else {
        return false;
    };
    Arc::make_mut(&mut snapshot.settings).kyverno_config_map = name;
    snapshot.replace(&[CONFIG.kind()], Vec::new());
    snapshot.set_state(CONFIG.kind(), SyncState::NotFetched);
    true
}

/// How many of the namespace's requests of one kind are let through to admission.
pub fn admitted(snapshot: &Snapshot, namespace: &Namespace, kind: &KindPattern) -> Coverage {
    if registration::is_missing(snapshot) {
        return Coverage::Exempt(registration::NOT_REGISTERED.into());
    }
    let Some(config) = snapshot.only(&CONFIG) else {
        return Coverage::Full;
    };
    // No selector keeps out a request that is in no namespace.
    if !namespace.name.is_empty() && !config.namespace_selector.matches(&namespace.labels) {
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
