//! Tells the grants that Kubernetes makes itself from those that somebody made.

use std::sync::LazyLock;

use foldhash::HashMap;
use serde_json::Value;

use super::{Action, Binding, DEFAULTS, Role, Rule, Subject, SubjectKind, allows_some};
use crate::base::{Key, Read};

/// What the names of a controller's role and binding start with.
const CONTROLLER: &str = "system:controller:";

/// By these bindings, each with its role, kubeadm lets this group join nodes to the cluster.
const JOINING: &str = "system:bootstrappers:kubeadm:default-node-token";
const OF_KUBEADM: [(&str, &str); 2] = [
    ("kubeadm:kubelet-bootstrap", "system:node-bootstrapper"),
    (
        "kubeadm:node-autoapprove-bootstrap",
        "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
    ),
];

static BINDINGS: LazyLock<HashMap<Key, Binding>> = LazyLock::new(|| defaults("RoleBinding"));
static ROLES: LazyLock<HashMap<Key, Role>> = LazyLock::new(|| defaults("Role"));

/// Those of a kind, and of its cluster-wide twin.
fn defaults<T: Read>(kind: &str) -> HashMap<Key, T> {
    let objects = DEFAULTS.lines().flat_map(serde_json::from_str::<Value>);
    let is_wanted = |object: &Value| {
        object["kind"]
            .as_str()
            .is_some_and(|own| own.ends_with(kind))
    };
    let read = |object| Some((Key::of(&object), T::read(&Key::of(&object), &object).ok()?));
    objects.filter(is_wanted).filter_map(read).collect()
}

impl Role {
    /// Whether the API server makes it, and so has its own reasons for its rules.
    pub fn is_built_in(&self) -> bool {
        self.labels.contains_key("kubernetes.io/bootstrapping")
    }
}

impl Binding {
    /// Whether every cluster has this binding, with this subject in it. A name alone proves nothing,
    /// since anybody can call a binding `system:`.
    pub fn is_built_in_for(&self, subject: &Subject) -> bool {
        match BINDINGS.get(&self.key) {
            Some(own) => own.role == self.role && own.subjects.contains(subject),
            None => self.is_of_controller(subject) || self.is_of_kubeadm(subject),
        }
    }

    /// Whether its role's rule gives the subject no more of the action than it has in every cluster.
    pub fn gives_by_default(&self, subject: &Subject, rule: &Rule, action: &Action) -> bool {
        let has_its_names = |own: &Rule| {
            let mut names = rule.resource_names.iter();
            own.resource_names.is_empty()
                || (!rule.resource_names.is_empty()
                    && names.all(|name| own.resource_names.contains(name)))
        };
        let mut by_default = ROLES.get(&self.role).into_iter().flat_map(|own| &own.rules);
        self.is_of_controller(subject)
            || (self.is_built_in_for(subject)
                && by_default.any(|own| allows_some(own, action) && has_its_names(own)))
    }

    /// Other versions and feature gates bring other controllers, and other rules. Whoever can use such
    /// an account can use those of the known ones too, so a forgery hides nothing.
    fn is_of_controller(&self, subject: &Subject) -> bool {
        self.role == self.key
            && self.key.name.starts_with(CONTROLLER)
            && subject.kind == SubjectKind::ServiceAccount
            && subject.namespace == "kube-system"
            && BINDINGS
                .get(&self.key)
                .is_none_or(|own| own.subjects.contains(subject))
    }

    fn is_of_kubeadm(&self, subject: &Subject) -> bool {
        *subject == Subject::group(JOINING)
            && self.key.is_cluster()
            && OF_KUBEADM.contains(&(&self.key.name, &self.role.name))
    }
}
