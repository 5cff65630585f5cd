//! Keys that wait, served one namespace after another.

use std::collections::{HashMap, VecDeque};

use crate::base::Name;

/// Something that is done for one namespace, or with none for the cluster.
pub trait Namespaced {
    fn namespace(&self) -> Name;
}

pub struct Line<K> {
    /// The namespaces that have a key waiting, and room to run it.
    turns: VecDeque<Name>,
    namespaces: HashMap<Name, Tenant<K>>,
    /// How many keys of one namespace may run at once.
    share: usize,
}

struct Tenant<K> {
    waiting: VecDeque<K>,
    running: usize,
    has_turn: bool,
}

impl<K: Namespaced> Line<K> {
    pub fn new(share: usize) -> Self {
        Self {
            turns: VecDeque::new(),
            namespaces: HashMap::new(),
            share,
        }
    }

    pub fn push(&mut self, key: K) {
        let namespace = key.namespace();
        let tenant = self.namespaces.entry(namespace.clone());
        let tenant = tenant.or_insert_with(|| Tenant {
            waiting: VecDeque::with_capacity(1),
            running: 0,
            has_turn: false,
        });
        tenant.waiting.push_back(key);
        self.update(namespace);
    }

    /// The key counts towards its namespace's share until it is [done](Self::done).
    pub fn pop(&mut self) -> Option<K> {
        let namespace = self.turns.pop_front()?;
        let tenant = self.namespaces.get_mut(&namespace)?;
        tenant.has_turn = false;
        tenant.running += 1;
        let key = tenant.waiting.pop_front();
        self.update(namespace);
        key
    }

    pub fn done(&mut self, key: &K) {
        let namespace = key.namespace();
        if let Some(tenant) = self.namespaces.get_mut(&namespace) {
            tenant.running -= 1;
            self.update(namespace);
        }
    }

    pub fn has_turn(&self) -> bool {
        !self.turns.is_empty()
    }

    fn update(&mut self, namespace: Name) {
        let Some(tenant) = self.namespaces.get_mut(&namespace) else {
            return;
        };
        if tenant.waiting.is_empty() && tenant.running == 0 {
            self.namespaces.remove(&namespace);
            if self.namespaces.is_empty() {
                *self = Self::new(self.share);
            }
        } else if !tenant.waiting.is_empty() && tenant.running < self.share && !tenant.has_turn {
            tenant.has_turn = true;
            self.turns.push_back(namespace);
        }
    }
}
