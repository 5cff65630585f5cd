//! Runs pure logic against the cache: note what it misses, fetch that, and run it again.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Answer, Cache, Error, Lane, cache::Age};
use crate::{
    base::Gap,
    rbac::{Decision, Oracle, Question, Rbac, SharedOracle},
};

/// A check that depends on another takes a pass of its own.
const MAX_PASSES: usize = 32;
/// Small, so that evaluations in one lane take turns.
const CONCURRENT_FETCHES: usize = 4;
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(3);

/// What an evaluation read, which tells when it must run again.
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
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && !self.reads_roles
    }

    pub fn holds(&self, rbac: &Rbac) -> bool {
        if self.generation >= rbac.generation() {
            return true;
        }
        !self.reads_roles
            && self.answers.iter().all(|answer| {
                !rbac.changed_since(self.generation, &answer.question.who)
                    || (!self.causes_moved && answer.holds(rbac) && answer.has_same_cause(rbac))
            })
    }

    /// Notes that it holds for this generation, so that the next check starts from there.
    pub fn advance(&mut self, rbac: &Rbac) {
        self.generation = self.generation.max(rbac.generation());
    }
}

/// The answers of one evaluation. They are pinned, so that a short life cannot keep it from
/// finishing.
struct Pinned {
    cache: Cache,
    age: Age,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    known: HashMap<Question, Result<Arc<Answer>, Error>>,
    pass: Pass,
}

/// What one run of the logic asked.
#[derive(Default)]
struct Pass {
    read: HashSet<Question>,
    missed: HashSet<Question>,
}

impl Oracle for Pinned {
    fn ask(&self, question: &Question) -> Result<Decision, Gap> {
        let mut state = self.state.lock();
        if !state.known.contains_key(question) {
            let Some(answer) = self.cache.peek(question, self.age) else {
                state.pass.missed.insert(question.clone());
                return Err(Gap::new("the check has not been made yet"));
            };
            self.cache.metrics().hits.inc();
            state.known.insert(question.clone(), Ok(answer));
        }
        state.pass.read.insert(question.clone());
        state.known[question]
            .as_ref()
            .map(|answer| answer.decision.clone())
            .map_err(Gap::new)
    }
}

impl Cache {
    /// The result of a pass that missed nothing. That pass saw the `latest` state, and answers that
    /// hold in its RBAC, which must be what the cache's view is fed from.
    pub async fn evaluate<S: AsRef<Rbac>, T>(
        &self,
        lane: Lane,
        latest: impl Fn() -> Arc<S>,
        logic: impl Fn(&S, &SharedOracle) -> T,
    ) -> (T, ReadSet) {
        let age = if lane == Lane::Caller {
            Age::WithinTtl
        } else {
            Age::MayBeExpired
        };
        let pinned = Arc::new(Pinned {
            cache: self.clone(),
            age,
            state: Mutex::default(),
        });
        let oracle: SharedOracle = pinned.clone();
        let mut passes = 0;
        loop {
            let state = latest();
            let rbac = S::as_ref(&state);
            pinned.forget_outdated(rbac);
            let result = logic(&state, &oracle);
            let pass = take(&mut pinned.state.lock().pass);
            passes += 1;
            if pass.missed.is_empty() || passes == MAX_PASSES {
                return (result, pinned.read_set(&pass, rbac));
            }
            drop((result, state));
            pinned.fetch_all(pass.missed, lane).await;
        }
    }
}

impl Pinned {
    /// An answer that was given without trust never holds. While no better one can be had it is
    /// kept, or the evaluation would not end.
    fn forget_outdated(&self, rbac: &Rbac) {
        let is_trusted = self.cache.rbac().trusted().is_some();
        self.state.lock().known.retain(|_, reply| match reply {
            Ok(answer) => answer.holds(rbac) || (!is_trusted && answer.checked_at().is_none()),
            Err(_) => true,
        });
    }

    /// After one failure the rest share it, since thousands of checks would each wait out their own
    /// deadline.
    async fn fetch_all(&self, missed: HashSet<Question>, lane: Lane) {
        let outage: Mutex<Option<Error>> = Mutex::default();
        let fetch = |question: Question| async {
            let known = outage.lock().clone();
            let reply = match known {
                Some(error) => Err(error),
                None => self.cache.fetch(&question, lane).await,
            };
            if let Err(error @ (Error::Unavailable(_) | Error::Refused(_))) = &reply {
                *outage.lock() = Some(error.clone());
            }
            self.state.lock().known.insert(question, reply);
        };
        stream::iter(missed)
            .for_each_concurrent(CONCURRENT_FETCHES, fetch)
            .await;
    }

    fn read_set(&self, pass: &Pass, rbac: &Rbac) -> ReadSet {
        let known = &self.state.lock().known;
        let answers: Box<[_]> = pass
            .read
            .iter()
            .filter_map(|question| known.get(question)?.clone().ok())
            .collect();
        let is_complete = pass.missed.is_empty()
            && answers.len() == pass.read.len()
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
            reads_roles: false,
            recheck: expiries.chain(retry).min(),
            answers,
        }
    }
}
