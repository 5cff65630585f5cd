//! What admission makes of one request.

use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::{
    base::{Gap, Name, Truth},
    crd::effective_policy::Action,
};

#[derive(Clone, Default)]
pub struct Verdict {
    pub failures: Vec<Failure>,
    /// In the server's words.
    pub warnings: Vec<String>,
    /// What we evaluate, but could not decide.
    pub undecided: Vec<Gap>,
    /// What might refuse the request, and that only the server can ask.
    pub unasked: Vec<Gap>,
    /// What might also change the request, and so overturn a refusal.
    pub mutators: Vec<Gap>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Failure {
    /// The policy's kind, or `PodSecurity`. Empty if only the server's message is known.
    pub kind: &'static str,
    pub policy: Name,
    /// Empty for a kind that has none.
    pub binding: Name,
    pub action: Action,
    pub message: String,
    /// The Pod Security checks that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<&'static str>,
}

impl Failure {
    pub fn denial(kind: &'static str, policy: &str, message: String) -> Self {
        Self {
            kind,
            policy: policy.into(),
            binding: Name::default(),
            action: Action::Deny,
            message,
            checks: Vec::new(),
        }
    }
}

impl Verdict {
    pub fn denials(&self) -> impl Iterator<Item = &Failure> {
        self.failures
            .iter()
            .filter(|own| own.action == Action::Deny)
    }

    pub fn unknown(&self) -> impl Iterator<Item = &Gap> {
        self.mutators
            .iter()
            .chain(&self.undecided)
            .chain(&self.unasked)
    }

    pub fn allowed(&self) -> Truth {
        match self.denials().next() {
            Some(_) => Truth::No.unless(&self.mutators),
            None => Truth::Yes.unless(self.unknown()),
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Verdict", 5)?;
        fields.serialize_field("allowed", &self.allowed())?;
        fields.serialize_field(
            "messages",
            &Vec::from_iter(self.denials().map(|own| &own.message)),
        )?;
        fields.serialize_field("warnings", &self.warnings)?;
        fields.serialize_field("failures", &self.failures)?;
        fields.serialize_field("unknown", &Vec::from_iter(self.unknown()))?;
        fields.end()
    }
}
