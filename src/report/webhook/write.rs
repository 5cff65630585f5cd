//! The write that an AdmissionRequest describes, and the snapshot on either side of it.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    base::{Key, Name},
    crd::guardrail::Escape,
    finding::ObjectRef,
    guardrail::Guardrail,
    model::{
        Settings,
        istio::{self, DRY_RUN_ANNOTATION, REVISION_LABEL},
    },
    rbac,
    snapshot::{Kind, RBAC, Snapshot},
};

/// The fields of an AdmissionRequest that we read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Write {
    pub uid: Name,
    operation: Operation,
    kind: GroupKind,
    namespace: Name,
    pub object: Value,
    old_object: Value,
    user_info: UserInfo,
    pub dry_run: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: Name,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: Name,
    kind: Name,
}

impl Write {
    pub fn key(&self) -> Key {
        let object = if self.operation == Operation::Delete {
            &self.old_object
        } else {
            &self.object
        };
        // The server gives a Namespace its own name for a namespace.
        Key::new(
            if self.is_namespace() {
                ""
            } else {
                &self.namespace
            },
            Key::of(object).name,
        )
    }

    pub fn user(&self) -> &str {
        &self.user_info.username
    }

    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::new(&self.kind.kind, &self.key())
    }

    fn is_namespace(&self) -> bool {
        self.kind.group.is_empty() && self.kind.kind == "Namespace"
    }

    /// Whether the snapshot has the namespace that is written to.
    pub fn is_placed(&self, snapshot: &Snapshot) -> bool {
        self.key().is_cluster() || snapshot.namespace(&self.namespace).is_some()
    }

    pub(super) fn may_be_blocked_by(&self, guardrail: &Guardrail) -> bool {
        let guards_deletes = guardrail.spec.also_guards.contains(&Escape::Delete);
        self.may_be_blocked() || (self.operation == Operation::Delete && guards_deletes)
    }

    /// A delete is blocked only by a guardrail that asks for it. An update that leaves the spec alone
    /// never is, since a finalizer must come off.
    pub(super) fn may_be_blocked(&self) -> bool {
        let (old, new) = (&self.old_object, &self.object);
        match self.operation {
            Operation::Delete => false,
            Operation::Update if self.is_namespace() => {
                old["metadata"]["labels"] != new["metadata"]["labels"]
            }
            Operation::Update if self.kind.group == istio::GROUP => {
                // Either of these can switch a policy off.
                let switches = |object: &Value| {
                    let metadata = &object["metadata"];
                    [
                        &metadata["labels"][REVISION_LABEL],
                        &metadata["annotations"][DRY_RUN_ANNOTATION],
                    ]
                    .map(Value::clone)
                };
                old["spec"] != new["spec"] || switches(old) != switches(new)
            }
            Operation::Update if self.kind.group != rbac::GROUP => old["spec"] != new["spec"],
            Operation::Update | Operation::Create | Operation::Other => true,
        }
    }

    /// Those of these tables that keep the object.
    pub(super) fn tables(&self, kinds: &[Kind], settings: &Settings) -> Vec<Kind> {
        let key = self.key();
        kinds
            .iter()
            .copied()
            .filter(|kind| kind.takes(&self.kind.group, &self.kind.kind, &key, settings))
            .collect()
    }

    /// The old object is the server's, since ours may lag.
    pub(super) fn before(&self, snapshot: &Snapshot, kinds: &[Kind]) -> Snapshot {
        self.with(snapshot, kinds, &self.old_object)
    }

    pub(super) fn after(&self, before: &Snapshot, kinds: &[Kind]) -> Snapshot {
        self.with(before, kinds, &self.object)
    }

    fn with(&self, base: &Snapshot, kinds: &[Kind], object: &Value) -> Snapshot {
        let key = self.key();
        let mut snapshot = base.clone();
        for &kind in kinds {
            if !object.is_object() {
                snapshot.remove(kind, &key);
            } else if self.operation == Operation::Create {
                snapshot.put(base.read_write(kind, &key, object));
            } else {
                snapshot.put(kind.read(&key, &mut object.clone()));
            }
            // A binding can arrive before the controller has filled its role in.
            if RBAC.contains(&kind) {
                snapshot.aggregate();
            }
        }
        snapshot
    }
}
