//! One turn at evaluating a status. A long evaluation takes many, and others go in between.

use std::{ops::ControlFlow, sync::Arc};

use tokio::time::Instant;

use super::{
    Controller, Priority, Work,
    readers::{Basis, all_topics},
};
use crate::{
    access::{Age, Evaluation, Lane, ReadSet},
    base::{Name, aside},
    rbac::SharedOracle,
    snapshot::Snapshot,
};

const REVIEWS_PER_TURN: usize = 32;
/// An Executor's own limit is lower. This is for what a namespace's policies ask.
const MOST_QUESTIONS: usize = 50_000;

/// What is being evaluated. An evaluation that was begun for another edition is of no use.
#[derive(Clone, Default, PartialEq)]
pub struct Edition {
    pub uid: Name,
    pub generation: i64,
    /// A request to ask the API server afresh, which the status has yet to answer.
    pub open_request: Option<Name>,
}

pub struct Unfinished {
    edition: Edition,
    evaluation: Evaluation,
}

pub struct Turn<'a> {
    pub work: &'a Work,
    pub priority: Priority,
    pub edition: Edition,
    pub can_start: fn(&Snapshot) -> bool,
}

pub struct Evaluated<T> {
    pub result: T,
    /// Its RBAC bears the result out.
    pub latest: Arc<Snapshot>,
    /// From before that snapshot was taken.
    pub as_of: Instant,
}

impl Controller {
    /// `None` if the work has been queued again, because there is more to ask or RBAC has moved on.
    pub(super) async fn take_turn<T>(
        &self,
        turn: Turn<'_>,
        logic: impl Fn(&Snapshot, &SharedOracle) -> T,
    ) -> Option<Evaluated<T>> {
        let lane = match turn.priority {
            Priority::Urgent => Lane::Change,
            Priority::Routine => Lane::Bulk,
        };
        let evaluation = self.resume(&turn);
        let mut reviews_left = REVIEWS_PER_TURN;
        loop {
            if evaluation.missed() == 0
                && let ControlFlow::Break(evaluated) =
                    aside(|| self.run(&turn, &evaluation, &logic))
            {
                return evaluated;
            }
            if reviews_left == 0 {
                break;
            }
            let reviews = evaluation.missed().min(reviews_left);
            evaluation.fetch(lane, reviews).await;
            reviews_left -= reviews;
        }
        let unfinished = Unfinished {
            edition: turn.edition,
            evaluation,
        };
        let work = turn.work.clone();
        self.shared
            .state
            .lock()
            .unfinished
            .insert(work.clone(), unfinished);
        self.queues.add(work, turn.priority);
        None
    }

    fn resume(&self, turn: &Turn<'_>) -> Evaluation {
        let unfinished = self.shared.state.lock().unfinished.remove(turn.work);
        if let Some(unfinished) = unfinished.filter(|own| own.edition == turn.edition) {
            return unfinished.evaluation;
        }
        let age = match turn.edition.open_request {
            Some(_) => Age::AskedSince(Instant::now()),
            None => Age::MayBeExpired,
        };
        self.shared.cache.begin(age, MOST_QUESTIONS)
    }

    fn run<T>(
        &self,
        turn: &Turn<'_>,
        evaluation: &Evaluation,
        logic: impl Fn(&Snapshot, &SharedOracle) -> T,
    ) -> ControlFlow<Option<Evaluated<T>>> {
        let seen = self.latest();
        let Some((result, read_set)) = evaluation.run(&seen.rbac, |oracle| logic(&seen, oracle))
        else {
            return ControlFlow::Continue(());
        };
        let basis = self.record(turn.work, &seen, read_set);

        // From here on an RBAC event finds the basis. This looks for one that came before.
        let as_of = Instant::now();
        let latest = self.latest();
        if self.live().is_awake() && (turn.can_start)(&latest) && basis.holds(turn.work, &latest) {
            return ControlFlow::Break(Some(Evaluated {
                result,
                latest,
                as_of,
            }));
        }
        let work = turn.work.clone();
        self.queues.examinations.add(work.clone(), Priority::Urgent);
        self.queues.add(work, Priority::Urgent);
        ControlFlow::Break(None)
    }

    fn record(&self, work: &Work, seen: &Snapshot, read_set: ReadSet) -> Arc<Basis> {
        if let Some(at) = read_set.recheck {
            let wait = at.saturating_duration_since(Instant::now());
            self.queues.add_after(work.clone(), Priority::Urgent, wait);
        }
        let topics = all_topics(work, seen, read_set.topics());
        let basis = Arc::new(Basis::new(work, seen, read_set));
        let readers = &mut self.shared.state.lock().readers;
        readers.record(work, topics, basis.clone());
        basis
    }

    /// For a status that rests on no RBAC any more.
    pub(super) fn forget(&self, work: &Work) {
        let mut state = self.shared.state.lock();
        state.readers.forget(work);
        state.unfinished.remove(work);
    }
}
