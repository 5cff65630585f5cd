//! Kyverno's ClusterPolicy and Policy: a file for each family of rules.

mod conditions;
mod context;
mod generate;
mod images;
mod json_patch;
mod kinds;
mod mutate;
mod overlap;
mod parts;
mod permissions;
mod pod_security;
mod refusals;
mod selection;

mod settings;
mod shape;
mod substitution;
mod validate;
mod variables;

pub use mutate::mutated_resources;

use self::{
    parts::{filters, foreach_entries, is_type, kind_of, kinds_of, overlays, scopes},
    selection::Reach,
    substitution::has_variable,
};
use crate::{
    catalog::Catalog,
    finding::{Findings, Node, Rule},
    policy::admission::lint::Cluster,
    schema::check_top_level,
};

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

impl<'a> Policy<'a> {
    fn new(root: &Node<'a>, catalog: &'a Catalog, cluster: Option<Cluster<'a>>) -> Self {
        let spec = root.get("spec");
        let namespace = match root.text_of("kind") {
            "Policy" => Some(root.get("metadata").text_of("namespace")),
            _ => None,
        };
        Self {
            namespace,
            background: spec.value["background"] != false,
            has_targets: spec
                .list("rules")
                .any(|rule| rule.get("mutate").has("targets")),
            spec,
            catalog,
            cluster,
        }
    }

    /// A rule that is not an object is left out, since the schema check has flagged it.
    fn rules(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.spec
            .list("rules")
            .filter(|rule| rule.value.is_object())
    }

    /// Whether it is a Policy, and not a ClusterPolicy.
    fn is_namespaced(&self) -> bool {
        self.namespace.is_some()
    }

    /// Whether a Policy names a namespace other than its own. A variable may be any.
    fn is_foreign(&self, namespace: &Node<'_>) -> bool {
        let Some(own) = self.namespace else {
            return false;
        };
        let differs = !own.is_empty() && own != namespace.text();
        namespace.is_set() && (differs || has_variable(namespace.text()))
    }
}

pub fn check<'a>(
    findings: &mut Findings,
    root: &Node<'a>,
    catalog: &'a Catalog,
    cluster: Option<Cluster<'a>>,
) {
    let policy = Policy::new(root, catalog, cluster);
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    shape::SHAPE.check_as(findings, &policy.spec, "Spec");
    settings::check(findings, root, &policy);
    for rule in policy.rules() {
        check_rule(findings, &policy, &rule);
    }
}

fn check_rule(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    selection::check(findings, policy, rule);
    overlap::check(findings, rule);
    kinds::check(findings, policy, rule);
    context::check(findings, rule);
    conditions::check(findings, rule);
    variables::check(findings, policy, rule);
    validate::check(findings, rule);
    mutate::check(findings, policy, rule);
    generate::check(findings, policy, rule);
    images::check(findings, policy, rule);
    permissions::check(findings, policy, rule);
}

pub fn check_exception(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    shape::SHAPE.check_as(findings, &spec, "Exception");
    selection::check_block(findings, &spec.get("match"), Reach::AnyNamespace);
    if spec.value["background"] != false {
        variables::forbid_requester(findings, &spec.get("match"));
    }
    for exempted in spec
        .list("exceptions")
        .filter(|own| own.value["policyName"] == "")
    {
        findings.require(Rule::PolicySchema, &exempted, &["policyName"]);
    }
    pod_security::check_exclusions(findings, &spec.get("podSecurity"), "");
}

pub fn check_cleanup(findings: &mut Findings, root: &Node<'_>) {
    let spec = root.get("spec");
    check_top_level(findings, root);
    findings.require(Rule::PolicySchema, root, &["spec"]);
    shape::SHAPE.check_as(findings, &spec, "Cleanup");
    let reach = match root.text_of("kind") {
        "CleanupPolicy" => Reach::OwnNamespace,
        _ => Reach::AnyNamespace,
    };
    for block in ["match", "exclude"].map(|field| spec.get(field)) {
        selection::check_block(findings, &block, reach);
        variables::forbid_requester(findings, &block);
    }
    let schedule = spec.get("schedule");
    let words: Vec<&str> = schedule.text().split_whitespace().collect();
    let times = words.iter().skip_while(|word| word.contains("TZ="));
    if schedule.value.is_string() && times.count() != 5 && !schedule.text().contains('@') {
        let message = "a schedule has five fields, as in cron";
        findings.flag(Rule::PolicySchema, &schedule, message);
    }
}
