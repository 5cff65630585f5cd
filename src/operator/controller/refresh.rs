//! Renews the decisions behind published statuses, oldest first and within a budget.
//!
//! RBAC events need no refresh. This is for the changes that RBAC cannot show.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{Controller, Priority, Work};
use crate::{
    access::{Answer, Lane},
    base::rate::RateLimiter,
    snapshot::RBAC,
};

const ROUND: Duration = Duration::from_secs(1);

impl Controller {
    pub(super) async fn refresh(self: Arc<Self>) -> Infallible {
        let budget = self.shared.refreshes_per_second;
        let limiter = RateLimiter::new(budget, 1);
        let mut warned = false;
        loop {
            self.live().synced(&RBAC).await;
            let round = sleep(ROUND);
            let mut renewed = BTreeSet::new();
            for (work, answer) in self.overdue(budget as usize) {
                limiter.wait().await;
                // An answer that has expired and cannot be renewed is no longer known.
                if self
                    .shared
                    .cache
                    .fetch(&answer.question(), Lane::Bulk)
                    .await
                    .is_err()
                {
                    answer.distrust();
                }
                renewed.insert(work);
            }
            for work in renewed {
                self.queues.add(work, Priority::Routine);
            }

            if !warned && self.shared.cache.metrics().evictions.get() > 0 {
                warn!(
                    "the decision cache is full, so decisions are asked for again; raise --cache-mib"
                );
                warned = true;
            }
            round.await;
        }
    }

    fn overdue(&self, most: usize) -> Vec<(Work, Arc<Answer>)> {
        let state = self.shared.state.lock();
        state
            .readers
            .expired(Instant::now())
            .take(most)
            .map(|(work, answer)| (work.clone(), answer.clone()))
            .collect()
    }
}
