//! Selectors that match no namespace, so that what they belong to holds everywhere for nothing.

use crate::{
    base::{Key, Selector},
    finding::{Finding, Path, Rule},
    guardrail::GUARDRAILS,
    model::core::Namespace,
    policy::admission::vap::{BINDINGS, POLICIES},
    snapshot::{Kind, NAMESPACES, Scope, Snapshot},
};

pub fn kinds() -> [Kind; 3] {
    [GUARDRAILS.kind(), POLICIES.kind(), BINDINGS.kind()]
}

/// Of one object of those kinds. Among files, policies often come without the namespaces that they
/// are meant for, so there only a Guardrail is looked at, and only if some Namespace is at hand.
pub fn selecting_nothing(snapshot: &Snapshot, kind: Kind, key: &Key) -> Option<Finding> {
    let is_live = snapshot.catalog.is_live();
    let (selector, parent): (&Selector, &[&str]) = match kind.name() {
        "Guardrail" => (snapshot.get(&GUARDRAILS, key)?.selector()?, &["spec"]),
        _ if !is_live => return None,
        _ if kind == POLICIES.kind() => (
            &snapshot
                .get(&POLICIES, key)?
                .match_constraints
                .namespace_selector,
            &["spec", "matchConstraints"],
        ),
        _ if kind == BINDINGS.kind() => (
            &snapshot
                .get(&BINDINGS, key)?
                .match_resources
                .namespace_selector,
            &["spec", "matchResources"],
        ),
        _ => return None,
    };
    let knows_namespaces = snapshot.gaps(&[NAMESPACES.kind()], &Scope::All).is_empty()
        && snapshot.namespaces().any(|own| !own.implied);
    // Every cluster has it, though files seldom declare it.
    let system = Namespace::implied("kube-system");
    if !knows_namespaces
        || (!is_live && selector.matches(&system.labels))
        || snapshot
            .namespaces()
            .any(|own| selector.matches(&own.labels))
    {
        return None;
    }
    let message = if is_live {
        "selects no namespace"
    } else {
        "selects no namespace (among these files)"
    };
    Some(
        Finding::new(Rule::SelectsNothing, kind.object(key), message)
            .at(Path::of(parent).field("namespaceSelector")),
    )
}
