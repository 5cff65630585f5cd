//! A Flux Kustomization, and what a HelmRelease shares with it.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Result, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{ActsAs, Inventory, Source, inventory::Listed};
use crate::{
    base::{Key, Name, field, json::items, names::is_dns_subdomain, pattern, split_api_version},
    crd::{
        executor::{ExecutorSpec, Need},
        method::{Method, Options, Wait},
    },
    policy::executor::deployer::{APPLY, HEALTH_CHECK, children},
    rbac,
};

pub const SYNC_FAILED: &str = "its last sync failed, so its inventory may lack what is new";
const NO_INVENTORY: &str =
    "it has no inventory, so what it applies is not known until it has synced";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: String,
    v: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HealthCheck {
    api_version: Option<Name>,
    kind: Name,
    namespace: Option<Name>,
    name: Name,
}

pub fn read(key: &Key, object: &Value) -> Result<Source> {
    let prune: bool = field(object, "spec.prune")?;
    let policy: Name = field(object, "spec.deletionPolicy")?;
    let waits: bool = field(object, "spec.wait")?;
    let mut needs = Vec::new();
    if !waits {
        let checks: Vec<HealthCheck> = field(object, "spec.healthChecks")?;
        needs.extend(checks.iter().flat_map(HealthCheck::needs));
    }
    let options = Options {
        force: field(object, "spec.force")?,
        teardown: match &*policy {
            "" | "MirrorPrune" => prune,
            other => other != "Orphan",
        },
        wait: waits.then_some(Wait::Poll),
        ..Options::default()
    };
    let spec = ExecutorSpec {
        method: Some(Method::Flux),
        options,
        needs,
        prune,
        ..ExecutorSpec::default()
    };

    let status = &object["status"];
    let ready = ready(object);
    let is_behind = status["lastAttemptedRevision"] != status["lastAppliedRevision"];
    // These two come after the inventory is written.
    let has_failed = ready["status"] == "False"
        && ready["reason"] != "HealthCheckFailed"
        && ready["reason"] != "PruneFailed";
    let progress = if has_failed && (is_behind || ready["reason"] == "ReconciliationFailed") {
        Progress::Failed
    } else if ready["status"] == "Unknown" && is_behind {
        Progress::Syncing
    } else {
        Progress::Settled
    };
    source(key, object, spec, progress, |listed| listed, NO_INVENTORY)
}

#[derive(PartialEq)]
pub(super) enum Progress {
    Settled,
    Syncing,
    /// Which leaves the inventory of an earlier revision.
    Failed,
}

pub(super) fn ready(object: &Value) -> &Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    ready.unwrap_or(&Value::Null)
}

pub(super) fn source(
    key: &Key,
    object: &Value,
    mut spec: ExecutorSpec,
    progress: Progress,
    mark: fn(Listed) -> Listed,
    no_inventory: &str,
) -> Result<Source> {
    let mut objects = Vec::new();
    let mut unknowns = Vec::new();
    for Entry { id, v } in field::<Vec<Entry>>(object, "status.inventory.entries")? {
        match decode(&id, &v) {
            Some(listed) => objects.push(mark(listed)),
            None => unknowns.push(format!("its inventory has the malformed id {id}")),
        }
    }
    let acts_as = acts_as(key, object)?;
    if progress == Progress::Failed {
        unknowns.push(SYNC_FAILED.into());
        let message = ready(object)["message"].as_str().unwrap_or_default();
        spec.needs.extend(refused_in(message, key, &acts_as));
    }
    let has_inventory = object["status"]["inventory"].is_object();
    let recorded = has_inventory.then(|| Inventory::new(objects, unknowns));
    Ok(Source {
        acts_as,
        repository: repository(key, &object["spec"]),
        spec,
        inventory: Inventory::of(object, recorded.ok_or(no_inventory))?,
        is_suspended: field(object, "spec.suspend")?,
        is_syncing: progress == Progress::Syncing,
    })
}

fn repository(key: &Key, spec: &Value) -> Option<Key> {
    let references = [
        &spec["sourceRef"],
        &spec["chartRef"],
        &spec["chart"]["spec"]["sourceRef"],
    ];
    let reference = references.into_iter().find(|own| own.is_object())?;
    let namespace = reference["namespace"].as_str().unwrap_or(&key.namespace);
    Some(Key::new(namespace, reference["name"].as_str()?))
}

/// The account is in the object's own namespace, whatever its target.
fn acts_as(key: &Key, object: &Value) -> Result<ActsAs> {
    if object["spec"]["kubeConfig"].is_object() {
        return Ok(ActsAs::Remote("the cluster of its kubeConfig".into()));
    }
    let name: Name = field(object, "spec.serviceAccountName")?;
    if name.is_empty() {
        return Ok(ActsAs::DefaultAccount);
    }
    ensure!(
        is_dns_subdomain(&name),
        "spec.serviceAccountName: give the name of a service account"
    );
    Ok(ActsAs::Account(Key::new(key.namespace.clone(), name)))
}

/// An id is `NAMESPACE_NAME_GROUP_KIND`. Only the name can hold an underscore, and in RBAC's kinds
/// two stand for a colon.
fn decode(id: &str, version: &str) -> Option<Listed> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    let name = match group {
        rbac::GROUP => name.replace("__", ":"),
        _ => name.into(),
    };
    let is_sound = ![&name, kind, version].contains(&"") && namespace.len() <= 63;
    is_sound.then(|| Listed::new(group, version, kind, Key::new(namespace, name)))
}

/// The right that the API server refused the account, if that is why a sync failed. It is the only
/// trace of an object that never got into the inventory.
fn refused_in(message: &str, source: &Key, acts_as: &ActsAs) -> Option<Need> {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r#"(?:"(?<name>[^"]{1,253})" )?is forbidden: User "system:serviceaccount:(?<home>[^:"]+):(?<account>[^"]+)" "#,
            r#"cannot (?<verb>[a-z]{1,20}) resource "(?<resource>[a-z0-9.-]{1,253})" in API group "(?<group>[a-z0-9.-]{0,253})""#,
            r#"(?: in the namespace "(?<namespace>[a-z0-9-]{1,63})")?"#,
        ))
    });
    let found = REFUSAL.captures(message)?;
    let part = |name| Some(Name::new(found.name(name)?.as_str()));
    let is_own = match acts_as {
        ActsAs::Account(account) => account.name == found["account"],
        _ => true,
    };
    (is_own && source.namespace == found["home"]).then(|| Need {
        group: part("group"),
        resource: part("resource"),
        namespace: part("namespace"),
        name: part("name"),
        verbs: Vec::from_iter(part("verb")),
        purpose: Some(APPLY.into()),
        ..Need::default()
    })
}

impl HealthCheck {
    fn needs(&self) -> Vec<Need> {
        let api_version = self.api_version.as_deref().unwrap_or("apps/v1");
        let need = |verb: &str| Need {
            namespace: self.namespace.clone(),
            verbs: vec![verb.into()],
            purpose: Some(HEALTH_CHECK.into()),
            ..Need::default()
        };
        let own = Need {
            kind: Some(format!("{api_version}/{}", self.kind).into()),
            name: Some(self.name.clone()),
            ..need("get")
        };
        let (group, _) = split_api_version(api_version);
        let children = children(Wait::Poll, group, &self.kind).iter();
        let of_children = children.map(|&(group, resource)| Need {
            group: Some(group.into()),
            resource: Some(resource.into()),
            ..need("list")
        });
        [own].into_iter().chain(of_children).collect()
    }
}

/// A controller that caches health lists each kind that it checks.
pub fn cache_needs(source: &Source) -> Vec<Need> {
    let mut checked: BTreeSet<(Name, Option<Name>)> = (source.spec.needs.iter())
        .filter_map(|need| Some((need.kind.clone()?, need.namespace.clone())))
        .collect();
    if source.spec.options.wait.is_some() {
        checked.extend(source.inventory.objects().iter().map(|own| {
            let own = &own.id.class;
            let namespace = Some(own.namespace.clone()).filter(|own| !own.is_empty());
            (
                format!("{}/{}", own.api_version, own.kind).into(),
                namespace,
            )
        }));
    }
    let needs = checked.into_iter().map(|(kind, namespace)| Need {
        kind: Some(kind),
        namespace,
        verbs: vec!["list".into()],
        purpose: Some(HEALTH_CHECK.into()),
        ..Need::default()
    });
    needs.collect()
}
