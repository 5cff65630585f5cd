//! The policies that select an object otherwise once its labels or annotations change.

mod index;
mod role;

use std::{cell::OnceCell, collections::BTreeSet};

use serde_json::Value;

use super::{
    Remark, Twin,
    marks::{Changed, Marks, in_words},
};
use crate::{
    base::{Name, json::items},
    model::kyverno::glob,
    policy::mesh,
    report::diff::{
        Risk,
        causes::title,
        objects::{Family, Id, Sides},
    },
    snapshot::Snapshot,
};
pub use index::can_select;
use index::{Index, Mention, Scope, Selection, only_namespace};
use role::Role;

#[derive(Clone, Copy, PartialEq)]
pub enum Labelled {
    Namespace,
    Pod,
    Object,
}

pub struct Selections<'a> {
    sides: &'a Sides<'a>,
    root_namespace: Name,
    /// Most changes relabel nothing.
    index: OnceCell<Index<'a>>,
}

impl<'a> Selections<'a> {
    pub fn new(sides: &'a Sides<'a>, after: &Snapshot) -> Self {
        Self {
            sides,
            root_namespace: mesh::root_namespace(after).into(),
            index: OnceCell::new(),
        }
    }

    fn index(&self) -> &Index<'a> {
        self.index
            .get_or_init(|| Index::of(self.sides, &self.root_namespace))
    }

    /// A policy that names the service account, in one of Istio's ways.
    pub fn naming_account(&self, namespace: &str, name: &str) -> Option<&'a Id> {
        let spellings = [
            format!("/ns/{namespace}/sa/{name}"),
            format!("{namespace}/{name}"),
            format!("/sa/{name}"),
        ];
        let mentions = spellings
            .iter()
            .filter_map(|word| self.index().mentions.get(&**word));
        mentions.flatten().map(|own| own.policy).next()
    }

    pub fn remarks(&self, labelled: Labelled, id: &Id, marks: [&Marks; 2]) -> Vec<Remark> {
        let [old, new] = marks;
        if old == new {
            return Vec::new();
        }
        let mut remarks = self.by_selectors(labelled, id, marks);
        for changed in old.changed(new) {
            if let Some(policy) = self.reading(labelled, id, changed) {
                let text = format!(
                    "{}, which {} may look for",
                    in_words(changed),
                    title(&policy.object())
                );
                remarks.push(Remark::new(Risk::Unknown, text));
            }
        }
        remarks
    }

    pub fn by_selectors(
        &self,
        labelled: Labelled,
        id: &Id,
        [old, new]: [&Marks; 2],
    ) -> Vec<Remark> {
        let index = self.index();
        let mut candidates = BTreeSet::new();
        let scopes = [&id.key.namespace, &Name::default()].map(|name| index.by_scope.get(name));
        for Scope { members, by_label } in scopes.into_iter().flatten() {
            let found = [old, new].map(|marks| by_label.candidates(&marks.labels));
            candidates.extend(found.concat().into_iter().map(|own| members[own]));
        }
        let mut remarks = Vec::new();
        for position in candidates {
            let selection = &index.selections[position];
            let [was, is] = [old, new].map(|marks| selection.selector.matches(&marks.labels));
            if was != is && selection.is_about(labelled) {
                remarks.push(selection.remark(is));
            }
        }
        remarks
    }

    /// The policies that pick out the object by one of its names and not by the other.
    pub fn by_names(&self, old: Option<&Id>, new: &Id) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for &(policy, role, filter) in &self.index().by_name {
            let is_picked = |id: &Id| {
                only_namespace(policy, &self.root_namespace)
                    .is_none_or(|home| *home == id.key.namespace)
                    && picks(filter, id)
            };
            if old.is_some_and(is_picked) != is_picked(new) {
                remarks.push(role.remark(policy, is_picked(new)));
            }
        }
        remarks
    }

    /// A policy that names the key, and may care about its value.
    fn reading(&self, labelled: Labelled, id: &Id, (key, values): Changed<'_>) -> Option<&'a Id> {
        let index = self.index();
        let can_reach = |policy: &Id| {
            policy.family() == Family::Recognised
                || labelled == Labelled::Namespace
                || only_namespace(policy, &self.root_namespace)
                    .is_none_or(|home| *home == id.key.namespace)
        };
        let names = |policy: &Id, word: &str| {
            let mut mentions = [true, false]
                .map(|is_in_condition| Mention {
                    policy,
                    is_in_condition,
                })
                .into_iter();
            index
                .mentions
                .get(word)
                .is_some_and(|known| mentions.any(|own| known.contains(&own)))
        };
        let mut mentions = index.mentions.get(key).into_iter().flatten();
        let by_word = mentions.find(
            |Mention {
                 policy,
                 is_in_condition,
             }| {
                let is_counted = match labelled {
                    Labelled::Namespace => true,
                    Labelled::Pod => *is_in_condition,
                    Labelled::Object => *is_in_condition && policy.family() != Family::Recognised,
                };
                // A selector compares values whole, where an expression can do anything with them.
                let may_care = policy.family() != Family::Recognised
                    || values
                        .iter()
                        .any(|value| value.is_none_or(|value| names(policy, value)));
                is_counted && may_care && can_reach(policy)
            },
        );
        let mut patterns = index.patterns.iter();
        let by_pattern = patterns.find(|(pattern, policy)| glob(pattern, key) && can_reach(policy));
        by_word
            .map(|own| own.policy)
            .or(by_pattern.map(|(_, policy)| *policy))
    }
}

/// A workload's pods are named after it, so a filter of pods may pick it too.
fn picks(filter: &Value, id: &Id) -> bool {
    let texts = |field: &str| {
        items(&filter[field])
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
    };
    let allows = |field: &str, text: &str| {
        texts(field).is_empty() || texts(field).iter().any(|own| glob(own, text))
    };
    let mut names = [texts("names"), texts("resourceNames")].concat();
    names.extend(filter["name"].as_str());
    let is_named = |name: &str| names.iter().any(|own| glob(own, name));
    allows("namespaces", &id.key.namespace)
        && ((allows("kinds", &id.kind) && is_named(&id.key.name))
            || (allows("kinds", "Pod") && is_named(&format!("{}-0", id.key.name))))
}

impl Selection<'_> {
    fn is_about(&self, labelled: Labelled) -> bool {
        match labelled {
            Labelled::Namespace => self.is_of_namespaces,
            Labelled::Object if matches!(self.role, Role::Governed | Role::Peer) => false,
            Labelled::Object | Labelled::Pod => !self.is_of_namespaces,
        }
    }

    fn remark(&self, is_selected: bool) -> Remark {
        let remark = self.role.remark(self.policy, is_selected);
        match &self.evaluated_as {
            Some(policy) => remark.with_twin(Twin::Standing(policy.clone())),
            None => remark,
        }
    }
}
