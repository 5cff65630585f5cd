//! What each published status rests on, filed so that neither an RBAC event nor the refresher has to
//! look through them all.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use tokio::time::Instant;

use super::Work;
use crate::{
    access::{Answer, ReadSet},
    base::Key,
    policy::executor::{EXECUTORS, PUBLISHED, PublishedExecutor, Requirements},
    rbac::{Topic, escalation::Comparison},
    snapshot::Snapshot,
};

/// What an evaluation read of RBAC.
pub struct Basis {
    pub read_set: ReadSet,
    /// For an Executor that hands out rights.
    comparison: Option<Box<Comparison>>,
}

impl Basis {
    pub fn new(work: &Work, snapshot: &Snapshot, read_set: ReadSet) -> Self {
        Self {
            read_set,
            comparison: comparison(work, snapshot).map(Box::new),
        }
    }

    pub fn holds(&self, work: &Work, snapshot: &Snapshot) -> bool {
        self.read_set.holds(&snapshot.rbac)
            && self.comparison.as_deref() == comparison(work, snapshot).as_ref()
    }

    /// The answers that the refresher renews, the first to expire first.
    fn lasting(&self) -> impl Iterator<Item = &Arc<Answer>> {
        let answers = self.read_set.answers.iter();
        answers.filter(|answer| !answer.is_provisional())
    }

    fn expires(&self) -> Option<Instant> {
        self.lasting().next().map(|answer| answer.expires)
    }
}

fn requirements<'a>(work: &Work, snapshot: &'a Snapshot) -> Option<&'a Requirements> {
    match work {
        Work::Executor(key) => snapshot.get(&EXECUTORS, key)?.requirements.as_ref().ok(),
        Work::Namespace(_) | Work::Guardrail(_) => None,
    }
}

fn comparison(work: &Work, snapshot: &Snapshot) -> Option<Comparison> {
    requirements(work, snapshot)?.comparison(&snapshot.rbac)
}

/// The topics of a status's questions, and those that it reads without asking.
pub fn all_topics(work: &Work, snapshot: &Snapshot, mut asked: BTreeSet<Topic>) -> BTreeSet<Topic> {
    let requirements = requirements(work, snapshot).into_iter();
    asked.extend(requirements.flat_map(Requirements::escalation_topics));
    asked
}

#[derive(Default)]
pub struct Readers {
    readers: HashMap<Arc<Work>, Reader>,
    by_topic: BTreeSet<(Topic, Arc<Work>)>,
    by_expiry: BTreeSet<(Instant, Arc<Work>)>,
}

#[derive(Default)]
struct Reader {
    topics: Vec<Topic>,
    /// `None` until its first evaluation in this term.
    basis: Option<Arc<Basis>>,
}

impl Readers {
    pub fn record(&mut self, work: &Work, topics: BTreeSet<Topic>, basis: Arc<Basis>) {
        self.forget(work);
        if topics.is_empty() {
            return;
        }
        let work = Arc::new(work.clone());
        self.by_topic
            .extend(topics.iter().map(|&topic| (topic, work.clone())));
        self.by_expiry
            .extend(basis.expires().map(|at| (at, work.clone())));
        let reader = Reader {
            topics: topics.into_iter().collect(),
            basis: Some(basis),
        };
        self.readers.insert(work, reader);
    }

    /// Has a status follow these topics too. Returns whether any is new to it.
    pub fn follow(&mut self, work: &Work, topics: BTreeSet<Topic>) -> bool {
        let work = Arc::new(work.clone());
        let is_new = |&topic: &Topic| self.by_topic.insert((topic, work.clone()));
        let new: Vec<Topic> = topics.into_iter().filter(is_new).collect();
        if !new.is_empty() {
            self.readers.entry(work).or_default().topics.extend(&new);
        }
        !new.is_empty()
    }

    /// Has RBAC events find each yes that an earlier leader left, before it is evaluated.
    pub fn follow_published(&mut self, snapshot: &Snapshot) {
        for key in snapshot.keys(PUBLISHED.kind()) {
            let work = Work::Executor(key.clone());
            if snapshot
                .get(&PUBLISHED, key)
                .is_some_and(PublishedExecutor::says_yes)
                && let Some(requirements) = requirements(&work, snapshot)
            {
                self.follow(&work, requirements.topics(&snapshot.catalog));
            }
        }
    }

    pub fn forget(&mut self, work: &Work) {
        let Some((work, reader)) = self.readers.remove_entry(work) else {
            return;
        };
        for topic in reader.topics {
            self.by_topic.remove(&(topic, work.clone()));
        }
        if let Some(at) = reader.basis.and_then(|basis| basis.expires()) {
            self.by_expiry.remove(&(at, work));
        }
    }

    pub fn basis(&self, work: &Work) -> Option<&Arc<Basis>> {
        self.readers.get(work)?.basis.as_ref()
    }

    pub fn of(&self, topic: Topic) -> impl Iterator<Item = &Work> {
        let least = Arc::new(Work::Executor(Key::default()));
        self.by_topic
            .range((topic, least)..)
            .take_while(move |(found, _)| *found == topic)
            .map(|(_, work)| &**work)
    }

    /// The answers that have expired, from the status that has the oldest on.
    pub fn expired(&self, now: Instant) -> impl Iterator<Item = (&Work, &Arc<Answer>)> {
        let statuses = self.by_expiry.iter().take_while(move |(at, _)| *at <= now);
        statuses.flat_map(move |(_, work)| {
            let answers = self
                .basis(work)
                .into_iter()
                .flat_map(|basis| basis.lasting());
            answers
                .take_while(move |answer| answer.expires <= now)
                .map(move |answer| (&**work, answer))
        })
    }

    pub fn answers(&self) -> impl Iterator<Item = &Arc<Answer>> {
        let bases = self.readers.values().flat_map(|reader| &reader.basis);
        bases.flat_map(|basis| &basis.read_set.answers)
    }
}
