//! Access as it will be once the RBAC among the files is applied too.

use crate::{
    base::Gap,
    rbac::{Decision, Oracle, Question, Rbac},
};

pub struct Arriving<'a> {
    pub server: &'a dyn Oracle,
    pub before: &'a Rbac,
    pub after: &'a Rbac,
}

impl Oracle for Arriving<'_> {
    /// The server has the last word, except where the files change the answer.
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let after = self.after.decide(question);
        if after.allowed() == self.before.decide(question).allowed() {
            self.server.ask(question)
        } else {
            Ok(after)
        }
    }
}
