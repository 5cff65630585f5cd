//! The answers that callers used last, in front of moka, whose bookkeeping on a read is slower and
//! allocates.
//!
//! Nothing here is ever invalidated: an answer carries its own expiry and stamp, and each reader
//! checks them.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    slice,
    sync::Arc,
};

use foldhash::fast::RandomState;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::Answer;
use crate::rbac::Question;

const SETS: usize = 4096;
const WAYS: usize = 4;
/// This table is outside the cache's capacity, so it takes small answers only.
const MAX_WEIGHT: u32 = 2000;

/// The newest first.
type Set = RwLock<[Option<Arc<Answer>>; WAYS]>;

pub struct FrontCache {
    hasher: RandomState,
    sets: Box<[Set]>,
}

impl Default for FrontCache {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            sets: (0..SETS).map(|_| RwLock::default()).collect(),
        }
    }
}

impl FrontCache {
    /// By the fields that usually differ. Questions that crowd one set are only slower.
    fn set(&self, Question { who, action }: &Question) -> &Set {
        let mut hasher = self.hasher.build_hasher();
        who.hash(&mut hasher);
        for field in [
            &action.namespace,
            &action.resource,
            &action.name,
            &action.verb,
        ] {
            hasher.write(field.as_bytes());
        }
        &self.sets[hasher.finish() as usize % SETS]
    }

    /// Its set is locked meanwhile, which is cheaper than counting a reference.
    pub fn get(&self, question: &Question) -> Option<MappedRwLockReadGuard<'_, Arc<Answer>>> {
        RwLockReadGuard::try_map(self.set(question).read(), |set| {
            set.iter().flatten().find(|answer| answer.is_to(question))
        })
        .ok()
    }

    pub fn put(&self, answer: &Arc<Answer>) {
        if Answer::weigh(slice::from_ref(answer)) <= MAX_WEIGHT {
            let question = answer.question();
            let mut set = self.set(&question).write();
            let same = set.iter().flatten().position(|old| old.is_to(&question));
            set[..=same.unwrap_or(WAYS - 1)].rotate_right(1);
            set[0] = Some(answer.clone());
        }
    }
}
