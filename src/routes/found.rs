//! What a search has found.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::asset::{Asset, Login, What};
use crate::{
    base::Key,
    rbac::{Binding, Role, Subject},
};

#[derive(Default)]
pub struct Found {
    pub facts: Vec<Fact>,
    /// Those of the main search, by their assets.
    pub leading: HashMap<Asset, usize>,
    /// The first fact about each subject, the nearest first.
    pub subjects: Vec<usize>,
    /// The assets that were not looked for in every namespace.
    pub cuts: HashSet<Asset>,
    /// The Secrets that some route needs not to exist.
    pub token_secrets: BTreeSet<Key>,
}

/// That an asset leads to what its quest is for.
pub struct Fact {
    pub asset: Asset,
    pub length: u32,
    /// The fact that it leads to first, and how.
    pub next: Option<(usize, Edge)>,
    pub quest: usize,
}

pub enum Edge {
    /// By this [deed](super::asset::Way::deed).
    Way(&'static str),
    /// This role has the right.
    Rule(Arc<Role>),
    /// This binding gives the role.
    Bound(Arc<Binding>),
    /// By these two facts of other quests, and then this deed.
    Pair([usize; 2], &'static str),
    /// By this fact of the quest for the same asset.
    Followed(usize),
}

impl Fact {
    /// The facts that it refers to.
    fn grounds(&mut self) -> impl Iterator<Item = &mut usize> {
        self.next.iter_mut().flat_map(|(next, edge)| {
            let parts: &mut [usize] = match edge {
                Edge::Pair(parts, _) => parts,
                Edge::Followed(part) => std::slice::from_mut(part),
                _ => &mut [],
            };
            parts.iter_mut().chain([next])
        })
    }
}

impl Found {
    /// Drops the dead ends within namespaces, which in a large cluster are most of the facts.
    pub fn compact(mut self) -> Self {
        self.leading.retain(|asset, _| asset.namespace().is_empty());
        let mut is_kept = vec![false; self.facts.len()];
        self.leading.values().for_each(|&fact| is_kept[fact] = true);
        // A fact rests only on earlier ones.
        for (index, fact) in self.facts.iter_mut().enumerate().rev() {
            if is_kept[index] {
                fact.grounds()
                    .for_each(|&mut ground| is_kept[ground] = true);
            }
        }
        let mut facts = Vec::new();
        let mut moved_to = Vec::with_capacity(is_kept.len());
        for (mut fact, is_kept) in self.facts.into_iter().zip(is_kept) {
            moved_to.push(facts.len());
            if is_kept {
                fact.grounds()
                    .for_each(|ground| *ground = moved_to[*ground]);
                facts.push(fact);
            }
        }
        for fact in self.leading.values_mut().chain(&mut self.subjects) {
            *fact = moved_to[*fact];
        }
        self.leading.shrink_to_fit();
        Self { facts, ..self }
    }

    pub fn has(&self, asset: &Asset) -> bool {
        has(&self.leading, asset)
    }

    pub fn finds(&self, subject: &Subject) -> bool {
        fact_about(&self.leading, subject).is_some()
    }

    /// Those of the main search with their facts, the nearest first.
    pub fn cuts_in_order(&self) -> Vec<(usize, Asset)> {
        let cuts = self.cuts.iter();
        let mut cuts =
            Vec::from_iter(cuts.filter_map(|cut| Some((*self.leading.get(cut)?, cut.clone()))));
        cuts.sort_by_key(|&(fact, _)| (self.facts[fact].length, fact));
        cuts
    }

    /// Whether a quest was cut, so that anybody at all may be missing.
    pub fn is_cut_in_a_quest(&self) -> bool {
        self.cuts.iter().any(|cut| !self.has(cut))
    }
}

/// Whoever can get a subject's credentials is among those who can be it anyhow.
pub fn has(seen: &HashMap<Asset, usize>, asset: &Asset) -> bool {
    seen.contains_key(asset)
        || match &asset.what {
            What::Subject(subject, Login::WithCredentials) => {
                seen.contains_key(&What::Subject(subject.clone(), Login::AnyHow).cluster_wide())
            }
            _ => false,
        }
}

pub fn fact_about(seen: &HashMap<Asset, usize>, subject: &Subject) -> Option<usize> {
    let subject = Arc::new(subject.clone());
    let logins = [Login::WithCredentials, Login::AnyHow].into_iter();
    let mut assets = logins.map(|login| What::Subject(subject.clone(), login).cluster_wide());
    assets.find_map(|asset| seen.get(&asset).copied())
}
