//! The manifests that supply the rights that an apply lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use super::{Apply, Outcome, reads::lookup};
use crate::{
    base::{
        Gap, Gaps, Key, Name,
        text::{join, short_digest},
    },
    crd::Object,
    rbac::{
        self, Action, RbacWrite, Rule, Subject,
        rights::{compact, rule_for},
    },
    storage::Method,
};

const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";
/// On a role: those of its rules that come from an escalation, one to a line.
const ESCALATION_ANNOTATION: &str = "inforce.dev/escalation";

#[derive(Clone, Copy, PartialEq)]
pub enum Grants {
    /// The rights to make the requests.
    Access,
    /// Those, and the rights that the roles and bindings hand out.
    All,
}

#[derive(Default)]
pub struct Fix {
    pub manifests: Vec<Supplied>,
    /// Every rule that comes from an escalation, whether it is granted or not.
    pub escalations: Vec<Escalated>,
    pub gaps: Gaps,
}

pub struct Supplied {
    pub object: Object<Body>,
    /// For each rule of a role, what hands it out if it comes from an escalation.
    pub marks: Vec<Option<String>>,
}

pub struct Escalated {
    pub namespace: Name,
    pub rule: Rule,
    pub source: String,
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
struct Wanted {
    access: BTreeSet<Rule>,
    /// Each with what hands it out.
    escalations: BTreeMap<Rule, String>,
}

impl Apply<'_> {
    pub fn fix(&self, outcomes: &[Outcome], grants: Grants) -> Fix {
        let mut wanted: BTreeMap<Name, Wanted> = BTreeMap::new();
        for outcome in outcomes {
            for (namespace, rule) in &outcome.access.fix {
                wanted
                    .entry(namespace.clone())
                    .or_default()
                    .access
                    .insert(rule.clone());
            }
            for (namespace, rule) in &outcome.escalation.fix {
                let source = format!(
                    "{} {}",
                    outcome.kind,
                    Key::new(outcome.namespace.clone(), outcome.name.clone())
                );
                wanted
                    .entry(namespace.clone())
                    .or_default()
                    .escalations
                    .entry(rule.clone())
                    .or_insert(source);
            }
        }
        let mut fix = Fix {
            manifests: self.create_namespaces(outcomes, &mut wanted),
            ..Fix::default()
        };
        let subject = self.who.subject();
        for (namespace, mut wanted) in wanted {
            let key = Key::new(namespace, name_for(&subject));
            let is_needed = grants == Grants::All || !wanted.access.is_empty();
            fix.gaps.extend(self.keep_earlier(&key, &mut wanted).err());
            let escalations = wanted.escalations.iter().map(|(rule, source)| Escalated {
                namespace: key.namespace.clone(),
                rule: rule.clone(),
                source: source.clone(),
            });
            fix.escalations.extend(escalations);
            if grants == Grants::Access {
                wanted.escalations.clear();
            }
            if is_needed {
                fix.manifests.extend(grant(subject.clone(), &key, wanted));
            }
        }
        fix
    }

    /// A fix replaces the one before it, whose rights are therefore not among those that are lacking.
    fn keep_earlier(&self, key: &Key, wanted: &mut Wanted) -> Result<(), Gap> {
        let [role, binding] =
            kinds_for(key).map(|kind| self.reads.get(&lookup(RBAC_VERSION, kind, key.clone())));
        let (Some(role), Some(binding)) = (role?.pop(), binding?.pop()) else {
            return Ok(());
        };
        let read = [&role, &binding].map(|own| RbacWrite::of(own, &key.namespace).ok().flatten());
        let [
            Some(RbacWrite::Role(granted)),
            Some(RbacWrite::Binding(binding)),
        ] = read
        else {
            return Ok(());
        };
        // What the user does not hold through it must not come to them unseen.
        if binding.role != *key || !binding.subjects.contains(&self.who.subject()) {
            return Ok(());
        }
        let marked = role["metadata"]["annotations"][ESCALATION_ANNOTATION]
            .as_str()
            .unwrap_or_default();
        for rule in granted.rules.iter().cloned() {
            if marked.lines().any(|line| line == rule.to_string()) {
                wanted
                    .escalations
                    .entry(rule)
                    .or_insert_with(|| "an object of an earlier fix".into());
            } else {
                wanted.access.insert(rule);
            }
        }
        Ok(())
    }

    /// A Role needs its namespace first. The apply then finds that namespace there, and updates it.
    fn create_namespaces(
        &self,
        outcomes: &[Outcome],
        wanted: &mut BTreeMap<Name, Wanted>,
    ) -> Vec<Supplied> {
        let written: Vec<_> = outcomes
            .iter()
            .filter(|outcome| outcome.kind == "Namespace")
            .collect();
        let mut manifests = Vec::new();
        for Outcome { name, .. } in &written {
            if self.snapshot.namespace(name).is_some() || !wanted.contains_key(name) {
                continue;
            }
            manifests.push(
                Object::new(
                    "v1",
                    "Namespace",
                    &Key::cluster(name.clone()),
                    Body::Namespace {},
                )
                .into(),
            );
            let cluster_wide = &mut wanted.entry(Name::default()).or_default().access;
            for verb in [
                "get",
                if self.method == Method::Replace {
                    "update"
                } else {
                    "patch"
                },
            ] {
                cluster_wide.insert(rule_for(
                    &Action::resource(verb, "", "namespaces").name(name),
                ));
            }
            if written.len() == 1 {
                cluster_wide.remove(&rule_for(&Action::resource("create", "", "namespaces")));
            }
        }
        manifests
    }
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
fn name_for(subject: &Subject) -> String {
    let plain = subject
        .name
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-');
    let plain: String = plain.take(40).collect();
    format!(
        "preflight-{}-{}",
        plain.to_lowercase(),
        short_digest(&json!(subject).to_string())
    )
}

fn kinds_for(key: &Key) -> [&'static str; 2] {
    if key.is_cluster() {
        ["ClusterRole", "ClusterRoleBinding"]
    } else {
        ["Role", "RoleBinding"]
    }
}

/// A role and its binding.
fn grant(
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
