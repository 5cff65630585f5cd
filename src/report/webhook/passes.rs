//! Remembers where a guardrail passed, and on which answers. A cluster-wide binding reaches every
//! namespace, and asking those few questions again is far quicker than evaluating.

use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::{
    base::{Key, Name},
    crd::{effective_policy::GuardrailResult, guardrail::Verdict},
    effective::Facts,
    guardrail::{Assertion, GUARDRAILS, Guardrail},
    model::core::Namespace,
    policy::Context,
    rbac::Transcript,
    snapshot::{Authority, NAMESPACES, Scope},
};

const CAPACITY_BYTES: u64 = 32 << 20;
const ENTRY_BYTES: usize = 400;

/// By the names of the guardrail and the namespace.
#[derive(Clone)]
pub struct Passes(moka::sync::Cache<(Name, Name), Arc<Pass>, RandomState>);

struct Pass {
    guardrail: Arc<Guardrail>,
    namespace: Arc<Namespace>,
    transcript: Transcript,
}

impl Default for Passes {
    fn default() -> Self {
        let weigh = |_: &_, pass: &Arc<Pass>| {
            u32::try_from(ENTRY_BYTES + pass.transcript.bytes()).unwrap_or(u32::MAX)
        };
        let builder = moka::sync::Cache::builder().max_capacity(CAPACITY_BYTES);
        Self(
            builder
                .weigher(weigh)
                .build_with_hasher(RandomState::default()),
        )
    }
}

/// Evaluates assertions of one guardrail on one snapshot.
pub struct Evaluator<'a> {
    guardrail: &'a Guardrail,
    assertions: &'a [&'a Assertion],
    context: Context<'a>,
    /// If its results follow from the namespace and the answers alone.
    memory: Option<(&'a Passes, Arc<Guardrail>)>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        guardrail: &'a Guardrail,
        assertions: &'a [&'a Assertion],
        context: Context<'a>,
        passes: &'a Passes,
    ) -> Self {
        let snapshot = context.snapshot;
        let kinds = guardrail.inputs(Authority::LocalRbac).kinds();
        let has_gaps =
            !snapshot.gaps(&kinds, &Scope::All).is_empty() || !snapshot.unparsed.is_empty();
        let shared = snapshot.shared(&GUARDRAILS, &Key::cluster(guardrail.name.clone()));
        let shared = shared.filter(|_| !has_gaps && guardrail.only_asks());
        Self {
            guardrail,
            assertions,
            context,
            memory: shared.map(|shared| (passes, shared)),
        }
    }

    /// The results that are not passes. `None` where the guardrail does not select the namespace.
    pub fn unmet(&self, name: &Name) -> Option<Vec<GuardrailResult>> {
        let namespace = self
            .context
            .snapshot
            .shared(&NAMESPACES, &Key::cluster(name.clone()));
        let namespace = namespace.filter(|namespace| self.guardrail.selects(namespace))?;
        let Some((passes, guardrail)) = &self.memory else {
            return Some(self.evaluate(self.context, &namespace));
        };
        let key = (guardrail.name.clone(), name.clone());
        let still_holds = |pass: Arc<Pass>| {
            pass.guardrail == *guardrail
                && pass.namespace == namespace
                && pass.transcript.holds(&**self.context.oracle)
        };
        if passes.0.get(&key).is_some_and(still_holds) {
            return Some(Vec::new());
        }
        let (unmet, transcript) = Transcript::record(self.context.oracle, |oracle| {
            self.evaluate(
                Context {
                    oracle,
                    ..self.context
                },
                &namespace,
            )
        });
        if unmet.is_empty() {
            let guardrail = guardrail.clone();
            passes.0.insert(
                key,
                Arc::new(Pass {
                    guardrail,
                    namespace,
                    transcript,
                }),
            );
        }
        Some(unmet)
    }

    fn evaluate(&self, context: Context<'_>, namespace: &Namespace) -> Vec<GuardrailResult> {
        let mut results = self.guardrail.evaluate_as_written(
            &Facts::new(context, namespace),
            self.assertions.iter().copied(),
        );
        results.retain(|own| own.result != Verdict::Pass);
        results
    }
}
