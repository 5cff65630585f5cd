//! The Events that a new status of a namespace calls for.

use kube::runtime::events::{Event, EventType};

use crate::{
    base::text::{counted, some_of},
    crd::{
        effective_policy::{EffectivePolicyStatus, MeshWorkload, MtlsSummary},
        guardrail::Verdict,
    },
    effective::PublishedPolicy,
    operator::controller::events::event,
};

pub const WEAKENED: &str = "MtlsWeakened";
const SHOWN_WORKLOADS: usize = 3;

pub fn between(before: &PublishedPolicy, status: &EffectivePolicyStatus) -> Vec<Event> {
    // A first status is no news.
    let Some(old) = before.mtls else {
        return Vec::new();
    };
    let mut events = Vec::from_iter(of_mode(old, status));
    if events.iter().all(|event| event.reason != WEAKENED) {
        events.extend(of_workloads(before, status));
    }
    events.extend(of_guardrails(before, status));
    events
}

fn of_mode(old: MtlsSummary, status: &EffectivePolicyStatus) -> Option<Event> {
    let new = status.summary.mtls;
    if old == new {
        return None;
    }
    let source = status.mtls.as_ref().and_then(|mtls| mtls.source.as_ref());
    let source = source
        .map(|source| format!(", set by {source}"))
        .unwrap_or_default();
    let note = format!("mTLS went from {old} to {new}{source}");
    // Leaving the mesh weakens a namespace as a lower mode does. Losing sight of it changes nothing
    // there.
    Some(if new < old && new != MtlsSummary::Unknown {
        event(EventType::Warning, WEAKENED, &note)
    } else {
        event(EventType::Normal, "MtlsChanged", &note)
    })
}

fn of_workloads(before: &PublishedPolicy, status: &EffectivePolicyStatus) -> Option<Event> {
    let weakened = before.mesh.as_ref()?.weakened(status.mesh.as_ref()?);
    if weakened.is_empty() {
        return None;
    }
    let describe = |workload: &&MeshWorkload| {
        let name = &workload.name;
        match (workload.mtls, &workload.reason) {
            (MtlsSummary::None, Some(why)) => format!("{name} left the mesh: {why}"),
            (mode, Some(why)) => format!("{name} is now {mode}: {why}"),
            (mode, None) => format!("{name} is now {mode}"),
        }
    };
    let note = format!(
        "mTLS became weaker for {}: {}",
        counted(weakened.len(), "workload"),
        some_of(weakened.iter().map(describe), SHOWN_WORKLOADS, "; ")
    );
    Some(event(EventType::Warning, WEAKENED, &note))
}

fn of_guardrails(before: &PublishedPolicy, status: &EffectivePolicyStatus) -> Option<Event> {
    let worst = status.guardrails.first();
    match worst.filter(|worst| !worst.result.is_met()) {
        Some(unmet) if before.unmet.is_empty() => {
            let why = unmet.message.as_deref().unwrap_or_default();
            let note = format!("{}/{}: {why}", unmet.name, unmet.assertion);
            Some(event(EventType::Warning, "GuardrailUnmet", &note))
        }
        None if !before.unmet.is_empty() => Some(event(
            EventType::Normal,
            "GuardrailsMet",
            if worst.is_some_and(|own| own.result == Verdict::Exempt) {
                "every assertion passes, or is exempt"
            } else {
                "every assertion passes"
            },
        )),
        _ => None,
    }
}
