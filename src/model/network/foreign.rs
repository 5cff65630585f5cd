//! A network policy of another engine. It is not evaluated, so all that is read is where it may have
//! an effect. Whatever is not understood widens that.

use std::sync::LazyLock;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::Direction;
use crate::{
    base::{Key, Labels, Read, Selector, json::items, pattern},
    model::core::NAME_LABEL,
};

/// The starts of the labels that an engine makes up, and that no pod really has.
const MADE_UP: [&str; 5] = [
    "io.cilium.",
    "io.kubernetes.pod.",
    "pcns.",
    "pcsa.",
    "projectcalico.org/",
];

#[derive(Debug, PartialEq)]
pub struct ForeignPolicy {
    pub subjects: Vec<Subject>,
    /// By [`Direction`].
    directions: [bool; 2],
    /// It is consulted only where no NetworkPolicy isolates the pod.
    pub is_in_baseline_tier: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Subject {
    pub namespaces: Selector,
    pub pods: Selector,
}

impl ForeignPolicy {
    pub fn governs(&self, direction: Direction) -> bool {
        self.directions[direction as usize]
    }
}

impl Read for ForeignPolicy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        // Cilium takes a list too.
        let mut specs = Vec::from_iter(items(&object["specs"]));
        if specs.is_empty() || object["spec"].is_object() {
            specs.push(&object["spec"]);
        }
        let governs = |direction| specs.iter().any(|spec| governs(spec, direction));
        Ok(Self {
            subjects: specs.iter().flat_map(|spec| subjects(spec)).collect(),
            directions: Direction::BOTH.map(governs),
            is_in_baseline_tier: object["spec"]["tier"] == "Baseline",
        })
    }
}

/// One that names neither direction is taken to govern both.
fn governs(spec: &Value, direction: Direction) -> bool {
    let names = |direction: Direction| {
        let name = direction.field();
        let is_type = |own: &Value| {
            own.as_str()
                .is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        spec.get(name).is_some()
            || spec.get(format!("{name}Deny")).is_some()
            || spec["enableDefaultDeny"][name] == true
            || items(&spec["types"]).iter().any(is_type)
    };
    names(direction) || !Direction::BOTH.into_iter().any(names)
}

fn subjects(spec: &Value) -> Vec<Subject> {
    let of_both = |peer: &Value| Subject {
        namespaces: selector(&peer["namespaceSelector"]),
        pods: selector(&peer["podSelector"]),
    };
    if let applied_to @ [_, ..] = items(&spec["appliedTo"]) {
        return applied_to.iter().map(of_both).collect();
    }
    if let Some(pods) = spec["subject"].get("pods") {
        return vec![of_both(pods)];
    }
    if let Some(endpoints) = spec.get("endpointSelector") {
        return Vec::from_iter(of_cilium(endpoints));
    }
    if spec.get("nodeSelector").is_some() {
        return Vec::new();
    }
    vec![Subject {
        namespaces: selector(&spec["subject"]["namespaces"]),
        pods: of_calico(spec["selector"].as_str().unwrap_or_default()),
    }]
}

/// Cilium puts a pod's namespace among its labels. `None` for one of its own endpoints, which is no pod.
fn of_cilium(endpoints: &Value) -> Option<Subject> {
    let labels = Labels::deserialize(&endpoints["matchLabels"]).unwrap_or_default();
    let of_namespace = |(key, value): (&String, &String)| {
        let key = match without_source(key) {
            "io.kubernetes.pod.namespace" => NAME_LABEL,
            other => other.strip_prefix("io.cilium.k8s.namespace.labels.")?,
        };
        Some((key.to_owned(), value.clone()))
    };
    let is_reserved = labels.keys().any(|key| key.starts_with("reserved:"));
    (!is_reserved).then(|| Subject {
        namespaces: of_labels(Some(labels.iter().filter_map(of_namespace).collect())),
        pods: selector(endpoints),
    })
}

fn without_source(key: &str) -> &str {
    let bare = ["k8s:", "any:"]
        .iter()
        .find_map(|source| key.strip_prefix(source));
    bare.unwrap_or(key)
}

fn selector(written: &Value) -> Selector {
    widened(LabelSelector::deserialize(written).unwrap_or_default())
}

/// Only `a == 'b' && c == 'd'` is understood.
fn of_calico(expression: &str) -> Selector {
    static TERM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\s*([\w./-]+)\s*==\s*['"]([^'"]*)['"]\s*$"#));
    let label = |term| {
        let (_, [key, value]) = TERM.captures(term)?.extract();
        Some((key.to_owned(), value.to_owned()))
    };
    of_labels(expression.split("&&").map(label).collect())
}

fn of_labels(labels: Option<Labels>) -> Selector {
    widened(LabelSelector {
        match_labels: labels,
        match_expressions: None,
    })
}

/// Without what it asks of labels that are not the pod's own. Cilium may put a source before a key.
fn widened(written: LabelSelector) -> Selector {
    let own = |key: &str| {
        let key = without_source(key);
        let is_made_up = key.contains(':') || MADE_UP.iter().any(|start| key.starts_with(start));
        (!is_made_up).then(|| key.to_owned())
    };
    let labels = written.match_labels.into_iter().flatten();
    let expressions = written.match_expressions.into_iter().flatten();
    let expressions = expressions.filter_map(|mut expression| {
        expression.key = own(&expression.key)?;
        Some(expression)
    });
    let selector = LabelSelector {
        match_labels: Some(
            labels
                .filter_map(|(key, value)| Some((own(&key)?, value)))
                .collect(),
        ),
        match_expressions: Some(expressions.collect()),
    };
    selector.try_into().unwrap_or_default()
}
