//! An Argo CD Application.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{ActsAs, Inventory, Source, inventory::Listed};
use crate::{
    base::{Key, Name, field, json::items, pattern},
    crd::{
        executor::{ExecutorSpec, Need},
        method::{Method, Options},
    },
    policy::executor::{
        applied::ANY_NAME,
        deployer::NAMESPACE_CREATION,
        marks::{ARGO_HOOK, LEFTOVER, Marks},
    },
    snapshot::{NAMESPACES, ROLE_BINDINGS, Scope, Snapshot},
};

pub const GROUP: &str = "argoproj.io";
pub(super) const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
pub(super) const LOCAL_NAME: &str = "in-cluster";
const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const NO_INVENTORY: &str =
    "its status lists no resources, so what it applies is not known until Argo CD has compared it";

/// A place on this cluster, and who decides which account syncs to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub namespace: Name,
    pub project: Name,
    /// Empty until a controller has seen the Application.
    pub controller_namespace: Name,
    is_created: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    group: Name,
    version: Name,
    kind: Name,
    namespace: Name,
    name: Name,
    hook: bool,
    hook_type: Name,
    requires_pruning: bool,
}

/// The other cluster that it is for, if it is. Only Secrets say which clusters other names mean.
pub fn remote_cluster(application: &Value) -> Option<&str> {
    let destination = &application["spec"]["destination"];
    let [server, name] = ["server", "name"].map(|own| destination[own].as_str().unwrap_or(""));
    match server.trim_end_matches('/') {
        LOCAL_SERVER => None,
        "" => (name != LOCAL_NAME).then_some(name),
        _ => Some(server),
    }
}

pub(super) fn read(object: &Value) -> Result<Source> {
    let sync_options: Vec<Name> = field(object, "spec.syncPolicy.syncOptions")?;
    let for_all = Marks::of_sync_options(sync_options.iter().map(Name::as_str));
    let finalizers: Vec<Name> = field(object, "metadata.finalizers")?;
    let is_automated = object["spec"]["syncPolicy"]["automated"]["enabled"] != false;
    let prunes: bool = field(object, "spec.syncPolicy.automated.prune")?;
    let tears_down = finalizers.iter().any(|own| own.starts_with(FINALIZER));

    let namespace: Name = field(object, "spec.destination.namespace")?;
    let destination = Destination {
        is_created: !namespace.is_empty()
            && sync_options.iter().any(|own| own == "CreateNamespace=true"),
        namespace,
        project: field(object, "spec.project")?,
        controller_namespace: field(object, "status.controllerNamespace")?,
    };
    let mut needs = Vec::new();
    if destination.is_created {
        needs.push(destination.need("get"));
        if object["spec"]["syncPolicy"]["managedNamespaceMetadata"].is_object() {
            needs.push(destination.need("patch"));
        }
    }
    let spec = ExecutorSpec {
        method: Some(Method::Argocd),
        options: Options {
            server_side: for_all.server_side,
            replace: for_all.replace,
            force: for_all.force,
            teardown: tears_down && !for_all.outlasts_teardown,
            ..Options::default()
        },
        needs,
        prune: is_automated && prunes && !for_all.outlasts_pruning,
        ..ExecutorSpec::default()
    };
    Ok(Source {
        acts_as: match remote_cluster(object) {
            Some(cluster) => ActsAs::Remote(format!("the cluster {cluster}").into()),
            None => ActsAs::ChosenByProject(destination),
        },
        repository: None,
        spec,
        inventory: Inventory::of(object, recorded(object)?.ok_or(NO_INVENTORY))?,
        is_suspended: false,
        is_syncing: false,
    })
}

fn recorded(object: &Value) -> Result<Option<Inventory>> {
    let status = &object["status"];
    let mut resources: Vec<Resource> = field(object, "status.resources")?;
    if resources.is_empty() && status["sync"]["status"] != "Synced" {
        return Ok(None);
    }
    // A hook that has been deleted shows only here.
    let synced: Vec<Resource> = field(object, "status.operationState.syncResult.resources")?;
    resources.extend(synced.into_iter().filter(|own| !own.hook_type.is_empty()));

    let mut unknowns = Vec::new();
    let mut conditions = items(&status["conditions"]).iter();
    if conditions.any(|condition| condition["type"] == "ComparisonError") {
        unknowns.push("Argo CD could not compare it, so its status may lack what is new".into());
    }
    let objects = resources.into_iter().map(Resource::listed).collect();
    Ok(Some(Inventory::new(objects, unknowns)))
}

impl Resource {
    fn listed(self) -> Listed {
        // What Argo CD adds to a generateName ends with the phase and the time.
        static GENERATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"sync(fail)?-\d{9,}$"));
        let is_hook = self.hook || !self.hook_type.is_empty();
        let is_generated = self.name.is_empty() || (is_hook && GENERATED.is_match(&self.name));
        let name = if is_generated { ANY_NAME } else { &self.name };
        let key = Key::new(self.namespace, name);
        let listed = Listed::new(&self.group, &self.version, &self.kind, key);
        if is_hook {
            listed.with_mark(ARGO_HOOK, "Sync")
        } else if self.requires_pruning {
            listed.with_mark(LEFTOVER, "true")
        } else {
            listed
        }
    }
}

impl Destination {
    fn need(&self, verb: &str) -> Need {
        Need {
            resource: Some("namespaces".into()),
            name: Some(self.namespace.clone()),
            verbs: vec![verb.into()],
            purpose: Some(NAMESPACE_CREATION.into()),
            ..Need::default()
        }
    }

    /// Files need not define a namespace. One that they grant rights in is taken to exist.
    pub(super) fn creation(&self, snapshot: &Snapshot) -> Option<Need> {
        let name = &self.namespace;
        let exists = snapshot.namespace(name).is_some_and(|own| !own.implied)
            || snapshot.within(&ROLE_BINDINGS, name).next().is_some()
            || snapshot
                .unlisted_in(NAMESPACES.kind(), &Scope::of(name))
                .is_some();
        (self.is_created && !exists).then(|| self.need("create"))
    }
}
