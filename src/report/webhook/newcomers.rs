//! Judges a write by the subjects and callers that it adds to an assertion's listings. So one who is
//! there already blocks nothing, and is no cover for the next.

use std::collections::BTreeSet;

use crate::{
    base::Name,
    crd::{effective_policy::GuardrailResult, guardrail::Verdict},
    effective::Facts,
    guardrail::{self, Assertion, Entry, Evaluation, Guardrail},
    model::core::Namespace,
    policy::Context,
    rbac::Subject,
    routes::{Change, Gain},
};

/// For an assertion that does not hold on either side: how it fails on the new entries alone, if it
/// does so and would hold with none.
pub fn failing_anew(
    guardrail: &Guardrail,
    assertion: &Assertion,
    [before, after]: [Context<'_>; 2],
    name: &Name,
) -> Option<GuardrailResult> {
    let old = assertion.listed(before.snapshot, name).ok()?;
    let new = assertion.listed(after.snapshot, name).ok()?;
    let facts = Facts::new(after, after.snapshot.namespace(name)?);
    let mut evaluation = Evaluation::of(guardrail, &facts);
    let with_none = evaluation.result(assertion, || Box::new(std::iter::empty()));
    let is_new = |(index, entry): &(usize, Entry<'_>)| {
        let is_direct = |side: Context<'_>| entry.is_direct(side.snapshot, name);
        !old[*index].contains(*entry)
            || (assertion.reads_direct() && is_direct(after) && !is_direct(before))
    };
    let result = evaluation.result(assertion, || {
        Box::new(guardrail::entries(&new).filter(is_new))
    });
    (with_none.result.is_met() && result.result == Verdict::Fail).then_some(result)
}

/// An allow-list of holders, and what a write does to each of its listings. It need not be
/// evaluated on anybody else, nor in a namespace where nobody is new.
pub struct AllowList<'a> {
    guardrail: &'a Guardrail,
    assertion: &'a Assertion,
    after: Context<'a>,
    changes: Vec<Change<'a>>,
    /// Those of the listings' gains that are in every namespace, unless they pass in any.
    common: Option<Vec<Gain<'a>>>,
}

impl<'a> AllowList<'a> {
    /// `None` for any other assertion.
    pub fn new(
        guardrail: &'a Guardrail,
        assertion: &'a Assertion,
        [before, after]: [Context<'a>; 2],
    ) -> Option<Self> {
        // `direct` can change for a subject who is not new.
        if !assertion.is_allow_list_of_holders() || assertion.reads_direct() {
            return None;
        }
        let goals = assertion
            .listings
            .iter()
            .filter_map(|(_, goal)| goal.as_ref());
        let changes = Vec::from_iter(goals.enumerate().map(|(index, goal)| {
            let is_allowed = |subject: &Subject| {
                let alone = (index, Entry::Candidate(subject));
                let mut evaluation = Evaluation::of_allow_lists(guardrail, after, None);
                let result = evaluation.result(assertion, || Box::new(std::iter::once(alone)));
                result.result.is_met()
            };
            Change::to_others_than(&is_allowed, [before.snapshot, after.snapshot], goal)
        }));
        let common = Vec::from_iter(changes.iter().map(Change::common_gain));
        let mut allow_list = Self {
            guardrail,
            assertion,
            after,
            changes,
            common: None,
        };
        let anywhere = allow_list.judge(None, &Vec::from_iter(common.iter().enumerate()));
        if anywhere.is_some() {
            allow_list.common = Some(common);
        }
        Some(allow_list)
    }

    /// Those in which somebody may be new who is not allowed.
    pub fn namespaces(&self) -> impl Iterator<Item = &'a Namespace> {
        let snapshot = self.after.snapshot;
        let reached: Option<Vec<_>> = self.changes.iter().map(Change::namespaces).collect();
        let namespaces: Box<dyn Iterator<Item = _>> =
            match reached.filter(|_| self.common.is_none()) {
                Some(reached) => {
                    let names = BTreeSet::from_iter(reached.into_iter().flatten());
                    Box::new(names.into_iter().filter_map(|own| snapshot.namespace(own)))
                }
                None => Box::new(snapshot.namespaces()),
            };
        namespaces.filter(|own| self.guardrail.selects(own))
    }

    pub fn failure(&self, namespace: &'a Namespace) -> Option<GuardrailResult> {
        let name = &namespace.name;
        let mut own = Vec::new();
        for (index, change) in self.changes.iter().enumerate() {
            let place = guardrail::place(self.after.snapshot, change.goal(), name);
            let is_reached = change.namespaces().is_none_or(|all| all.contains(name));
            if is_reached && place.is_ok_and(|own| !own.is_empty()) {
                own.push((index, change.gain_in(name)));
            }
        }
        let common = self.common.iter().flatten().enumerate();
        let gains = Vec::from_iter(own.iter().map(|(index, gain)| (*index, gain)).chain(common));
        self.judge(Some(namespace), &gains)
    }

    fn judge(
        &self,
        namespace: Option<&'a Namespace>,
        gains: &[(usize, &Gain<'_>)],
    ) -> Option<GuardrailResult> {
        let newcomers = || {
            let mut seen = BTreeSet::new();
            let all = gains
                .iter()
                .flat_map(|&(index, gain)| gain.newcomers().map(move |own| (index, own)));
            let distinct = all.filter(move |(index, own)| seen.insert((*index, own.subject)));
            distinct.map(|(index, own)| (index, Entry::Holder(own)))
        };
        newcomers().next()?;
        let mut evaluation = Evaluation::of_allow_lists(self.guardrail, self.after, namespace);
        let result = evaluation.result(self.assertion, || Box::new(newcomers()));
        (!result.result.is_met()).then_some(result)
    }
}
