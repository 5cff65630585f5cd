//! Bounds the work that admission requests can cause, and shares it between users.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use anyhow::Result;
use tokio::{sync::Semaphore, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

const PLACES: usize = 4;
/// Users are spread over these, and only the first of each line can have a place.
const LINES: usize = 64;

pub struct Places {
    places: Arc<Semaphore>,
    lines: [Arc<Semaphore>; LINES],
    hasher: RandomState,
}

impl Default for Places {
    fn default() -> Self {
        Self {
            places: Arc::new(Semaphore::new(PLACES)),
            lines: std::array::from_fn(|_| Arc::new(Semaphore::new(1))),
            hasher: RandomState::new(),
        }
    }
}

impl Places {
    fn line_of(&self, user: &str) -> usize {
        self.hasher.hash_one(user) as usize % LINES
    }

    /// Does the work on a thread of its own, in the user's turn. Dropping this cancels the token
    /// that the work is given, and the place is held until the work has noticed.
    pub async fn run<T: Send + 'static>(
        &self,
        user: &str,
        work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
    ) -> Result<T> {
        let turn = self.lines[self.line_of(user)]
            .clone()
            .acquire_owned()
            .await?;
        let place = self.places.clone().acquire_owned().await?;
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let working = spawn_blocking(move || {
            let _held = (turn, place);
            work(&abandoned)
        });
        Ok(working.await?)
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};
    use tokio::runtime::Handle;

    use super::*;

    fn until_abandoned(abandoned: &CancellationToken) {
        Handle::current().block_on(abandoned.cancelled());
    }

    #[tokio::test]
    async fn one_user_s_burst_takes_one_place() {
        let places = Places::default();
        let mut burst = join_all((0..10).map(|_| places.run("jane", until_abandoned)));
        assert!((&mut burst).now_or_never().is_none());
        assert_eq!(places.places.available_permits(), PLACES - 1);
    }

    #[tokio::test]
    async fn work_whose_caller_has_left_is_told_to_stop() {
        let places = Places::default();
        assert!(places.run("jane", until_abandoned).now_or_never().is_none());
        assert_eq!(places.run("jane", |_| "next").await.unwrap(), "next");
    }
}
