//! A local RBAC evaluator that answers as the API server's RBAC authorizer does.
//!
//! On a cluster the server is the authority, and this says when to ask it again and why it answered as it did.

pub mod aggregation;
pub mod escalation;
mod index;
mod objects;
mod question;
pub mod rights;
mod rules;

use std::sync::Arc;

pub use index::{Grant, Rbac};
pub use objects::{Binding, GROUP, Role, Rule, Subject, SubjectKind, qualified, role_title};
pub use question::{Action, Decision, Identity, Question, Selectors};
pub use rules::{covers, split};

/// A decision, or why there is none.
pub type Outcome = Result<Decision, String>;

/// Answers access questions for pure logic, from local RBAC or from what the API server has said.
pub trait Oracle: Send + Sync {
    fn ask(&self, question: &Question) -> Outcome;
}

pub type SharedOracle = Arc<dyn Oracle>;

impl Oracle for Rbac {
    fn ask(&self, question: &Question) -> Outcome {
        Ok(self.decide(question))
    }
}
