//! Every stored answer, within a budget of memory.
//!
//! Most questions come in families that differ only in the verb, and a question takes more memory
//! than its answer. So a family is one entry, and holds its question once.

use std::sync::Arc;

use foldhash::quality::RandomState;
use moka::{notification::RemovalCause, policy::EvictionPolicy, sync::Cache};
use prometheus::IntCounter;

use super::Answer;
use crate::{
    metrics::{self, Registry},
    rbac::{Decision, Question},
};

/// More than Kubernetes has. A caller can make verbs up, and a family is searched from end to end.
const MAX_VERBS: usize = 32;

/// Most decisions cite a binding that another has just cited.
const RECENT_DECISIONS: u64 = 256;

/// The newest first.
type Family = Arc<[Arc<Answer>]>;

pub struct Answers {
    /// Each key is a question without its verb.
    families: Cache<Arc<Question>, Family, RandomState>,
    /// So that equal ones are held once.
    decisions: Cache<Arc<Decision>, Arc<Decision>, RandomState>,
}

impl Answers {
    pub fn new(capacity_bytes: u64, evictions: IntCounter) -> Self {
        let families = Cache::builder()
            .max_capacity(capacity_bytes)
            .weigher(|_, family: &Family| Answer::weigh(family))
            // The default policy can turn a new entry away, which would then be asked for again and
            // again.
            .eviction_policy(EvictionPolicy::lru())
            .eviction_listener(move |_, family, cause| {
                if cause == RemovalCause::Size {
                    evictions.inc_by(family.len() as u64);
                }
            })
            .build_with_hasher(RandomState::default());
        let decisions = Cache::builder()
            .max_capacity(RECENT_DECISIONS)
            .eviction_policy(EvictionPolicy::lru())
            .build_with_hasher(RandomState::default());
        Self {
            families,
            decisions,
        }
    }

    pub fn register_gauges(&self, registry: &Registry) -> metrics::Result<()> {
        let counted = self.families.clone();
        registry.gauge("cache_entries", "Decisions in the cache.", move || {
            counted.run_pending_tasks();
            counted.iter().map(|(_, family)| family.len() as f64).sum()
        })?;
        let weighed = self.families.clone();
        registry.gauge(
            "cache_bytes",
            "Estimated memory of the decisions in the cache.",
            move || {
                weighed.run_pending_tasks();
                weighed.weighted_size() as f64
            },
        )
    }

    pub fn get(&self, question: &Question) -> Option<Arc<Answer>> {
        let family = self.families.get(&question.with_verb(""))?;
        let answer = family
            .iter()
            .find(|answer| answer.verb == question.action.verb);
        answer.cloned()
    }

    /// It takes the place of an earlier answer to the same question.
    pub fn insert(&self, mut answer: Answer) -> Arc<Answer> {
        let recent = self
            .decisions
            .get_with(answer.decision.clone(), || answer.decision.clone());
        answer.decision = recent;
        if let Some(family) = self.families.get(&answer.about) {
            answer.about = family[0].about.clone();
        }
        let entry = self
            .families
            .entry(answer.about.clone())
            .and_upsert_with(|entry| {
                let earlier = entry.map(moka::Entry::into_value).unwrap_or_default();
                let verb = answer.verb.clone();
                let others = earlier.iter().filter(|other| other.verb != verb).cloned();
                let family = [Arc::new(answer)].into_iter().chain(others);
                family.take(MAX_VERBS).collect()
            });
        entry.value()[0].clone()
    }
}
