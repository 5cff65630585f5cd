//! How a guardrail comes out in one namespace. An assertion whose inputs have a gap is never a
//! pass.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    Assertion, Guardrail,
    assertion::Reads,
    exemption,
    listed::{Entry, Listed},
    trial::{Outcome, Trial},
};
use crate::{
    base::{
        Gap, Truth,
        text::{clip, join},
    },
    cel::{Authorizer, Scope, ServiceAccountGroups},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{Exemption, Verdict},
    },
    effective::Facts,
    model::core::Namespace,
    policy::Context,
    rbac::Rbac,
    snapshot::{self, NAMESPACES},
};

/// The operator evaluates several at once, within a memory limit.
const MAX_HANDLED_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: usize = 500;
const SHOWN_BINDINGS: usize = 5;

/// Some entries, each with the position of its listing among those of the assertion.
pub type Entries<'e> = Box<dyn Iterator<Item = (usize, Entry<'e>)> + 'e>;

/// One guardrail's expressions, with the names that they read.
pub struct Evaluation<'a> {
    guardrail: &'a Guardrail,
    context: Context<'a>,
    namespace: Option<&'a Namespace>,
    scope: Scope<'a>,
}

impl Guardrail {
    /// One result for each assertion, in order. One with a mistake in it is never a pass.
    pub fn evaluate(&self, facts: &Facts<'_>) -> Vec<GuardrailResult> {
        let mut results = self.evaluate_as_written(facts, self.assertions());
        for (result, assertion) in results.iter_mut().zip(self.assertions()) {
            if let Some(mistake) = assertion
                .mistake
                .as_ref()
                .filter(|_| result.result != Verdict::Fail)
            {
                result.result = Verdict::Error;
                result.message = Some(clip(mistake, MAX_MESSAGE_BYTES));
            }
        }
        results
    }

    /// For the webhook, which must go on refusing what the sound parts of an assertion refuse.
    pub fn evaluate_as_written<'a>(
        &'a self,
        facts: &Facts<'_>,
        assertions: impl IntoIterator<Item = &'a Assertion>,
    ) -> Vec<GuardrailResult> {
        let mut evaluation = Evaluation::of(self, facts);
        let result = |assertion| {
            let gap = first_gap(&Reads::of([assertion]), facts);
            // What was not read can only add holders, so one who is not allowed stays so.
            if let Some(gap) = gap
                .clone()
                .filter(|_| !assertion.is_allow_list_of_holders())
            {
                return evaluation.unknown(assertion, gap);
            }
            let listed = match assertion.listed(facts.context.snapshot, &facts.namespace.name) {
                Ok(listed) => listed,
                Err(gap) => return evaluation.unknown(assertion, gap),
            };
            let result = evaluation.result(assertion, || entries(&listed));
            match gap {
                Some(gap) if result.result != Verdict::Fail => evaluation.unknown(assertion, gap),
                _ => result,
            }
        };
        assertions.into_iter().map(result).collect()
    }
}

pub fn entries<'e>(listed: &'e [Listed<'e>]) -> Entries<'e> {
    let listed = listed.iter().enumerate();
    Box::new(listed.flat_map(|(index, own)| own.entries().map(move |entry| (index, entry))))
}

impl<'a> Evaluation<'a> {
    /// With no namespace, whatever depends on one is an error.
    pub fn of_allow_lists(
        guardrail: &'a Guardrail,
        context: Context<'a>,
        namespace: Option<&'a Namespace>,
    ) -> Self {
        let mut scope = Scope::new(&guardrail.program().variables, Scope::BUDGET)
            .handling_at_most(MAX_HANDLED_BYTES)
            .without_the_limit_on_checks();
        if let Some(namespace) = namespace {
            scope.bind("namespaceObject", &namespace.to_json());
        }
        Self {
            guardrail,
            context,
            namespace,
            scope,
        }
    }

    pub fn of<'f: 'a>(guardrail: &'a Guardrail, facts: &Facts<'f>) -> Self {
        let program = guardrail.program();
        let mut evaluation = Self::of_allow_lists(guardrail, facts.context, Some(facts.namespace));
        let scope = &mut evaluation.scope;
        scope.bind(
            "effective",
            &effective(facts, &Reads::of(&program.assertions)),
        );
        let authorizer = Authorizer {
            oracle: facts.context.oracle.clone(),
            who: program.who.clone(),
            accounts: ServiceAccountGroups::Real,
        };
        scope.bind_authorizer(authorizer, None);
        evaluation
    }

    /// How the assertion comes out if its listings have these entries.
    pub fn result<'e>(
        &mut self,
        assertion: &'a Assertion,
        entries: impl Fn() -> Entries<'e>,
    ) -> GuardrailResult {
        let namespace = self.namespace.map(|own| own.name.as_str());
        let mut trial = Trial {
            assertion,
            scope: &mut self.scope,
            snapshot: self.context.snapshot,
            namespace: namespace.unwrap_or_default(),
        };
        let outcome = trial.run(&entries, &|_| true);
        let exemptions = self
            .guardrail
            .exemptions(&assertion.name, namespace, self.context.now);
        let exemptions = Vec::from_iter(exemptions.filter(|own| own.subjects.is_some()));
        if outcome.holds == Truth::Yes || exemptions.is_empty() {
            return self.conclude(assertion, outcome, None);
        }
        let covering = |id: &str| {
            exemptions
                .iter()
                .find(|own| own.subjects.iter().flatten().any(|own| own == id))
        };
        let rest = trial.run(&entries, &|entry| covering(&entry.id()).is_none());
        if rest.holds != Truth::Yes {
            return self.conclude(assertion, rest, None);
        }
        let excuse = outcome.offenders.iter().find_map(|own| covering(&own.id));
        self.conclude(assertion, outcome, excuse.or(exemptions.first()).copied())
    }

    fn unknown(&self, assertion: &'a Assertion, gap: Gap) -> GuardrailResult {
        self.conclude(assertion, Truth::Unknown(gap).into(), None)
    }

    /// `excuse` is the exemption of some subjects by which it holds, if it does so.
    fn conclude(
        &self,
        assertion: &'a Assertion,
        outcome: Outcome,
        excuse: Option<&Exemption>,
    ) -> GuardrailResult {
        let mut result = GuardrailResult {
            result: Verdict::Pass,
            name: self.guardrail.name.clone(),
            assertion: assertion.name.clone(),
            message: None,
            bindings: Vec::new(),
        };
        let why = match &outcome.holds {
            Truth::Yes => return result,
            Truth::No => {
                result.result = Verdict::Fail;
                result.bindings = bindings_seen(&self.scope, &self.context.snapshot.rbac);
                let reasons = outcome
                    .offenders
                    .iter()
                    .map(|own| clip(&own.reason, MAX_MESSAGE_BYTES));
                result.bindings.extend(reasons);
                failure(assertion, &outcome)
            }
            Truth::Unknown(gap) => {
                result.result = Verdict::Error;
                clip(&gap.to_string(), MAX_MESSAGE_BYTES)
            }
        };
        let namespace = self.namespace.map(|own| own.name.as_str());
        let mut exemptions =
            self.guardrail
                .exemptions(&assertion.name, namespace, self.context.now);
        result.message = Some(
            match excuse.or_else(|| exemptions.find(|own| own.subjects.is_none())) {
                Some(excuse) => {
                    result.result = Verdict::Exempt;
                    format!("{why} ({})", exemption::describe(excuse))
                }
                None => why,
            },
        );
        result
    }
}

fn failure(assertion: &Assertion, outcome: &Outcome) -> String {
    let own = assertion.message.as_deref();
    if outcome.offenders.is_empty() {
        return own.unwrap_or("the assertion is false").into();
    }
    let mut ids = Vec::from_iter(outcome.offenders.iter().map(|own| &own.id));
    ids.dedup();
    let others = if outcome.has_more { " and others" } else { "" };
    let ids = clip(&join(ids, ", "), MAX_MESSAGE_BYTES);
    format!("{}: {ids}{others}", own.unwrap_or("not allowed"))
}

/// Only the sections that are read are computed.
fn effective(facts: &Facts<'_>, reads: &Reads<'_>) -> Value {
    let fields = reads
        .sections
        .iter()
        .map(|&section| (section.field().to_owned(), facts.value(section)));
    fields
        .filter(|(_, value)| !value.is_null())
        .collect::<Map<_, _>>()
        .into()
}

fn first_gap(reads: &Reads<'_>, facts: &Facts<'_>) -> Option<Gap> {
    let Context {
        snapshot,
        authority,
        ..
    } = facts.context;
    let namespace = &facts.namespace.name;
    let mut gaps = snapshot.gaps(&[NAMESPACES.kind()], &snapshot::Scope::of(namespace));
    gaps.extend(snapshot.unparsed.first().cloned());
    gaps.extend(reads.beyond_sections(authority).gaps(snapshot, namespace));
    for &section in &reads.sections {
        gaps.extend(facts.gaps(section).iter().cloned());
    }
    // A gap in the inputs is the better reason, since it is why questions go unanswered.
    gaps.pop_first().or_else(|| {
        reads
            .sections
            .iter()
            .find_map(|&section| facts.unanswered(section).pop_first())
    })
}

/// The bindings behind the rights that the last assertion saw.
fn bindings_seen(scope: &Scope<'_>, rbac: &Rbac) -> Vec<String> {
    let grants = scope
        .allowed()
        .filter_map(|question| rbac.grants(question).next());
    let bindings: BTreeSet<String> = grants.map(|grant| grant.to_string()).collect();
    bindings.into_iter().take(SHOWN_BINDINGS).collect()
}
