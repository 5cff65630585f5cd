//! One reply of the API server, with what local RBAC said when it was asked for.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Options,
    dispute::{Agreement, Dispute},
    view::Generation,
};
use crate::rbac::{Binding, Decision, Question, Rbac};

/// What an entry takes, apart from its text: the structs here and moka's.
const ENTRY_BYTES: usize = 600;
/// Adding a longer time to an instant could overflow.
const LONGEST_TTL: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Answer {
    pub question: Arc<Question>,
    pub decision: Decision,
    /// The binding that allowed it locally.
    grant: Option<Arc<Binding>>,
    /// The latest RBAC generation at which `grant` is known to be right. Without one the answer
    /// never holds.
    checked_at: Generation,
    pub asked: Instant,
    pub expires: Instant,
    pub(super) agreement: Agreement,
    dispute: Dispute,
}

impl Answer {
    /// `rbac`, if it was trusted, and `asked` are from before the request was sent.
    pub(super) fn new(
        question: Arc<Question>,
        decision: Decision,
        rbac: Option<&Rbac>,
        asked: Instant,
        previous: Option<&Self>,
        options: &Options,
    ) -> Self {
        let grant = rbac
            .and_then(|rbac| rbac.grants(&question).next())
            .map(|grant| grant.binding.clone());
        let agreement = match rbac {
            Some(_) => Agreement::of(&decision, grant.is_some() || question.who.is_privileged()),
            // There is nothing to disagree with.
            None => Agreement::Agrees,
        };
        let repeated = previous.filter(|previous| {
            previous.grant.is_some() == grant.is_some()
                && previous.decision.allowed == decision.allowed
        });
        let dispute = repeated
            .map_or(Dispute::None, |previous| previous.dispute)
            .after(agreement);
        let ttl = if decision.allowed {
            options.allow_ttl
        } else {
            options.deny_ttl
        }
        .min(LONGEST_TTL);
        let expires = match dispute.life(agreement) {
            // Counted from now, or a slow server's reply would be dead on arrival.
            Some(life) => Instant::now() + life.min(ttl),
            None => asked + ttl,
        };
        let checked_at = Generation::new(rbac.map(Rbac::generation));
        Self {
            question,
            decision,
            grant,
            checked_at,
            asked,
            expires,
            agreement,
            dispute,
        }
    }

    /// It must be asked again when it expires, whoever reads it.
    pub fn is_provisional(&self) -> bool {
        matches!(self.dispute, Dispute::Open { .. })
    }

    pub(super) fn is_lagging_allow(&self) -> bool {
        self.agreement == Agreement::LaggingAllow
    }

    pub(super) fn checked_at(&self) -> Option<u64> {
        self.checked_at.get()
    }

    /// Makes sure that it never holds.
    pub fn distrust(&self) {
        self.checked_at.set(None);
    }

    /// Whether local RBAC still gives the verdict that it gave when this was asked.
    pub(super) fn holds(&self, rbac: &Rbac) -> bool {
        let Some(checked_at) = self.checked_at() else {
            return false;
        };
        let holds =
            !rbac.changed_since(checked_at, &self.question.who) || self.has_same_verdict(rbac);
        if holds {
            self.checked_at.advance(rbac.generation());
        }
        holds
    }

    fn has_same_verdict(&self, rbac: &Rbac) -> bool {
        let mut grants = rbac.grants(&self.question);
        match &self.grant {
            Some(binding) => grants.any(|grant| grant.binding.key == binding.key),
            None => grants.next().is_none(),
        }
    }

    /// Whether the binding that would be shown as its cause is still the same.
    pub(super) fn has_same_cause(&self, rbac: &Rbac) -> bool {
        rbac.grants(&self.question)
            .next()
            .map(|grant| grant.binding)
            == self.grant.as_ref()
    }

    pub(super) fn weight(&self) -> u32 {
        let bytes = ENTRY_BYTES
            + self.question.text_len()
            + self.decision.reason.len()
            + self.decision.evaluation_error.len();
        bytes.try_into().unwrap_or(u32::MAX)
    }
}
