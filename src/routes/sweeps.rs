//! The searches that go through every namespace. They are costly, so each is made once for a snapshot,
//! and handed on to the next if nothing has changed it.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Question, asset::Asset, holders::Part, search::Within, world::kept};

/// Those for one goal, by the asset that each starts from.
#[derive(Default)]
struct Sweeps(Mutex<HashMap<Asset, Arc<Sweep>>>);

type Sweep = OnceLock<Arc<Part>>;

impl Question<'_> {
    /// The snapshot's own, or if it has none yet, these.
    fn sweeps_or(self, others: impl FnOnce() -> Sweeps) -> Arc<Sweeps> {
        kept(self.snapshot, self.goal.clone(), others)
    }

    /// A second caller waits for the first.
    pub(super) fn sweep(self, asset: Asset, known: Option<&Part>) -> Arc<Part> {
        let sweeps = self.sweeps_or(Sweeps::default);
        let sweep = sweeps.0.lock().entry(asset.clone()).or_default().clone();
        let search = || Arc::new(self.search(asset, Within::All, known));
        sweep.get_or_init(search).clone()
    }

    pub(super) fn inherit_sweeps(self, earlier: Self, is_unchanged: impl Fn(&Asset) -> bool) {
        let mut sweeps = earlier.sweeps_or(Sweeps::default).0.lock().clone();
        self.sweeps_or(|| {
            sweeps.retain(|asset, _| is_unchanged(asset));
            Sweeps(sweeps.into())
        });
    }
}
