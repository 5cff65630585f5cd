//! A local RBAC evaluator that answers as the API server's RBAC authorizer does.
//!
//! On a cluster the server is the authority, and this says when to ask it again and why it answered
//! as it did. The rules are those of
//! <https://kubernetes.io/docs/reference/access-authn-authz/rbac/>.

mod aggregation;
mod built_in;
mod decide;
pub mod escalation;
mod identity;
mod index;
mod objects;
mod power;
mod question;
pub mod rights;
mod rules;
#[cfg(test)]
mod tests;
mod topic;
mod transcript;
mod write;

use std::sync::Arc;

pub use identity::Identity;
pub use index::{Grant, Rbac};
pub use objects::{Binding, GROUP, Role, Rule, Subject, SubjectKind, qualified, role_title};
pub use power::{Objects, Power};
pub use question::{Action, Decision, Question, Selectors};
pub use rules::{allows, allows_some};
pub use topic::{Effect, Topic};
pub use transcript::{Exchange, Transcript};
pub use write::RbacWrite;

use crate::base::{Gap, Truth};

/// The roles and bindings that every cluster starts with, one JSON object a line.
pub const DEFAULTS: &str = include_str!("defaults.jsonl");

/// Answers access questions for pure logic, from local RBAC or from what the API server has said.
pub trait Oracle: Send + Sync {
    fn ask(&self, question: &Question) -> Result<Decision, Gap>;

    /// Whether it would give these answers.
    fn confirms(&self, exchanges: &[Exchange]) -> bool {
        let mut exchanges = exchanges.iter();
        exchanges.all(|(question, answer)| self.ask(question) == *answer)
    }

    fn allows(&self, who: &Identity, action: Action) -> Truth {
        self.ask(&Question::new(who, action))
            .map_or_else(Truth::Unknown, |decision| decision.truth())
    }
}

/// Those that Kubernetes itself asks about.
pub const VERBS: [&str; 17] = [
    "*",
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "proxy",
    "use",
    "bind",
    "escalate",
    "impersonate",
    "approve",
    "sign",
    "attest",
];

pub type SharedOracle = Arc<dyn Oracle>;

impl Oracle for Rbac {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        Ok(self.decide(question))
    }

    fn confirms(&self, exchanges: &[Exchange]) -> bool {
        let share_a_standing = |(one, _): &Exchange, (other, _): &Exchange| {
            one.who == other.who && one.action.namespace == other.action.namespace
        };
        exchanges.chunk_by(share_a_standing).all(|run| {
            let (first, _) = &run[0];
            let standing = self.standing(&first.who, &first.action.namespace);
            let mut run = run.iter();
            run.all(|(question, answer)| *answer == Ok(standing.decide(&question.action)))
        })
    }
}

impl Rbac {
    pub fn to_oracle(&self) -> SharedOracle {
        Arc::new(self.clone())
    }
}
