//! The webhook's decision on a write: lint, and what the write would do to findings and guardrails.

mod guardrails;
mod newcomers;
mod passes;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

pub use passes::Passes;
pub use write::Write;

use super::{lint, status};
use crate::{
    base::{Gap, Name, Truth},
    crd::guardrail::Enforcement,
    effective::FINDERS,
    finding::{Finding, Rule, Severity},
    guardrail::{self, GUARDRAILS, Guardrail},
    policy::{
        Context, LooksAt,
        admission::kyverno,
        mesh::{AUTHORIZATION_POLICIES, PEER_AUTHENTICATIONS, REQUEST_AUTHENTICATIONS},
        network::NETWORK_POLICIES,
    },
    snapshot::{Authority, Kind, NAMESPACES, RBAC, Snapshot, home_of},
};

#[derive(Debug, Default)]
pub struct Decision {
    pub refusals: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// Why a guardrail that might refuse the write could not be evaluated.
    unknown: Option<Gap>,
}

/// A reason to refuse a write, or a warning about it.
#[derive(Debug)]
pub struct Remark {
    pub text: String,
    /// `None` for a finding.
    pub guardrail: Option<Name>,
    /// The first in which an assertion would fail.
    pub namespace: Option<Name>,
}

impl From<String> for Remark {
    fn from(text: String) -> Self {
        Self {
            text,
            guardrail: None,
            namespace: None,
        }
    }
}

impl Decision {
    pub fn allowed(&self) -> Truth {
        Truth::from(self.refusals.is_empty()).and(Truth::Yes.unless(&self.unknown))
    }
}

/// The cluster as the operator knows it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    /// False after the process was paused, when the watches only seem to be live.
    pub is_awake: bool,
    pub now: Timestamp,
    pub passes: &'a Passes,
    /// False once nobody waits for the decision.
    pub is_wanted: &'a dyn Fn() -> bool,
}

/// Whether guardrails judge a write of this kind. They never judge their own, so that a bad one can
/// be removed.
pub fn is_guarded(kind: Kind) -> bool {
    let others = [
        NAMESPACES.kind(),
        NETWORK_POLICIES.kind(),
        PEER_AUTHENTICATIONS.kind(),
        AUTHORIZATION_POLICIES.kind(),
        REQUEST_AUTHENTICATIONS.kind(),
    ];
    RBAC.contains(&kind) || others.contains(&kind)
}

pub fn has_enforced_guardrails(snapshot: &Snapshot) -> bool {
    guardrail::all(snapshot).any(|guardrail| guardrail.is_enforced())
}

pub fn decide(write: &Write, view: View<'_>) -> Decision {
    let snapshot = view.snapshot;
    let mut decision = Decision::default();
    if write.may_be_blocked() {
        decision.lint(write, view);
    }
    if !decision.refusals.is_empty() {
        return decision;
    }
    let kinds = write.tables(status::kinds(Authority::LocalRbac), &snapshot.settings);

    if let Some(gap) = why_blind(write, view) {
        if write.may_be_denied(snapshot) {
            decision.unknown = Some(gap);
        }
        return decision;
    }

    let is_judged = kinds.iter().copied().any(is_guarded) && has_enforced_guardrails(snapshot);
    let finders = relation_finders(&kinds);
    if kinds.contains(&GUARDRAILS.kind()) && write.may_be_blocked() {
        let after = write.after(snapshot, &kinds);
        let found = lint::selectors::selecting_nothing(&after, GUARDRAILS.kind(), &write.key());
        decision.warn_of_new(write, Vec::new(), Vec::from_iter(found));
    }
    if !is_judged && finders.is_empty() {
        return decision;
    }
    let before = write.before(snapshot, &kinds);
    let after = write.after(&before, &kinds);
    let before_oracle = before.rbac.to_oracle();
    let after_oracle = after.rbac.to_oracle();
    let before = Context::local(&before, &before_oracle, view.now);
    let after = Context::local(&after, &after_oracle, view.now);
    for finder in finders {
        let [old, new] =
            [before, after].map(|context| (finder.find)(context, home_of(&write.key())));
        decision.warn_of_new(write, old, new);
    }
    if is_judged {
        guardrails::judge(
            [before, after],
            view,
            |guardrail| write.may_be_blocked_by(guardrail),
            &mut decision,
        );
    }
    decision
}

/// What the guardrails alone make of a write, from the snapshots before and after it.
pub fn judge_guardrails(before: &Snapshot, after: &Snapshot, now: Timestamp) -> Decision {
    let oracles = [before, after].map(|side| side.rbac.to_oracle());
    let sides = [
        Context::local(before, &oracles[0], now),
        Context::local(after, &oracles[1], now),
    ];
    let view = View {
        snapshot: before,
        is_awake: true,
        now,
        passes: &Passes::default(),
        is_wanted: &|| true,
    };
    let mut decision = Decision::default();
    guardrails::judge(sides, view, |_| true, &mut decision);
    decision
}

/// Why it cannot even be told which guardrails select which namespaces.
fn why_blind(write: &Write, view: View<'_>) -> Option<Gap> {
    if !view.is_awake {
        Some(Gap::new("the process was paused"))
    } else if !write.is_placed(view.snapshot) {
        Some(Gap::new(format_args!(
            "namespace {} is not known yet",
            write.key().namespace
        )))
    } else {
        view.snapshot
            .unlisted(&guardrail::selection_inputs().kinds())
            .pop_first()
    }
}

impl Write {
    /// Whether a guardrail could refuse it, as far as can be told without evaluating any.
    pub fn may_be_denied(&self, snapshot: &Snapshot) -> bool {
        let kinds = self.tables(status::kinds(Authority::LocalRbac), &snapshot.settings);
        let denies =
            |own: &Guardrail| own.spec.action == Enforcement::Deny && self.may_be_blocked_by(own);
        kinds.into_iter().any(is_guarded)
            && ((self.may_be_blocked() && may_deny(snapshot))
                || guardrail::all(snapshot).any(denies))
    }
}

pub fn may_deny(snapshot: &Snapshot) -> bool {
    !snapshot.unlisted(&[GUARDRAILS.kind()]).is_empty()
        || guardrail::all(snapshot).any(|guardrail| guardrail.spec.action == Enforcement::Deny)
}

/// The finders that set an object of these kinds beside others.
fn relation_finders(kinds: &[Kind]) -> Vec<&'static crate::policy::Finder> {
    let mut finders = FINDERS.to_vec();
    finders.retain(|finder| {
        matches!(finder.looks_at, LooksAt::Relations(_))
            && (finder.inputs)(Authority::LocalRbac)
                .kinds()
                .iter()
                .any(|kind| kinds.contains(kind))
    });
    finders
}

impl Decision {
    fn lint(&mut self, write: &Write, view: View<'_>) {
        let snapshot = view.snapshot;
        let knows_rights = snapshot
            .unlisted(&kyverno::lint_inputs(Authority::LocalRbac).kinds())
            .is_empty();
        let cluster = lint::Cluster {
            snapshot,
            oracle: &snapshot.rbac,
            schemas: None,
        };
        let cluster = (view.is_awake && knows_rights).then_some(cluster);
        for finding in
            lint::check(&write.object, &write.key(), &snapshot.catalog, cluster).unwrap_or_default()
        {
            let text = format!(
                "{}: {}: {}",
                finding.rule.id(),
                finding.path,
                finding.message
            );
            match finding.severity {
                // The right may be granted by the next object of the same apply.
                Severity::Error if finding.rule != Rule::PermissionMissing => {
                    self.refusals.push(text.into())
                }
                Severity::Error | Severity::Warning => self.warnings.push(text.into()),
                Severity::Info => {}
            }
        }
    }

    fn warn_of_new(&mut self, write: &Write, old: Vec<Finding>, new: Vec<Finding>) {
        for finding in BTreeSet::from_iter(new).difference(&BTreeSet::from_iter(old)) {
            // A policy has to be written before its binding can be.
            let is_expected =
                finding.rule == Rule::PolicyWithoutBinding && finding.object == write.object_ref();
            if finding.severity != Severity::Info && !is_expected {
                let text = format!(
                    "{}: {} {}",
                    finding.rule.id(),
                    finding.object,
                    finding.message
                );
                self.warnings.push(text.into());
            }
        }
    }
}
