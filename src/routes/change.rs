//! What a change to the cluster does to the routes to one goal, at a cost that follows the change
//! and not the cluster.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Goal, Holder, Holders, Question,
    asset::{Asset, What},
    holders::Part,
    search::Within,
    spread::{self, Allowed, Extent, Spread},
};
use crate::{base::Name, snapshot::Snapshot};

pub struct Change<'a> {
    /// Before, and after.
    sides: [Question<'a>; 2],
    spread: Spread,
    /// Those who have the goal in every namespace. Unless the change is cluster-wide, routes that may
    /// begin anywhere are followed only into the namespaces that it spreads to.
    common: Option<[Arc<Part>; 2]>,
}

/// Some of the holders on either side of a change, among which are all who are new. One who only has
/// a new route may seem new too.
pub struct Gain<'a> {
    pub before: Holders<'a>,
    pub after: Holders<'a>,
}

impl<'a> Change<'a> {
    pub fn between(old: &'a Snapshot, new: &'a Snapshot, goal: &'a Goal) -> Self {
        Self::of([old, new], goal, None)
    }

    /// It may leave out what the allowed gain, so it is good only for finding other newcomers.
    pub fn to_others_than(allowed: Allowed<'_>, sides: [&'a Snapshot; 2], goal: &'a Goal) -> Self {
        Self::of(sides, goal, Some(allowed))
    }

    fn of([old, new]: [&'a Snapshot; 2], goal: &'a Goal, allowed: Option<Allowed<'_>>) -> Self {
        let mut change = Self {
            sides: [old, new].map(|snapshot| Question { snapshot, goal }),
            spread: spread::between(old, new, goal, allowed),
            common: None,
        };
        if matches!(change.spread.extent, Extent::Namespaces | Extent::Nodes) {
            let within = Within::Only(&change.spread.namespaces);
            let search = |side: Question<'_>| side.search(What::Goal.cluster_wide(), within, None);
            let common = change.sides.map(search).map(Arc::new);
            if change.misses_nobody(&common) {
                change.common = Some(common);
            } else {
                change.spread.extent = Extent::Cluster;
            }
        }
        change
    }

    /// Whether the routes that two searches left out are the same on both sides.
    fn misses_nobody(&self, [old, new]: &[Arc<Part>; 2]) -> bool {
        // From a node a route can go on in any namespace.
        let mut cuts = new.found.cuts.iter();
        let is_followed =
            self.spread.extent < Extent::Nodes || cuts.all(|own| own.what == What::Breakout);
        let is_cut_in_a_quest = old.found.is_cut_in_a_quest() || new.found.is_cut_in_a_quest();
        is_followed && new.found.cuts == old.found.cuts && !is_cut_in_a_quest
    }

    pub fn goal(&self) -> &'a Goal {
        self.sides[0].goal
    }

    /// The namespaces with routes of their own that may differ. `None` for all.
    pub fn namespaces(&self) -> Option<&BTreeSet<Name>> {
        (self.spread.extent < Extent::Nodes).then_some(&self.spread.namespaces)
    }

    /// Whether a route that all namespaces have in common may differ.
    fn is_common(&self) -> bool {
        let Some([old, new]) = &self.common else {
            return self.spread.extent == Extent::Cluster;
        };
        self.spread.has_cluster_binding || !new.is_like(old, self.goal())
    }

    /// The only namespaces whose holders may differ. `None` if those of any may.
    pub fn confined_to(&self) -> Option<&BTreeSet<Name>> {
        self.namespaces().filter(|_| !self.is_common())
    }

    /// Spares the later snapshot those searches of every namespace that would come out the same.
    pub fn carry_over(&self) {
        if self.confined_to().is_none() {
            return;
        }
        let is_unchanged = |asset: &Asset| match &self.common {
            Some(common) if *asset != What::Goal.cluster_wide() => {
                let beyond = self.search_beyond(common, asset);
                beyond.is_some_and(|[old, new]| new.is_like(&old, self.goal()))
            }
            _ => true,
        };
        let [old, new] = self.sides;
        new.inherit_sweeps(old, is_unchanged);
    }

    /// On each side, as far as the change spreads. `None` if that is not far enough to compare them.
    fn search_beyond(&self, common: &[Arc<Part>; 2], asset: &Asset) -> Option<[Arc<Part>; 2]> {
        let within = Within::Only(&self.spread.namespaces);
        let search =
            |side: usize| self.sides[side].search(asset.clone(), within, Some(&common[side]));
        Some([0, 1].map(search).map(Arc::new)).filter(|found| self.misses_nobody(found))
    }

    /// What is gained in every namespace.
    pub fn common_gain(&self) -> Gain<'a> {
        let goal = self.sides[0].goal;
        let [before, after] = match (&self.common, self.spread.extent) {
            (Some(common), _) => common.clone().map(|part| Holders::of(goal, [part])),
            (None, Extent::Cluster) => self.sides.map(|side| side.holders_among_many("")),
            (None, _) => [(); 2].map(|()| Holders::of(goal, [])),
        };
        Gain { before, after }
    }

    /// What else is gained in this namespace.
    pub fn gain_in(&self, namespace: &str) -> Gain<'a> {
        if let Some(common) = &self.common
            && let Some([old, new]) = self.search_beyond(common, &What::Goal.at(namespace))
        {
            return Gain {
                before: Holders::of(self.goal(), [old, common[0].clone()]),
                after: Holders::of(self.goal(), [new]),
            };
        }
        let [before, after] = self.sides.map(|side| side.holders_among_many(namespace));
        Gain { before, after }
    }
}

impl Gain<'_> {
    pub fn newcomers(&self) -> impl Iterator<Item = Holder<'_>> {
        self.after
            .iter()
            .filter(|own| !own.is_built_in && !self.before.lists(own.subject))
    }
}
