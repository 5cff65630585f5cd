//! When Kyverno says that a rule "is matching an empty set". Its test is not quite that.
//!
//! <https://github.com/kyverno/kyverno/blob/main/api/kyverno/v1/rule_types.go>

use serde_json::Value;

use super::Node;
use crate::{
    base::json::{holds_something, items},
    model::kyverno::glob,
};

pub fn calls_empty(matched: &Node<'_>, excluded: &Node<'_>) -> bool {
    if matched.has("all") || excluded.has("all") || !holds_something(excluded.value) {
        return false;
    }
    let (matched, excluded) = (matched.value, excluded.value);
    let [matches, cuts] = [matched, excluded].map(|block| items(&block["any"]));
    if !matches.is_empty() && !cuts.is_empty() {
        return matches.iter().any(|filter| cuts.contains(filter));
    }
    // From here it compares the flat forms, even if one side is written with `any`.
    let lists_all = |matched: &Value, excluded: &Value, field: &str| {
        let [listed, cut] = [matched, excluded].map(|side| items(&side[field]));
        cut.is_empty() || (!listed.is_empty() && listed.iter().all(|item| cut.contains(item)))
    };
    let requesters = ["roles", "clusterRoles", "subjects"];
    if !requesters
        .iter()
        .all(|field| lists_all(matched, excluded, field))
    {
        return false;
    }
    let (matched, excluded) = (&matched["resources"], &excluded["resources"]);
    if holds_something(&excluded["name"]) && !glob(text(&excluded["name"]), text(&matched["name"]))
    {
        return false;
    }
    if holds_something(&excluded["names"]) {
        let is_cut = |name: &Value| {
            items(&excluded["names"])
                .iter()
                .any(|own| glob(text(own), text(name)))
        };
        return items(&matched["names"]).iter().any(is_cut);
    }
    let selectors_agree = |field: &str| {
        let (matched, excluded) = (&matched[field], &excluded[field]);
        let labels = Node::root(&matched["matchLabels"]);
        let has_each_label = holds_something(labels.value)
            && labels
                .fields()
                .all(|(key, own)| excluded["matchLabels"][key] == *own.value);
        matched.is_null() == excluded.is_null()
            && lists_all(matched, excluded, "matchExpressions")
            && (has_each_label || !holds_something(&excluded["matchLabels"]))
    };
    ["namespaces", "kinds", "operations"]
        .iter()
        .all(|field| lists_all(matched, excluded, field))
        && ["selector", "namespaceSelector"]
            .into_iter()
            .all(selectors_agree)
        && matched["annotations"] == excluded["annotations"]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
