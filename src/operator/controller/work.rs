//! The objects whose status is ours to keep, and the queues that they wait in.

use std::{sync::Arc, time::Duration};

use super::queue::{Namespaced, Priority, Queue};
use crate::{
    base::{Key, Name},
    crd::effective_policy,
    effective::EFFECTIVE_POLICIES,
    finding::ObjectRef,
    guardrail::GUARDRAILS,
    policy::executor::EXECUTORS,
    snapshot::Kind,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Work {
    Executor(Key),
    /// Its EffectivePolicy.
    Namespace(Name),
    Guardrail(Name),
}

impl Work {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Executor(_) => EXECUTORS.kind(),
            Self::Namespace(_) => EFFECTIVE_POLICIES.kind(),
            Self::Guardrail(_) => GUARDRAILS.kind(),
        }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Executor(key) => key.clone(),
            Self::Namespace(name) => Key::new(name.clone(), effective_policy::NAME),
            Self::Guardrail(name) => Key::cluster(name.clone()),
        }
    }

    pub fn object(&self) -> ObjectRef {
        self.kind().object(&self.key())
    }
}

impl Namespaced for Work {
    fn namespace(&self) -> Name {
        self.key().namespace
    }
}

/// The reconciles have one for each kind, so that no kind's backlog holds up another's.
#[derive(Clone)]
pub struct Queues {
    pub executors: Arc<Queue<Work>>,
    pub namespaces: Arc<Queue<Work>>,
    pub guardrails: Arc<Queue<Work>>,
    pub examinations: Arc<Queue<Work>>,
    pub withdrawals: Arc<Queue<Work>>,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            executors: Arc::new(Queue::new(2)),
            namespaces: Arc::new(Queue::new(1)),
            guardrails: Arc::new(Queue::new(2)),
            examinations: Arc::new(Queue::new(1)),
            withdrawals: Arc::new(Queue::new(8)),
        }
    }
}

impl Queues {
    pub fn by_kind(&self) -> [(Kind, &Arc<Queue<Work>>); 3] {
        [
            (EXECUTORS.kind(), &self.executors),
            (EFFECTIVE_POLICIES.kind(), &self.namespaces),
            (GUARDRAILS.kind(), &self.guardrails),
        ]
    }

    fn of(&self, work: &Work) -> &Arc<Queue<Work>> {
        match work {
            Work::Executor(_) => &self.executors,
            Work::Namespace(_) => &self.namespaces,
            Work::Guardrail(_) => &self.guardrails,
        }
    }

    pub fn add(&self, work: Work, priority: Priority) {
        self.of(&work).add(work, priority);
    }

    pub fn add_after(&self, work: Work, priority: Priority, wait: Duration) {
        self.of(&work).add_after(work, priority, wait);
    }
}
