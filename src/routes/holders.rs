//! Everybody who has a route to a goal.
//!
//! A command asks once, and gets one search. Guardrails ask of each namespace, so there the part that
//! all namespaces have in common is searched once and kept.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashSet;

use super::{
    Goal, Step,
    asset::{Asset, Names, What},
    chain::Chain,
    found::{Edge, Found},
    search::{Search, Within, rule_for},
    world::{World, kept},
};
use crate::{
    base::{Key, Name},
    rbac::{Binding, Identity, Power, Rbac, Subject},
    snapshot::Snapshot,
};

pub(super) static NO_NAMESPACES: BTreeSet<Name> = BTreeSet::new();

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub snapshot: &'a Snapshot,
    pub goal: &'a Goal,
}

/// What one search found.
pub(super) struct Part {
    pub found: Found,
    /// Those of its subjects that are Kubernetes' own.
    built_in: HashSet<Subject>,
}

pub struct Holders<'a> {
    goal: &'a Goal,
    parts: Vec<Linked>,
}

struct Linked {
    part: Arc<Part>,
    /// The fact of the first part at which its routes go on, if they do not end at the goal.
    onward: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Holder<'h> {
    pub subject: &'h Subject,
    /// It is a component of Kubernetes, with the rights that it has in every cluster.
    pub is_built_in: bool,
    holders: &'h Holders<'h>,
    linked: &'h Linked,
    fact: usize,
}

fn subject_of(found: &Found, fact: usize) -> Option<&Subject> {
    match &found.facts[fact].asset.what {
        What::Subject(subject, _) => Some(subject),
        _ => None,
    }
}

impl Part {
    fn new(found: Found, goal: &Goal) -> Self {
        let is_built_in = |fact: usize, subject: &Subject| {
            let may_be = subject.namespace == "kube-system" || subject.name.starts_with("system:");
            may_be && !subject.is_everyone() && {
                let steps = Chain::of(goal, &found, fact).into_iter();
                let mut own = steps.filter(|step| step.subject == *subject);
                own.all(|step| step.is_built_in())
            }
        };
        let built_in = found.subjects.iter().filter_map(|&fact| {
            subject_of(&found, fact).filter(|subject| is_built_in(fact, subject))
        });
        Self {
            built_in: built_in.cloned().collect(),
            found,
        }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        let facts = self.found.subjects.iter();
        facts.filter_map(|&fact| subject_of(&self.found, fact))
    }

    /// Whether the same assets lead to the goal, by the same routes.
    pub fn is_like(&self, other: &Self, goal: &Goal) -> bool {
        let (own, other) = (&self.found, &other.found);
        let is_same = |(asset, &fact): (&Asset, &usize)| {
            let twin = other.leading.get(asset);
            twin.is_some_and(|&twin| Chain::of(goal, other, twin) == Chain::of(goal, own, fact))
        };
        own.leading.len() == other.leading.len() && own.leading.iter().all(is_same)
    }
}

impl<'a> Question<'a> {
    pub(super) fn search(self, asset: Asset, within: Within<'_>, known: Option<&Part>) -> Part {
        let mut world = World::new(self.snapshot, self.goal);
        let mut search = Search::new(&mut world, within);
        if let Some(known) = known {
            search = search.beyond(&known.found);
        }
        Part::new(search.run(asset), self.goal)
    }

    fn asset(namespace: Option<&str>) -> Asset {
        namespace.map_or(What::Goal.anywhere(), |own| What::Goal.at(own))
    }

    /// In one namespace, with an empty one in all at once, or with `None` in any. Each has its
    /// shortest route.
    pub fn holders(self, namespace: Option<&str>) -> Holders<'a> {
        let part = self.search(Self::asset(namespace), Within::All, None);
        Holders::of(self.goal, [Arc::new(part)])
    }

    /// The shortest route that this user has.
    pub fn route_of(self, who: &Identity, namespace: Option<&str>) -> Option<Vec<Step>> {
        let mut world = World::new(self.snapshot, self.goal);
        let search = Search::new(&mut world, Within::All).for_asker(who);
        let found = search.run(Self::asset(namespace));
        let asker = found.leading.get(&What::Asker.cluster_wide())?;
        Some(Chain::of(self.goal, &found, *asker))
    }

    /// Those who have the goal in every namespace, by a route that does not begin just anywhere. It
    /// is quick to find even in a large cluster.
    pub(super) fn core(self) -> Arc<Part> {
        let within = Within::Only(&NO_NAMESPACES);
        let search = || self.search(What::Goal.cluster_wide(), within, None);
        kept(self.snapshot, self.goal.clone(), search)
    }

    /// The core, and those whose routes join it from this namespace.
    pub(super) fn holders_starting_in(self, namespace: &str) -> Holders<'a> {
        let core = self.core();
        let mut holders = Holders::of(self.goal, [core.clone()]);
        for (fact, cut) in core.found.cuts_in_order() {
            let within = Within::Only(&NO_NAMESPACES);
            holders.parts.push(Linked {
                part: Arc::new(self.search(cut.what.at(namespace), within, Some(&core))),
                onward: Some(fact),
            });
        }
        holders
    }

    /// The same subjects as [`holders`](Self::holders), for one of many namespaces. A route may be
    /// longer than the shortest.
    pub fn holders_among_many(self, namespace: &str) -> Holders<'a> {
        let common = self.sweep(What::Goal.cluster_wide(), None);
        if namespace.is_empty() {
            return Holders::of(self.goal, [common]);
        }
        let search = |within| self.search(What::Goal.at(namespace), within, Some(&common));
        let mut own = search(Within::Only(&NO_NAMESPACES));
        if own.found.is_cut_in_a_quest() {
            own = search(Within::All);
        }
        let cuts = own.found.cuts_in_order();
        let mut holders = Holders::of(self.goal, [Arc::new(own), common.clone()]);
        for (fact, cut) in cuts {
            holders.parts.push(Linked {
                part: self.sweep(cut, Some(&common)),
                onward: Some(fact),
            });
        }
        holders
    }
}

impl<'a> Holders<'a> {
    pub(super) fn of(goal: &'a Goal, parts: impl IntoIterator<Item = Arc<Part>>) -> Self {
        let linked = |part| Linked { part, onward: None };
        Self {
            goal,
            parts: parts.into_iter().map(linked).collect(),
        }
    }

    /// Each once, and in each part the nearest first.
    pub fn iter(&self) -> impl Iterator<Item = Holder<'_>> {
        self.parts
            .iter()
            .enumerate()
            .flat_map(move |(index, linked)| {
                let Part { found, built_in } = &*linked.part;
                found.subjects.iter().filter_map(move |&fact| {
                    let subject = subject_of(found, fact)?;
                    let mut earlier = self.parts[..index].iter();
                    let is_new = !earlier.any(|own| own.part.found.finds(subject));
                    is_new.then_some(Holder {
                        subject,
                        is_built_in: built_in.contains(subject),
                        holders: self,
                        linked,
                        fact,
                    })
                })
            })
    }

    /// Whether the subject is among them, other than as a component of Kubernetes.
    pub fn lists(&self, subject: &Subject) -> bool {
        let first = self.parts.iter().find(|own| own.part.found.finds(subject));
        first.is_some_and(|own| !own.part.built_in.contains(subject))
    }

    /// The Secrets that some route needs not to exist.
    pub fn token_secrets(&self) -> BTreeSet<Key> {
        let parts = self.parts.iter();
        parts
            .flat_map(|own| own.part.found.token_secrets.iter().cloned())
            .collect()
    }
}

impl<'h> Holder<'h> {
    pub fn goal(&self) -> &'h Goal {
        self.holders.goal
    }

    /// The one that gives it the first right of its route.
    pub fn first_binding(&self) -> Option<&'h Arc<Binding>> {
        let facts = &self.linked.part.found.facts;
        let mut fact = self.fact;
        loop {
            match facts[fact].next.as_ref()? {
                (_, Edge::Bound(binding)) => return Some(binding),
                (_, Edge::Pair([first, _], _) | Edge::Followed(first)) => fact = *first,
                (next, _) => fact = *next,
            }
        }
    }

    pub fn route(&self) -> Vec<Step> {
        let mut chain = Chain::new(self.holders.goal);
        chain.follow(&self.linked.part.found, self.fact);
        if let (Some(fact), Some(first)) = (self.linked.onward, self.holders.parts.first()) {
            chain.follow(&first.part.found, fact);
        }
        chain.steps
    }

    /// Whether a binding gives it the goal's own right in the namespace, if only to some objects.
    pub fn is_direct(&self, rbac: &Rbac, namespace: &str) -> bool {
        let goal = self.holders.goal;
        let (power, names) = match goal.actions().first() {
            None => (Some(Power::Everything), Names::All),
            Some(action) if action.name.is_empty() => (None, Names::Some),
            Some(action) => (None, Names::One(action.name.clone())),
        };
        let who = self.subject.identity();
        let bindings = rbac.bindings_for(&who, namespace);
        let mut roles = bindings.filter_map(|(binding, _)| rbac.role(&binding.role));
        who.is_privileged() || roles.any(|role| rule_for(role, power, &names, goal).is_some())
    }
}
