//! The requests that each deployer makes. Executors and `preflight` both go by this.

use super::marks::{Marks, Treatment};
use crate::{
    base::{Key, Name},
    catalog::Resource,
    crd::{
        executor::ExecutorSpec,
        method::{Method, Options, Wait},
    },
    rbac::{self, Action},
};

pub const APPLY: &str = "apply";
pub const HEALTH_CHECK: &str = "health check";
pub const NAMESPACE_CREATION: &str = "namespace creation";
const PRUNE: &str = "prune";
const TEARDOWN: &str = "teardown";
const FORCED_REPLACE: &str = "forced replace";
const HOOK: &str = "hook";
const RELEASE_STORAGE: &str = "release storage";

/// The groups whose objects can be replaced without their `resourceVersion`, which kubectl would
/// otherwise have to get.
const UNCONDITIONAL: [&str; 8] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployer {
    /// With none, every verb that any deployer might use is needed.
    pub method: Option<Method>,
    pub options: Options,
    pub prune: bool,
}

/// An object at its place.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub resource: &'a Resource,
    pub key: &'a Key,
    pub marks: Marks,
    /// Its manifest has a `resourceVersion`.
    pub has_version: bool,
}

/// What a write finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Nothing,
    Other,
    Same,
    /// So only what is needed in every case counts.
    Unknown,
}

pub struct Request {
    pub action: Action,
    /// What fails without it.
    pub purpose: &'static str,
}

impl Placed<'_> {
    fn is_rbac(self) -> bool {
        self.resource.group == rbac::GROUP
    }

    fn request(self, verb: &str, purpose: &'static str) -> Request {
        let action = self.resource.action(verb, "", self.key);
        Request { action, purpose }
    }
}

impl Deployer {
    pub fn of(spec: &ExecutorSpec) -> Self {
        Self {
            method: spec.method,
            options: spec.options.clone(),
            prune: spec.prune,
        }
    }

    /// Every request that it may ever make for the object: to create it, change it, wait for it and
    /// delete it.
    pub fn requests(&self, object: Placed<'_>) -> Vec<Request> {
        let mut requests = self.to_write(object, Found::Nothing);
        requests.extend(self.to_write(object, Found::Other));
        if let Some(purpose) = self.why_deleted(object.marks) {
            // Flux and Helm look at an object's marks before they delete it.
            if matches!(self.method, Some(Method::Flux | Method::Helm)) {
                requests.push(self.ask("get", object, purpose));
            }
            requests.push(self.ask("delete", object, purpose));
        }
        requests
    }

    /// The requests of one sync.
    pub fn to_write(&self, object: Placed<'_>, found: Found) -> Vec<Request> {
        let (verbs, purpose) = match object.marks.treatment {
            Treatment::Leftover | Treatment::Skipped => return Vec::new(),
            Treatment::OnlyRead => return vec![object.request("get", APPLY)],
            Treatment::Applied => (self.verbs(object, found), APPLY),
            Treatment::Hook => (self.verbs_of_hook(object), HOOK),
        };
        let mut requests = Vec::from_iter(verbs.iter().map(|verb| self.ask(verb, object, purpose)));
        if self.reconciles(object) && !object.key.is_cluster() {
            let namespace = &object.key.namespace;
            let action = Action::resource("get", "", "namespaces");
            let action = action.namespace(namespace).name(namespace);
            requests.push(Request { action, purpose });
        }
        // The work agent tries a role or a binding by a dry run, which is a POST like any other.
        if self.method == Some(Method::Ocm) && object.is_rbac() {
            requests.push(object.request("create", purpose));
        }
        if let Some(wait) = self.options.wait.filter(|_| purpose == APPLY) {
            let actions = health_check(wait, object.resource, object.key).into_iter();
            requests.extend(actions.map(|action| Request {
                action,
                purpose: HEALTH_CHECK,
            }));
        }
        requests
    }

    /// The requests that it makes whatever it applies. `home` is where Helm keeps releases by default.
    pub fn for_itself(&self, home: &Name) -> Vec<Request> {
        if self.method != Some(Method::Helm) {
            return Vec::new();
        }
        // Each revision has a Secret of its own, so no name will do.
        let storage = self.options.storage_namespace.as_ref().unwrap_or(home);
        let of_storage = ["get", "list", "create", "update", "delete"].map(|verb| Request {
            action: Action::resource(verb, "", "secrets").namespace(storage),
            purpose: RELEASE_STORAGE,
        });
        let mut actions = Vec::new();
        if let Some(name) = &self.options.create_namespace {
            let request = |verb| Action::resource(verb, "", "namespaces");
            if self.is_server_side(Marks::default()) {
                actions.extend(
                    ["patch", "create"].map(|verb| request(verb).namespace(name).name(name)),
                );
            } else {
                actions.push(request("create"));
            }
        }
        let of_namespace = actions.into_iter().map(|action| Request {
            action,
            purpose: NAMESPACE_CREATION,
        });
        of_storage.into_iter().chain(of_namespace).collect()
    }

    /// Server-side apply creates through the object's own URL, so `resourceNames` can allow that.
    pub fn is_server_side(&self, marks: Marks) -> bool {
        let chosen = marks.server_side.or(self.options.server_side);
        match self.method {
            Some(Method::ServerSide | Method::Flux) => true,
            Some(Method::Helm) => chosen != Some(false) && !self.replaces(marks),
            Some(Method::Argocd) => chosen == Some(true) && !self.replaces(marks),
            Some(Method::Apply | Method::Replace | Method::Ocm) | None => false,
        }
    }

    pub fn replaces(&self, marks: Marks) -> bool {
        match self.method {
            Some(Method::Helm | Method::Argocd) => self.options.replace || marks.replace,
            other => other == Some(Method::Replace),
        }
    }

    /// Argo CD runs `kubectl auth reconcile` before a client-side apply.
    fn reconciles(&self, object: Placed<'_>) -> bool {
        self.method == Some(Method::Argocd)
            && object.is_rbac()
            && !self.is_server_side(object.marks)
            && !self.replaces(object.marks)
    }

    fn verbs(&self, object: Placed<'_>, found: Found) -> Vec<&'static str> {
        let Placed {
            resource, marks, ..
        } = object;
        let needs_no_get = object.has_version
            || UNCONDITIONAL.contains(&&*resource.group)
            || resource.kind == "StorageClass";
        let (always, if_changed): (&[&str], &[&str]) = match self.method {
            None | Some(Method::Ocm) => (&["get", "create", "update", "patch"], &[]),
            Some(Method::ServerSide) => (&["patch"], &[]),
            Some(Method::Replace) if needs_no_get => (&[], &["update"]),
            Some(Method::Replace) => (&[], &["get", "update"]),
            // The deployers get each object first, to see whether it has drifted or whose it is.
            _ if self.is_server_side(marks) => (&["get", "patch"], &[]),
            _ if self.replaces(marks) => (&["get"], &["update"]),
            _ if self.reconciles(object) => (&["get", "patch"], &["update"]),
            _ => (&["get"], &["patch"]),
        };
        let others = match found {
            Found::Nothing if !always.contains(&"create") => &["create"],
            Found::Other => if_changed,
            Found::Nothing | Found::Same | Found::Unknown => &[],
        };
        [always, others].concat()
    }

    fn verbs_of_hook(&self, object: Placed<'_>) -> Vec<&'static str> {
        match self.method {
            // The update drops its finalizer.
            Some(Method::Argocd) => vec!["get", "create", "patch", "update", "delete"],
            // Helm watches it until it is done, and with some ways of waiting gets it until it is gone.
            _ if self.is_server_side(object.marks) => {
                vec!["get", "patch", "create", "list", "watch", "delete"]
            }
            _ => vec!["get", "create", "list", "watch", "delete"],
        }
    }

    fn why_deleted(&self, marks: Marks) -> Option<&'static str> {
        // Helm has no switch for it.
        let prunes = self.prune || self.method == Some(Method::Helm);
        match marks.treatment {
            Treatment::Hook | Treatment::OnlyRead | Treatment::Skipped => None,
            _ if prunes && !marks.outlasts_pruning => Some(PRUNE),
            _ if self.options.teardown && !marks.outlasts_teardown => Some(TEARDOWN),
            Treatment::Applied if self.options.force || marks.force => Some(FORCED_REPLACE),
            Treatment::Applied | Treatment::Leftover => None,
        }
    }

    fn ask(&self, verb: &str, object: Placed<'_>, purpose: &'static str) -> Request {
        let Placed { resource, key, .. } = object;
        let action = if self.method == Some(Method::Ocm) {
            // The work agent makes no request as the account, but asks in a way of its own: always
            // by name, and about a Namespace from outside it.
            Action::resource(verb, &resource.group, &resource.plural)
                .namespace(&key.namespace)
                .name(&key.name)
        } else if ["list", "watch"].contains(&verb) {
            of_collection(verb, resource, key)
        } else if verb == "create" && self.is_server_side(object.marks) {
            Action {
                verb: verb.into(),
                ..resource.action("patch", "", key)
            }
        } else {
            resource.action(verb, "", key)
        };
        Request { action, purpose }
    }
}

fn of_collection(verb: &str, resource: &Resource, key: &Key) -> Action {
    resource.action(verb, "", &Key::new(key.namespace.clone(), ""))
}

/// What it takes to wait until the object is healthy.
fn health_check(wait: Wait, resource: &Resource, key: &Key) -> Vec<Action> {
    let mut actions = match wait {
        Wait::Poll | Wait::Legacy => vec![resource.action("get", "", key)],
        Wait::Watch => ["list", "watch"]
            .map(|verb| of_collection(verb, resource, key))
            .into(),
    };
    actions.extend(
        children(wait, &resource.group, &resource.kind)
            .iter()
            .map(|(group, plural)| {
                Action::resource("list", group, plural).namespace(&key.namespace)
            }),
    );
    actions
}

/// The groups and resources that are listed to tell whether a workload is healthy.
pub fn children(wait: Wait, group: &str, kind: &str) -> &'static [(&'static str, &'static str)] {
    const PODS: (&str, &str) = ("", "pods");
    const REPLICA_SETS: (&str, &str) = ("apps", "replicasets");
    match (wait, group, kind) {
        (Wait::Legacy, "apps", "Deployment") => &[REPLICA_SETS],
        (Wait::Legacy, "", "ReplicationController") | (_, "apps", "ReplicaSet") => &[PODS],
        (Wait::Legacy, ..) => &[],
        (_, "apps", "Deployment") => &[REPLICA_SETS, PODS],
        (_, "apps", "StatefulSet") => &[PODS],
        _ => &[],
    }
}
