//! Which pods are shut off by a policy, on one side of a change.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet},
};

use serde_json::Value;

use super::traffic::{MESH_LIST, limits};
use crate::{
    base::{Labels, Name, field},
    report::diff::objects::{Family, Id, Sides},
};

pub struct Isolation<'a> {
    objects: &'a BTreeMap<&'a Id, &'a Value>,
    /// Istio's policies there hold in every namespace.
    root_namespace: Name,
    /// By the list that the policies are about, and their namespace.
    subjects: OnceCell<HashMap<&'static str, HashMap<Name, Subjects>>>,
}

/// The pods that some policies select.
#[derive(Default)]
struct Subjects {
    /// As the policies give them. Null is every pod.
    written: HashSet<Value>,
    /// Their `matchLabels`, by the keys that those have, and then by each label.
    by_keys: HashMap<Vec<String>, HashMap<Label, Vec<Labels>>>,
}

type Label = (String, String);

impl<'a> Isolation<'a> {
    pub fn new(objects: &'a BTreeMap<&'a Id, &'a Value>, root_namespace: &str) -> Self {
        Self {
            root_namespace: root_namespace.into(),
            objects,
            subjects: OnceCell::new(),
        }
    }

    /// `None` if policies with other selectors may shut off some of the subject's pods.
    pub fn holds(&self, namespace: &Name, list: &str, subject: &Value) -> Option<bool> {
        let Some(by_namespace) = self.subjects.get_or_init(|| self.gather()).get(list) else {
            return Some(false);
        };
        let is_mesh = list == MESH_LIST;
        if is_mesh && *namespace == self.root_namespace {
            return by_namespace
                .get(namespace)?
                .include(&Value::Null)
                .then_some(true);
        }
        let places = [Some(namespace), is_mesh.then_some(&self.root_namespace)];
        let others = places.map(|place| by_namespace.get(place?));
        if others.iter().flatten().any(|own| own.include(subject)) {
            return Some(true);
        }
        let labels = match_labels(subject);
        others
            .iter()
            .flatten()
            .all(|own| own.are_apart_from(&labels))
            .then_some(false)
    }

    fn gather(&self) -> HashMap<&'static str, HashMap<Name, Subjects>> {
        let mut subjects: HashMap<_, HashMap<Name, Subjects>> = HashMap::new();
        for (id, policy) in Sides::of(self.objects, &[Family::Traffic]) {
            for (list, subject) in limits(id, policy) {
                let by_namespace = subjects.entry(list).or_default();
                by_namespace
                    .entry(id.key.namespace.clone())
                    .or_default()
                    .add(subject);
            }
        }
        subjects
    }
}

impl Subjects {
    fn add(&mut self, subject: Value) {
        let labels = match_labels(&subject);
        self.written.insert(subject);
        let by_label = self
            .by_keys
            .entry(labels.keys().cloned().collect())
            .or_default();
        for label in labels.clone() {
            by_label.entry(label).or_default().push(labels.clone());
        }
    }

    fn include(&self, subject: &Value) -> bool {
        self.written.contains(&Value::Null) || self.written.contains(subject)
    }

    /// Whether no pod can have `labels` and fit one of these too.
    fn are_apart_from(&self, labels: &Labels) -> bool {
        let conflicts = |other: &Labels| {
            labels
                .iter()
                .any(|(key, value)| other.get(key).is_some_and(|own| own != value))
        };
        self.by_keys.iter().all(|(keys, by_label)| {
            // Only those that agree on the rarest shared label need a look.
            let shared = labels
                .clone()
                .into_iter()
                .filter(|(key, _)| keys.contains(key));
            let agreeing = shared.map(|label| by_label.get(&label).map_or(&[][..], Vec::as_slice));
            agreeing
                .min_by_key(|others| others.len())
                .is_some_and(|others| others.iter().all(conflicts))
        })
    }
}

pub fn match_labels(subject: &Value) -> Labels {
    field(subject, "matchLabels").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_are_apart_only_if_each_wants_another_value_for_a_shared_key() {
        let mut subjects = Subjects::default();
        subjects.add(json!({"matchLabels": {"app": "web", "part": "api"}}));
        subjects.add(json!({"matchLabels": {"app": "db"}}));
        let is_apart = |labels| subjects.are_apart_from(&serde_json::from_value(labels).unwrap());
        assert!(is_apart(json!({"app": "web", "part": "ui"})));
        assert!(is_apart(json!({"app": "cart"})));
        assert!(!is_apart(json!({"app": "web"})));
        assert!(!is_apart(json!({"app": "db", "part": "ui"})));
        assert!(!is_apart(json!({"tier": "back"})));
    }
}
