//! The settings of Flux's and Argo CD's controllers.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{
    HELM_RELEASES, NoExecutor, Pattern,
    argo::{self, Destination},
};
use crate::{
    base::{Gap, Key, Name, Read, Selector, json::items, names::is_dns_subdomain},
    snapshot::{Kind, Scope, Snapshot, Table},
    yaml::parse_embedded,
};

/// Where each is installed by default.
const FLUX_NAMESPACE: &str = "flux-system";
pub const ARGO_NAMESPACE: &str = "argocd";

const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
const HELM_CONTROLLER: &str = "helm-controller";
const CONFIG_NAME: &str = "argocd-cm";
const PARAMETERS_NAME: &str = "argocd-cmd-params-cm";

pub static FLUX_CONTROLLERS: Table<FluxController> =
    Table::namespaced("apps", "Deployment", "deployments")
        .only(|own| flux_component(own).is_some());
pub static ARGO_CONTROLLERS: Table<ArgoController> =
    Table::namespaced("apps", "StatefulSet", "statefulsets").only(|own| {
        let name = own["metadata"]["name"].as_str().unwrap_or_default();
        name.ends_with("application-controller")
    });
pub static ARGO_CONFIG: Table<ArgoConfig> = Table::namespaced("", "ConfigMap", "configmaps")
    .pinned(|_| Key::new("", CONFIG_NAME))
    .beside(&[argo::GROUP]);
pub static ARGO_PARAMETERS: Table<ArgoController> =
    Table::namespaced("", "ConfigMap", "configmaps")
        .pinned(|_| Key::new("", PARAMETERS_NAME))
        .beside(&[argo::GROUP]);

#[derive(Debug, PartialEq)]
pub struct FluxController {
    component: &'static str,
    own_account: Name,
    /// Empty if it has none.
    default_account: Name,
    watches_all_namespaces: bool,
    caches_health: bool,
}

/// A shard's name has a suffix.
fn flux_component(deployment: &Value) -> Option<&'static str> {
    let metadata = &deployment["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    [KUSTOMIZE_CONTROLLER, HELM_CONTROLLER]
        .into_iter()
        .find(|own| {
            name.starts_with(own) || metadata["labels"]["app.kubernetes.io/component"] == *own
        })
}

/// The values that a workload's containers give a flag, in either spelling.
fn flag<'a>(workload: &'a Value, name: &str) -> Vec<&'a str> {
    let containers = items(&workload["spec"]["template"]["spec"]["containers"]).iter();
    let words = containers.flat_map(|own| items(&own["command"]).iter().chain(items(&own["args"])));
    let words: Vec<&str> = words.filter_map(Value::as_str).collect();
    let values = words.iter().enumerate().filter_map(|(index, word)| {
        match word.strip_prefix("--")?.strip_prefix(name)? {
            "" => words.get(index + 1).copied(),
            rest => rest.strip_prefix('='),
        }
    });
    values.collect()
}

fn own_account(workload: &Value) -> Name {
    let name = workload["spec"]["template"]["spec"]["serviceAccountName"].as_str();
    name.unwrap_or("default").into()
}

impl Read for FluxController {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let last = |name| flag(object, name).pop().unwrap_or_default();
        let gates = flag(object, "feature-gates").into_iter();
        let mut gates = gates.flat_map(|own| own.split(','));
        Ok(Self {
            component: flux_component(object).unwrap_or_default(),
            own_account: own_account(object),
            default_account: last("default-service-account").into(),
            watches_all_namespaces: last("watch-all-namespaces") != "false",
            caches_health: gates.any(|gate| gate == "DisableStatusPollerCache=false"),
        })
    }
}

/// Those that may reconcile a source of this namespace. Any tenant can name a Deployment so, and
/// therefore others count only if Flux's own namespace has none.
fn flux_controllers<'a>(
    snapshot: &'a Snapshot,
    component: &str,
    namespace: &str,
) -> Vec<(&'a Key, &'a FluxController)> {
    let mut found = Vec::from_iter(snapshot.all(&FLUX_CONTROLLERS));
    found.retain(|(key, own)| {
        own.component == component && (own.watches_all_namespaces || key.namespace == namespace)
    });
    if found.iter().any(|(key, _)| key.namespace == FLUX_NAMESPACE) {
        found.retain(|(key, _)| key.namespace == FLUX_NAMESPACE);
    }
    found
}

fn component_for(kind: Kind) -> &'static str {
    if kind == HELM_RELEASES.kind() {
        HELM_CONTROLLER
    } else {
        KUSTOMIZE_CONTROLLER
    }
}

/// The accounts of the controllers that have no default for objects of this kind, each with the one
/// namespace that it watches, if it does not watch all. Where Flux's own namespace shows no
/// controller, it is taken to have the one of a default install.
pub fn acting_as_themselves(snapshot: &Snapshot, kind: Kind) -> Vec<(Key, Option<Name>)> {
    let component = component_for(kind);
    let mut found = Vec::from_iter(snapshot.all(&FLUX_CONTROLLERS));
    found.retain(|(_, own)| own.component == component);
    let is_shown = found.iter().any(|(key, _)| key.namespace == FLUX_NAMESPACE);
    let assumed = (!is_shown).then(|| (Key::new(FLUX_NAMESPACE, component), None));
    found.retain(|(_, own)| own.default_account.is_empty());
    let accounts = found.into_iter().map(|(key, own)| {
        let account = Key::new(key.namespace.clone(), own.own_account.clone());
        let watched = (!own.watches_all_namespaces).then(|| key.namespace.clone());
        (account, watched)
    });
    accounts.chain(assumed).collect()
}

pub fn default_account(
    snapshot: &Snapshot,
    kind: Kind,
    namespace: &Name,
) -> Result<Key, NoExecutor> {
    if let Some(gap) = snapshot.unlisted_in(FLUX_CONTROLLERS.kind(), &Scope::All) {
        return Err(NoExecutor::Unknown(gap));
    }
    let component = component_for(kind);
    let controllers = flux_controllers(snapshot, component, namespace);
    let unknown = |why: String| {
        let cause = format_args!("{why}; set spec.serviceAccountName");
        Err(NoExecutor::Unknown(Gap::new(cause)))
    };
    let unnamed = "it has no serviceAccountName";
    let Some((key, first)) = controllers.first() else {
        let why = format!("{unnamed}, and no {component} with a default was found");
        return Err(NoExecutor::AsController(why));
    };
    let name = &first.default_account;
    if let Some((other, _)) = controllers
        .iter()
        .find(|(_, own)| own.default_account != *name)
    {
        unknown(format!(
            "Deployments {key} and {other} differ in --default-service-account"
        ))
    } else if name.is_empty() {
        let why = format!("{unnamed}, and {component} has no --default-service-account");
        Err(NoExecutor::AsController(why))
    } else if !is_dns_subdomain(name) {
        unknown(format!(
            "the --default-service-account of Deployment {key} is no plain name"
        ))
    } else {
        Ok(Key::new(namespace.clone(), name.clone()))
    }
}

pub fn caches_health(snapshot: &Snapshot, namespace: &str) -> bool {
    let controllers = flux_controllers(snapshot, KUSTOMIZE_CONTROLLER, namespace);
    controllers.iter().any(|(_, own)| own.caches_health)
}

#[derive(Debug, PartialEq)]
pub struct ArgoConfig {
    impersonates: bool,
    /// An Application that is given no account is not synced.
    pub(super) is_enforced: bool,
    pub(super) global_projects: Vec<GlobalProject>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct GlobalProject {
    pub label_selector: Selector,
    pub project_name: Name,
}

impl Read for ArgoConfig {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let data = &object["data"];
        let global_projects = data["globalProjects"].as_str().unwrap_or_default();
        let global_projects = parse_embedded(global_projects).context("data.globalProjects")?;
        let global_projects =
            Option::deserialize(global_projects).context("data.globalProjects")?;
        Ok(Self {
            impersonates: data["application.sync.impersonation.enabled"] == "true",
            is_enforced: data["application.sync.impersonation.enforced"] != "false",
            global_projects: global_projects.unwrap_or_default(),
        })
    }
}

/// The namespace of the Argo CD that syncs an Application. A manifest has no status to say so.
pub fn argo_namespace(snapshot: &Snapshot, application: &Key, destination: &Destination) -> Name {
    if !destination.controller_namespace.is_empty() {
        return destination.controller_namespace.clone();
    }
    let installed = Vec::from_iter(snapshot.keys(ARGO_CONFIG.kind()).map(|key| &key.namespace));
    match installed[..] {
        _ if installed.contains(&&application.namespace) => application.namespace.clone(),
        [only] => only.clone(),
        _ => ARGO_NAMESPACE.into(),
    }
}

/// Fails unless it impersonates.
pub fn argo_config<'a>(snapshot: &'a Snapshot, home: &Name) -> Result<&'a ArgoConfig, NoExecutor> {
    let key = Key::new(home.clone(), CONFIG_NAME);
    let unknown = |why| {
        Err(NoExecutor::Unknown(Gap::new(format_args!(
            "ConfigMap {key} {why}"
        ))))
    };
    match snapshot.get(&ARGO_CONFIG, &key) {
        Some(config) if config.impersonates => Ok(config),
        None if snapshot.contains(ARGO_CONFIG.kind(), &key) => unknown("is unreadable"),
        None if !snapshot.catalog.is_live() && names_accounts(snapshot, home) => {
            unknown("is not among the files, and says whether Argo CD impersonates")
        }
        _ => Err(NoExecutor::AsController(format!(
            "no ConfigMap {key} with application.sync.impersonation.enabled was found"
        ))),
    }
}

fn names_accounts(snapshot: &Snapshot, home: &str) -> bool {
    let mut projects = snapshot.within(&super::PROJECTS, home);
    projects.any(|(_, project)| project.names_accounts())
}

/// The application controller, or the ConfigMap of its parameters.
#[derive(Debug, PartialEq)]
pub struct ArgoController {
    /// Those beside its own in which it looks for Applications, if the object says.
    namespaces: Option<Vec<Pattern>>,
    own_account: Name,
}

impl Read for ArgoController {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let mut lists = flag(object, "application-namespaces");
        lists.extend(object["data"]["application.namespaces"].as_str());
        let names = lists.iter().flat_map(|list| list.split(','));
        let patterns = names.map(|name| Pattern::of_namespaces(name.trim()));
        Ok(Self {
            namespaces: (!lists.is_empty()).then(|| patterns.collect()),
            own_account: own_account(object),
        })
    }
}

/// The flag overrides the ConfigMap.
pub fn application_namespaces<'a>(snapshot: &'a Snapshot, home: &Name) -> Option<&'a [Pattern]> {
    let of_flags = snapshot.within(&ARGO_CONTROLLERS, home).map(|(_, own)| own);
    let parameters = snapshot.get(&ARGO_PARAMETERS, &Key::new(home.clone(), PARAMETERS_NAME));
    of_flags
        .chain(parameters)
        .find_map(|own| own.namespaces.as_deref())
}

/// Those of the application controllers there, or with none in sight that of a default install.
pub fn argo_accounts(snapshot: &Snapshot, home: &Name) -> Vec<Key> {
    let controllers = snapshot.within(&ARGO_CONTROLLERS, home);
    let mut names = Vec::from_iter(controllers.map(|(_, own)| own.own_account.clone()));
    if names.is_empty() {
        names.push("argocd-application-controller".into());
    }
    let in_home = |name| Key::new(home.clone(), name);
    names.into_iter().map(in_home).collect()
}
