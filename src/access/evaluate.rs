//! Runs pure logic against the cache: note what it misses, fetch that, and run it again.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Age, Answer, Cache, Error, Lane};
use crate::{
    base::Gap,
    rbac::{Decision, Oracle, Question, Rbac, SharedOracle, Topic},
};

/// A check that depends on another takes a pass of its own.
const MAX_PASSES: usize = 32;
/// Small, so that evaluations in one lane take turns.
const CONCURRENT_FETCHES: usize = 4;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

/// What an evaluation read, which tells when it must run again.
pub struct ReadSet {
    /// The first to expire comes first.
    pub answers: Box<[Arc<Answer>]>,
    /// The RBAC generation that it saw.
    generation: u64,
    /// It saw a binding behind an answer other than the one that the answer remembers.
    causes_moved: bool,
    /// When a provisional answer expires, or a failed one is due again.
    pub recheck: Option<Instant>,
}

impl ReadSet {
    pub fn holds(&self, rbac: &Rbac) -> bool {
        self.generation >= rbac.generation()
            || self.answers.iter().all(|answer| {
                !rbac.changed_since(self.generation, &answer.about.who)
                    || (!self.causes_moved && answer.holds(rbac) && answer.has_same_cause(rbac))
            })
    }

    pub fn topics(&self) -> BTreeSet<Topic> {
        let mut topics = BTreeSet::new();
        for answer in &self.answers {
            topics.extend(answer.about.topics());
        }
        topics
    }
}

/// Logic that is under way. Between its steps it can be set aside for as long as need be.
pub struct Evaluation(Arc<Pinned>);

/// The answers of one evaluation. They are pinned, so that a short life cannot keep it from
/// finishing.
struct Pinned {
    cache: Cache,
    age: Age,
    most_questions: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: HashMap<Arc<Question>, Slot>,
    /// The questions whose slots are empty.
    missed: Vec<Arc<Question>>,
    pass: usize,
}

struct Slot {
    reply: Option<Result<Arc<Answer>, Error>>,
    /// The last pass that asked for it.
    pass: usize,
}

impl Oracle for Pinned {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let state = &mut *self.state.lock();
        if let Some(slot) = state.slots.get_mut(question) {
            return slot.read(state.pass);
        }
        if state.slots.len() >= self.most_questions {
            return Err(Gap::new(format_args!(
                "one status may rest on at most {} checks",
                self.most_questions
            )));
        }
        let answer = self.cache.peek(question, self.age);
        let key = Arc::new(question.clone());
        match &answer {
            Some(_) => self.cache.metrics().hits.inc(),
            None => state.missed.push(key.clone()),
        }
        let slot = Slot {
            reply: answer.map(Ok),
            pass: state.pass,
        };
        state.slots.entry(key).or_insert(slot).read(state.pass)
    }
}

impl Slot {
    fn read(&mut self, pass: usize) -> Result<Decision, Gap> {
        self.pass = pass;
        match &self.reply {
            Some(Ok(answer)) if answer.is_lagging_allow() => {
                Err(Gap::new("the API server has yet to catch up with a revoke"))
            }
            Some(Ok(answer)) => Ok(Decision::clone(&answer.decision)),
            Some(Err(error)) => Err(Gap::new(error)),
            None => Err(Gap::new("the check has not been made yet")),
        }
    }
}

impl Cache {
    /// Past `most_questions`, the logic gets no answers.
    pub fn begin(&self, age: Age, most_questions: usize) -> Evaluation {
        Evaluation(Arc::new(Pinned {
            cache: self.clone(),
            age,
            most_questions,
            state: Mutex::default(),
        }))
    }

    /// A whole evaluation, for somebody who is waiting.
    pub async fn evaluate<T>(&self, rbac: &Rbac, logic: impl Fn(&SharedOracle) -> T) -> T {
        let evaluation = self.begin(Age::WithinTtl, usize::MAX);
        loop {
            if let Some((result, _)) = evaluation.run(rbac, &logic) {
                return result;
            }
            evaluation.fetch(Lane::Caller, usize::MAX).await;
        }
    }
}

impl Evaluation {
    /// The result, unless the logic missed something that must be [fetched](Self::fetch) first. It
    /// saw answers that hold in `rbac`, which must be what the cache's view is fed from.
    pub fn run<T>(
        &self,
        rbac: &Rbac,
        logic: impl FnOnce(&SharedOracle) -> T,
    ) -> Option<(T, ReadSet)> {
        self.forget_outdated(rbac);
        self.0.state.lock().pass += 1;
        let result = logic(&(self.0.clone() as SharedOracle));
        let state = self.0.state.lock();
        (state.missed.is_empty() || state.pass >= MAX_PASSES)
            .then(|| (result, state.read_set(rbac)))
    }

    /// How many questions wait to be fetched.
    pub fn missed(&self) -> usize {
        self.0.state.lock().missed.len()
    }

    /// An answer that was given without trust never holds. While no better one can be had it is
    /// kept, or the evaluation would not end.
    fn forget_outdated(&self, rbac: &Rbac) {
        let is_trusted = self.0.cache.rbac().trusted().is_some();
        let slots = &mut self.0.state.lock().slots;
        slots.retain(|_, slot| match &slot.reply {
            Some(Ok(answer)) => {
                answer.holds(rbac) || (!is_trusted && answer.checked_at().is_none())
            }
            Some(Err(_)) | None => true,
        });
    }

    /// Asks the server so many of the missed questions.
    pub async fn fetch(&self, lane: Lane, most: usize) {
        let next = || self.0.state.lock().missed.pop();
        stream::iter(std::iter::from_fn(next).take(most))
            .for_each_concurrent(CONCURRENT_FETCHES, |question| {
                self.fetch_one(question, lane)
            })
            .await;
    }

    async fn fetch_one(&self, question: Arc<Question>, lane: Lane) {
        let Pinned { cache, age, .. } = &*self.0;
        let reply = cache.fetch_aged(&question, lane, age.for_fetch()).await;
        let State { slots, missed, .. } = &mut *self.0.state.lock();
        // After one failure the rest share it, since thousands of checks would each wait out their
        // own deadline.
        let is_outage = matches!(reply, Err(Error::Unavailable(_) | Error::Refused(_)));
        let others = missed.drain(..if is_outage { missed.len() } else { 0 });
        for question in others.chain([question]) {
            if let Some(slot) = slots.get_mut(&question) {
                slot.reply = Some(reply.clone());
            }
        }
    }
}

impl State {
    fn read_set(&self, rbac: &Rbac) -> ReadSet {
        let read = || self.slots.values().filter(|slot| slot.pass == self.pass);
        let mut answers: Box<[_]> = read().filter_map(|slot| slot.reply.clone()?.ok()).collect();
        answers.sort_unstable_by_key(|answer| answer.expires);
        let is_complete = answers.len() == read().count()
            && answers.iter().all(|answer| answer.checked_at().is_some());
        let retry = (!is_complete).then(|| Instant::now() + RETRY_AFTER_ERROR);
        let expiries = answers
            .iter()
            .filter(|answer| answer.is_provisional())
            .map(|answer| answer.expires);
        ReadSet {
            generation: rbac.generation(),
            causes_moved: answers
                .iter()
                .any(|answer| answer.decision.allowed() && !answer.has_same_cause(rbac)),
            recheck: expiries.chain(retry).min(),
            answers,
        }
    }
}
