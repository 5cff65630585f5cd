//! The selectors, names and words in the policies, gathered once so that each object is a look-up.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::Value;

use super::Role;
use crate::{
    base::{Name, Selector, SelectorIndex, json::items},
    crd,
    finding::Node,
    model::{istio, kyverno::is_glob},
    rbac,
    report::diff::objects::{Family, Forms, Id, Sides},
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

pub struct Selection<'a> {
    pub policy: &'a Id,
    pub selector: Selector,
    pub is_of_namespaces: bool,
    pub is_confined: bool,
    pub role: Role,
    /// The admission policy whose standing in a namespace turns on it.
    pub evaluated_as: Option<Name>,
}

/// A word in a policy, which may be a key or a value that it looks for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention<'a> {
    pub policy: &'a Id,
    /// Elsewhere it is in a check, and only a namespace's labels can switch one of those off.
    pub is_in_condition: bool,
}

#[derive(Default)]
pub struct Index<'a> {
    pub selections: Vec<Selection<'a>>,
    /// By the one namespace in which they select, which is empty if it may be any.
    pub by_scope: HashMap<Name, Scope>,
    pub mentions: HashMap<&'a str, BTreeSet<Mention<'a>>>,
    /// The keys of selectors that have globs, or that are over annotations.
    pub patterns: Vec<(&'a str, &'a Id)>,
    /// The filters that pick objects by name.
    pub by_name: Vec<(&'a Id, Role, &'a Value)>,
}

pub struct Scope {
    /// Positions among all selections.
    pub members: Vec<usize>,
    pub by_label: SelectorIndex,
}

/// An object whose fields are being indexed.
#[derive(Clone, Copy)]
struct Source<'a> {
    policy: &'a Id,
    /// The name of the policy that it is, binds or makes an exception to.
    about: &'a str,
}

/// What a guardrail selects is evaluated, and the others select no objects.
pub fn can_select(group: &str, kind: &str) -> bool {
    ![rbac::GROUP, crd::GROUP].contains(&group) && !["LimitRange", "ResourceQuota"].contains(&kind)
}

/// `None` for a policy that holds in every namespace.
pub fn only_namespace<'p>(policy: &'p Id, root_namespace: &str) -> Option<&'p Name> {
    let home = &policy.key.namespace;
    let is_everywhere = home.is_empty()
        || policy.family() == Family::Exception
        || (policy.group == istio::GROUP && home == root_namespace);
    (!is_everywhere).then_some(home)
}

impl<'a> Index<'a> {
    pub fn of(sides: &Sides<'a>, root_namespace: &str) -> Self {
        let mut index = Self::default();
        for (id, policy) in Sides::of(&sides.after, &Family::POLICIES) {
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
        index.by_scope = index.scopes(root_namespace);
        index
    }

    fn scopes(&self, root_namespace: &str) -> HashMap<Name, Scope> {
        let selections = &self.selections;
        let mut by_scope: HashMap<Name, Vec<usize>> = HashMap::new();
        for (position, selection) in selections.iter().enumerate() {
            let home =
                only_namespace(selection.policy, root_namespace).filter(|_| selection.is_confined);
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
