//! Puts an Executor's questions to an oracle, and sums up the answers.

use std::fmt;

use super::{Requirements, escalation::Escalation};
use crate::{
    base::{
        Gaps, Name, Truth,
        text::{clip, counted, escape_controls},
    },
    crd::{
        executor::{AUTHORIZED, Check, ExecutorStatus},
        status::{READY, condition, ready, unknown},
    },
    rbac::{Action, Oracle, Question},
    snapshot::Snapshot,
};

pub(super) const MAX_REASON_BYTES: usize = 1000;
const MAX_MISSING_BYTES: usize = 120;

/// The status of an Executor that could not be checked at all.
pub fn unchecked(reason: &str, message: &str) -> ExecutorStatus {
    let conditions = vec![
        unknown(AUTHORIZED, reason, message),
        condition(READY, false, reason, message),
    ];
    ExecutorStatus {
        conditions,
        ..ExecutorStatus::default()
    }
}

impl Requirements {
    pub(super) fn check(&self, snapshot: &Snapshot, oracle: &dyn Oracle) -> ExecutorStatus {
        let actions = self.actions(&snapshot.catalog);
        let mut status = ExecutorStatus {
            unknowns: actions.unknown,
            ..ExecutorStatus::default()
        };
        for action in actions.known {
            check_access(&Question::new(&self.who, action), oracle, &mut status);
        }
        for escalation in self.escalations(&snapshot.rbac, oracle) {
            match escalation {
                Escalation::Passes => status.allowed += 1,
                Escalation::Refused(right, why) => deny(&mut status, &right, &why),
                Escalation::Unknown(right, why) => status.unknowns.push(failed(&right, &why)),
            }
        }
        conclude(status)
    }
}

fn check_access(question: &Question, oracle: &dyn Oracle, status: &mut ExecutorStatus) {
    let decision = match oracle.ask(question) {
        Ok(decision) => decision,
        Err(gap) => {
            return status
                .unknowns
                .push(failed(&question.action, &gap.to_string()));
        }
    };
    match decision.truth() {
        Truth::Yes => status.allowed += 1,
        Truth::No if decision.reason().is_empty() => {
            deny(status, &question.action, "no binding allows it")
        }
        Truth::No => deny(status, &question.action, decision.reason()),
        Truth::Unknown(gap) => status
            .unknowns
            .push(failed(&question.action, &gap.to_string())),
    }
}

fn deny(status: &mut ExecutorStatus, action: &Action, reason: &str) {
    status
        .missing
        .get_or_insert_with(|| clip(&escape_controls(&action.to_string()), MAX_MISSING_BYTES));
    status.denials.push(failed(action, reason));
}

fn failed(action: &Action, reason: &str) -> Check {
    let Action {
        namespace,
        group,
        resource,
        subresource,
        name,
        verb,
        path,
        ..
    } = action.clone();
    Check {
        namespace,
        group,
        resource,
        subresource,
        kind: Name::default(),
        name,
        path: path.map(Name::from).unwrap_or_default(),
        verb,
        reason: clip(reason, MAX_REASON_BYTES),
    }
}

fn conclude(mut status: ExecutorStatus) -> ExecutorStatus {
    status.denials.sort();
    status.unknowns.sort();
    status.unknowns.dedup();
    status.denied = status.denials.len();
    status.unknown = status.unknowns.len();
    let authorized = if let Some(missing) = &mut status.missing {
        if status.denied > 1 {
            *missing += &format!(" (+{} more)", status.denied - 1);
        }
        condition(
            AUTHORIZED,
            false,
            "MissingPermissions",
            &format!("may not {missing}"),
        )
    } else if let Some(first) = status.unknowns.first() {
        let message = format!(
            "{} could not be made: {}",
            counted(status.unknown, "check"),
            first.reason
        );
        unknown(AUTHORIZED, "CheckFailed", &message)
    } else {
        condition(
            AUTHORIZED,
            true,
            "AllAllowed",
            &format!("{} passed", counted(status.allowed, "check")),
        )
    };
    status.conditions = vec![authorized, ready(&Gaps::new())];
    status
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            return Action::path(&self.verb, &self.path).fmt(f);
        }
        let resource = if self.resource.is_empty() {
            &self.kind
        } else {
            &self.resource
        };
        let action =
            Action::resource(&self.verb, &self.group, resource).subresource(&self.subresource);
        action.namespace(&self.namespace).name(&self.name).fmt(f)
    }
}
