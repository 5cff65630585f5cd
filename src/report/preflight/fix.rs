//! The manifests that supply the rights that an apply lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use super::{Apply, Method, Outcome};
use crate::{
    base::{Key, Name, text::short_digest},
    crd::Object,
    rbac::{
        self, Action, Rule, Subject,
        rights::{compact, rule_for},
    },
};

const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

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

impl Apply<'_> {
    pub fn fix(&self, outcomes: &[Outcome]) -> Vec<Object<Body>> {
        let mut rules: BTreeMap<Name, BTreeSet<Rule>> = BTreeMap::new();
        for (namespace, rule) in outcomes.iter().flat_map(|outcome| &outcome.fix) {
            rules
                .entry(namespace.clone())
                .or_default()
                .insert(rule.clone());
        }
        let mut manifests = self.create_namespaces(outcomes, &mut rules);
        for (namespace, rules) in rules {
            manifests.extend(grant(self.who.subject(), namespace, compact(rules)));
        }
        manifests
    }

    /// A Role needs its namespace first. The apply then finds that namespace there, and updates it.
    fn create_namespaces(
        &self,
        outcomes: &[Outcome],
        rules: &mut BTreeMap<Name, BTreeSet<Rule>>,
    ) -> Vec<Object<Body>> {
        let written: Vec<_> = outcomes
            .iter()
            .filter(|outcome| outcome.kind == "Namespace")
            .collect();
        let mut manifests = Vec::new();
        for Outcome { name, .. } in &written {
            if self.snapshot.namespace(name).is_some() || !rules.contains_key(name) {
                continue;
            }
            manifests.push(Object::new(
                "v1",
                "Namespace",
                &Key::cluster(name.clone()),
                Body::Namespace {},
            ));
            let cluster_wide = rules.entry(Name::default()).or_default();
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

/// A role and its binding. They are named for their content, so they never replace an earlier fix.
fn grant(subject: Subject, namespace: Name, rules: Vec<Rule>) -> [Object<Body>; 2] {
    let key = Key::new(
        namespace,
        format!(
            "preflight-{}",
            short_digest(&json!([subject, rules]).to_string())
        ),
    );
    let (role, binding) = if key.is_cluster() {
        ("ClusterRole", "ClusterRoleBinding")
    } else {
        ("Role", "RoleBinding")
    };
    let role_ref = RoleRef {
        api_group: rbac::GROUP,
        kind: role,
        name: key.name.clone(),
    };
    [
        Object::new(RBAC_VERSION, role, &key, Body::Role { rules }),
        Object::new(
            RBAC_VERSION,
            binding,
            &key,
            Body::Binding {
                role_ref,
                subjects: [subject],
            },
        ),
    ]
}
