//! What the leader remembers between reconciles.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{Queues, Work, derive::WorkState, doubts::Doubts, readers::Readers, turn::Unfinished};
use crate::{
    base::{Gap, Key, Name},
    crd::effective_policy::{GuardrailResult, MtlsSummary},
    finding::Severity,
    guardrail::Guardrail,
};

#[derive(Default)]
pub struct LeaderState {
    pub(super) readers: Readers,
    pub(super) doubts: Doubts,
    pub(super) unfinished: HashMap<Work, Unfinished>,
    /// The Executors whose last result was a yes.
    pub(super) authorized: HashSet<Key>,
    pub(super) reports: HashMap<Name, Report>,
    /// How many ManifestWorks are in each state.
    pub(super) manifest_works: BTreeMap<WorkState, usize>,
    /// The derived Executors that may not be what their sources say, each with why. `None` until the
    /// first pass over those.
    pub(super) outdated: Option<BTreeMap<Key, Gap>>,
    /// How many sources should have a current Executor, and have none.
    pub(super) underived: usize,
    pub(super) queues: Queues,
}

/// The outcome of a namespace's last evaluation, in so far as others need it.
pub(super) struct Report {
    pub mtls: MtlsSummary,
    /// How many there are of each rule and severity.
    pub findings: BTreeMap<(Name, Severity), usize>,
    pub guardrails: Vec<GuardrailReport>,
}

#[derive(Clone, PartialEq)]
pub(super) struct GuardrailReport {
    /// The version that was evaluated.
    pub guardrail: Arc<Guardrail>,
    /// The results that are not passes.
    pub unmet: Vec<GuardrailResult>,
    /// They rest on a kind that was being listed again.
    pub is_assumed: bool,
}

impl Report {
    /// Whether it has a pass, or an exemption, for the assertion that this result is about.
    pub fn passes(&self, result: &GuardrailResult) -> bool {
        let mut reports = self.guardrails.iter();
        reports.any(|report| {
            report.guardrail.name == result.name
                && report
                    .unmet
                    .iter()
                    .all(|own| own.assertion != result.assertion || own.result.is_met())
        })
    }
}

impl LeaderState {
    /// What the namespace has reported of this version of the guardrail, if anything.
    pub(super) fn report(
        &self,
        namespace: &Name,
        guardrail: &Guardrail,
    ) -> Option<&GuardrailReport> {
        let reports = &self.reports.get(namespace)?.guardrails;
        reports
            .iter()
            .find(|report| *report.guardrail == *guardrail)
    }
}
