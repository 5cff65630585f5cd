//! A way that needs two assets starts a *quest* for each: a search of its own in the same queue.
//! Whoever turns up in both has that way. A quest passes over all that leads to the goal anyway, and
//! the second of a pair starts only once the first has found somebody, so most end at once.
//!
//! Many quests come to the same few [hubs](Asset::is_hub). So that each does not explore them anew, a
//! hub has a quest of its own, which the others *follow*.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashMap;

use super::{MAIN, Search, Task};
use crate::{
    base::Key,
    rbac::Subject,
    routes::{
        asset::{Asset, What},
        found::{Edge, Fact, fact_about, has},
    },
};

#[derive(Default)]
pub struct Quest {
    /// The length of the route at which it started.
    pub start: u32,
    /// Only what an identity holds itself counts, not what it can become.
    pub is_own: bool,
    pub seen: HashMap<Asset, usize>,
    pub cuts: Vec<Asset>,
    /// Its facts about subjects and the asker.
    holders: Vec<usize>,
    pairs: Vec<usize>,
    /// The facts of other quests that are about its asset.
    followers: Vec<usize>,
}

pub struct Pair {
    first: usize,
    second: Asset,
    second_quest: Option<usize>,
    is_together: bool,
    /// The fact that the pair leads to.
    to: usize,
    deed: &'static str,
}

impl Search<'_, '_> {
    pub(super) fn start(&mut self, asset: Asset, is_own: bool, start: u32) -> usize {
        let quest = self.quests.len();
        self.quests.push(Quest {
            start,
            is_own,
            ..Quest::default()
        });
        self.push(Fact {
            asset,
            length: 0,
            next: None,
            quest,
        });
        quest
    }

    pub(super) fn add_holder(&mut self, quest: usize, holder: usize) {
        self.quests[quest].holders.push(holder);
        for pair in self.quests[quest].pairs.clone() {
            self.offer(pair, holder);
        }
        for follower in self.quests[quest].followers.clone() {
            self.pass_on(holder, follower);
        }
    }

    /// Those whose finds could still matter. The second of a pair does not, once all who have the
    /// first are found anyway.
    pub(super) fn open_quests(&self) -> BTreeSet<usize> {
        let mut open = BTreeSet::from([MAIN]);
        let is_unfound =
            |&fact: &usize| !has(&self.quests[MAIN].seen, &self.found.facts[fact].asset);
        let mut counted = 0;
        while counted < open.len() && self.quests[1..].iter().any(|own| !own.cuts.is_empty()) {
            counted = open.len();
            for (quest, own) in self.quests.iter().enumerate() {
                let mut followers = own.followers.iter();
                if followers.any(|&fact| open.contains(&self.found.facts[fact].quest)) {
                    open.insert(quest);
                }
            }
            for pair in &self.pairs {
                if open.contains(&self.found.facts[pair.to].quest) {
                    open.insert(pair.first);
                    if self.quests[pair.first].holders.iter().any(is_unfound) {
                        open.extend(pair.second_quest);
                    }
                }
            }
        }
        open
    }

    /// It waits for the routes that are sure to be shorter, since one of those often finds the holder.
    fn offer(&mut self, pair: usize, holder: usize) {
        let own = self.found.facts[holder].length;
        let least = self.distance(self.pairs[pair].to).saturating_add(own);
        let task = Task::Join { pair, holder };
        self.queue.push(Reverse((least, true, task)));
    }

    /// Has the quest of a fact learn of its asset from the quest for that.
    pub(super) fn follow(&mut self, asset: &Asset, follower: usize) {
        let is_own = self.quests[self.found.facts[follower].quest].is_own;
        let quest = self.quest(asset.clone(), is_own, follower);
        self.quests[quest].followers.push(follower);
        for holder in self.quests[quest].holders.clone() {
            self.pass_on(holder, follower);
        }
    }

    fn pass_on(&mut self, holder: usize, follower: usize) {
        let Fact { asset, length, .. } = &self.found.facts[holder];
        self.lead(asset.clone(), follower, Edge::Followed(holder), *length);
    }

    pub(super) fn add_pair(
        &mut self,
        [first, second]: [Asset; 2],
        is_together: bool,
        deed: &'static str,
        to: usize,
    ) {
        let pair = self.pairs.len();
        let first = self.quest(first, is_together, to);
        self.quests[first].pairs.push(pair);
        self.pairs.push(Pair {
            first,
            second,
            second_quest: None,
            is_together,
            to,
            deed,
        });
        for holder in self.quests[first].holders.clone() {
            self.offer(pair, holder);
        }
    }

    /// The quest for an asset. If there is none, it starts from this fact.
    fn quest(&mut self, asset: Asset, is_own: bool, to: usize) -> usize {
        let key = (asset, is_own);
        self.quest_for.get(&key).copied().unwrap_or_else(|| {
            let quest = self.start(key.0.clone(), is_own, self.distance(to));
            self.quest_for.insert(key, quest);
            quest
        })
    }

    /// Sees who has both assets of the pair, now that one of its quests has this holder.
    pub(super) fn join(&mut self, pair: usize, holder: usize) {
        let asset = self.found.facts[holder].asset.clone();
        if has(&self.quests[MAIN].seen, &asset) {
            return;
        }
        let own = &self.pairs[pair];
        let (first, is_together, to, deed) = (own.first, own.is_together, own.to, own.deed);
        let second = own.second_quest.unwrap_or_else(|| {
            let quest = self.quest(self.pairs[pair].second.clone(), is_together, to);
            self.quests[quest].pairs.push(pair);
            self.pairs[pair].second_quest = Some(quest);
            quest
        });

        let mut candidates = vec![holder];
        if matches!(&asset.what, What::Subject(subject, _) if subject.is_implied_group()) {
            let is_first = self.found.facts[holder].quest == first;
            candidates.extend(&self.quests[if is_first { second } else { first }].holders);
        }
        for candidate in candidates {
            let asset = self.found.facts[candidate].asset.clone();
            let (Some(one), Some(other)) = (self.hold(first, &asset), self.hold(second, &asset))
            else {
                continue;
            };
            let lengths = [one, other].map(|own| self.found.facts[own].length);
            let length = lengths[0].saturating_add(lengths[1]);
            self.lead(asset, to, Edge::Pair([one, other], deed), length);
            let target = &self.found.facts[to].asset;
            if let What::TokenSecret(name) = &target.what {
                self.found
                    .token_secrets
                    .insert(Key::new(target.namespace(), name.clone()));
            }
        }
    }

    /// The fact by which a subject or the asker has what a quest is for, itself or by a group that it
    /// is sure to be in.
    fn hold(&self, quest: usize, holder: &Asset) -> Option<usize> {
        let seen = &self.quests[quest].seen;
        let What::Subject(subject, _) = &holder.what else {
            return seen.get(holder).copied();
        };
        fact_about(seen, subject).or_else(|| {
            let identity = subject.identity();
            let mut groups = identity.groups().iter();
            groups.find_map(|group| fact_about(seen, &Subject::group(group.clone())))
        })
    }
}
