//! Keeps an Executor for each source that acts as a service account of this cluster.
//!
//! An Executor goes only once its source is known to be gone, or to act as somebody else. One that
//! cannot be brought up to date stays, and says that it does not know.

mod marks;
mod memory;
mod plan;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, runtime::events::EventType};
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, warn};

pub use plan::WorkState;

use super::{Controller, Priority, Work, doubts::Ground, events, writer::Written};
use crate::{
    base::{Gap, Key, Name, aside},
    crd::{
        API_VERSION, Object, WithSpec,
        executor::{
            DERIVED_LABEL, ExecutorSpec, ExecutorStatus, MIRROR_LABEL, OUTDATED, SOURCE_ANNOTATION,
        },
    },
    finding::ObjectRef,
    policy::executor::{
        PUBLISHED, PublishedExecutor,
        derived::{self, Derived, MANIFEST_WORKS},
        unchecked,
    },
    snapshot::{NAMESPACES, RBAC, Snapshot},
    source::LiveSnapshot,
};
use marks::MarkWatch;
use memory::Memory;
use plan::{Plan, Sources, Write};

/// Each pass looks at every source, so passes are spaced out.
const PASS_INTERVAL: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
/// So that a change need not wait for the thousands of a first pass.
const WRITES_PER_PASS: usize = 32;
const CONCURRENT_WRITES: usize = 8;

#[derive(Clone)]
pub struct Hub {
    pub client: Client,
    pub live: LiveSnapshot,
    /// The managed cluster's name, which is its namespace on the hub.
    pub cluster: Name,
}

impl Controller {
    pub(super) async fn derive(self: Arc<Self>) -> Infallible {
        let hub = self.shared.hub.as_ref();
        let mut here = self.live().subscribe();
        let mut on_hub = hub.map_or(self.live(), |hub| &hub.live).subscribe();
        let mut marks = MarkWatch::new(
            self.shared.client.clone(),
            self.shared.metrics.watch_errors.clone(),
        );
        let mut memory = Memory::default();
        let mut reported = BTreeSet::new();
        loop {
            let own = (self.live())
                .synced(&[PUBLISHED.kind(), NAMESPACES.kind()])
                .await;
            on_hub.mark_unchanged();
            if self.shared.derives_from_gitops {
                marks.follow(&own).await;
            }
            let seen = marks.seen();
            let mut writes = 0;
            if own.is_live(&[PUBLISHED.kind()]) {
                let works = hub.and_then(|hub| hub.live.current());
                let sources = Sources {
                    own: &own,
                    marks: self.shared.derives_from_gitops.then_some(&seen),
                    works: hub.map(|hub| &hub.cluster).zip(works.as_deref()),
                };
                let plan = aside(|| plan::plan(sources, &mut memory, Instant::now()));
                writes = plan.writes.len();
                self.carry_out_plan(plan, &own, &mut memory, &mut reported)
                    .await;
            }
            if writes <= WRITES_PER_PASS {
                sleep(PASS_INTERVAL).await;
            }
            // The next plan tells what came of them.
            if writes > 0 {
                continue;
            }
            let changed = async {
                tokio::select! {
                    _ = here.wait_for(|latest| bears_on_sources(&own, latest)) => {}
                    _ = on_hub.changed(), if hub.is_some() => {}
                    () = marks.changed() => {}
                }
            };
            timeout(RETRY, changed).await.ok();
        }
    }

    async fn carry_out_plan(
        &self,
        plan: Plan,
        own: &Snapshot,
        memory: &mut Memory,
        reported: &mut BTreeSet<(ObjectRef, String)>,
    ) {
        {
            let mut state = self.shared.state.lock();
            state.manifest_works = plan.works;
            state.underived = plan.problems.len();
        }
        self.set_outdated(plan.outdated, own);

        let writes = stream::iter(plan.writes).take(WRITES_PER_PASS);
        let mut results = writes
            .map(|write| async move {
                let result = self.write(&write, own).await;
                (write, result)
            })
            .buffer_unordered(CONCURRENT_WRITES);
        while let Some((write, result)) = results.next().await {
            // A conflict is tried again at once, over the newer version.
            if !matches!(result, Ok(Written::Outdated)) {
                let failure = result.err().as_ref().map(cause_of);
                memory.note(write.key, write.attempt, failure, Instant::now());
            }
        }

        for (source, problem) in plan.problems.difference(reported) {
            self.report(source, problem).await;
        }
        *reported = plan.problems;
    }

    fn set_outdated(&self, outdated: BTreeMap<Key, Gap>, own: &Snapshot) {
        let before = self.shared.state.lock().outdated.replace(outdated.clone());
        let before = before.unwrap_or_else(|| {
            let stored = own.all(&PUBLISHED);
            stored
                .filter_map(|(key, own)| Some((key.clone(), own.outdated.clone()?)))
                .collect()
        });
        let both = before.keys().chain(outdated.keys());
        for key in both.filter(|key| before.get(*key) != outdated.get(*key)) {
            let work = Work::Executor(key.clone());
            if own.get(&PUBLISHED, key).is_some_and(|own| own.says_yes()) {
                self.doubt(&work, Ground::Contradicted);
            }
            self.queues.add(work, Priority::Urgent);
        }
    }

    /// The status of a derived Executor whose spec may not be what its source says. Until the first
    /// pass, the last leader's word stands.
    pub(super) fn outdated(&self, key: &Key, stored: &PublishedExecutor) -> Option<ExecutorStatus> {
        let why = match &self.shared.state.lock().outdated {
            Some(outdated) => outdated.get(key).cloned(),
            None => stored.outdated.clone(),
        };
        Some(unchecked(OUTDATED, &why?.to_string()))
    }

    /// The spec is replaced, not applied, so that nothing that somebody else added to it survives.
    async fn write(&self, write: &Write, own: &Snapshot) -> Result<Written> {
        let (kind, writer) = (PUBLISHED.kind(), &self.shared.writer);
        let existing = own.get(&PUBLISHED, &write.key).map(|own| &own.published);
        match (&write.derived, existing) {
            (Some(derived), _) => {
                let mut object = aside(|| executor_of(derived));
                object.metadata.resource_version =
                    existing.map(|own| own.resource_version.to_string());
                writer.put(kind, &write.key, &object).await
            }
            (None, Some(existing)) => writer.delete(kind, &write.key, existing).await,
            (None, None) => Ok(Written::NotNeeded),
        }
    }

    /// Only the hub gets an Event. Here one would tell a source's author of another namespace.
    async fn report(&self, source: &ObjectRef, problem: &str) {
        let kind = MANIFEST_WORKS.kind();
        let Some(hub) = self
            .shared
            .hub
            .as_ref()
            .filter(|_| source.kind == kind.name())
        else {
            let source = source.to_string();
            return warn!(source, problem, "a source has no current Executor");
        };
        let work = source.key.to_string();
        warn!(work, problem, "a ManifestWork is not mirrored");
        let about = ObjectReference {
            api_version: Some(format!("{}/v1", kind.group())),
            kind: Some(kind.name().into()),
            namespace: Some(source.key.namespace.to_string()),
            name: Some(source.key.name.to_string()),
            ..ObjectReference::default()
        };
        let event = events::event(EventType::Warning, "NotMirrored", problem);
        if let Err(error) = events::publish(&hub.client, &event, &about).await {
            debug!(
                error = error.to_string(),
                "could not send an event to the hub"
            );
        }
    }
}

fn cause_of(error: &anyhow::Error) -> String {
    match format!("{error:#}") {
        cause if cause.contains("unknown field") => {
            "the CRDs are older than this version; apply its crds/".into()
        }
        cause => cause,
    }
}

fn bears_on_sources(old: &Snapshot, new: &Snapshot) -> bool {
    let mut kinds = derived::kinds().iter().copied().chain(RBAC);
    let mut executors = new.changes_since(old, &PUBLISHED);
    derived::is_any_changed(old, new)
        || new.changed_keys(old, NAMESPACES.kind()).next().is_some()
        || kinds.any(|kind| !new.has_same_state(old, kind))
        || executors.any(|own| own.old.map(|own| &own.origin) != own.new.map(|own| &own.origin))
}

fn executor_of(derived: &Derived) -> Object<WithSpec<ExecutorSpec>> {
    let spec = derived.spec();
    let source = &derived.source;
    let mut object = Object::new(API_VERSION, "Executor", &derived.key(), WithSpec { spec });
    let origin = if source.kind == MANIFEST_WORKS.kind().name() {
        (MIRROR_LABEL, &*source.key.namespace)
    } else {
        (DERIVED_LABEL, &*source.kind)
    };
    let labels = [origin, ("app.kubernetes.io/managed-by", "inforce")];
    let labels = labels.map(|(name, value)| (name.into(), value.into()));
    object.metadata.labels = Some(labels.into());
    object.metadata.annotations = Some([(SOURCE_ANNOTATION.into(), source.to_string())].into());
    object
}
