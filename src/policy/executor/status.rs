//! Puts an Executor's questions to an oracle, and sums up the answers.

use std::{collections::BTreeMap, fmt};

use super::{Requirements, deployer::APPLY, escalation::Escalation};
use crate::{
    base::{
        Gaps, Name, Truth,
        text::{clip, counted, escape_controls},
    },
    crd::{
        executor::{AUTHORIZED, Check, ExecutorStatus},
        status::{READY, condition, ready, unknown},
    },
    rbac::{Action, Identity, Oracle, Question},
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
        let mut checks = Checks {
            who: &self.who,
            oracle,
            status: ExecutorStatus {
                unknowns: actions.unknown,
                ..ExecutorStatus::default()
            },
        };
        for (for_any, check) in actions.undefined {
            match checks.ask(&for_any) {
                Answer::Allowed => checks.status.allowed += 1,
                Answer::Denied(_) | Answer::Unknown(_) => checks.status.unknowns.push(check),
            }
        }
        if self.asks_by_kind() {
            for (of_kind, needed) in by_kind(actions.known) {
                checks.check_kind(&of_kind, needed);
            }
        } else {
            for (action, purpose) in actions.known {
                checks.add(&action, &purpose, checks.ask(&action));
            }
        }
        let purpose = self.deployer.method.map_or("", |_| APPLY);
        for escalation in self.escalations(&snapshot.rbac, oracle) {
            match escalation {
                Escalation::Passes => checks.status.allowed += 1,
                Escalation::Refused(right, why) => checks.add(&right, purpose, Answer::Denied(why)),
                Escalation::Unknown(right, why) => {
                    checks.add(&right, purpose, Answer::Unknown(why))
                }
            }
        }
        conclude(checks.status)
    }
}

/// For each action with no name, the names that it is needed for, each with its purpose. The empty
/// name comes first.
fn by_kind(actions: BTreeMap<Action, Name>) -> BTreeMap<Action, Vec<(Name, Name)>> {
    let mut kinds: BTreeMap<Action, Vec<_>> = BTreeMap::new();
    for (mut action, purpose) in actions {
        let name = std::mem::take(&mut action.name);
        kinds.entry(action).or_default().push((name, purpose));
    }
    kinds
}

struct Checks<'a> {
    who: &'a Identity,
    oracle: &'a dyn Oracle,
    status: ExecutorStatus,
}

enum Answer {
    Allowed,
    /// With why.
    Denied(String),
    Unknown(String),
}

impl Checks<'_> {
    fn ask(&self, action: &Action) -> Answer {
        let decision = match self.oracle.ask(&Question::new(self.who, action.clone())) {
            Ok(decision) => decision,
            Err(gap) => return Answer::Unknown(gap.to_string()),
        };
        match decision.truth() {
            Truth::Yes => Answer::Allowed,
            Truth::No if decision.reason().is_empty() => {
                Answer::Denied("no binding allows it".into())
            }
            Truth::No => Answer::Denied(decision.reason().into()),
            Truth::Unknown(gap) => Answer::Unknown(gap.to_string()),
        }
    }

    /// A review with no name is about every object, so one yes does for all. After a no, each name
    /// is asked only if the first is allowed, since few accounts have their rights by name.
    fn check_kind(&mut self, of_kind: &Action, needed: Vec<(Name, Name)>) {
        let Some((first, purpose)) = needed.first() else {
            return;
        };
        let named = |name| of_kind.clone().name(name);
        let for_all = self.ask(of_kind);
        if first.is_empty() || !matches!(for_all, Answer::Denied(_)) {
            return self.add(of_kind, purpose, for_all);
        }
        match self.ask(&named(first)) {
            Answer::Denied(why) if needed.len() > 1 => self.status.denials.push(Check {
                names: needed.iter().map(|(name, _)| name.clone()).collect(),
                ..failed(of_kind, purpose, &why)
            }),
            Answer::Allowed => {
                for (name, purpose) in &needed {
                    self.add(&named(name), purpose, self.ask(&named(name)));
                }
            }
            answer => self.add(&named(first), purpose, answer),
        }
    }

    fn add(&mut self, action: &Action, purpose: &str, answer: Answer) {
        match answer {
            Answer::Allowed => self.status.allowed += 1,
            Answer::Denied(why) => self.status.denials.push(failed(action, purpose, &why)),
            Answer::Unknown(why) => self.status.unknowns.push(failed(action, purpose, &why)),
        }
    }
}

fn failed(action: &Action, purpose: &str, reason: &str) -> Check {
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
        purpose: purpose.into(),
        names: Vec::new(),
    }
}

fn conclude(mut status: ExecutorStatus) -> ExecutorStatus {
    status.missing = status.denials.first().map(|first| {
        let mut missing = clip(&escape_controls(&first.to_string()), MAX_MISSING_BYTES);
        if !first.purpose.is_empty() {
            missing += &format!(", for {}", escape_controls(&first.purpose));
        }
        missing
    });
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

impl Check {
    /// One that cannot even be put into words.
    pub fn unmade(reason: impl fmt::Display) -> Self {
        Self {
            reason: reason.to_string(),
            ..Self::default()
        }
    }

    /// The reason, with the object if that could not be placed.
    pub fn why_unknown(&self) -> String {
        match self.kind.rsplit('/').next() {
            Some(kind) if !kind.is_empty() => format!("{kind} {}: {}", self.name, self.reason),
            _ => self.reason.clone(),
        }
    }

    pub fn is_escalation(&self) -> bool {
        self.verb == "escalate" || self.verb == "bind"
    }

    /// One for each object that it stands for.
    pub fn actions(&self) -> Vec<Action> {
        match &self.names[..] {
            [] => vec![self.action()],
            names => names.iter().map(|name| self.action().name(name)).collect(),
        }
    }

    /// Its action with no verb and no name, by which checks are grouped for a reader.
    pub fn target(&self) -> Action {
        Action {
            verb: Name::default(),
            ..self.action().name("")
        }
    }

    pub fn action(&self) -> Action {
        if !self.path.is_empty() {
            return Action::path(&self.verb, &self.path);
        }
        let resource = if self.resource.is_empty() {
            &self.kind
        } else {
            &self.resource
        };
        let action =
            Action::resource(&self.verb, &self.group, resource).subresource(&self.subresource);
        action.namespace(&self.namespace).name(&self.name)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.verb.is_empty() {
            f.write_str(&self.reason)
        } else {
            self.action().fmt(f)
        }
    }
}
