//! Runs an assertion on the entries of its listings, and finds those that it fails on.

use serde_json::Value;

use super::{Assertion, evaluate::Entries, listed::Entry};
use crate::{
    base::{Gap, Truth},
    cel::Scope,
    snapshot::Snapshot,
};

const SHOWN_OFFENDERS: usize = 5;
/// An allow-list takes its entries so many at a time, and so can stop at the first few offenders.
const BATCH: usize = 64;
/// Of any other assertion, only so many entries are tried alone.
const MAX_SUSPECTS: usize = 256;

pub struct Outcome {
    pub holds: Truth,
    /// The first entries on which it would fail even if they were the only one.
    pub offenders: Vec<Offender>,
    pub has_more: bool,
}

pub struct Offender {
    pub id: String,
    /// Why it is listed.
    pub reason: String,
}

impl From<Truth> for Outcome {
    fn from(holds: Truth) -> Self {
        Self {
            holds,
            offenders: Vec::new(),
            has_more: false,
        }
    }
}

pub struct Trial<'t, 'a> {
    pub assertion: &'a Assertion,
    pub scope: &'t mut Scope<'a>,
    pub snapshot: &'a Snapshot,
    pub namespace: &'a str,
}

type Batch<'e> = [(usize, Entry<'e>)];

impl Trial<'_, '_> {
    pub fn run<'e>(
        &mut self,
        entries: &dyn Fn() -> Entries<'e>,
        counts: &dyn Fn(Entry<'_>) -> bool,
    ) -> Outcome {
        let mut entries = entries().filter(|(_, entry)| counts(*entry));
        if !self.assertion.is_allow_list() {
            let all = Vec::from_iter(entries);
            let mut outcome = Outcome::from(self.holds_either_way(&all));
            if outcome.holds == Truth::No && !all.is_empty() && self.holds(&[]) == Truth::Yes {
                self.find_offenders(&all[..all.len().min(MAX_SUSPECTS)], &mut outcome);
            }
            return outcome;
        }
        let mut outcome = Outcome::from(Truth::Yes);
        loop {
            let batch = Vec::from_iter(entries.by_ref().take(BATCH));
            let holds = self.holds_either_way(&batch);
            if holds == Truth::No {
                self.find_offenders(&batch, &mut outcome);
            }
            outcome.holds = outcome.holds.and(holds);
            if batch.len() < BATCH || outcome.has_more {
                return outcome;
            }
        }
    }

    fn find_offenders(&mut self, suspects: &Batch<'_>, outcome: &mut Outcome) {
        for suspect @ (_, entry) in suspects.iter().filter(|(_, own)| own.doubt().is_none()) {
            if self.holds(&[*suspect]) != Truth::No {
                continue;
            }
            if outcome.offenders.len() == SHOWN_OFFENDERS {
                outcome.has_more = true;
                return;
            }
            outcome.offenders.push(Offender {
                id: entry.id(),
                reason: entry.reason(),
            });
        }
    }

    /// With the entries that are in doubt, and without them.
    fn holds_either_way(&mut self, entries: &Batch<'_>) -> Truth {
        let with_all = self.holds(entries);
        let Some(doubt) = entries.iter().find_map(|(_, entry)| entry.doubt()) else {
            return with_all;
        };
        let certain = entries.iter().filter(|(_, entry)| entry.doubt().is_none());
        if self.holds(&Vec::from_iter(certain.copied())) == with_all {
            with_all
        } else {
            Truth::Unknown(doubt.clone())
        }
    }

    fn holds(&mut self, entries: &Batch<'_>) -> Truth {
        for (index, (listing, _)) in self.assertion.listings.iter().enumerate() {
            let own = entries.iter().filter(|(own, _)| *own == index);
            let own = own.map(|(_, entry)| entry.to_json(self.snapshot, self.namespace));
            self.scope.bind_listing(listing, &Value::from_iter(own));
        }
        self.scope.renew_budget();
        match self.scope.is_true(&self.assertion.expression) {
            Ok(holds) => holds.into(),
            Err(fault) => Truth::Unknown(Gap::new(fault)),
        }
    }
}
