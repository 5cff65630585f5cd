//! One reply of the API server, with what local RBAC said when it was asked for.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Options,
    dispute::{Agreement, Dispute},
    view::Generation,
};
use crate::{
    base::Name,
    rbac::{Binding, Decision, Question, Rbac},
};

/// What a question and moka's entry for it take, apart from their text.
const QUESTION_BYTES: usize = 540;
/// Likewise for each answer.
const ANSWER_BYTES: usize = 200;
/// Adding a longer time to an instant could overflow.
const LONGEST_TTL: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct Answer {
    /// The question without its verb, which the answers for other verbs share.
    pub(super) about: Arc<Question>,
    pub(super) verb: Name,
    pub decision: Arc<Decision>,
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
        question: &Question,
        decision: Decision,
        rbac: Option<&Rbac>,
        asked: Instant,
        previous: Option<&Self>,
        options: &Options,
    ) -> Self {
        let grant = rbac
            .and_then(|rbac| rbac.grants(question).next())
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
            about: Arc::new(question.with_verb("")),
            verb: question.action.verb.clone(),
            decision: Arc::new(decision),
            grant,
            checked_at,
            asked,
            expires,
            agreement,
            dispute,
        }
    }

    pub fn question(&self) -> Question {
        self.about.with_verb(&self.verb)
    }

    pub(super) fn is_to(&self, question: &Question) -> bool {
        self.verb == question.action.verb && self.about.equals_but_for_verb(question)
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
        let holds = !rbac.changed_since(checked_at, &self.about.who) || self.has_same_verdict(rbac);
        if holds {
            self.checked_at.advance(rbac.generation());
        }
        holds
    }

    fn has_same_verdict(&self, rbac: &Rbac) -> bool {
        let question = self.question();
        let mut grants = rbac.grants(&question);
        match &self.grant {
            Some(binding) => grants.any(|grant| grant.binding.key == binding.key),
            None => grants.next().is_none(),
        }
    }

    /// Whether the binding that would be shown as its cause is still the same.
    pub(super) fn has_same_cause(&self, rbac: &Rbac) -> bool {
        rbac.grants(&self.question())
            .next()
            .map(|grant| grant.binding)
            == self.grant.as_ref()
    }

    /// The bytes that answers take which differ only in their verbs, at most.
    pub(super) fn weigh(family: &[Arc<Self>]) -> u32 {
        let question = family
            .first()
            .map_or(0, |answer| QUESTION_BYTES + answer.about.text_len());
        let answers = family.iter().map(|answer| {
            let decision = &answer.decision;
            ANSWER_BYTES
                + answer.verb.len()
                + decision.reason.len()
                + decision.evaluation_error.len()
        });
        let bytes = question + answers.sum::<usize>();
        bytes.try_into().unwrap_or(u32::MAX)
    }
}
