//! Finds the parts of a rule, whatever shape the manifest has.

use crate::{base::json::holds_something, finding::Node, model::kyverno::KindPattern};

/// An empty block does not give a rule that type, except that `deny: {}` is a whole validation, and
/// a patch of nulls a whole mutation.
pub fn is_type(rule: &Node<'_>, rule_type: &str) -> bool {
    let body = rule.get(rule_type);
    holds_something(body.value)
        || ["deny", "pattern", "patchStrategicMerge"]
            .iter()
            .any(|field| body.has(field))
}

/// The entries of a match or exclude block: those of `any` and `all`, or else the block itself.
pub fn filters<'a>(block: &Node<'a>) -> Vec<Node<'a>> {
    let mut filters: Vec<_> = block.list("any").chain(block.list("all")).collect();
    if filters.is_empty() || holds_something(&block.value["resources"]) {
        filters.push(block.clone());
    }
    filters
}

/// The kinds that a match or exclude block names.
pub fn kinds_of<'a>(block: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    filters(block)
        .into_iter()
        .flat_map(|filter| filter.get("resources").list("kinds"))
}

/// The kind of what a rule generates, or of an existing object that it mutates.
pub fn kind_of(target: &Node<'_>) -> KindPattern {
    KindPattern::of_target(target.text_of("apiVersion"), target.text_of("kind"))
}

/// A body's foreach entries, each followed by those nested in it.
pub fn foreach_entries<'a>(body: &Node<'a>) -> Vec<Node<'a>> {
    let mut entries = Vec::new();
    for entry in body.list("foreach") {
        entries.push(entry.clone());
        entries.extend(foreach_entries(&entry));
    }
    entries
}

/// The rule, and each part of it that can have a context and preconditions of its own.
pub fn scopes<'a>(rule: &Node<'a>) -> Vec<Node<'a>> {
    let mut scopes = vec![rule.clone()];
    for rule_type in ["validate", "mutate", "generate"] {
        scopes.extend(foreach_entries(&rule.get(rule_type)));
    }
    scopes.extend(rule.get("mutate").list("targets"));
    scopes
}

/// The patterns and overlays of a rule, which have the shape of the matched object.
pub fn overlays<'a>(rule: &Node<'a>) -> Vec<Node<'a>> {
    let mut overlays = Vec::new();
    for outer in [rule.get("validate"), rule.get("mutate")] {
        let entries = foreach_entries(&outer);
        for body in [outer].into_iter().chain(entries) {
            overlays.extend(body.list("anyPattern"));
            overlays.push(body.get("pattern"));
            overlays.push(body.get("patchStrategicMerge"));
        }
    }
    overlays.retain(Node::is_set);
    overlays
}
