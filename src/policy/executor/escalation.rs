//! The escalation check of an Executor's roles and bindings. It can be slow, so its outcome is kept
//! for as long as the roles that it compared stay the same.

use super::{Requirements, status::MAX_REASON_BYTES};
use crate::{
    base::{Truth, text::clip},
    rbac::{
        Action, Oracle, Rbac, Topic,
        escalation::{Cause, Checker, Comparison},
    },
};

pub(super) struct Compared {
    comparison: Comparison,
    /// For each write, unless the account holds all that it hands out.
    shortfalls: Vec<Option<Shortfall>>,
}

/// Only the words are kept, since the missing rules can be far larger than the Executor.
struct Shortfall {
    is_certain: bool,
    why: String,
}

/// The check of one write.
pub(super) enum Escalation {
    Passes,
    /// With the right that would override it, and why.
    Refused(Action, String),
    Unknown(Action, String),
}

impl Requirements {
    /// What the check reads of RBAC, if there is anything to check.
    pub fn comparison(&self, rbac: &Rbac) -> Option<Comparison> {
        self.hands_out_rights()
            .then(|| self.checker(rbac).comparison(self.rbac_writes()))
    }

    /// The parts of RBAC that this is gathered from.
    pub fn escalation_topics(&self) -> impl Iterator<Item = Topic> {
        self.rbac_writes().flat_map(|write| write.topics(&self.who))
    }

    fn checker<'a>(&'a self, rbac: &'a Rbac) -> Checker<'a> {
        Checker::new(&self.who, rbac, self.rbac_writes())
    }

    pub(super) fn escalations(&self, rbac: &Rbac, oracle: &dyn Oracle) -> Vec<Escalation> {
        if !self.hands_out_rights() {
            return Vec::new();
        }
        let checker = self.checker(rbac);
        let comparison = checker.comparison(self.rbac_writes());
        let compared = self.compared.get(
            |kept| kept.comparison == comparison,
            || Compared::new(&checker, comparison.clone()),
        );

        let mut escalations = Vec::new();
        for (write, shortfall) in self.rbac_writes().zip(&compared.shortfalls) {
            let Some(Shortfall { is_certain, why }) = shortfall else {
                escalations.push(Escalation::Passes);
                continue;
            };
            let right = checker.override_right(write);
            let because = |why: &dyn std::fmt::Display| format!("escalation by {write}: {why}");
            escalations.push(match oracle.allows(&self.who, right.clone()) {
                Truth::Yes => Escalation::Passes,
                Truth::No if *is_certain => Escalation::Refused(right, because(why)),
                Truth::No => Escalation::Unknown(right, because(why)),
                Truth::Unknown(gap) => Escalation::Unknown(right, because(&gap)),
            });
        }
        escalations
    }
}

impl Compared {
    fn new(checker: &Checker<'_>, comparison: Comparison) -> Self {
        let in_words = |cause: Cause| Shortfall {
            is_certain: !matches!(cause, Cause::Unknown(_)),
            why: clip(&cause.to_string(), MAX_REASON_BYTES),
        };
        let shortfalls = checker
            .run(&comparison)
            .map(|held| held.err().map(in_words));
        Self {
            shortfalls: shortfalls.collect(),
            comparison,
        }
    }
}
