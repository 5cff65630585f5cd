//! Which derived Executors to write or delete, and which cannot be kept current. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tokio::time::Instant;

use super::{
    marks::Seen,
    memory::{Attempt, Memory},
};
use crate::{
    base::{Gap, Key, Name},
    finding::ObjectRef,
    policy::executor::{
        Origin, PUBLISHED, PublishedExecutor,
        derived::{
            self, ARGO_NAMESPACE, Account, Derived, GITOPS, LiveMarks, MANIFEST_WORKS, NoExecutor,
            SOURCES, Source,
        },
    },
    rbac::Action,
    snapshot::{NAMESPACES, RBAC, Scope, Snapshot},
};

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub own: &'a Snapshot,
    /// `None` if nothing is to be derived from Flux and Argo CD.
    pub marks: Option<&'a Seen>,
    /// Our name on the hub, and what we see there.
    pub works: Option<(&'a Name, &'a Snapshot)>,
}

#[derive(Default)]
pub struct Plan {
    /// Those that change a verdict come first.
    pub writes: Vec<Write>,
    /// The Executors that may not be what their sources say, each with why.
    pub outdated: BTreeMap<Key, Gap>,
    pub problems: BTreeSet<(ObjectRef, String)>,
    pub works: BTreeMap<WorkState, usize>,
}

pub struct Write {
    pub key: Key,
    /// `None` to delete it.
    pub derived: Option<Derived>,
    pub attempt: Attempt,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkState {
    Mirrored,
    NoExecutor,
    Failed,
    Malformed,
}

impl WorkState {
    const ALL: [Self; 4] = [
        Self::Mirrored,
        Self::NoExecutor,
        Self::Failed,
        Self::Malformed,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Mirrored => "mirrored",
            Self::NoExecutor => "no_executor",
            Self::Failed => "failed",
            Self::Malformed => "malformed",
        }
    }
}

/// Why it is not known what an Executor should be.
#[derive(Clone)]
enum Undecided {
    /// Something is being listed.
    ForNow,
    Because(Gap),
}

struct Pass<'a> {
    sources: Sources<'a>,
    memory: &'a mut Memory,
    now: Instant,
    plan: Plan,
    wanted: HashSet<Key>,
    /// By their sources.
    undecided: HashMap<String, Undecided>,
}

pub fn plan(sources: Sources<'_>, memory: &mut Memory, now: Instant) -> Plan {
    let mut pass = Pass {
        sources,
        memory,
        now,
        plan: Plan::default(),
        wanted: HashSet::new(),
        undecided: HashMap::new(),
    };
    if let Some(seen) = sources.marks {
        pass.add_gitops(seen);
    }
    if let Some((_, works)) = sources.works {
        pass.add_works(works);
    }
    for (key, stored) in sources.own.all(&PUBLISHED) {
        if let Some(origin) = &stored.origin
            && !pass.wanted.contains(key)
        {
            pass.drop_unless_undecided(key, stored, origin);
        }
    }
    let Pass {
        mut plan, wanted, ..
    } = pass;
    memory.retain(|key| wanted.contains(key) || sources.own.contains(PUBLISHED.kind(), key));
    plan.writes.sort_by_key(|write| write.attempt.is_create());
    plan
}

impl Pass<'_> {
    fn add_gitops(&mut self, seen: &Seen) {
        let own = self.sources.own;
        let is_settled = !own.is_syncing(derived::kinds()) && !own.is_syncing(&RBAC);
        for (object, source, derived) in derived::all(own, &GITOPS, &seen.marks) {
            let problem = match derived {
                _ if !is_settled || seen.is_awaited(source) => {
                    self.undecided.insert(object.to_string(), Undecided::ForNow);
                    None
                }
                Ok(derived) => may_choose(own, &derived.account)
                    .and_then(|()| self.keep(derived, source))
                    .err(),
                Err(NoExecutor::Unknown(gap)) => {
                    let why = Undecided::Because(gap.clone());
                    self.undecided.insert(object.to_string(), why);
                    Some(gap.to_string())
                }
                Err(_) => None,
            };
            self.plan.problems.extend(problem.map(|why| (object, why)));
        }
    }

    fn add_works(&mut self, works: &Snapshot) {
        let kind = MANIFEST_WORKS.kind();
        let mut counts = BTreeMap::from(WorkState::ALL.map(|state| (state, 0)));
        for (key, cause) in works.unreadable(kind) {
            self.plan.problems.insert((kind.object(key), cause.into()));
            *counts.entry(WorkState::Malformed).or_default() += 1;
        }
        let unmarked = LiveMarks::default();
        for (object, source, derived) in derived::all(works, &[&MANIFEST_WORKS], &unmarked) {
            let state = match derived.map(|derived| self.keep(derived, source)) {
                Ok(Ok(())) => WorkState::Mirrored,
                Ok(Err(why)) => {
                    self.plan.problems.insert((object, why));
                    WorkState::Failed
                }
                Err(_) => WorkState::NoExecutor,
            };
            *counts.entry(state).or_default() += 1;
        }
        self.plan.works = counts;
    }

    /// Fails with what stands in the way.
    fn keep(&mut self, derived: Derived, source: &Source) -> Result<(), String> {
        let (key, own) = (derived.key(), self.sources.own);
        self.wanted.insert(key.clone());
        let digest = self.memory.digest(&key, &derived);
        let Some(stored) = own.get(&PUBLISHED, &key) else {
            let namespace = &key.namespace;
            if own.is_live(&[NAMESPACES.kind()]) && own.namespace(namespace).is_none() {
                return Err(format!(
                    "the executor's namespace {namespace} does not exist"
                ));
            }
            return self.write(key, Some((derived, digest)), None);
        };
        let hub_cluster = self.sources.works.map(|(name, _)| name);
        let is_ours =
            |own: &&Origin| own.hub_cluster.is_none() || own.hub_cluster.as_ref() == hub_cluster;
        let Some(origin) = stored.origin.as_ref().filter(is_ours) else {
            return Err(format!(
                "Executor {key} exists and is not derived from it; rename it"
            ));
        };
        let is_current =
            origin.spec_digest == digest && origin.source == derived.source.to_string();
        // That a sync is tried again is no reason to think that it will not fail again.
        if is_current || (origin.has_failed_sync && source.is_syncing) {
            self.memory.note_current(&key);
            return Ok(());
        }
        self.write(key, Some((derived, digest)), Some(stored))
    }

    fn drop_unless_undecided(&mut self, key: &Key, stored: &PublishedExecutor, origin: &Origin) {
        let why = match self.why_undecided(origin) {
            Some(Undecided::ForNow) => stored.outdated.clone(),
            Some(Undecided::Because(gap)) => Some(gap),
            None => {
                // A failure shows in its status.
                self.write(key.clone(), None, Some(stored)).ok();
                None
            }
        };
        self.plan.outdated.extend(why.map(|gap| (key.clone(), gap)));
    }

    fn why_undecided(&self, origin: &Origin) -> Option<Undecided> {
        let Sources { own, marks, works } = self.sources;
        if let Some(cluster) = &origin.hub_cluster {
            // While the hub is away, its work agent hears of no change either.
            let is_known = works.is_some_and(|(ours, works)| {
                ours == cluster && works.unlisted(&[MANIFEST_WORKS.kind()]).is_empty()
            });
            return (!is_known).then_some(Undecided::ForNow);
        }
        marks?;
        let kind = SOURCES
            .into_iter()
            .find(|kind| origin.source.starts_with(kind.name()))?;
        match own.unlisted_in(kind, &Scope::All) {
            Some(_) if own.is_syncing(&[kind]) => Some(Undecided::ForNow),
            Some(gap) => Some(Undecided::Because(gap)),
            None => self.undecided.get(&origin.source).cloned(),
        }
    }

    /// Plans the write unless it has just been tried. Fails if the last try did.
    fn write(
        &mut self,
        key: Key,
        wanted: Option<(Derived, u64)>,
        stored: Option<&PublishedExecutor>,
    ) -> Result<(), String> {
        let failure = self.memory.failure(&key).cloned();
        if let Some(stored) = stored {
            let gap = failure
                .as_ref()
                .map(|why| Gap::new(format_args!("it could not be brought up to date: {why}")));
            let gap = gap.or_else(|| stored.outdated.clone());
            self.plan.outdated.extend(gap.map(|gap| (key.clone(), gap)));
        }
        let (derived, digest) = wanted.unzip();
        let attempt = Attempt::new(digest, stored.map(|own| &own.published));
        if self.memory.is_due(&key, &attempt, self.now) {
            self.plan.writes.push(Write {
                key,
                derived,
                attempt,
            });
        }
        failure.map_or(Ok(()), Err)
    }
}

/// Whoever may write an Application, an AppProject and a ConfigMap in one namespace can feign an
/// Argo CD there. That must not put Executors into other people's namespaces.
fn may_choose(snapshot: &Snapshot, Account { key, chosen_in }: &Account) -> Result<(), String> {
    let action = Action::resource("impersonate", "", "serviceaccounts");
    let action = action.namespace(&key.namespace).name(&key.name);
    let mut impersonators = snapshot.rbac.who_can(&action);
    if *chosen_in == key.namespace
        || chosen_in == ARGO_NAMESPACE
        || impersonators.any(|grant| grant.subject.namespace == *chosen_in)
    {
        return Ok(());
    }
    Err(format!(
        "its Argo CD is in {chosen_in}, where no service account may impersonate {key}"
    ))
}
