//! Which derived Executors to write or delete, and which cannot be kept current. It does no I/O.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::json;
use tokio::time::Instant;

use super::{RETRY, marks::Seen};
use crate::{
    base::{Gap, Key, Name, json::digest},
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

pub struct Sources<'a> {
    pub own: &'a Snapshot,
    /// `None` if nothing is to be derived from Flux and Argo CD.
    pub marks: Option<Arc<Seen>>,
    /// Our name on the hub, and what we see there.
    pub works: Option<(&'a Name, Arc<Snapshot>)>,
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
    attempt: Attempt,
}

/// What is written, and over which generation of which object.
#[derive(Clone, PartialEq)]
struct Attempt {
    digest: Option<u64>,
    over: Option<(Name, i64)>,
}

struct Tried {
    attempt: Attempt,
    at: Instant,
    failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkState {
    Mirrored,
    NoExecutor,
    Failed,
    Malformed,
}

impl WorkState {
    pub fn label(self) -> &'static str {
        match self {
            Self::Mirrored => "mirrored",
            Self::NoExecutor => "no_executor",
            Self::Failed => "failed",
            Self::Malformed => "malformed",
        }
    }
}

#[derive(Default)]
pub struct Planner {
    /// Of each spec, which takes far longer to make than to tell that it is the same.
    digests: HashMap<Key, (Derived, u64)>,
    /// Until the watch shows a write, or a failed one is due again.
    tried: HashMap<Key, Tried>,
}

/// One pass over the sources.
struct Pass<'a> {
    own: &'a Snapshot,
    now: Instant,
    plan: Plan,
    wanted: HashSet<Key>,
    /// The sources whose Executors stay as they are, each with why if that is no passing wait.
    undecided: HashMap<String, Option<Gap>>,
}

impl Planner {
    pub fn plan(&mut self, sources: &Sources<'_>, now: Instant) -> Plan {
        let mut pass = Pass {
            own: sources.own,
            now,
            plan: Plan::default(),
            wanted: HashSet::new(),
            undecided: HashMap::new(),
        };
        if let Some(seen) = &sources.marks {
            self.add_gitops(seen, &mut pass);
        }
        if let Some((_, works)) = &sources.works {
            self.add_works(works, &mut pass);
        }
        for (key, stored) in sources.own.all(&PUBLISHED) {
            if let Some(origin) = stored
                .origin
                .as_ref()
                .filter(|_| !pass.wanted.contains(key))
            {
                self.drop_unless_undecided(key, origin, sources, &mut pass);
            }
        }
        self.digests.retain(|key, _| pass.wanted.contains(key));
        (self.tried).retain(|key, _| {
            pass.wanted.contains(key) || sources.own.contains(PUBLISHED.kind(), key)
        });
        pass.plan
            .writes
            .sort_by_key(|write| write.attempt.over.is_none());
        pass.plan
    }

    pub fn note(&mut self, write: Write, error: Option<anyhow::Error>, at: Instant) {
        let failure = error.map(|error| {
            let cause = format!("{error:#}");
            if cause.contains("unknown field") {
                "the CRDs are older than this version; apply its crds/".into()
            } else {
                cause
            }
        });
        let attempt = write.attempt;
        self.tried.insert(
            write.key,
            Tried {
                attempt,
                at,
                failure,
            },
        );
    }

    fn add_gitops(&mut self, seen: &Seen, pass: &mut Pass<'_>) {
        let own = pass.own;
        let is_settled = !own.is_syncing(&derived::kinds()) && !own.is_syncing(&RBAC);
        for (object, source, derived) in derived::all(own, &GITOPS, &seen.marks) {
            match derived {
                Ok(_) | Err(NoExecutor::Unknown(_)) if !is_settled || seen.is_awaited(source) => {
                    pass.undecided.insert(object.to_string(), None);
                }
                Ok(derived) if !may_choose(own, &derived.account) => {
                    let Account { key, chosen_in } = derived.account;
                    let why = format!(
                        "its Argo CD is in {chosen_in}, where no service account may impersonate {key}"
                    );
                    pass.plan.problems.insert((object, why));
                }
                Ok(derived) => _ = self.keep(derived, source, pass),
                Err(NoExecutor::Unknown(gap)) => {
                    pass.undecided.insert(object.to_string(), Some(gap.clone()));
                    pass.plan.problems.insert((object, gap.to_string()));
                }
                Err(_) => {}
            }
        }
    }

    fn add_works(&mut self, works: &Snapshot, pass: &mut Pass<'_>) {
        use WorkState::{Failed, Malformed, Mirrored, NoExecutor};
        let kind = MANIFEST_WORKS.kind();
        let mut counts =
            BTreeMap::from([Mirrored, NoExecutor, Failed, Malformed].map(|own| (own, 0)));
        for (key, cause) in works.unreadable(kind) {
            pass.plan.problems.insert((kind.object(key), cause.into()));
            *counts.entry(Malformed).or_default() += 1;
        }
        for (_, source, derived) in derived::all(works, &[&MANIFEST_WORKS], &LiveMarks::default()) {
            let state = match derived.map(|derived| self.keep(derived, source, pass)) {
                Ok(true) => Mirrored,
                Ok(false) => Failed,
                Err(_) => NoExecutor,
            };
            *counts.entry(state).or_default() += 1;
        }
        pass.plan.works = counts;
    }

    /// Returns whether nothing is known to stand in the way.
    fn keep(&mut self, derived: Derived, source: &Source, pass: &mut Pass<'_>) -> bool {
        let (key, own) = (derived.key(), pass.own);
        let object = derived.source.clone();
        pass.wanted.insert(key.clone());
        let stored = own.get(&PUBLISHED, &key);
        let problem = match stored.map(|own| &own.origin) {
            Some(None) => Some(format!(
                "Executor {key} exists and is not derived; rename it"
            )),
            Some(Some(origin))
                if origin
                    .hub_cluster
                    .as_ref()
                    .is_some_and(|own| *own != object.key.namespace) =>
            {
                Some(format!(
                    "Executor {key} mirrors a work of another cluster; delete it"
                ))
            }
            // A retry of a sync that failed is no reason to think that it will not fail again.
            Some(Some(origin)) if origin.has_unknowns && source.is_syncing => None,
            None if own.is_live(&[NAMESPACES.kind()])
                && own.namespace(&key.namespace).is_none() =>
            {
                Some(format!(
                    "the executor's namespace {} does not exist",
                    key.namespace
                ))
            }
            _ => self.bring_up_to_date(key, derived, stored, pass),
        };
        let is_sound = problem.is_none();
        pass.plan.problems.extend(problem.map(|own| (object, own)));
        is_sound
    }

    /// Returns why the last try failed.
    fn bring_up_to_date(
        &mut self,
        key: Key,
        derived: Derived,
        stored: Option<&PublishedExecutor>,
        pass: &mut Pass<'_>,
    ) -> Option<String> {
        let known = self
            .digests
            .get(&key)
            .filter(|(known, _)| *known == derived);
        let wanted = known.map_or_else(|| digest(&json!(derived.spec())), |(_, own)| *own);
        // The latest is kept even if it is equal, so that it shares its objects with the snapshot.
        self.digests.insert(key.clone(), (derived.clone(), wanted));
        let origin = stored.and_then(|own| own.origin.as_ref());
        if origin.is_some_and(|own| {
            own.spec_digest == wanted && own.source == derived.source.to_string()
        }) {
            self.tried.remove(&key);
            return None;
        }
        self.request(key, Some((derived, wanted)), pass)
    }

    fn drop_unless_undecided(
        &mut self,
        key: &Key,
        origin: &Origin,
        sources: &Sources<'_>,
        pass: &mut Pass<'_>,
    ) {
        if let Some(cluster) = &origin.hub_cluster {
            // While the hub is away, its work agent hears of no change either.
            let is_known = |(ours, works): &(&Name, Arc<Snapshot>)| {
                *ours == cluster && works.unlisted(&[MANIFEST_WORKS.kind()]).is_empty()
            };
            if !sources.works.as_ref().is_some_and(is_known) {
                return;
            }
        } else if sources.marks.is_some() {
            let kind = SOURCES
                .iter()
                .find(|kind| origin.source.starts_with(kind.name()));
            let unlisted = kind.and_then(|&kind| {
                let gap = pass.own.unlisted_in(kind, &Scope::All)?;
                Some((!pass.own.state(kind).is_syncing()).then_some(gap))
            });
            if let Some(why) = unlisted.or_else(|| pass.undecided.get(&origin.source).cloned()) {
                pass.plan.outdated.extend(why.map(|gap| (key.clone(), gap)));
                return;
            }
        }
        self.request(key.clone(), None, pass);
    }

    /// Plans the write unless it has just been tried. Returns why the last try failed.
    fn request(
        &self,
        key: Key,
        wanted: Option<(Derived, u64)>,
        pass: &mut Pass<'_>,
    ) -> Option<String> {
        let stored = pass.own.get(&PUBLISHED, &key).map(|own| &own.published);
        let (derived, digest) = wanted.unzip();
        let attempt = Attempt {
            digest,
            over: stored.map(|own| (own.uid.clone(), own.generation)),
        };
        let tried = self.tried.get(&key);
        let failure = tried.and_then(|own| own.failure.clone());
        if let Some(failure) = failure.as_ref().filter(|_| stored.is_some()) {
            let gap = Gap::new(format_args!(
                "it could not be brought up to date: {failure}"
            ));
            pass.plan.outdated.insert(key.clone(), gap);
        }
        if tried.is_none_or(|own| own.attempt != attempt || pass.now >= own.at + RETRY) {
            pass.plan.writes.push(Write {
                key,
                derived,
                attempt,
            });
        }
        failure
    }
}

/// Whoever may write an Application, an AppProject and a ConfigMap in one namespace can feign an
/// Argo CD there. That must not put Executors into other people's namespaces.
fn may_choose(snapshot: &Snapshot, Account { key, chosen_in }: &Account) -> bool {
    let action = Action::resource("impersonate", "", "serviceaccounts");
    let action = action.namespace(&key.namespace).name(&key.name);
    *chosen_in == key.namespace
        || chosen_in == ARGO_NAMESPACE
        || (snapshot.rbac.who_can(&action)).any(|grant| grant.subject.namespace == *chosen_in)
}
