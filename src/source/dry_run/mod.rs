//! Sends manifests to the API server as kubectl would, as dry runs.

mod sender;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use http::Method as Verb;
use kube::Client;
use serde_json::Value;

use crate::{
    base::{Gap, Key, Name, json::items, split_api_version},
    catalog::{Catalog, Resource, group_version_path},
    manifest::Manifest,
    rbac::Identity,
    report::preflight::{Reply, Stage, Trial},
    schema::Shape,
    storage::{Method, merge, pods},
};
use sender::{Patch, Sender};

const CONCURRENT_WRITES: usize = 8;
/// Where an object is validated while its own namespace is yet to come.
const STAND_IN_NAMESPACE: &str = "default";

pub struct DryRun<'a> {
    pub client: Client,
    pub catalog: &'a Catalog,
    pub method: Method,
}

/// One object at its place.
struct Target<'a> {
    resource: &'a Resource,
    version: &'a str,
    key: Key,
    object: Value,
}

impl DryRun<'_> {
    /// A trial for each manifest, which comes with whether it exists, if that is known. `is_own`
    /// says that the user is the kubeconfig's.
    pub async fn all(
        &self,
        who: &Identity,
        is_own: bool,
        manifests: &[(&Manifest, Option<bool>)],
    ) -> Result<Vec<Trial>, Gap> {
        let user = match is_own {
            true => Sender::own(self.client.clone(), who),
            false => Sender::acting_as(self.client.clone(), who).await?,
        };
        let all = manifests.iter().map(|&(manifest, _)| manifest);
        let honoured = honoured(&user, all.clone()).await;
        let mut controllers = BTreeMap::new();
        for started in all.clone().filter_map(|own| pods::started_by(&own.value)) {
            if !controllers.contains_key(started.controller.name()) {
                let sender = Sender::acting_as(self.client.clone(), &started.controller).await;
                controllers.insert(Name::new(started.controller.name()), sender.ok());
            }
        }
        let namespaces: BTreeSet<&Name> = all
            .filter(|own| own.kind() == "Namespace")
            .map(|own| &own.key.name)
            .collect();

        let trials = manifests.iter().map(async |&(manifest, exists)| {
            let target = match self.target(manifest, &honoured) {
                Ok(target) => target,
                Err(gap) => {
                    return Trial {
                        write: Reply::Unanswered(gap),
                        elsewhere: None,
                        pod: None,
                    };
                }
            };
            let write = self.write(&user, &target, exists).await;
            let mut trial = Trial {
                write,
                elsewhere: None,
                pod: None,
            };
            if trial.write.is_refused_at(Stage::NoNamespace)
                && namespaces.contains(&target.key.namespace)
            {
                trial.elsewhere = Some(self.create(&user, &target.moved(STAND_IN_NAMESPACE)).await);
            }
            if let Reply::Accepted { object, .. } = &trial.write {
                trial.pod = self.start_pod(object, &user, &controllers).await;
            }
            trial
        });
        Ok(stream::iter(trials)
            .buffered(CONCURRENT_WRITES)
            .collect()
            .await)
    }

    fn target<'m>(
        &'m self,
        manifest: &'m Manifest,
        honoured: &BTreeSet<(Name, Name)>,
    ) -> Result<Target<'m>, Gap> {
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let resource = self.catalog.of_manifest(api_version, kind)?;
        if Shape::built_in(api_version, kind).is_none()
            && !honoured.contains(&(api_version.into(), resource.plural.clone()))
        {
            return Err(Gap::new(format_args!(
                "the server of {api_version} is not known to honour a dry run"
            )));
        }
        if manifest.key.name.is_empty() && self.method != Method::Replace {
            return Err(Gap::new("kubectl would not send it"));
        }
        Ok(Target {
            resource,
            version: split_api_version(api_version).1,
            key: manifest.key.clone(),
            object: manifest.placed(),
        })
    }

    async fn write(&self, user: &Sender, target: &Target<'_>, exists: Option<bool>) -> Reply {
        let url = target
            .resource
            .object_url(Some(target.version), &target.key);
        let manager = self.method.field_manager(true);
        match self.method {
            Method::ServerSide { force } => {
                user.patch(&url, Patch::Apply { force }, manager, &target.object)
                    .await
            }
            Method::Apply => match user.get(&url).await {
                Ok(None) => self.create(user, target).await,
                Ok(Some(stored)) => match merge::client_side(&stored, &target.object) {
                    Some(merged) => {
                        let mut patch = merge::patch(&stored, &merged);
                        // So that the sender can tell a Secret.
                        patch["kind"] = merged["kind"].clone();
                        user.patch(&url, Patch::Merge, manager, &patch).await
                    }
                    None => Reply::Accepted {
                        object: stored,
                        is_new: false,
                        warnings: Vec::new(),
                    },
                },
                Err(reply) => reply,
            },
            Method::Replace => {
                if exists != Some(true) {
                    let created = self.create(user, target).await;
                    if !created.is_refused_at(Stage::Exists) {
                        return created;
                    }
                }
                let mut object = target.object.clone();
                // kubectl goes on without the version if it cannot get it.
                if object["metadata"]["resourceVersion"].is_null()
                    && let Ok(Some(stored)) = user.get(&url).await
                {
                    object["metadata"]["resourceVersion"] =
                        stored["metadata"]["resourceVersion"].clone();
                }
                user.write(Verb::PUT, &url, Some(manager), &object).await
            }
        }
    }

    async fn create(&self, user: &Sender, target: &Target<'_>) -> Reply {
        let mut object = match self.method {
            Method::Apply => merge::annotated(&target.object),
            _ => target.object.clone(),
        };
        object["metadata"]
            .as_object_mut()
            .map(|own| own.remove("resourceVersion"));
        let url = target
            .resource
            .url(Some(target.version), &target.key.namespace);
        user.write(
            Verb::POST,
            &url,
            Some(self.method.field_manager(false)),
            &object,
        )
        .await
    }

    /// As its controller if we may act as that, and otherwise as the user.
    async fn start_pod(
        &self,
        workload: &Value,
        user: &Sender,
        controllers: &BTreeMap<Name, Option<Sender>>,
    ) -> Option<(Identity, Reply)> {
        let started = pods::started_by(workload)?;
        let url = self
            .catalog
            .by_plural("", "pods")?
            .url(None, &Key::of(workload).namespace);
        if let Some(Some(controller)) = controllers.get(started.controller.name()) {
            let reply = controller.write(Verb::POST, &url, None, &started.pod).await;
            if !reply.is_refused_at(Stage::Access) {
                return Some((started.controller, reply));
            }
        }
        Some((
            user.who.clone(),
            user.write(Verb::POST, &url, None, &started.pod).await,
        ))
    }
}

impl Target<'_> {
    fn moved(mut self, namespace: &str) -> Self {
        self.key.namespace = namespace.into();
        self.object["metadata"]["namespace"] = namespace.into();
        self
    }
}

/// The other resources that are kept by Kubernetes' own storage code, as those of CRDs are, each with
/// its `apiVersion`. Any other server behind the API might take a dry run for a real write.
async fn honoured<'m>(
    user: &Sender,
    manifests: impl Iterator<Item = &'m Manifest>,
) -> BTreeSet<(Name, Name)> {
    let others = manifests.filter(|own| Shape::built_in(own.api_version(), own.kind()).is_none());
    let mut honoured = BTreeSet::new();
    for api_version in others.map(Manifest::api_version).collect::<BTreeSet<_>>() {
        let (group, version) = split_api_version(api_version);
        let listed = user
            .get(&group_version_path(group, version))
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        let stored = items(&listed["resources"])
            .iter()
            .filter(|own| own["storageVersionHash"].is_string());
        honoured.extend(
            stored.filter_map(|own| Some((api_version.into(), own["name"].as_str()?.into()))),
        );
    }
    honoured
}
