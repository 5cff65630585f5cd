//! Joins those who read RBAC to the changes that can matter to them, so that a change finds its
//! readers without a scan.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash},
};

use foldhash::{HashSet, quality::FixedState};

use super::{Binding, Identity, Rbac, Role};
use crate::base::{Key, changes};

/// A part of RBAC. Should two collide, a reader is only looked at in vain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

/// What a change can do to those who read a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Whatever was allowed still is.
    Grants,
    MayRevoke,
}

impl Topic {
    fn new(part: impl Hash) -> Self {
        Self(FixedState::default().hash_one(part))
    }

    /// The roles of a namespace and its bindings, or with no namespace the ClusterRoles. A
    /// namespace is one topic, so that its tenant cannot make a change touch many.
    pub fn roles(namespace: &str) -> Self {
        Self::new(namespace)
    }

    /// One binding, whomever it names.
    pub fn binding(key: &Key) -> Self {
        if key.is_cluster() {
            Self::new(key)
        } else {
            Self::roles(&key.namespace)
        }
    }

    /// All that decides what `who` may do in the namespace, or with none cluster-wide.
    pub fn rights<'a>(who: &'a Identity, namespace: &str) -> impl Iterator<Item = Self> + use<'a> {
        let in_namespace = (!namespace.is_empty()).then(|| Self::roles(namespace));
        let cluster_wide = who.fingerprints().iter().map(Self::new);
        cluster_wide.chain(in_namespace)
    }
}

#[derive(Default)]
struct Touched(BTreeMap<Topic, Effect>);

impl Touched {
    fn add(&mut self, topic: Topic, effect: Effect) {
        let worst = self.0.entry(topic).or_insert(effect);
        *worst = effect.max(*worst);
    }

    fn add_subjects(&mut self, binding: &Binding, effect: Effect) {
        if binding.key.is_cluster() {
            for fingerprint in binding.fingerprints() {
                self.add(Topic::new(fingerprint), effect);
            }
        } else {
            self.add(Topic::roles(&binding.key.namespace), effect);
        }
    }
}

impl Rbac {
    /// The topics in which this differs from `old`.
    pub fn touched_since(&self, old: &Self) -> BTreeMap<Topic, Effect> {
        let mut touched = Touched::default();
        for change in changes(&old.bindings, &self.bindings) {
            let effect = effect(change.old, change.new, |old, new| binds_all_of(new, old));
            touched.add(Topic::binding(change.key), effect);
            if let Some(old) = change.old {
                touched.add_subjects(old, effect);
            }
            if let Some(new) = change.new {
                touched.add_subjects(new, Effect::Grants);
            }
        }
        for change in changes(&old.roles, &self.roles) {
            // A role that grows is harder to hand out, so any edit can cost somebody a right.
            touched.add(Topic::roles(&change.key.namespace), Effect::MayRevoke);
            if change.key.is_cluster() {
                let effect = effect(change.old, change.new, |old, new| has_all_of(new, old));
                for binding in self.bindings_of(change.key) {
                    touched.add_subjects(binding, effect);
                }
            }
        }
        touched.0
    }
}

fn effect<T>(old: Option<T>, new: Option<T>, only_adds: impl Fn(T, T) -> bool) -> Effect {
    if old.is_none_or(|old| new.is_some_and(|new| only_adds(old, new))) {
        Effect::Grants
    } else {
        Effect::MayRevoke
    }
}

fn binds_all_of(new: &Binding, old: &Binding) -> bool {
    new.role == old.role && includes(&new.subjects, &old.subjects)
}

fn has_all_of(new: &Role, old: &Role) -> bool {
    includes(&new.rules, &old.rules)
}

fn includes<T: Eq + Hash>(whole: &[T], part: &[T]) -> bool {
    let whole: HashSet<&T> = whole.iter().collect();
    part.iter().all(|item| whole.contains(item))
}
