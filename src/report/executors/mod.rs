//! Every Executor, written or derived, checked now.

mod fix;
mod near_miss;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

pub use fix::fix;

use crate::{
    base::{Gap, Gaps, Key, Name, Truth},
    crd::{executor::Check, method::Method},
    finding::ObjectRef,
    policy::executor::{
        Allowance, EXECUTORS, Executor,
        derived::{self, GITOPS, LiveMarks, MANIFEST_WORKS, NoExecutor},
    },
    rbac::{Oracle, Rbac},
    snapshot::{Kind, NAMESPACES, RBAC, Scope, Snapshot},
};

/// Every kind that the report may read.
pub fn kinds() -> Vec<Kind> {
    let own = [EXECUTORS.kind(), MANIFEST_WORKS.kind(), NAMESPACES.kind()];
    [&own[..], &RBAC, derived::kinds()].concat()
}

/// Where the Executors of a scope and their sources are. An Application is seldom in its account's
/// namespace.
pub fn places(scope: &Scope) -> Vec<(Kind, Scope)> {
    let kinds = derived::SOURCES.into_iter().chain([EXECUTORS.kind()]);
    let places = kinds.map(|kind| {
        let is_anywhere = kind == derived::APPLICATIONS.kind();
        (
            kind,
            if is_anywhere {
                Scope::All
            } else {
                scope.clone()
            },
        )
    });
    places.collect()
}

/// An Executor that is about to be checked.
pub struct Job {
    key: Key,
    pub source: ObjectRef,
    executor: Arc<Executor>,
    is_suspended: bool,
}

/// The Executors of a scope, and the sources in it that have none.
#[derive(Default)]
pub struct Jobs {
    pub jobs: Vec<Job>,
    others: Vec<Other>,
    /// Why there may be more.
    pub gaps: Gaps,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Executors {
    pub executors: Vec<Checked>,
    pub without_executor: Vec<Other>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub namespace: Name,
    name: Name,
    pub service_account_name: Name,
    #[serde(serialize_with = "as_text")]
    pub source: ObjectRef,
    method: Option<Method>,
    pub authorized: Truth,
    pub suspended: bool,
    denied: BTreeSet<Right>,
    /// The same, each with its object, its purpose and the reason.
    pub denials: Vec<Check>,
    pub unknowns: Vec<Check>,
    pub near_misses: BTreeSet<String>,
}

/// Whatever the objects that it is needed for.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Right {
    verb: Name,
    group: Name,
    resource: Name,
    namespace: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    path: Name,
}

#[derive(Clone, Serialize)]
pub struct Other {
    #[serde(serialize_with = "as_text")]
    pub source: ObjectRef,
    pub state: State,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum State {
    AsController,
    NoAccount,
    OtherCluster,
    Unknown,
}

fn as_text<S: serde::Serializer>(object: &ObjectRef, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(object)
}

impl Jobs {
    pub fn of(snapshot: &Snapshot, marks: &LiveMarks, scope: &Scope) -> Self {
        let is_in_scope = |key: &Key| EXECUTORS.kind().is_in(scope, key);
        let mut all = Self::default();
        let mut decided = BTreeSet::new();
        let tables = [&GITOPS[..], &[&MANIFEST_WORKS]].concat();
        for (object, source, derived) in derived::all(snapshot, &tables, marks) {
            if !matches!(derived, Err(NoExecutor::Unknown(_))) {
                decided.insert(object.to_string());
            }
            match derived {
                Ok(derived) if is_in_scope(&object.key) || is_in_scope(&derived.account.key) => {
                    all.jobs.push(Job {
                        key: derived.key(),
                        source: object,
                        executor: Executor::of(&derived).into(),
                        is_suspended: source.is_suspended,
                    });
                }
                Err(why) if is_in_scope(&object.key) => all.others.push(Other::new(object, why)),
                // It may well act as an account of this namespace.
                Err(NoExecutor::Unknown(gap)) => _ = all.gaps.insert(gap),
                Ok(_) | Err(_) => {}
            }
        }
        for (key, executor) in snapshot.all(&EXECUTORS).filter(|(key, _)| is_in_scope(key)) {
            let source = executor.source.as_deref();
            if !source.is_some_and(|source| decided.contains(source)) {
                all.jobs
                    .extend(snapshot.shared(&EXECUTORS, key).map(|executor| {
                        Job {
                            key: key.clone(),
                            source: source
                                .and_then(ObjectRef::parse)
                                .unwrap_or_else(|| EXECUTORS.kind().object(key)),
                            executor,
                            is_suspended: false,
                        }
                    }));
            }
        }
        for (kind, scope) in places(scope) {
            all.gaps.extend(snapshot.gaps(&[kind], &scope));
        }
        let malformed = snapshot.unreadable(MANIFEST_WORKS.kind());
        all.gaps.extend(malformed.map(|(_, cause)| Gap::new(cause)));
        all
    }

    /// RBAC as the syncs would find it. See [`derived::rbac_at_sync`].
    pub fn rbac_at_sync(&self, snapshot: &Snapshot, earlier: &Rbac) -> Rbac {
        let synced = self.jobs.iter().filter(|job| job.executor.source.is_some());
        derived::rbac_at_sync(snapshot, earlier, synced.map(|job| &*job.executor))
    }

    pub fn check(&self, snapshot: &Snapshot, oracle: &dyn Oracle) -> Executors {
        let unread_rbac = snapshot.gaps(&RBAC, &Scope::All);
        let mut allowances = BTreeMap::new();
        let mut executors = Vec::new();
        for job in &self.jobs {
            let namespace = &job.key.namespace;
            let allowance =
                (allowances.entry(namespace)).or_insert_with(|| Allowance::of(snapshot, namespace));
            executors.push(job.check(snapshot, oracle, allowance, &unread_rbac));
        }
        executors.sort_by_cached_key(|own| (own.namespace.clone(), own.source.clone()));
        Executors {
            executors,
            without_executor: self.others.clone(),
        }
    }
}

impl Job {
    fn check(
        &self,
        snapshot: &Snapshot,
        oracle: &dyn Oracle,
        allowance: &Allowance,
        unread_rbac: &Gaps,
    ) -> Checked {
        let Self { key, executor, .. } = self;
        let status =
            (allowance.refusal(key, executor)).unwrap_or_else(|| executor.check(snapshot, oracle));
        let mut authorized = status.authorized();
        let (mut denials, mut unknowns) = (status.denials, status.unknowns);
        if let Some(gap) = unread_rbac.first().filter(|_| executor.hands_out_rights()) {
            // The escalation check reads roles itself.
            denials.retain(|own| !own.is_escalation());
            unknowns.retain(|own| !own.is_escalation());
            unknowns.push(Check::unmade(gap));
            authorized = Truth::from(denials.is_empty()).and(Truth::Unknown(gap.clone()));
        }
        if let Truth::Unknown(gap) = &authorized
            && unknowns.is_empty()
        {
            unknowns.push(Check::unmade(gap));
        }
        let requirements = executor.requirements.as_ref().ok();
        let account = Key::new(key.namespace.clone(), executor.service_account_name.clone());
        Checked {
            near_misses: near_miss::all(&snapshot.rbac, &account, &denials),
            namespace: account.namespace,
            name: key.name.clone(),
            service_account_name: account.name,
            source: self.source.clone(),
            method: requirements.and_then(|own| own.deployer.method),
            authorized,
            suspended: self.is_suspended,
            denied: denials.iter().map(Right::of).collect(),
            denials,
            unknowns,
        }
    }
}

impl Right {
    fn of(denial: &Check) -> Self {
        Self {
            verb: denial.verb.clone(),
            group: denial.group.clone(),
            resource: denial.action().rule_resource(),
            namespace: denial.namespace.clone(),
            path: denial.path.clone(),
        }
    }
}

impl Other {
    fn new(source: ObjectRef, why: NoExecutor) -> Self {
        let (state, reason) = match why {
            NoExecutor::AsController(why) => (State::AsController, why),
            NoExecutor::Refused(why) => (State::NoAccount, why),
            NoExecutor::Remote(cluster) => (State::OtherCluster, format!("it is for {cluster}")),
            NoExecutor::Unknown(gap) => (State::Unknown, gap.to_string()),
        };
        Self {
            source,
            state,
            reason,
        }
    }
}

impl Executors {
    /// A denial stays one, whatever other Executors there may be.
    pub fn verdict(&self, more: &Gaps) -> Truth {
        let of_others = self.without_executor.iter().map(|own| match own.state {
            State::NoAccount => Truth::No,
            State::Unknown => Truth::Unknown(Gap::new(&own.reason)),
            State::AsController | State::OtherCluster => Truth::Yes,
        });
        let own = self.executors.iter().map(|own| own.authorized.clone());
        Truth::all(own.chain(of_others)).and(Truth::Yes.unless(more))
    }
}
