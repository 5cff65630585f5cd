//! A Guardrail's status, from its results in each namespace.

use super::Compiled;
use crate::{
    base::{
        Name,
        text::{counted, some_of},
    },
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{Failure, GuardrailStatus, SATISFIED, Verdict},
        status::{READY, cap, condition, ready},
    },
};

const SHOWN_FAILURES: usize = 20;

/// Takes, for each selected namespace, the results that are not passes.
pub fn status<'a>(
    guardrail: &Compiled,
    gaps: &[String],
    namespaces: impl Iterator<Item = (&'a Name, &'a [GuardrailResult])>,
) -> GuardrailStatus {
    let mut status = GuardrailStatus::default();
    for (namespace, results) in namespaces {
        status.namespaces += 1;
        match results.iter().map(|it| it.result).min() {
            Some(Verdict::Fail) => status.failing += 1,
            Some(Verdict::Error) => status.errors += 1,
            Some(Verdict::Pass) | None => status.passing += 1,
        }
        status.failures.extend(results.iter().map(|it| Failure {
            result: it.result,
            namespace: namespace.clone(),
            assertion: it.assertion.clone(),
            message: it.message.clone().unwrap_or_default(),
            bindings: it.bindings.clone(),
        }));
    }
    status.failures.sort();
    status.failure_count = status.failures.len();
    let first = |verdict: Verdict| {
        let failures = status.failures.iter().filter(move |it| it.result == verdict);
        some_of(failures.map(|it| format!("{} in {}", it.assertion, it.namespace)), 3, ", ")
    };
    let errors = guardrail.errors();
    let satisfied = match () {
        () if status.failing > 0 => {
            condition(SATISFIED, Some(false), "AssertionFailed", &format!("failed: {}", first(Verdict::Fail)))
        }
        () if !errors.is_empty() || !gaps.is_empty() => {
            condition(SATISFIED, None, "NotReady", "see the Ready condition")
        }
        () if status.errors > 0 => {
            condition(SATISFIED, None, "EvaluationError", &format!("could not tell: {}", first(Verdict::Error)))
        }
        () => condition(
            SATISFIED,
            Some(true),
            "AllPassed",
            &format!("holds in {}", counted(status.namespaces, "namespace")),
        ),
    };
    let ready =
        if errors.is_empty() { ready(gaps) } else { condition(READY, Some(false), "CompileError", &errors.join("; ")) };
    status.conditions = vec![ready, satisfied];
    status.failures.truncate(SHOWN_FAILURES);
    cap(&mut status.failures);
    status
}
