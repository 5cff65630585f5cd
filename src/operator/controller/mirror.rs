//! Mirrors each ManifestWork that has an executor as an Executor.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, runtime::events::EventType};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{Controller, events};
use crate::{
    base::{Key, Name, json::digest, text::short_digest},
    crd::{
        API_VERSION, Object, WithSpec,
        executor::{ExecutorSpec, MIRROR_LABEL},
    },
    policy::executor::{
        PUBLISHED,
        ocm::{MANIFEST_WORKS, ManifestWork},
    },
    snapshot::{NAMESPACES, Snapshot},
    source::LiveSnapshot,
};

/// Each pass looks at every work, so passes are spaced out.
const PASS_INTERVAL: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone)]
pub struct Hub {
    pub client: Client,
    pub live: LiveSnapshot,
    /// The managed cluster's name, which is its namespace on the hub.
    pub cluster: Name,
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

fn mirror_name(work: &str) -> String {
    let name = format!("manifestwork-{work}");
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let suffix = short_digest(work);
    format!(
        "{}{suffix}",
        &name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())]
    )
}

impl Controller {
    pub(super) async fn mirror(self: Arc<Self>, hub: Hub) -> Infallible {
        let mut on_hub = hub.live.subscribe();
        let mut here = self.live().subscribe();
        let mut reported = HashMap::new();
        loop {
            let works = hub.live.synced(&[MANIFEST_WORKS.kind()]).await;
            let own = self
                .live()
                .synced(&[PUBLISHED.kind(), NAMESPACES.kind()])
                .await;
            // Works that cannot be listed are not known to be gone.
            if works.unlisted(&[MANIFEST_WORKS.kind()]).is_empty()
                && own.is_live(&[PUBLISHED.kind()])
            {
                let problems = self.mirror_all(&hub, &works, &own).await;
                for (work, problem) in problems
                    .iter()
                    .filter(|(work, problem)| reported.get(*work) != Some(*problem))
                {
                    report(&hub, work, problem).await;
                }
                reported = problems;
            }
            sleep(PASS_INTERVAL).await;
            let executors_changed = here
                .wait_for(|latest| latest.changed_keys(&own, PUBLISHED.kind()).next().is_some());
            let changed = async {
                tokio::select! { _ = on_hub.changed() => {}, _ = executors_changed => {} }
            };
            timeout(RETRY, changed).await.ok();
        }
    }

    /// Returns what is wrong with each work that could not be mirrored.
    async fn mirror_all(
        &self,
        hub: &Hub,
        works: &Snapshot,
        own: &Snapshot,
    ) -> HashMap<Key, String> {
        let malformed = works.unreadable(MANIFEST_WORKS.kind());
        let mut problems: HashMap<Key, String> = malformed
            .map(|(work, cause)| (work.clone(), cause.into()))
            .collect();
        let mut counts = BTreeMap::from(WorkState::ALL.map(|state| (state, 0)));
        counts.insert(WorkState::Malformed, problems.len());
        let mut mirrored = BTreeSet::new();
        for (work_key, work) in works.all(&MANIFEST_WORKS) {
            let mut state = WorkState::NoExecutor;
            if let ManifestWork::WithExecutor { namespace, spec } = work {
                let key = Key::new(namespace.clone(), mirror_name(&work_key.name));
                if let Err(error) = self.mirror_one(hub, own, &key, spec).await {
                    problems.insert(work_key.clone(), format!("{error:#}"));
                    state = WorkState::Failed;
                } else {
                    mirrored.insert(key);
                    state = WorkState::Mirrored;
                }
            }
            *counts.entry(state).or_default() += 1;
        }
        // A mirror that could not be updated goes too, since its verdict is about other manifests.
        self.delete_mirrors_except(hub, own, &mirrored).await;
        self.shared.state.lock().manifest_works = counts;
        problems
    }

    /// The spec is replaced, not applied, so that nothing that somebody else added to it survives.
    async fn mirror_one(
        &self,
        hub: &Hub,
        own: &Snapshot,
        key: &Key,
        spec: &ExecutorSpec,
    ) -> Result<()> {
        let kind = PUBLISHED.kind();
        let mut object = Object::new(API_VERSION, kind.name(), key, WithSpec { spec });
        let labels = [
            (MIRROR_LABEL, hub.cluster.as_str()),
            ("app.kubernetes.io/managed-by", "inforce"),
        ];
        object.metadata.labels = Some(
            labels
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        );
        if let Some(existing) = own.get(&PUBLISHED, key) {
            let Some(mirror) = existing
                .mirror
                .as_ref()
                .filter(|mirror| mirror.cluster == hub.cluster)
            else {
                bail!("Executor {key} exists and is not a mirror; rename it");
            };
            if mirror.spec_digest == digest(&serde_json::to_value(spec)?) {
                return Ok(());
            }
            object.metadata.resource_version =
                Some(existing.published.resource_version.to_string());
        } else if own.is_live(&[NAMESPACES.kind()]) && own.namespace(&key.namespace).is_none() {
            bail!("the executor's namespace {} does not exist", key.namespace);
        }
        self.shared.writer.put(kind, key, &object).await?;
        Ok(())
    }

    async fn delete_mirrors_except(&self, hub: &Hub, own: &Snapshot, kept: &BTreeSet<Key>) {
        for (key, executor) in own.all(&PUBLISHED) {
            let is_ours = executor
                .mirror
                .as_ref()
                .is_some_and(|mirror| mirror.cluster == hub.cluster);
            if is_ours
                && !kept.contains(key)
                && let Err(error) = self
                    .shared
                    .writer
                    .delete(PUBLISHED.kind(), key, &executor.published)
                    .await
            {
                warn!(
                    executor = key.to_string(),
                    error = error.to_string(),
                    "could not delete a mirror; retrying"
                );
            }
        }
    }
}

async fn report(hub: &Hub, work: &Key, problem: &str) {
    warn!(
        work = work.to_string(),
        problem, "a ManifestWork is not mirrored"
    );
    let about = ObjectReference {
        api_version: Some(format!("{}/v1", MANIFEST_WORKS.kind().group())),
        kind: Some(MANIFEST_WORKS.kind().name().into()),
        namespace: Some(work.namespace.to_string()),
        name: Some(work.name.to_string()),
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
