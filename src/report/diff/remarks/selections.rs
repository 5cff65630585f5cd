//! The policies that select an object otherwise once its labels or annotations change.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Remark, Twin,
    marks::{Changed, Marks, in_words},
};
use crate::{
    base::{Name, Selector, SelectorIndex, json::items},
    crd,
    finding::Node,
    model::{
        istio,
        kyverno::{glob, is_glob},
    },
    policy::mesh,
    rbac,
    report::diff::{
        Risk,
        causes::title,
        objects::{Family, Forms, Id, Sides},
    },
    snapshot::Snapshot,
};

/// The fields that say, in a language that we do not evaluate here, which requests a policy is about.
const CONDITIONS: [&str; 4] = [
    "celPreconditions",
    "conditions",
    "matchConditions",
    "preconditions",
];
/// What a policy writes or demands, and not what it selects.
const PAYLOADS: [&str; 6] = [
    "anyPattern",
    "data",
    "deny",
    "paramRef",
    "patchStrategicMerge",
    "pattern",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Labelled {
    Namespace,
    Pod,
    Object,
}

/// What being selected means.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Checked,
    Exempt,
    /// Its traffic is subject to the policy, which may also be what lets it through.
    Governed,
    /// It is the other end of connections that are allowed.
    Peer,
}

struct Selection<'a> {
    policy: &'a Id,
    selector: Selector,
    is_of_namespaces: bool,
    is_confined: bool,
    role: Role,
    /// The admission policy whose standing in a namespace turns on it.
    evaluated_as: Option<Name>,
}

/// A word in a policy, which may be a key or a value that it looks for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mention<'a> {
    policy: &'a Id,
    /// Elsewhere it is in a check, and only a namespace's labels can switch one of those off.
    is_in_condition: bool,
}

#[derive(Default)]
struct Index<'a> {
    selections: Vec<Selection<'a>>,
    /// By the one namespace in which they select, which is empty if it may be any.
    by_scope: HashMap<Name, Scope>,
    mentions: HashMap<&'a str, BTreeSet<Mention<'a>>>,
    /// The keys of selectors that have globs, or that are over annotations.
    patterns: Vec<(&'a str, &'a Id)>,
    /// The filters that pick objects by name.
    by_name: Vec<(&'a Id, Role, &'a Value)>,
}

struct Scope {
    /// Positions among all selections.
    members: Vec<usize>,
    by_label: SelectorIndex,
}

/// An object whose fields are being indexed.
#[derive(Clone, Copy)]
struct Source<'a> {
    policy: &'a Id,
    /// The name of the policy that it is, binds or makes an exception to.
    about: &'a str,
}

pub struct Selections<'a> {
    sides: &'a Sides<'a>,
    root_namespace: Name,
    /// Most changes relabel nothing.
    index: OnceCell<Index<'a>>,
}

/// What a guardrail selects is evaluated, and the others select no objects.
pub fn can_select(group: &str, kind: &str) -> bool {
    ![rbac::GROUP, crd::GROUP].contains(&group) && !["LimitRange", "ResourceQuota"].contains(&kind)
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
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (id, policy) in Sides::of(&self.sides.after, &Family::POLICIES) {
                let about = Forms::policies_named_by(policy).next();
                let source = Source {
                    policy: id,
                    about: about.unwrap_or(&id.key.name),
                };
                let body = Node::root(policy)
                    .fields()
                    .filter(|(name, _)| !["metadata", "status"].contains(name));
                for (name, field) in body.filter(|_| can_select(&id.group, &id.kind)) {
                    index.gather(source, &mut vec![name], field.value, policy);
                }
            }
            index.by_scope = self.scopes(&index.selections);
            index
        })
    }

    fn scopes(&self, selections: &[Selection<'_>]) -> HashMap<Name, Scope> {
        let mut by_scope: HashMap<Name, Vec<usize>> = HashMap::new();
        for (position, selection) in selections.iter().enumerate() {
            let home = self
                .only_namespace(selection.policy)
                .filter(|_| selection.is_confined);
            by_scope
                .entry(home.cloned().unwrap_or_default())
                .or_default()
                .push(position);
        }
        let scope = |members: Vec<usize>| Scope {
            by_label: SelectorIndex::new(
                members
                    .iter()
                    .map(|&own| selections[own].selector.requirements()),
            ),
            members,
        };
        by_scope
            .into_iter()
            .map(|(name, members)| (name, scope(members)))
            .collect()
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
                self.only_namespace(policy)
                    .is_none_or(|home| *home == id.key.namespace)
                    && picks(filter, id)
            };
            if old.is_some_and(is_picked) != is_picked(new) {
                remarks.push(role.remark(policy, is_picked(new)));
            }
        }
        remarks
    }

    /// `None` for a policy that holds in every namespace.
    fn only_namespace<'p>(&self, policy: &'p Id) -> Option<&'p Name> {
        let home = &policy.key.namespace;
        let is_everywhere = home.is_empty()
            || policy.family() == Family::Exception
            || (policy.group == istio::GROUP && *home == self.root_namespace);
        (!is_everywhere).then_some(home)
    }

    /// A policy that names the key, and may care about its value.
    fn reading(&self, labelled: Labelled, id: &Id, (key, values): Changed<'_>) -> Option<&'a Id> {
        let index = self.index();
        let can_reach = |policy: &Id| {
            policy.family() == Family::Recognised
                || labelled == Labelled::Namespace
                || self
                    .only_namespace(policy)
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

impl<'a> Index<'a> {
    fn gather(
        &mut self,
        source: Source<'a>,
        path: &mut Vec<&'a str>,
        value: &'a Value,
        parent: &'a Value,
    ) {
        let policy = source.policy;
        let family = policy.family();
        let is_payload =
            family != Family::Recognised && path.iter().any(|field| PAYLOADS.contains(field));
        let is_selector = value
            .get("matchLabels")
            .or(value.get("matchExpressions"))
            .is_some();
        if family != Family::Recognised && !is_payload {
            if is_selector {
                return self.add_selector(source, path, value, parent);
            }
            if ["name", "names", "resourceNames"]
                .iter()
                .any(|own| value.get(own).is_some())
                && path
                    .last()
                    .is_some_and(|own| *own == "resources" || own.ends_with("esourceRules"))
            {
                self.by_name.push((policy, Role::at(policy, path), value));
            }
            if path.ends_with(&["resources", "annotations"]) {
                return self
                    .patterns
                    .extend(Node::root(value).fields().map(|(key, _)| (key, policy)));
            }
        }
        let is_in_condition = family == Family::Recognised
            || (!is_payload && path.iter().any(|field| CONDITIONS.contains(field)));
        let mut mention = |text: &'a str| {
            for word in words(text) {
                self.mentions.entry(word).or_default().insert(Mention {
                    policy,
                    is_in_condition,
                });
            }
        };
        let is_prose = matches!(path.last(), Some(&"message" | &"name" | &"description"));
        match value {
            Value::String(_) if is_prose => {}
            Value::String(text) if is_in_condition || reads_namespace(text) => mention(text),
            Value::String(text) if family == Family::Traffic && text.contains('/') => mention(text),
            Value::Object(fields) if is_in_condition => fields.keys().for_each(|key| mention(key)),
            _ => {}
        }
        for item in items(value) {
            self.gather(source, path, item, parent);
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            path.push(name);
            self.gather(source, path, field, value);
            path.pop();
        }
    }

    fn add_selector(
        &mut self,
        source: Source<'a>,
        path: &[&str],
        value: &'a Value,
        parent: &Value,
    ) {
        let Source { policy, about } = source;
        let labels = Node::root(&value["matchLabels"]);
        let has_glob = labels
            .fields()
            .any(|(key, value)| is_glob(key) || is_glob(value.text()));
        let selector = match Selector::deserialize(value) {
            Ok(selector) if !has_glob => selector,
            _ => {
                let expressions = items(&value["matchExpressions"])
                    .iter()
                    .filter_map(|own| own["key"].as_str());
                let keys = labels.fields().map(|(key, _)| key).chain(expressions);
                return self.patterns.extend(keys.map(|key| (key, policy)));
            }
        };
        let role = Role::at(policy, path);
        let is_peer = role == Role::Peer;
        let is_of_namespaces = path.last() == Some(&"namespaceSelector");
        let is_evaluated = is_of_namespaces
            && policy.kind.contains("Policy")
            && policy.family() != Family::Traffic;
        self.selections.push(Selection {
            policy,
            selector,
            is_of_namespaces,
            evaluated_as: is_evaluated.then(|| about.into()),
            is_confined: !is_of_namespaces
                && (!is_peer || parent.get("namespaceSelector").is_none()),
            role,
        });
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

fn reads_namespace(expression: &str) -> bool {
    ["namespaceObject", "namespaceLabels", "/namespaces/"]
        .iter()
        .any(|word| expression.contains(word))
}

/// The runs of characters that a key or value can have, and of each what follows `labels.`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c));
    runs.filter(|run| !run.is_empty()).flat_map(|run| {
        let selected = ["labels.", "annotations."]
            .iter()
            .find_map(|map| Some(run.split_once(map)?.1));
        let field = selected.and_then(|own| own.split('.').next());
        // A principal starts with a trust domain, which may be any.
        let principal = run.find("/ns/").map(|start| &run[start..]);
        [Some(run), selected, field, principal]
            .into_iter()
            .flatten()
    })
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

impl Role {
    /// That of a selector at this path of the policy.
    fn at(policy: &Id, path: &[&str]) -> Self {
        let is_override = path.iter().any(|field| field.ends_with("Overrides"));
        match policy.family() {
            Family::Admission if is_override || policy.kind.contains("Mutating") => Self::Governed,
            Family::Admission if path.iter().any(|field| field.starts_with("exclude")) => {
                Self::Exempt
            }
            Family::Admission => Self::Checked,
            Family::Exception => Self::Exempt,
            _ if path.contains(&"from") || path.contains(&"to") => Self::Peer,
            _ => Self::Governed,
        }
    }

    fn remark(self, policy: &Id, is_selected: bool) -> Remark {
        let policy = title(&policy.object());
        let (risk, text) = match (self, is_selected) {
            (Role::Checked, true) => (Risk::Tightens, format!("comes under {policy}")),
            (Role::Governed, true) => (Risk::Unknown, format!("comes under {policy}")),
            (Role::Checked | Role::Governed, false) => (Risk::Weakens, format!("escapes {policy}")),
            (Role::Exempt, true) => (Risk::Weakens, format!("becomes exempt, by {policy}")),
            (Role::Exempt, false) => (Risk::Tightens, format!("is no longer exempt, by {policy}")),
            (Role::Peer, true) => (
                Risk::Weakens,
                format!("gains the connections that {policy} allows"),
            ),
            (Role::Peer, false) => (
                Risk::Breaks,
                format!("loses the connections that {policy} allows"),
            ),
        };
        Remark::new(risk, text)
    }
}
