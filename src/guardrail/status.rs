//! A Guardrail's status, from its results in each namespace.

use k8s_openapi::jiff::Timestamp;

use super::{Guardrail, exemption};
use crate::{
    base::{
        Gaps, Name,
        text::{counted, some_of},
    },
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{ExemptionStatus, Failure, GuardrailStatus, SATISFIED, Verdict},
        status::{Condition, READY, cap, condition, ready, unknown},
    },
};

const SHOWN_FAILURES: usize = 20;

/// How a namespace fares, given its results that are not passes.
pub fn worst(unmet: &[GuardrailResult]) -> Verdict {
    unmet
        .iter()
        .map(|unmet| unmet.result)
        .min()
        .unwrap_or(Verdict::Pass)
}

/// Takes, for each selected namespace, the results that are not passes.
pub fn status<'a>(
    guardrail: &Guardrail,
    gaps: &Gaps,
    now: Timestamp,
    namespaces: impl IntoIterator<Item = (&'a Name, &'a [GuardrailResult])>,
) -> GuardrailStatus {
    let mut status = GuardrailStatus::default();
    for (namespace, unmet) in namespaces {
        status.namespaces += 1;
        match worst(unmet) {
            Verdict::Fail => status.failing += 1,
            Verdict::Error => status.errors += 1,
            Verdict::Exempt => status.exempt += 1,
            Verdict::Pass => status.passing += 1,
        }
        status.failures.extend(unmet.iter().map(|unmet| Failure {
            result: unmet.result,
            namespace: namespace.clone(),
            assertion: unmet.assertion.clone(),
            message: unmet.message.clone().unwrap_or_default(),
            bindings: unmet.bindings.clone(),
        }));
    }
    status.failures.sort();
    status.failure_count = status.failures.partition_point(|own| !own.result.is_met());
    status.exempted = status.failures.split_off(status.failure_count);
    status.exemptions =
        Vec::from_iter(guardrail.spec.exemptions.iter().map(|own| ExemptionStatus {
            reason: own.reason.clone(),
            owner: own.owner.clone(),
            expires: own.expires.clone(),
            active: exemption::is_active(own, now),
        }));

    let errors = guardrail.errors();
    let ready = if errors.is_empty() {
        ready(gaps)
    } else {
        condition(READY, false, "CompileError", &errors.join("; "))
    };
    status.conditions = vec![
        ready,
        satisfied(&status, errors.is_empty() && gaps.is_empty()),
    ];
    for listed in [&mut status.failures, &mut status.exempted] {
        listed.truncate(SHOWN_FAILURES);
        cap(listed);
    }
    status
}

fn satisfied(status: &GuardrailStatus, is_ready: bool) -> Condition {
    if status.failing > 0 {
        condition(
            SATISFIED,
            false,
            "AssertionFailed",
            &format!("failed: {}", first_few(status, Verdict::Fail)),
        )
    } else if !is_ready {
        unknown(SATISFIED, "NotReady", "see the Ready condition")
    } else if status.errors > 0 {
        unknown(
            SATISFIED,
            "EvaluationError",
            &format!("could not tell: {}", first_few(status, Verdict::Error)),
        )
    } else if status.exempt > 0 {
        let holds = counted(status.passing, "namespace");
        let message = format!("holds in {holds}, and by an exemption in {}", status.exempt);
        condition(SATISFIED, true, "Exempted", &message)
    } else if status.namespaces == 0 {
        condition(
            SATISFIED,
            true,
            "AllPassed",
            "holds in 0 namespaces: its namespaceSelector matches none",
        )
    } else {
        condition(
            SATISFIED,
            true,
            "AllPassed",
            &format!("holds in {}", counted(status.namespaces, "namespace")),
        )
    }
}

fn first_few(status: &GuardrailStatus, verdict: Verdict) -> String {
    let failures = status
        .failures
        .iter()
        .filter(|failure| failure.result == verdict);
    some_of(
        failures.map(|failure| format!("{} in {}", failure.assertion, failure.namespace)),
        3,
        ", ",
    )
}
