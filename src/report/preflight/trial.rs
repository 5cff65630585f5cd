//! What the server said to a dry run, and how that settles our own judgement.

use std::sync::LazyLock;

use kube::core::Status;
use regex::Regex;
use serde_json::Value;

use super::{
    Outcome,
    admit::NOT_ENFORCED,
    judge::Write,
    outcome::{Cause, Check},
};
use crate::{
    base::{Gap, pattern, text::clip},
    crd::effective_policy::Action,
    policy::admission::{Failure, Verdict, pod_security},
    rbac::Identity,
};

const MAX_MESSAGE_BYTES: usize = 2000;

pub struct Trial {
    pub write: Reply,
    /// For an object whose namespace is yet to come: its creation in one that exists. That tells only
    /// whether it is valid.
    pub elsewhere: Option<Reply>,
    /// For a workload that was accepted: one of its pods, and who sent that.
    pub pod: Option<(Identity, Reply)>,
}

pub enum Reply {
    Accepted {
        object: Value,
        is_new: bool,
        warnings: Vec<String>,
    },
    Refused(Refusal),
    Unanswered(Gap),
}

pub struct Refusal {
    pub stage: Stage,
    message: String,
}

/// Where the server stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Access,
    Escalation,
    NoNamespace,
    Validation,
    /// It passed admission, and only then met an object of its name.
    Exists,
    State,
    Admission,
}

impl Reply {
    pub fn from_failure(status: &Status) -> Self {
        // To a patch that is wrong, the server answers with the whole object.
        static ECHO: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"Invalid value: "(\{|map\[)(\\.|[^"\\])*": "#));
        let message = clip(&ECHO.replace_all(&status.message, ""), MAX_MESSAGE_BYTES);
        let says = |words| message.contains(words);
        let missing = status.details.as_ref().map_or("", |own| &own.kind);
        let stage = match status.code {
            _ if says("denied request: ")
                || says("denied the request")
                || says("failed calling webhook") =>
            {
                Stage::Admission
            }
            400 if says("does not support dry run") => return Self::Unanswered(Gap::new(message)),
            401 | 408 | 429 | 501.. => return Self::Unanswered(Gap::new(message)),
            403 if says("attempting to grant RBAC") || says("must have cluster-admin") => {
                Stage::Escalation
            }
            403 if says("is forbidden: User \"") => Stage::Access,
            403 if says("is being terminated") => Stage::State,
            403 => Stage::Admission,
            404 if missing == "namespaces" => Stage::NoNamespace,
            404 if says("rbac.authorization.k8s.io") => Stage::Escalation,
            409 if status.reason == "AlreadyExists" => Stage::Exists,
            422 if says("pod-security.kubernetes.io/") => Stage::Admission,
            400 | 413 | 422 => Stage::Validation,
            500 if says("failed to create typed patch") => Stage::Validation,
            500 => return Self::Unanswered(Gap::new(message)),
            _ => Stage::State,
        };
        Self::Refused(Refusal { stage, message })
    }

    pub fn is_refused_at(&self, stage: Stage) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.stage == stage)
    }
}

impl Write<'_> {
    /// `alone` is our judgement of the request that the server was sent.
    pub(super) fn settle(&mut self, alone: &Outcome, trial: &Trial) {
        let outcome = &mut self.outcome;
        match &trial.write {
            Reply::Accepted {
                object,
                is_new,
                warnings,
            } => {
                outcome.accept(alone, warnings);
                outcome
                    .operation
                    .get_or_insert(if *is_new { "CREATE" } else { "UPDATE" });
                self.stored = Some(object.clone());
            }
            Reply::Refused(refusal) if outcome.keeps_all_of(alone, refusal.stage) => {
                outcome.refuse_as(refusal)
            }
            Reply::Refused(_) => {
                outcome.why_no_dry_run = Some(Gap::new("it depends on an earlier object"))
            }
            Reply::Unanswered(gap) => outcome.why_no_dry_run = Some(gap.clone()),
        }
        match &trial.elsewhere {
            Some(Reply::Refused(Refusal {
                stage: Stage::Validation,
                message,
            })) => outcome.replace_errors(Cause::Invalid, message),
            Some(
                Reply::Accepted { .. }
                | Reply::Refused(Refusal {
                    stage: Stage::Exists,
                    ..
                }),
            ) => {
                outcome.errors.retain(|own| own.cause != Cause::Invalid);
            }
            _ => {}
        }
    }
}

fn drop_shared<T: PartialEq>(ours: &mut Vec<T>, theirs: &[T]) {
    ours.retain(|own| !theirs.contains(own));
}

fn has_all<T: PartialEq>(ours: &[T], theirs: &[T]) -> bool {
    theirs.iter().all(|own| ours.contains(own))
}

impl Outcome {
    fn accept(&mut self, alone: &Self, warnings: &[String]) {
        for (ours, theirs) in [
            (&mut self.access, &alone.access),
            (&mut self.escalation, &alone.escalation),
        ] {
            drop_shared(&mut ours.missing, &theirs.missing);
            drop_shared(&mut ours.unknown, &theirs.unknown);
            drop_shared(&mut ours.fix, &theirs.fix);
        }
        drop_shared(&mut self.errors, &alone.errors);
        drop_shared(&mut self.unknown, &alone.unknown);
        accept(&mut self.admission, &alone.admission, warnings);
        self.dry_run = Some(true);
    }

    /// Whether the earlier objects take away nothing that could be the reason for such a refusal.
    fn keeps_all_of(&self, alone: &Self, stage: Stage) -> bool {
        let keeps = |ours: &Check, theirs: &Check| {
            has_all(&ours.missing, &theirs.missing) && has_all(&ours.unknown, &theirs.unknown)
        };
        match stage {
            Stage::Access => keeps(&self.access, &alone.access),
            Stage::Escalation => keeps(&self.escalation, &alone.escalation),
            Stage::Admission => keeps_all_of(&self.admission, &alone.admission),
            Stage::NoNamespace => {
                has_all(&self.errors, &alone.errors)
                    && keeps_all_of(&self.admission, &alone.admission)
            }
            Stage::Validation | Stage::Exists | Stage::State => {
                has_all(&self.errors, &alone.errors)
            }
        }
    }

    fn refuse_as(&mut self, Refusal { stage, message }: &Refusal) {
        match stage {
            Stage::Access if self.access.missing.is_empty() => {
                self.refuse(Cause::State, message.clone())
            }
            Stage::Escalation if self.escalation.missing.is_empty() => {
                self.escalation.missing.push(message.clone())
            }
            Stage::Access | Stage::Escalation => {}
            Stage::Admission => deny(&mut self.admission, message),
            Stage::Validation => self.replace_errors(Cause::Invalid, message),
            _ if self.errors.iter().any(|own| own.cause == Cause::State) => {}
            Stage::NoNamespace | Stage::Exists | Stage::State => {
                self.refuse(Cause::State, message.clone())
            }
        }
        self.dry_run = Some(false);
    }

    fn replace_errors(&mut self, cause: Cause, message: &str) {
        self.errors.retain(|own| own.cause != cause);
        self.refuse(cause, message.into());
    }
}

impl Trial {
    /// Of a workload that the server accepted. `alone` judges the pod as a sender would find the
    /// cluster today. Returns whether the server's reply settles it.
    pub(super) fn settle_pod(
        &self,
        verdict: &mut Verdict,
        alone: impl FnOnce(&Identity) -> Verdict,
        is_new: bool,
    ) -> bool {
        match &self.pod {
            Some((sender, Reply::Accepted { warnings, .. })) => {
                accept(verdict, &alone(sender), warnings)
            }
            Some((sender, reply)) if reply.is_refused_at(Stage::Exists) => {
                accept(verdict, &alone(sender), &[])
            }
            // The pods that it has now may well be what fills the quota.
            Some((_, Reply::Refused(Refusal { message, .. })))
                if !is_new && message.contains("exceeded quota") =>
            {
                verdict.warnings.push(format!(
                    "a new pod must wait for an old one to go: {message}"
                ));
                return false;
            }
            Some((sender, Reply::Refused(refusal)))
                if refusal.is_about_the_pod() && keeps_all_of(verdict, &alone(sender)) =>
            {
                deny(verdict, &refusal.message);
            }
            _ => return false,
        }
        true
    }

    /// It does not say whether the level is enforced too.
    pub(super) fn pod_security_warning(&self) -> Option<Gap> {
        let Reply::Accepted { warnings, .. } = &self.write else {
            return None;
        };
        let warning = warnings
            .iter()
            .find(|own| own.starts_with("would violate PodSecurity"))?;
        Some(Gap::new(format_args!(
            "that level may be enforced: {warning}"
        )))
    }
}

impl Refusal {
    /// A controller makes the default ServiceAccount of a namespace, but may not have yet.
    fn is_about_the_pod(&self) -> bool {
        matches!(self.stage, Stage::Admission | Stage::Validation)
            && !self
                .message
                .contains("serviceaccount \"default\" not found")
    }
}

fn accept(ours: &mut Verdict, alone: &Verdict, warnings: &[String]) {
    ours.failures
        .retain(|own| own.action != Action::Deny || !alone.failures.contains(own));
    drop_shared(&mut ours.undecided, &alone.undecided);
    drop_shared(&mut ours.unasked, &alone.unasked);
    drop_shared(&mut ours.mutators, &alone.mutators);
    // The server knows nothing of a Guardrail that no webhook enforces.
    ours.warnings
        .retain(|own| !alone.warnings.contains(own) || own.ends_with(NOT_ENFORCED));
    drop_shared(&mut ours.warnings, warnings);
    ours.warnings.extend_from_slice(warnings);
}

fn keeps_all_of(ours: &Verdict, alone: &Verdict) -> bool {
    alone.denials().all(|own| ours.failures.contains(own))
        && alone
            .unknown()
            .all(|gap| ours.unknown().any(|own| own == gap))
}

/// The server reports only its first reason, so ours stay beside it, unless it may have been shown
/// another object than we were.
fn deny(ours: &mut Verdict, message: &str) {
    let mut denial = denial_in(message);
    if !ours.mutators.is_empty() {
        ours.failures.retain(|own| own.action != Action::Deny);
    }
    let is_the_same = |own: &Failure| {
        own.action == Action::Deny
            && (message.contains(&own.message)
                || (own.kind == denial.kind && own.binding.is_empty()))
    };
    match ours.failures.iter().position(is_the_same) {
        Some(index) if denial.kind == pod_security::KIND => {
            ours.failures[index].message = denial.message
        }
        Some(_) => {}
        None => {
            denial.checks = pod_security::checks_in(message);
            ours.failures.push(denial);
        }
    }
    ours.undecided.clear();
    ours.unasked.clear();
    ours.mutators.clear();
}

fn denial_in(message: &str) -> Failure {
    static BY_POLICY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?s)ValidatingAdmissionPolicy '([^']*)'(?: with binding '([^']*)')? denied request: (.*)",
        )
    });
    if let Some(parts) = BY_POLICY.captures(message) {
        return Failure {
            binding: parts.get(2).map_or("", |own| own.as_str()).into(),
            ..Failure::denial("ValidatingAdmissionPolicy", &parts[1], parts[3].into())
        };
    }
    let why = message
        .split_once(" is forbidden: ")
        .filter(|_| !message.starts_with("admission webhook"))
        .map_or(message, |(_, why)| why);
    let signs = [
        ("violates PodSecurity", pod_security::KIND),
        ("exceeded quota: ", "ResourceQuota"),
        ("failed quota: ", "ResourceQuota"),
        (" usage per ", "LimitRange"),
        ("error looking up service account", "ServiceAccount"),
        ("no PriorityClass with name", "PriorityClass"),
    ];
    let kind = signs
        .iter()
        .find(|(words, _)| why.contains(words))
        .map_or("", |(_, kind)| kind);
    Failure::denial(kind, "", why.trim().into())
}
