//! One reply of the API server, with what local RBAC said when it was asked for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use super::Options;
use crate::rbac::{Binding, Decision, Question, Rbac};

/// A disputed reply lives this long, and four times as long each time that the server repeats it.
const FIRST_LIFE: Duration = Duration::from_millis(25);
/// After so many repeats (8.5 s in all) it is taken to be another authorizer's.
const DISPUTES_TO_SETTLE: u8 = 5;
/// An allow that names RBAC as its reason, though local RBAC has no grant, is a lagging server's and never settles.
const LONGEST_LAGGING_LIFE: Duration = Duration::from_millis(500);
const LONGEST_FAILING_LIFE: Duration = Duration::from_secs(30);
/// What an entry takes, apart from its text: the structs here and moka's.
const ENTRY_BYTES: usize = 600;

pub struct Answer {
    pub question: Arc<Question>,
    pub decision: Decision,
    /// The binding that allowed it locally.
    grant: Option<Arc<Binding>>,
    /// The latest RBAC generation at which `grant` is known to be right; 0 if local RBAC was not to be trusted.
    checked_at: AtomicU64,
    pub asked: Instant,
    pub expires: Instant,
    disputes: u8,
    /// It must be asked again when it expires, whoever reads it.
    pub provisional: bool,
}

impl Answer {
    /// `rbac` and `asked` are from before the request was sent.
    pub(super) fn new(
        question: Arc<Question>,
        decision: Decision,
        rbac: Option<&Rbac>,
        asked: Instant,
        previous: Option<&Self>,
        options: &Options,
    ) -> Self {
        let grant = rbac.and_then(|rbac| rbac.grants(&question).next()).map(|grant| grant.binding.clone());
        let checked_at = AtomicU64::new(rbac.map_or(0, Rbac::generation));
        let mut answer =
            Self { question, decision, grant, checked_at, asked, expires: asked, disputes: 0, provisional: false };
        let ttl = if answer.decision.allowed { options.allow_ttl } else { options.deny_ttl };
        let failing = answer.decision.truth().known().is_none();
        if rbac.is_some() && (answer.is_disputed() || failing) {
            let same = |it: &&Self| {
                it.grant.is_some() == answer.grant.is_some() && it.decision.allowed == answer.decision.allowed
            };
            answer.disputes = previous.filter(same).map_or(0, |it| it.disputes).saturating_add(1);
            answer.provisional = failing || answer.is_lagging_allow() || answer.disputes <= DISPUTES_TO_SETTLE;
        }
        let longest = if answer.is_lagging_allow() { LONGEST_LAGGING_LIFE } else { LONGEST_FAILING_LIFE };
        answer.expires = match answer.provisional {
            // Counted from now, or a slow server's reply would be dead on arrival.
            true => {
                Instant::now() + (FIRST_LIFE * 4u32.pow(u32::from(answer.disputes.min(8)) - 1)).min(longest).min(ttl)
            }
            false => asked + ttl,
        };
        answer
    }

    pub(super) fn is_disputed(&self) -> bool {
        self.decision.allowed != (self.grant.is_some() || self.question.who.is_privileged())
    }

    pub(super) fn is_lagging_allow(&self) -> bool {
        self.decision.allowed && self.grant.is_none() && self.decision.reason.starts_with("RBAC: allowed by")
    }

    pub(super) fn checked_at(&self) -> u64 {
        self.checked_at.load(Ordering::Relaxed)
    }

    /// Makes sure that it never holds.
    pub fn distrust(&self) {
        self.checked_at.store(0, Ordering::Relaxed);
    }

    /// Whether local RBAC still gives the verdict that it gave when this was asked.
    pub fn holds(&self, rbac: &Rbac) -> bool {
        let checked_at = self.checked_at();
        let same_verdict = || match &self.grant {
            Some(binding) => rbac.grants(&self.question).any(|grant| grant.binding.key == binding.key),
            None => rbac.grants(&self.question).next().is_none(),
        };
        let holds = checked_at != 0 && (!rbac.changed_since(checked_at, &self.question.who) || same_verdict());
        if holds {
            self.checked_at.fetch_max(rbac.generation(), Ordering::Relaxed);
        }
        holds
    }

    /// Whether the binding that would be shown as its cause is still the same.
    pub(super) fn has_same_cause(&self, rbac: &Rbac) -> bool {
        rbac.grants(&self.question).next().map(|grant| grant.binding) == self.grant.as_ref()
    }

    pub(super) fn weight(&self) -> u32 {
        let bytes =
            ENTRY_BYTES + self.question.text_len() + self.decision.reason.len() + self.decision.evaluation_error.len();
        bytes.try_into().unwrap_or(u32::MAX)
    }
}
