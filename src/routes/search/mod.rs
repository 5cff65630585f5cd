//! Goes backwards from an asset, shortest routes first, until it finds nothing new.

mod quests;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::Arc,
};

use foldhash::HashMap;

use self::quests::{Pair, Quest};
use super::{
    Goal,
    asset::{Asset, Login, Names, Needs, Place, What},
    found::{Edge, Fact, Found, fact_about, has},
    ways,
    world::World,
};
use crate::{
    base::Name,
    rbac::{Identity, Power, Role, Rule, Subject},
};

/// What each right that is used adds to the length of a route. The goal's own adds a little less, to
/// win a tie.
pub const RIGHT: u32 = 10;
const MAIN: usize = 0;

/// The namespaces that are looked at for an asset that may be [anywhere](Place::Anywhere).
#[derive(Clone, Copy)]
pub enum Within<'a> {
    All,
    Only(&'a BTreeSet<Name>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Expand { fact: usize },
    Join { pair: usize, holder: usize },
}

pub struct Search<'s, 'a> {
    world: &'s mut World<'a>,
    within: Within<'s>,
    /// An earlier search, all of whose finds lead to this one's goal too.
    known: Option<&'s Found>,
    asker: Option<&'s Identity>,
    found: Found,
    /// By length, the main search first, and then in order of arrival.
    queue: BinaryHeap<Reverse<(u32, bool, Task)>>,
    quests: Vec<Quest>,
    quest_for: HashMap<(Asset, bool), usize>,
    pairs: Vec<Pair>,
}

/// The rule by which a role has a right. `None` for a power is the goal's own.
pub fn rule_for<'r>(
    role: &'r Role,
    power: Option<Power>,
    names: &Names,
    goal: &Goal,
) -> Option<&'r Rule> {
    let is_in = |rule: &Rule| power.map_or_else(|| goal.is_in(rule), |power| power.is_in(rule));
    let mut rules = role.rules.iter();
    rules.find(|rule| names.are_in(rule) && is_in(rule))
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(world: &'s mut World<'a>, within: Within<'s>) -> Self {
        Self {
            world,
            within,
            known: None,
            asker: None,
            found: Found::default(),
            queue: BinaryHeap::new(),
            quests: Vec::new(),
            quest_for: HashMap::default(),
            pairs: Vec::new(),
        }
    }

    pub fn beyond(mut self, known: &'s Found) -> Self {
        self.known = Some(known);
        self
    }

    /// It ends as soon as it finds this user.
    pub fn for_asker(mut self, asker: &'s Identity) -> Self {
        self.asker = Some(asker);
        self
    }

    pub fn run(mut self, asset: Asset) -> Found {
        self.start(asset, false, 0);
        while let Some(Reverse((_, _, task))) = self.queue.pop() {
            let id = match task {
                Task::Expand { fact } => fact,
                Task::Join { pair, holder } => {
                    self.join(pair, holder);
                    continue;
                }
            };
            let Fact { asset, quest, .. } = &self.found.facts[id];
            let (asset, quest) = (asset.clone(), *quest);
            if self.is_spent(&asset, quest) {
                continue;
            }
            self.settle(&asset, quest, id);
            if asset.what == What::Asker && quest == MAIN {
                break;
            }
            self.expand(&asset, quest, id);
        }
        let open = self.open_quests().into_iter();
        let cuts = open.flat_map(|quest| self.quests[quest].cuts.clone());
        self.found.cuts = cuts.collect();
        self.found.leading = std::mem::take(&mut self.quests[MAIN].seen);
        self.found.compact()
    }

    fn push(&mut self, fact: Fact) {
        if !self.is_spent(&fact.asset, fact.quest) {
            let (id, is_aside) = (self.found.facts.len(), fact.quest != MAIN);
            self.found.facts.push(fact);
            let task = Task::Expand { fact: id };
            self.queue
                .push(Reverse((self.distance(id), is_aside, task)));
        }
    }

    /// From the goal, by way of the fact's quest.
    fn distance(&self, fact: usize) -> u32 {
        let Fact { quest, length, .. } = self.found.facts[fact];
        self.quests[quest].start.saturating_add(length)
    }

    /// Notes that the asset leads to that of a fact.
    fn lead(&mut self, asset: Asset, to: usize, edge: Edge, length: u32) {
        let target = &self.found.facts[to];
        self.push(Fact {
            asset,
            length: target.length.saturating_add(length),
            quest: target.quest,
            next: Some((to, edge)),
        });
    }

    fn is_known(&self, asset: &Asset) -> bool {
        self.known.is_some_and(|known| known.has(asset))
    }

    /// Whether there is nothing to learn of the asset in this quest.
    fn is_spent(&self, asset: &Asset, quest: usize) -> bool {
        let is_seen = |quest: usize| has(&self.quests[quest].seen, asset);
        if quest == MAIN {
            // A subject may have a shorter route here than the one that is known.
            let is_subject = matches!(asset.what, What::Subject(..));
            is_seen(MAIN) || (!is_subject && self.is_known(asset))
        } else {
            let is_cluster_admin = asset.what == What::Admin && asset.namespace().is_empty();
            is_cluster_admin || is_seen(quest) || is_seen(MAIN) || self.is_known(asset)
        }
    }

    fn settle(&mut self, asset: &Asset, quest: usize, id: usize) {
        let is_first = match &asset.what {
            What::Subject(subject, _) => fact_about(&self.quests[quest].seen, subject).is_none(),
            what => *what == What::Asker,
        };
        self.quests[quest].seen.insert(asset.clone(), id);
        if is_first && quest == MAIN {
            self.found.subjects.push(id);
        } else if is_first {
            self.add_holder(quest, id);
        }
    }

    fn expand(&mut self, asset: &Asset, quest: usize, id: usize) {
        match self.found.facts[id].next {
            // The hub's quest also finds those who can become this holder.
            Some((_, Edge::Followed(_))) => return,
            Some(_) if quest != MAIN && asset.is_hub() => return self.follow(asset, id),
            _ => {}
        }
        match (&asset.what, &asset.place) {
            (what, Place::Anywhere) => return self.look_everywhere(what, id),
            (What::Right(power, names), _) => self.find_roles(*power, names, asset.namespace(), id),
            (What::Role(role, login), _) => {
                for binding in self.world.scope(asset.namespace()).bindings(role) {
                    for subject in &binding.subjects {
                        let subject = Asset::subject(subject.normalized(), *login);
                        self.lead(subject, id, Edge::Bound(binding.clone()), 0);
                    }
                }
            }
            (What::Subject(subject, _), _) => {
                let is_own = self.quests[quest].is_own;
                self.find_asker(subject, is_own, id);
                if is_own || self.is_known(asset) {
                    return;
                }
            }
            _ => {}
        }
        for way in ways::to(self.world, asset) {
            match way.needs {
                Needs::One(asset) => self.lead(asset, id, Edge::Way(way.deed), way.detour),
                Needs::Both(assets) => self.add_pair(assets, false, way.deed, id),
                Needs::Together(assets) => self.add_pair(assets, true, way.deed, id),
            }
        }
    }

    fn look_everywhere(&mut self, what: &What, id: usize) {
        let snapshot = self.world.snapshot;
        let namespaces: Vec<&Name> = match self.within {
            Within::All => snapshot.namespaces().map(|own| &own.name).collect(),
            Within::Only(names) => {
                let quest = self.found.facts[id].quest;
                self.quests[quest].cuts.push(what.clone().anywhere());
                let names = names.iter();
                names
                    .filter(|own| snapshot.namespace(own).is_some())
                    .collect()
            }
        };
        self.lead(what.clone().cluster_wide(), id, Edge::Way(""), 0);
        for namespace in namespaces {
            self.lead(what.clone().at(namespace), id, Edge::Way(""), 0);
        }
    }

    fn find_roles(&mut self, power: Option<Power>, names: &Names, namespace: &str, id: usize) {
        let login = match power {
            Some(power) if power.is_impersonation() => Login::WithCredentials,
            _ => Login::AnyHow,
        };
        let length = if power.is_some() { RIGHT } else { RIGHT - 1 };
        let scope = self.world.scope(namespace);
        let roles: Vec<&Arc<Role>> = match power {
            Some(power) => scope.holders(power, names).collect(),
            None => {
                let World { snapshot, goal, .. } = *self.world;
                let all = scope.roles.keys().filter_map(|key| snapshot.rbac.role(key));
                all.filter(|role| rule_for(role, None, names, goal).is_some())
                    .collect()
            }
        };
        for role in roles {
            let asset = What::Role(role.key.clone(), login).at(namespace);
            self.lead(asset, id, Edge::Rule(role.clone()), length);
        }
    }

    fn find_asker(&mut self, subject: &Subject, is_own: bool, id: usize) {
        let Some(asker) = self.asker else { return };
        if asker.is(subject) {
            self.lead(What::Asker.cluster_wide(), id, Edge::Way(""), 0);
        } else if subject.is_anonymous() && !is_own {
            let edge = Edge::Way("send no credentials");
            self.lead(What::Asker.cluster_wide(), id, edge, 1);
        }
    }
}
