//! The Roles and bindings that `--fix` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use crate::{
    base::{
        Key, Name,
        text::{join, short_digest},
    },
    crd::Object,
    rbac::{self, Binding, Rule, Subject, rights::compact},
};

pub const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";
/// On a role: those of its rules that come from an escalation, one to a line.
pub const ESCALATION_ANNOTATION: &str = "inforce.dev/escalation";

pub struct Supplied {
    pub object: Object<Body>,
    /// For each rule of a role, what hands it out if it comes from an escalation.
    pub marks: Vec<Option<String>>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Body {
    Namespace {},
    Role {
        rules: Vec<Rule>,
    },
    Binding {
        role_ref: RoleRef,
        subjects: [Subject; 1],
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RoleRef {
    api_group: &'static str,
    kind: &'static str,
    name: Name,
}

/// What is lacking in one namespace, or with no name cluster-wide.
#[derive(Default)]
pub struct Wanted {
    pub access: BTreeSet<Rule>,
    /// Each with what hands it out.
    pub escalations: BTreeMap<Rule, String>,
}

impl From<Object<Body>> for Supplied {
    fn from(object: Object<Body>) -> Self {
        Self {
            object,
            marks: Vec::new(),
        }
    }
}

/// The digest tells apart users whose names differ only in what is left out here.
pub fn name_for(command: &str, subject: &Subject) -> String {
    let plain = subject
        .name
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-');
    let plain: String = plain.take(40).collect();
    format!(
        "{command}-{}-{}",
        plain.to_lowercase(),
        short_digest(&json!(subject).to_string())
    )
}

/// Whether a binding with the name of a fix is one. What the subject does not hold through it must
/// not come to them unseen.
pub fn is_earlier(binding: &Binding, subject: &Subject) -> bool {
    binding.role == binding.key && binding.subjects.contains(subject)
}

pub fn kinds_for(key: &Key) -> [&'static str; 2] {
    if key.is_cluster() {
        ["ClusterRole", "ClusterRoleBinding"]
    } else {
        ["Role", "RoleBinding"]
    }
}

/// A role and its binding.
pub fn grant(
    subject: Subject,
    key: &Key,
    Wanted {
        access,
        escalations,
    }: Wanted,
) -> [Supplied; 2] {
    let [role_kind, binding_kind] = kinds_for(key);
    let annotation = (!escalations.is_empty())
        .then(|| [(ESCALATION_ANNOTATION.into(), join(escalations.keys(), "\n"))].into());
    let mut marked: BTreeMap<Rule, Option<String>> = compact(access)
        .into_iter()
        .map(|rule| (rule, None))
        .collect();
    marked.extend(
        escalations
            .into_iter()
            .map(|(rule, source)| (rule, Some(source))),
    );
    let (rules, marks) = marked.into_iter().unzip();
    let mut role = Object::new(RBAC_VERSION, role_kind, key, Body::Role { rules });
    role.metadata.annotations = annotation;
    let role_ref = RoleRef {
        api_group: rbac::GROUP,
        kind: role_kind,
        name: key.name.clone(),
    };
    let binding = Object::new(
        RBAC_VERSION,
        binding_kind,
        key,
        Body::Binding {
            role_ref,
            subjects: [subject],
        },
    );
    [
        Supplied {
            object: role,
            marks,
        },
        binding.into(),
    ]
}
