//! What the leader remembers between reconciles.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{Queues, Work, mirror::WorkState};
use crate::{
    access::ReadSet,
    base::Name,
    crd::effective_policy::{GuardrailResult, MtlsSummary},
    finding::Severity,
    guardrail::Guardrail,
    rbac::Rbac,
};

#[derive(Default)]
pub struct LeaderState {
    pub(super) read_sets: HashMap<Work, ReadSet>,
    pub(super) reports: HashMap<Name, Report>,
    /// How many ManifestWorks are in each state.
    pub(super) manifest_works: BTreeMap<WorkState, usize>,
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

impl LeaderState {
    pub(super) fn record_reads(&mut self, work: &Work, read_set: ReadSet) {
        if read_set.is_empty() {
            self.read_sets.remove(work);
        } else {
            self.read_sets.insert(work.clone(), read_set);
        }
    }

    /// The statuses that rest on something that this RBAC no longer bears out.
    pub(super) fn outdated_by(&mut self, rbac: &Rbac) -> Vec<Work> {
        let mut outdated = Vec::new();
        for (work, read_set) in &mut self.read_sets {
            if read_set.holds(rbac) {
                read_set.advance(rbac);
            } else {
                outdated.push(work.clone());
            }
        }
        outdated
    }

    /// What the namespace has established of this version of the guardrail, if anything.
    pub(super) fn unmet(
        &self,
        namespace: &Name,
        guardrail: &Guardrail,
    ) -> Option<&[GuardrailResult]> {
        let reports = &self.reports.get(namespace)?.guardrails;
        let report = reports
            .iter()
            .find(|report| *report.guardrail == *guardrail)?;
        (!report.is_assumed).then_some(&report.unmet)
    }
}
