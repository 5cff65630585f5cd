//! What a rule of a ClusterPolicy or Policy does to a request in a namespace.

use super::matching::{is_among, selector_matches};
use crate::{
    crd::effective_policy::Action,
    model::{
        core::Namespace,
        kyverno::{FailureAction, Override, Rule, Spec},
    },
};

const ENFORCE: Option<FailureAction> = Some(FailureAction::Enforce);

/// `None` for a rule of no type.
pub fn of_rule(spec: &Spec, rule: &Rule, namespace: &Namespace) -> Option<Action> {
    if rule.mutate.is_present {
        Some(Action::Mutate)
    } else if rule.generate.0 {
        Some(Action::Generate)
    } else if rule.validate.is_none() && rule.verify_images.is_empty() {
        None
    } else if spec.admission != Some(false) && enforces(spec, rule, namespace) {
        Some(Action::Deny)
    } else {
        Some(Action::Audit)
    }
}

/// Kyverno's engine and its policy cache each work out an action, and a request is blocked only if
/// both enforce.
fn enforces(spec: &Spec, rule: &Rule, namespace: &Namespace) -> bool {
    let of_policy = &spec.validation_failure_action_overrides;
    let by_policy =
        overridden(of_policy, namespace, Needs::Both).or(spec.validation_failure_action);
    let Some(validate) = &rule.validate else {
        let of_images: Vec<_> = rule
            .verify_images
            .iter()
            .filter_map(|image| image.failure_action)
            .collect();
        return of_images.contains(&FailureAction::Enforce)
            || (of_images.is_empty() && by_policy == ENFORCE);
    };
    let of_rule = &validate.failure_action_overrides;
    let engine = overridden(of_rule, namespace, Needs::Both)
        .or(validate.failure_action)
        .or(by_policy);
    let cache = overridden(
        if of_rule.is_empty() {
            of_policy
        } else {
            of_rule
        },
        namespace,
        Needs::Either,
    )
    .or(validate.failure_action)
    .or(spec.validation_failure_action);
    engine == ENFORCE && cache == ENFORCE
}

/// Which must match, of an override that has both names and a selector.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Both,
    Either,
}

fn overridden(
    overrides: &[Override],
    namespace: &Namespace,
    needs: Needs,
) -> Option<FailureAction> {
    overrides
        .iter()
        .filter(|entry| applies(entry, namespace, needs))
        .find_map(|entry| entry.action)
}

fn applies(entry: &Override, namespace: &Namespace, needs: Needs) -> bool {
    let by_name = entry.namespaces.is_empty() || is_among(namespace, &entry.namespaces);
    let by_labels = selector_matches(entry.namespace_selector.as_ref(), &namespace.labels);
    let has_both = !entry.namespaces.is_empty() && entry.namespace_selector.is_some();
    if has_both && needs == Needs::Either {
        by_name || by_labels
    } else {
        by_name && by_labels
    }
}
