//! The policy as a whole: its metadata, its switches, and its list of rules.

use std::collections::HashSet;

use super::{Findings, Node, Policy, Rule, is_type, selection::check_namespace_selector};
use crate::{
    finding::Severity,
    model::kyverno::{AUTOGEN_ANNOTATION, glob},
    policy::admission::lint::cel_policies,
};

const RULE_TYPES: [&str; 4] = ["validate", "mutate", "generate", "verifyImages"];
const MAX_NAME_LENGTH: usize = 63;

pub fn check(findings: &mut Findings, root: &Node<'_>, policy: &Policy<'_>) {
    let spec = &policy.spec;
    let webhook = spec.get("webhookConfiguration");
    check_metadata(findings, policy, &root.get("metadata"));
    check_timeout(findings, &spec.get("webhookTimeoutSeconds"));
    check_timeout(findings, &webhook.get("timeoutSeconds"));
    check_deprecated_fields(findings, spec, &webhook);
    cel_policies::check_conditions(
        findings,
        &webhook.get("matchConditions"),
        Rule::MatchConditionCel,
    );
    if spec.value["admission"] == false {
        check_without_admission(findings, policy);
    }
    check_failure_actions(findings, policy);

    let mut earlier_names = HashSet::new();
    for rule in policy.rules() {
        check_rule_name(findings, &rule.get("name"), &mut earlier_names);
        check_rule_type(findings, &rule);
        check_overrides(
            findings,
            &rule.get("validate").get("failureActionOverrides"),
        );
    }
}

fn check_metadata(findings: &mut Findings, policy: &Policy<'_>, metadata: &Node<'_>) {
    let name = metadata.get("name");
    if name.text().len() > MAX_NAME_LENGTH {
        let message = format!("a name may have at most {MAX_NAME_LENGTH} bytes");
        findings.flag(Rule::PolicyMetadata, &name, message);
    }
    let autogen = metadata.get("annotations").get(AUTOGEN_ANNOTATION);
    if autogen.text() == "all" {
        let message = "list the controllers, or remove the annotation";
        findings.flag(Rule::PolicyMetadata, &autogen, message);
    }
    let namespace = metadata.get("namespace");
    if !policy.is_namespaced() && namespace.is_set() {
        // Kustomize sets one on every kind whose scope it does not know.
        let message =
            "a ClusterPolicy has no namespace; the API server drops it, but Kyverno's CLI objects";
        findings.flag_as(Severity::Warning, Rule::PolicyMetadata, &namespace, message);
    }
}

fn check_timeout(findings: &mut Findings, timeout: &Node<'_>) {
    if let Some(seconds) = timeout.value.as_i64()
        && !(1..=30).contains(&seconds)
    {
        let message = "the timeout must be from 1 to 30 seconds";
        findings.flag(Rule::WebhookTimeout, timeout, message);
    }
}

fn check_deprecated_fields(findings: &mut Findings, spec: &Node<'_>, webhook: &Node<'_>) {
    let moved = [
        ("webhookTimeoutSeconds", "timeoutSeconds"),
        ("failurePolicy", "failurePolicy"),
    ];
    for (old, new) in moved {
        if spec.has(old) && webhook.has(new) {
            let message = format!("webhookConfiguration.{new} replaces this, and is set too");
            findings.flag(Rule::DeprecatedField, &spec.get(old), message);
        }
    }
    let removed = spec.get("generateExistingOnPolicyUpdate");
    if removed.is_set() {
        let message = "use generate.generateExisting in the rule";
        findings.flag(Rule::DeprecatedField, &removed, message);
    }
}

fn check_without_admission(findings: &mut Findings, policy: &Policy<'_>) {
    let admission = policy.spec.get("admission");
    if !policy.background {
        let message = "with background off too, the policy never runs";
        findings.flag(Rule::ProcessingDisabled, &admission, message);
    }
    let mut types = policy.rules().flat_map(|rule| types_of(&rule));
    if types.any(|rule_type| rule_type != "validate") {
        let message = "only validate rules can run without admission";
        findings.flag(Rule::ProcessingDisabled, &admission, message);
    }
}

fn check_rule_name<'a>(findings: &mut Findings, name: &Node<'a>, earlier: &mut HashSet<&'a str>) {
    if name.is_set() && !earlier.insert(name.text()) {
        let message = "an earlier rule has this name";
        findings.flag(Rule::DuplicateRuleName, name, message);
    }
    if name.text().chars().count() > MAX_NAME_LENGTH {
        let message = format!("a rule's name may have at most {MAX_NAME_LENGTH} characters");
        findings.flag(Rule::PolicySchema, name, message);
    }
}

fn types_of(rule: &Node<'_>) -> Vec<&'static str> {
    RULE_TYPES
        .into_iter()
        .filter(|rule_type| is_type(rule, rule_type))
        .collect()
}

fn check_rule_type(findings: &mut Findings, rule: &Node<'_>) {
    let types = types_of(rule);
    if types.is_empty() {
        let message = format!("needs one of {}", RULE_TYPES.join(", "));
        // An empty list or block within one is enough for Kyverno, though the rule does nothing.
        let mut parts = RULE_TYPES.iter().flat_map(|own| rule.get(own).fields());
        let is_accepted =
            parts.any(|(name, own)| ["cel", "foreach"].contains(&name) && !own.value.is_null());
        let severity = if is_accepted {
            Severity::Warning
        } else {
            Severity::Error
        };
        findings.flag_as(severity, Rule::TypeMissing, rule, message);
    } else if types.len() > 1 {
        let message = format!("has {}, but takes only one", types.join(" and "));
        findings.flag(Rule::TypeMultiple, rule, message);
    }
}

fn check_failure_actions(findings: &mut Findings, policy: &Policy<'_>) {
    check_action(findings, &policy.spec.get("validationFailureAction"));
    let overrides = policy.spec.get("validationFailureActionOverrides");
    if policy.is_namespaced() && overrides.is_set() {
        let message = "a Policy covers one namespace";
        findings.flag(Rule::OverrideInvalid, &overrides, message);
    }
    check_overrides(findings, &overrides);
}

fn check_action(findings: &mut Findings, action: &Node<'_>) {
    if matches!(action.text(), "audit" | "enforce") {
        let message = "the lower-case form is deprecated";
        findings.flag(Rule::DeprecatedValue, action, message);
    }
}

/// The action that an override gives to the namespaces of one glob.
struct Override<'a> {
    namespaces: &'a str,
    enforces: bool,
}

impl Override<'_> {
    fn contradicts(&self, other: &Self) -> bool {
        self.enforces != other.enforces
            && (glob(self.namespaces, other.namespaces) || glob(other.namespaces, self.namespaces))
    }
}

fn check_overrides(findings: &mut Findings, overrides: &Node<'_>) {
    let mut earlier: Vec<Override<'_>> = Vec::new();
    for entry in overrides.items() {
        check_action(findings, &entry.get("action"));
        check_namespace_selector(findings, &entry);
        let enforces = entry.text_of("action").eq_ignore_ascii_case("enforce");
        for node in entry.list("namespaces") {
            let own = Override {
                namespaces: node.text(),
                enforces,
            };
            if let Some(other) = earlier.iter().find(|other| own.contradicts(other)) {
                let message = format!(
                    "{} overlaps {}, which has the other action",
                    own.namespaces, other.namespaces
                );
                findings.flag(Rule::OverrideInvalid, &node, message);
            }
            earlier.push(own);
        }
    }
}
