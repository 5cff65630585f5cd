//! Stores answers, and makes sure that none is used after local RBAC has moved from under it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep},
};

use super::{
    Answer, Error, Lane, Metrics, Options, RbacView,
    answers::Answers,
    dispute::Agreement,
    front::FrontCache,
    reviewer::{Authorizer, Reviewer},
};
use crate::{
    metrics::{self, Registry},
    rbac::{Decision, Question},
};

/// The server's authorizer usually catches up with a revoke within these waits, so a caller seldom
/// sees it lag.
const LAG_WAITS: [Duration; 3] = [
    Duration::from_millis(5),
    Duration::from_millis(25),
    Duration::from_millis(120),
];
/// How often a question is asked again because RBAC changed while it was in flight.
const MAX_RACES: usize = 8;

type Reply = Result<Arc<Answer>, Error>;
type Flight = Shared<BoxFuture<'static, Reply>>;

/// How old an answer a reader takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    WithinTtl,
    /// For statuses, whose answers a refresher renews within a budget. A provisional answer still
    /// expires.
    MayBeExpired,
    /// Only one whose review was sent since then, so that no trust in our watches is needed.
    AskedSince(Instant),
}

impl Age {
    fn admits(self, answer: &Answer, now: Instant) -> bool {
        let is_fresh =
            now < answer.expires || (self == Self::MayBeExpired && !answer.is_provisional());
        is_fresh && !self.predates(answer)
    }

    fn predates(self, answer: &Answer) -> bool {
        matches!(self, Self::AskedSince(start) if answer.asked < start)
    }

    /// Whoever goes to the server anyway takes nothing that has expired.
    pub(super) fn for_fetch(self) -> Self {
        match self {
            Self::MayBeExpired => Self::WithinTtl,
            Self::WithinTtl | Self::AskedSince(_) => self,
        }
    }
}

#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    front: FrontCache,
    answers: Answers,
    /// moka's own coalescing would tie a load to its first caller, who may hang up.
    flights: Mutex<HashMap<Arc<Question>, Flight>>,
    reviewer: Reviewer,
    rbac: Arc<RbacView>,
    options: Options,
}

/// Ends a flight when its load does, even by a panic. A flight left behind would answer for ever.
struct Landing<'a>(&'a Cache, &'a Question);

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        self.0.0.flights.lock().remove(self.1);
    }
}

impl Cache {
    pub fn new(
        authorizer: impl Authorizer,
        rbac: Arc<RbacView>,
        options: Options,
        registry: &Registry,
    ) -> metrics::Result<Self> {
        let metrics = Metrics::register(registry)?;
        let answers = Answers::new(options.capacity_bytes, metrics.evictions.clone());
        answers.register_gauges(registry)?;
        let reviewer = Reviewer::new(authorizer, options.reviews_per_second, metrics);
        let front = FrontCache::default();
        Ok(Self(Arc::new(Inner {
            front,
            answers,
            flights: Mutex::default(),
            reviewer,
            rbac,
            options,
        })))
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.reviewer.metrics
    }

    pub(super) fn rbac(&self) -> &RbacView {
        &self.0.rbac
    }

    /// The decision for somebody who is waiting. A hit allocates nothing.
    pub async fn check(&self, question: &Question) -> Result<Decision, Error> {
        if let Some(decision) = self.hit(question) {
            self.metrics().hits.inc();
            return Ok(decision);
        }
        let answer = Box::pin(self.fetch(question, Lane::Caller)).await?;
        Ok(Decision::clone(&answer.decision))
    }

    fn hit(&self, question: &Question) -> Option<Decision> {
        if let Some(answer) = self
            .0
            .front
            .get(question)
            .filter(|answer| self.is_usable(answer, Age::WithinTtl))
        {
            return Some(Decision::clone(&answer.decision));
        }
        let answer = self.peek(question, Age::WithinTtl)?;
        self.0.front.put(&answer);
        Some(Decision::clone(&answer.decision))
    }

    pub(super) fn peek(&self, question: &Question, age: Age) -> Option<Arc<Answer>> {
        self.0
            .answers
            .get(question)
            .filter(|answer| self.is_usable(answer, age))
    }

    fn is_usable(&self, answer: &Answer, age: Age) -> bool {
        let now = Instant::now();
        let Some(generation) = self.rbac().trusted_generation(now) else {
            return false;
        };
        age.admits(answer, now)
            && (answer.checked_at() == Some(generation)
                || self.rbac().with_latest(|rbac| answer.holds(rbac)))
    }

    /// An answer within its TTL, from the API server unless another caller has just fetched one.
    pub async fn fetch(&self, question: &Question, lane: Lane) -> Reply {
        self.fetch_aged(question, lane, Age::WithinTtl).await
    }

    pub(super) async fn fetch_aged(&self, question: &Question, lane: Lane, age: Age) -> Reply {
        self.metrics().misses.inc();
        for _ in 0..MAX_RACES {
            let place = self.0.reviewer.admit(lane).await?;
            if self.rbac().trusted().is_none() {
                // With no events to go by, nothing is stored, and no request that is already under
                // way will do.
                return self.ask(question, None).await.map(Arc::new);
            }
            let flight = {
                let mut flights = self.0.flights.lock();
                // A load stores its answer before it ends its flight, so under this lock one of the
                // two shows.
                if let Some(answer) = self.peek(question, age) {
                    return Ok(answer);
                }
                // A load whose runtime stopped before it ran has had no chance to end its flight.
                if flights
                    .get(question)
                    .is_some_and(|flight| flight.peek().is_some())
                {
                    flights.remove(question);
                }
                let flight = flights.entry(Arc::new(question.clone()));
                flight
                    .or_insert_with_key(|question| self.start_flight(question.clone(), place))
                    .clone()
            };
            let answer = flight.await?;
            if !age.predates(&answer)
                && self
                    .rbac()
                    .trusted()
                    .is_some_and(|rbac| answer.holds(&rbac))
            {
                return Ok(answer);
            }
        }
        Err(Error::Unavailable(
            "RBAC kept changing while the review was in flight".into(),
        ))
    }

    fn start_flight(&self, question: Arc<Question>, place: OwnedSemaphorePermit) -> Flight {
        let task = tokio::spawn(self.clone().load(question, place));
        task.map(|ended| ended.unwrap_or_else(|error| Err(Error::Unavailable(error.to_string()))))
            .boxed()
            .shared()
    }

    async fn load(self, question: Arc<Question>, _place: OwnedSemaphorePermit) -> Reply {
        let _landing = Landing(&self, &question);
        let previous = self.0.answers.get(&question);
        let previous = previous.as_deref();
        if previous.is_some_and(|previous| !self.rbac().with_latest(|rbac| previous.holds(rbac))) {
            self.metrics().invalidations.inc();
        }
        let mut answer = self.ask(&question, previous).await?;
        // A server that has already lagged through these waits is not waited for again.
        if !previous.is_some_and(Answer::is_lagging_allow) {
            for wait in LAG_WAITS {
                if !answer.is_lagging_allow() {
                    break;
                }
                sleep(wait).await;
                answer = self.ask(&question, previous).await?;
            }
        }
        let answer = self.0.answers.insert(answer);
        // An older answer could hold again after a grant has come back, but this one is the better.
        if self.0.front.get(&question).is_some() {
            self.0.front.put(&answer);
        }
        Ok(answer)
    }

    async fn ask(&self, question: &Question, previous: Option<&Answer>) -> Result<Answer, Error> {
        let before = self.rbac().trusted();
        let asked = Instant::now();
        let decision = self.0.reviewer.review(question).await?;
        let answer = Answer::new(
            question,
            decision,
            before.as_deref(),
            asked,
            previous,
            &self.0.options,
        );
        if matches!(
            answer.agreement,
            Agreement::Disagrees | Agreement::LaggingAllow
        ) {
            self.metrics().disputes.inc();
        }
        // A grant that came and went in flight leaves the local verdict as it was, and shows only
        // in the stamp.
        if let Some(before) = before
            && answer.is_lagging_allow()
            && self
                .rbac()
                .with_latest(|now| now.changed_since(before.generation(), &question.who))
        {
            answer.distrust();
        }
        Ok(answer)
    }
}
