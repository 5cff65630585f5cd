//! Stores answers, and makes sure that none is used after local RBAC has moved from under it.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use moka::{notification::RemovalCause, policy::EvictionPolicy};
use parking_lot::Mutex;
use tokio::{sync::OwnedSemaphorePermit, time::sleep};

use super::{Answer, Error, Lane, Options, Reviewer, front::FrontCache};
use crate::{
    operator::metrics::ReviewMetrics,
    rbac::Question,
    snapshot::{Kind, Snapshot},
    source::LiveSnapshot,
};

/// The server's authorizer usually catches up with a revoke within these waits, so a caller seldom sees it lag.
const LAG_WAITS: [Duration; 3] = [Duration::from_millis(5), Duration::from_millis(25), Duration::from_millis(120)];
/// How often a question is asked again because RBAC changed while it was in flight.
const MAX_RACES: usize = 8;

type Reply = Result<Arc<Answer>, Error>;

#[derive(Clone)]
pub struct Cache(Arc<Inner>);

struct Inner {
    front: FrontCache,
    answers: moka::sync::Cache<Arc<Question>, Arc<Answer>, RandomState>,
    /// moka's own coalescing would tie a load to its first caller, who may hang up, and cannot replace a stale entry.
    flights: Mutex<HashMap<Arc<Question>, Shared<BoxFuture<'static, Reply>>>>,
    reviewer: Reviewer,
    view: LiveSnapshot,
    options: Options,
}

impl Cache {
    pub fn new(reviewer: Reviewer, view: LiveSnapshot, options: Options) -> Self {
        let evictions = reviewer.metrics.evictions.clone();
        let answers = moka::sync::Cache::builder()
            .max_capacity(options.capacity_bytes)
            .weigher(|_, answer: &Arc<Answer>| answer.weight())
            // The default policy can turn a new entry away, which would then be asked for again and again.
            .eviction_policy(EvictionPolicy::lru())
            .eviction_listener(move |_, _, cause| evictions.inc_by((cause == RemovalCause::Size).into()))
            .build_with_hasher(RandomState::default());
        Self(Arc::new(Inner {
            front: FrontCache::default(),
            answers,
            flights: Mutex::default(),
            reviewer,
            view,
            options,
        }))
    }

    pub fn view(&self) -> &LiveSnapshot {
        &self.0.view
    }

    pub fn metrics(&self) -> &ReviewMetrics {
        &self.0.reviewer.metrics
    }

    /// The number of entries, and their bytes.
    pub fn size(&self) -> (u64, u64) {
        self.0.answers.run_pending_tasks();
        (self.0.answers.entry_count(), self.0.answers.weighted_size())
    }

    /// The answer for somebody who is waiting. A hit allocates nothing.
    pub async fn check(&self, question: &Question) -> Reply {
        let front = self.0.front.get(question).filter(|answer| self.is_usable(answer, false));
        if let Some(answer) = front.or_else(|| self.peek(question, false).inspect(|answer| self.0.front.put(answer))) {
            self.metrics().hits.inc();
            return Ok(answer);
        }
        Box::pin(self.fetch(question, Lane::Caller)).await
    }

    pub(super) fn peek(&self, question: &Question, may_be_expired: bool) -> Option<Arc<Answer>> {
        self.0.answers.get(question).filter(|answer| self.is_usable(answer, may_be_expired))
    }

    /// A `may_be_expired` reader keeps a settled answer past its TTL, because a refresher renews it within a budget.
    fn is_usable(&self, answer: &Answer, may_be_expired: bool) -> bool {
        let now = Instant::now();
        let Some(generation) = self.0.view.rbac_generation(now) else { return false };
        (now < answer.expires || (may_be_expired && !answer.provisional))
            && (answer.checked_at() == generation || self.0.view.with_snapshot(|it| answer.holds(&it.rbac)))
    }

    /// The snapshot, if its RBAC is synced and connected.
    pub(super) fn trusted(&self) -> Option<Arc<Snapshot>> {
        self.0.view.current(Kind::RBAC).filter(|snapshot| snapshot.is_live(Kind::RBAC))
    }

    /// An answer within its TTL, from the API server unless another caller has just fetched one.
    pub async fn fetch(&self, question: &Question, lane: Lane) -> Reply {
        self.metrics().misses.inc();
        for _ in 0..MAX_RACES {
            let place = self.0.reviewer.admit(lane).await?;
            if self.trusted().is_none() {
                // With no events to go by, nothing is stored, and no request that is already under way will do.
                return self.ask(Arc::new(question.clone()), None).await.map(Arc::new);
            }
            let flight = {
                let mut flights = self.0.flights.lock();
                match (flights.get(question), self.peek(question, false)) {
                    (_, Some(answer)) => return Ok(answer),
                    (Some(flight), None) => {
                        drop(place);
                        flight.clone()
                    }
                    (None, None) => {
                        let question = Arc::new(question.clone());
                        let task = tokio::spawn(self.clone().load(question.clone(), place));
                        let flight =
                            task.map(|ended| ended.unwrap_or_else(|error| Err(Error::Unavailable(error.to_string()))));
                        flights.entry(question).or_insert(flight.boxed().shared()).clone()
                    }
                }
            };
            let answer = flight.await?;
            if self.trusted().is_some_and(|now| answer.holds(&now.rbac)) {
                return Ok(answer);
            }
        }
        Err(Error::Unavailable("RBAC kept changing while the review was in flight".into()))
    }

    async fn load(self, question: Arc<Question>, _place: OwnedSemaphorePermit) -> Reply {
        let previous = self.0.answers.get(&question);
        if previous.as_ref().is_some_and(|it| self.0.view.with_snapshot(|now| !it.holds(&now.rbac))) {
            self.metrics().invalidations.inc();
        }
        // moka keeps the first key of an entry, so the answer shares that one.
        let key = previous.as_ref().map_or(&question, |previous| &previous.question).clone();
        let mut reply = self.ask(key.clone(), previous.as_deref()).await;
        for wait in LAG_WAITS.into_iter().filter(|_| previous.as_ref().is_none_or(|it| !it.is_lagging_allow())) {
            if !reply.as_ref().is_ok_and(Answer::is_lagging_allow) {
                break;
            }
            sleep(wait).await;
            reply = self.ask(key.clone(), previous.as_deref()).await;
        }
        let reply = reply.map(Arc::new);
        if let Ok(answer) = &reply {
            self.0.answers.insert(key, answer.clone());
            // An older answer could hold again after a grant has come back, but this one is the better.
            if self.0.front.get(&question).is_some() {
                self.0.front.put(answer);
            }
        }
        self.0.flights.lock().remove(&question);
        reply
    }

    async fn ask(&self, question: Arc<Question>, previous: Option<&Answer>) -> Result<Answer, Error> {
        let (rbac, asked) = (self.trusted().map(|snapshot| snapshot.rbac.clone()), Instant::now());
        let decision = self.0.reviewer.review(&question).await?;
        let answer = Answer::new(question, decision, rbac.as_ref(), asked, previous, &self.0.options);
        if let Some(then) = rbac.filter(|_| answer.is_disputed()) {
            self.metrics().disputes.inc();
            // A grant that came and went in flight leaves the local verdict as it was, and shows only as a dispute.
            if answer.is_lagging_allow()
                && self.0.view.with_snapshot(|now| now.rbac.changed_since(then.generation(), &answer.question.who))
            {
                answer.distrust();
            }
        }
        Ok(answer)
    }
}
