//! What stands in the way of one write.

use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::{
    base::{Gap, Gaps, Key, Name, Truth},
    policy::admission::Verdict,
    rbac::Rule,
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub kind: String,
    pub namespace: Name,
    pub name: Name,
    /// `None` if it is not known whether the object exists.
    pub operation: Option<&'static str>,
    /// kubectl would send nothing.
    pub unchanged: bool,
    pub allowed: Truth,
    pub access: Check,
    pub escalation: Check,
    pub admission: Verdict,
    /// What admission makes of a workload's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Verdict>,
    /// What else stands in the way.
    pub errors: Vec<Error>,
    /// What else might.
    pub unknown: Vec<Gap>,
    /// Whether the server accepted a dry run. `None` if the verdict is ours alone.
    pub dry_run: Option<bool>,
    /// Why it is, though there were dry runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_dry_run: Option<Gap>,
    #[serde(skip)]
    pub(super) assumed: Vec<String>,
    /// What might refuse its pods, though the server accepted the workload. It is among what is
    /// unknown of the pods, but `allowed` does not cover it.
    #[serde(skip)]
    pub untried: Gaps,
}

#[derive(Clone, Default)]
pub struct Check {
    pub missing: Vec<String>,
    pub unknown: Vec<Gap>,
    /// The rules that would supply what is missing, each with its namespace.
    pub(super) fix: Vec<(Name, Rule)>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Error {
    pub message: String,
    #[serde(skip)]
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The object itself is at fault.
    Invalid,
    /// It does not fit what is there, or not there.
    State,
    /// It needs an earlier object that is refused.
    Earlier,
}

impl Check {
    pub fn allowed(&self) -> Truth {
        Truth::from(self.missing.is_empty()).and(Truth::Yes.unless(&self.unknown))
    }

    pub fn has_fix(&self) -> bool {
        !self.fix.is_empty()
    }
}

impl Serialize for Check {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Check", 3)?;
        fields.serialize_field("allowed", &self.allowed())?;
        fields.serialize_field("missing", &self.missing)?;
        fields.serialize_field("unknown", &self.unknown)?;
        fields.end()
    }
}

impl Outcome {
    pub(super) fn new(kind: &str, key: &Key) -> Self {
        Self {
            kind: kind.into(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            operation: None,
            unchanged: false,
            allowed: Truth::Yes,
            access: Check::default(),
            escalation: Check::default(),
            admission: Verdict::default(),
            pods: None,
            errors: Vec::new(),
            unknown: Vec::new(),
            dry_run: None,
            why_no_dry_run: None,
            assumed: Vec::new(),
            untried: Gaps::new(),
        }
    }

    pub(super) fn refuse(&mut self, cause: Cause, message: String) {
        self.errors.push(Error { message, cause });
    }

    /// For a write that cannot be put as a request at all, so that no part of it passes for checked.
    pub(super) fn give_up(&mut self, gap: Gap) {
        self.access.unknown.push(gap.clone());
        self.escalation.unknown.push(gap.clone());
        self.admission.undecided.push(gap);
    }

    pub(super) fn is_new(&self) -> bool {
        self.operation == Some("CREATE")
    }

    pub(super) fn is_accepted(&self) -> bool {
        self.dry_run == Some(true)
    }

    /// Whether the server would store the object, whatever becomes of its pods.
    pub fn is_stored(&self) -> Truth {
        Truth::all([
            self.access.allowed(),
            self.escalation.allowed(),
            self.errors.is_empty().into(),
            self.admission.allowed(),
            Truth::Yes.unless(&self.unknown),
        ])
    }

    pub(super) fn conclude(&mut self) {
        self.allowed = Truth::all(self.pods.iter().map(Verdict::allowed)).and(self.is_stored());
        if let Some(pods) = &mut self.pods {
            pods.unasked.extend(self.untried.iter().cloned());
        }
    }
}
