//! Runs pure logic against the cache: note what it misses, fetch that, and run it again.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Answer, Cache, Error, Lane};
use crate::{
    base::Gap,
    rbac::{Decision, Oracle, Question, Rbac, SharedOracle},
    snapshot::Snapshot,
};

/// A check that depends on another takes a pass of its own.
const MAX_PASSES: usize = 32;
/// Small, so that evaluations in one lane take turns.
const CONCURRENT_FETCHES: usize = 4;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

/// What an evaluation read, which tells when it must run again.
#[derive(Default)]
pub struct ReadSet {
    pub answers: Box<[Arc<Answer>]>,
    /// The RBAC generation that it saw.
    generation: u64,
    /// It saw a binding behind an answer other than the one that the answer remembers.
    causes_moved: bool,
    /// It also read roles directly, so any change to RBAC may matter.
    pub reads_roles: bool,
    /// When a provisional answer expires, or a failed one is due again.
    pub recheck: Option<Instant>,
}

impl ReadSet {
    pub fn holds(&self, rbac: &Rbac) -> bool {
        let holds = |it: &Arc<Answer>| {
            !rbac.changed_since(self.generation, &it.question.who)
                || (!self.causes_moved && it.holds(rbac) && it.has_same_cause(rbac))
        };
        self.generation >= rbac.generation() || (!self.reads_roles && self.answers.iter().all(holds))
    }

    /// Notes that it holds for this generation, so that the next check starts from there.
    pub fn advance(&mut self, rbac: &Rbac) {
        self.generation = self.generation.max(rbac.generation());
    }
}

/// The answers of one evaluation. They are pinned, so that a short life cannot keep it from finishing.
struct Pinned {
    cache: Cache,
    may_be_expired: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: HashMap<Question, Result<Arc<Answer>, Error>>,
    read: HashSet<Question>,
    missed: HashSet<Question>,
}

impl Oracle for Pinned {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let mut state = self.state.lock();
        if !state.known.contains_key(question) {
            let Some(answer) = self.cache.peek(question, self.may_be_expired) else {
                state.missed.insert(question.clone());
                return Err(Gap::new("the check has not been made yet"));
            };
            self.cache.metrics().hits.inc();
            state.known.insert(question.clone(), Ok(answer));
        }
        state.read.insert(question.clone());
        state.known[question].as_ref().map(|answer| answer.decision.clone()).map_err(Gap::new)
    }
}

impl Cache {
    /// The result of a pass that missed nothing. That pass saw the latest snapshot, and answers that hold in it.
    pub async fn evaluate<T>(&self, lane: Lane, evaluate: impl Fn(&Snapshot, &SharedOracle) -> T) -> (T, ReadSet) {
        let pinned =
            Arc::new(Pinned { cache: self.clone(), may_be_expired: lane != Lane::Caller, state: Mutex::default() });
        let oracle: SharedOracle = pinned.clone();
        let mut passes = 1..MAX_PASSES;
        loop {
            let trusted = self.trusted();
            if let Some(now) = &trusted {
                pinned
                    .state
                    .lock()
                    .known
                    .retain(|_, known| known.as_ref().is_err() || known.as_ref().is_ok_and(|it| it.holds(&now.rbac)));
            }
            let snapshot = trusted.unwrap_or_else(|| self.view().snapshot());
            let result = evaluate(&snapshot, &oracle);
            let (read, missed) = {
                let mut state = pinned.state.lock();
                (std::mem::take(&mut state.read), std::mem::take(&mut state.missed))
            };
            if missed.is_empty() || passes.next().is_none() {
                return (result, pinned.read_set(&read, !missed.is_empty(), &snapshot.rbac));
            }
            drop((result, snapshot));
            self.fetch_all(&pinned, missed, lane).await;
        }
    }

    /// After one failure the rest share it, since thousands of checks would each wait out their own deadline.
    async fn fetch_all(&self, pinned: &Pinned, missed: HashSet<Question>, lane: Lane) {
        let outage: Mutex<Option<Error>> = Mutex::default();
        let fetch = |question: Question| async {
            let known = outage.lock().clone();
            let reply = match known {
                Some(error) => Err(error),
                None => self.fetch(&question, lane).await,
            };
            if let Err(error @ (Error::Unavailable(_) | Error::Refused(_))) = &reply {
                *outage.lock() = Some(error.clone());
            }
            pinned.state.lock().known.insert(question, reply);
        };
        stream::iter(missed).for_each_concurrent(CONCURRENT_FETCHES, fetch).await;
    }
}

impl Pinned {
    fn read_set(&self, read: &HashSet<Question>, unfinished: bool, rbac: &Rbac) -> ReadSet {
        let state = self.state.lock();
        let answers: Box<[_]> = read.iter().filter_map(|question| state.known.get(question)?.clone().ok()).collect();
        let unwatched = answers.iter().any(|answer| answer.checked_at() == 0);
        let retry = (unfinished || unwatched || answers.len() < read.len()).then(|| Instant::now() + RETRY_AFTER_ERROR);
        let recheck =
            answers.iter().filter(|answer| answer.provisional).map(|answer| answer.expires).chain(retry).min();
        let causes_moved = answers.iter().any(|answer| answer.decision.allowed() && !answer.has_same_cause(rbac));
        ReadSet { answers, generation: rbac.generation(), causes_moved, reads_roles: false, recheck }
    }
}
