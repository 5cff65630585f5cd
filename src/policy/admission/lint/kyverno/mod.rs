//! Kyverno's ClusterPolicy and Policy: a file for each family of rules.

mod conditions;
mod context;
mod generate;
mod images;
mod kinds;
mod mutate;
mod overlap;
mod permissions;
mod selection;
mod settings;
mod shape;
mod validate;
mod variables;

pub use mutate::mutated_resources;

use crate::{
    base::json::holds_something,
    catalog::Catalog,
    finding::{Findings, Node, Rule},
    policy::admission::lint::Cluster,
    schema::check_top_level,
};

const RULE_TYPES: [&str; 4] = ["validate", "mutate", "generate", "verifyImages"];

/// What the checks of one rule need to know about its policy.
struct Policy<'a> {
    spec: Node<'a>,
    /// For kind Policy, its namespace, which is empty if the manifest leaves it to `-n`.
    namespace: Option<&'a str>,
    background: bool,
    /// Some rule mutates existing objects, which lets every rule read the requester.
    has_targets: bool,
    catalog: &'a Catalog,
    cluster: Option<Cluster<'a>>,
}

impl Policy<'_> {
    /// Whether a Policy names a namespace other than its own. A variable may be any.
    fn is_foreign(&self, namespace: &str) -> bool {
        self.namespace.is_some_and(|own| has_variable(namespace) || (!own.is_empty() && own != namespace))
    }
}

pub fn check<'a>(findings: &mut Findings, root: &Node<'a>, catalog: &'a Catalog, cluster: Option<Cluster<'a>>) {
    let spec = root.get("spec");
    let policy = Policy {
        namespace: (root.text_of("kind") == "Policy").then(|| root.get("metadata").text_of("namespace")),
        background: spec.value["background"] != false,
        has_targets: spec.list("rules").any(|rule| rule.get("mutate").has("targets")),
        spec,
        catalog,
        cluster,
    };
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    shape::SHAPE.check_as(findings, &policy.spec, "Spec");
    settings::check(findings, root, &policy);
    for rule in policy.spec.list("rules").filter(|rule| rule.value.is_object()) {
        let families = [
            selection::check,
            overlap::check,
            kinds::check,
            context::check,
            conditions::check,
            variables::check,
            validate::check,
            mutate::check,
            generate::check,
            images::check,
            permissions::check,
        ];
        families.iter().for_each(|check| check(findings, &policy, &rule));
    }
}

pub fn check_exception(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    shape::SHAPE.check_as(findings, &spec, "Exception");
    selection::check_block(findings, &spec.get("match"), false);
}

/// An empty block does not give a rule that type, except that `deny: {}` is a whole validation.
fn is_type(rule: &Node<'_>, kind: &str) -> bool {
    holds_something(&rule.value[kind]) || rule.get(kind).has("deny")
}

fn has_variable(text: &str) -> bool {
    text.contains("{{")
}

/// The entries of a match or exclude block: those of `any` and `all`, or else the block itself.
fn filters<'a>(block: &Node<'a>) -> Vec<Node<'a>> {
    let mut filters: Vec<_> = block.list("any").chain(block.list("all")).collect();
    if filters.is_empty() || holds_something(&block.value["resources"]) {
        filters.push(block.clone());
    }
    filters
}

fn kinds_of<'a>(block: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    filters(block).into_iter().flat_map(|filter| filter.get("resources").list("kinds"))
}

/// A body's foreach entries, nested ones included.
fn foreach_entries<'a>(body: &Node<'a>) -> Vec<Node<'a>> {
    body.list("foreach").flat_map(|entry| [vec![entry.clone()], foreach_entries(&entry)].concat()).collect()
}

/// The rule, and each part of it that can have a context and preconditions of its own.
fn scopes<'a>(rule: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    let entries = ["validate", "mutate", "generate"].map(|body| foreach_entries(&rule.get(body))).concat();
    [rule.clone()].into_iter().chain(entries).chain(rule.get("mutate").list("targets"))
}

/// The patterns and overlays of a rule, which have the shape of the matched object.
fn overlays<'a>(rule: &Node<'a>) -> Vec<Node<'a>> {
    let bodies = ["validate", "mutate"].map(|body| rule.get(body));
    let bodies = bodies.iter().flat_map(|body| [vec![body.clone()], foreach_entries(body)].concat());
    let found =
        bodies.flat_map(|body| body.list("anyPattern").chain([body.get("pattern"), body.get("patchStrategicMerge")]));
    found.filter(Node::is_set).collect()
}
