//! Mirrors each ManifestWork that has an executor as an Executor.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use http::Method;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Client, runtime::events::EventType};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{Controller, events, writer};
use crate::{
    base::{Key, Name, json::digest, text::short_digest},
    crd::executor::{MIRROR_LABEL, Stored},
    policy::executor::ocm::ManifestWork,
    snapshot::{Kind, Snapshot, SyncState, Unreadable},
    source::LiveSnapshot,
};

/// Each pass looks at every work, so passes are spaced out.
const PASS_INTERVAL: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Hub {
    pub client: Client,
    pub view: LiveSnapshot,
    /// The managed cluster's name, which is its namespace on the hub.
    pub cluster: Name,
}

fn mirror_name(work: &str) -> String {
    let name = format!("manifestwork-{work}");
    if name.len() <= 253 { name } else { format!("{}{}", &name[..name.floor_char_boundary(245)], short_digest(work)) }
}

impl Controller {
    pub(super) async fn mirror(self: Arc<Self>, hub: Hub) -> Infallible {
        let (mut on_hub, mut here) = (hub.view.subscribe(), self.view().subscribe());
        let mut reported = HashMap::new();
        loop {
            let (works, own) =
                (hub.view.synced(&[Kind::ManifestWork]).await, self.view().synced(&[Kind::Executor]).await);
            // Works that cannot be listed are not known to be gone.
            if matches!(works.state(Kind::ManifestWork), SyncState::Live | SyncState::Absent)
                && own.is_live(&[Kind::Executor])
            {
                let problems = self.mirror_all(&hub, &works, &own).await;
                for (work, problem) in problems.iter().filter(|(work, problem)| reported.get(*work) != Some(*problem)) {
                    report(&hub, work, problem).await;
                }
                reported = problems;
            }
            sleep(PASS_INTERVAL).await;
            let executors_changed = here.wait_for(|now| now.changes_since(&own, Kind::Executor).next().is_some());
            let changed = async {
                tokio::select! { _ = on_hub.changed() => {}, _ = executors_changed => {} }
            };
            timeout(RETRY, changed).await.ok();
        }
    }

    /// Returns what is wrong with each work that could not be mirrored.
    async fn mirror_all(&self, hub: &Hub, works: &Snapshot, own: &Snapshot) -> HashMap<Key, String> {
        let mirrors = own
            .all::<Stored>(Kind::Executor)
            .filter(|(_, it)| it.mirror.as_ref().is_some_and(|(from, _)| *from == hub.cluster));
        let mut leftover: BTreeMap<&Key, &Stored> = mirrors.collect();
        let malformed =
            works.all::<Unreadable>(Kind::ManifestWork).map(|(work, cause)| (work.clone(), cause.to_string()));
        let mut problems: HashMap<Key, String> = malformed.collect();
        let mut states =
            BTreeMap::from([("mirrored", 0), ("no_executor", 0), ("failed", 0), ("malformed", problems.len())]);
        for (work, ManifestWork(executor)) in works.all(Kind::ManifestWork) {
            let mut state = "no_executor";
            if let Some((namespace, spec)) = executor {
                let key = Key::new(namespace.clone(), mirror_name(&work.name));
                let result = self.mirror_one(hub, own, &key, leftover.get(&key).copied(), spec).await;
                // A mirror that could not be updated is deleted, since its verdict is about other manifests.
                if result.is_ok() {
                    leftover.remove(&key);
                }
                state = if result.is_ok() { "mirrored" } else { "failed" };
                problems.extend(result.err().map(|error| (work.clone(), format!("{error:#}"))));
            }
            *states.entry(state).or_default() += 1;
        }
        for (key, stored) in leftover {
            let options = json!({"preconditions": {"uid": stored.published.uid}});
            if let Err(error) = self
                .shared
                .writer
                .send(Method::DELETE, Kind::Executor, &writer::url(Kind::Executor, key), &options)
                .await
            {
                warn!(executor = key.to_string(), error = error.to_string(), "could not delete a mirror; retrying");
            }
        }
        self.shared.state.lock().works = states;
        problems
    }

    /// The spec is replaced, not applied, so that nothing that somebody else added to it survives.
    async fn mirror_one(
        &self,
        hub: &Hub,
        own: &Snapshot,
        key: &Key,
        existing: Option<&Stored>,
        spec: &Value,
    ) -> Result<()> {
        let mut object = writer::object(Kind::Executor, key);
        object["metadata"]["labels"] = json!({MIRROR_LABEL: hub.cluster, "app.kubernetes.io/managed-by": "inforce"});
        object["spec"] = spec.clone();
        let (method, url) = match existing {
            Some(it) if it.mirror.as_ref().is_some_and(|(_, mirrored)| *mirrored == digest(spec)) => return Ok(()),
            Some(it) => {
                object["metadata"]["resourceVersion"] = it.published.resource_version.as_str().into();
                (Method::PUT, writer::url(Kind::Executor, key))
            }
            None if own.objects(Kind::Executor).contains_key(key) => {
                bail!("Executor {key} exists and is not a mirror; rename it")
            }
            None if own.namespace(&key.namespace).is_none() => {
                bail!("the executor's namespace {} does not exist", key.namespace)
            }
            None => (Method::POST, writer::url(Kind::Executor, &Key::new(key.namespace.clone(), ""))),
        };
        self.shared.writer.send(method, Kind::Executor, &url, &object).await.map(drop)
    }
}

async fn report(hub: &Hub, work: &Key, problem: &str) {
    warn!(work = work.to_string(), problem, "a ManifestWork is not mirrored");
    let about = ObjectReference {
        api_version: Some(format!("{}/v1", Kind::ManifestWork.group())),
        kind: Some(Kind::ManifestWork.name().into()),
        namespace: Some(work.namespace.to_string()),
        name: Some(work.name.to_string()),
        ..ObjectReference::default()
    };
    if let Err(error) =
        events::publish(&hub.client, &events::event(EventType::Warning, "NotMirrored", problem), &about).await
    {
        debug!(error = error.to_string(), "could not send an event to the hub");
    }
}
