//! The policy as a whole: its metadata, its switches, and its list of rules.

use std::collections::HashSet;

use super::{Findings, Node, Policy, RULE_TYPES, Rule, is_type, selection};
use crate::{
    model::kyverno::{AUTOGEN_ANNOTATION, glob},
    policy::admission::lint::cel_policies,
};

pub fn check(findings: &mut Findings, root: &Node<'_>, policy: &Policy<'_>) {
    let (metadata, spec) = (root.get("metadata"), &policy.spec);
    let autogen = metadata.get("annotations").get(AUTOGEN_ANNOTATION);
    findings.flag_if(
        metadata.text_of("name").len() > 63,
        Rule::PolicyMetadata,
        &metadata.get("name"),
        "a name may have at most 63 bytes",
    );
    findings.flag_if(
        autogen.text() == "all",
        Rule::PolicyMetadata,
        &autogen,
        "list the controllers, or remove the annotation",
    );
    let misplaced = policy.namespace.is_none() && metadata.has("namespace");
    findings.flag_if(misplaced, Rule::PolicyMetadata, &metadata.get("namespace"), "a ClusterPolicy has no namespace");

    let webhook = spec.get("webhookConfiguration");
    for timeout in [spec.get("webhookTimeoutSeconds"), webhook.get("timeoutSeconds")] {
        let wrong = timeout.value.as_i64().is_some_and(|seconds| !(1..=30).contains(&seconds));
        findings.flag_if(wrong, Rule::WebhookTimeout, &timeout, "the timeout must be from 1 to 30 seconds");
    }
    for (old, new) in [("webhookTimeoutSeconds", "timeoutSeconds"), ("failurePolicy", "failurePolicy")] {
        let message = format!("webhookConfiguration.{new} replaces this, and is set too");
        findings.flag_if(spec.has(old) && webhook.has(new), Rule::DeprecatedField, &spec.get(old), &message);
    }
    let removed = spec.get("generateExistingOnPolicyUpdate");
    findings.flag_if(removed.is_set(), Rule::DeprecatedField, &removed, "use generate.generateExisting in the rule");
    cel_policies::check_conditions(findings, &webhook.get("matchConditions"), Rule::MatchConditionCel);

    if spec.value["admission"] == false {
        let writes = spec.list("rules").any(|rule| RULE_TYPES[1..].iter().any(|kind| is_type(&rule, kind)));
        let at = spec.get("admission");
        findings.flag_if(
            !policy.background,
            Rule::ProcessingDisabled,
            &at,
            "with background off too, the policy never runs",
        );
        findings.flag_if(writes, Rule::ProcessingDisabled, &at, "only validate rules can run without admission");
    }

    check_action(findings, &spec.get("validationFailureAction"));
    let overrides = spec.get("validationFailureActionOverrides");
    findings.flag_if(
        policy.namespace.is_some() && overrides.is_set(),
        Rule::OverrideInvalid,
        &overrides,
        "a Policy covers one namespace",
    );
    check_overrides(findings, &overrides);

    let mut names = HashSet::new();
    for rule in spec.list("rules").filter(|rule| rule.value.is_object()) {
        let name = rule.get("name");
        findings.flag_if(
            name.is_set() && !names.insert(name.text()),
            Rule::DuplicateRuleName,
            &name,
            "an earlier rule has this name",
        );
        findings.flag_if(
            name.text().chars().count() > 63,
            Rule::PolicySchema,
            &name,
            "a rule's name may have at most 63 characters",
        );
        match RULE_TYPES.into_iter().filter(|kind| is_type(&rule, kind)).collect::<Vec<_>>()[..] {
            [] => findings.flag(Rule::TypeMissing, &rule, format!("needs one of {}", RULE_TYPES.join(", "))),
            [_] => {}
            ref several => {
                findings.flag(Rule::TypeMultiple, &rule, format!("has {}, but takes only one", several.join(" and ")))
            }
        }
        check_overrides(findings, &rule.get("validate").get("failureActionOverrides"));
    }
}

fn check_action(findings: &mut Findings, action: &Node<'_>) {
    findings.flag_if(
        matches!(action.text(), "audit" | "enforce"),
        Rule::DeprecatedValue,
        action,
        "the lower-case form is deprecated",
    );
}

fn check_overrides(findings: &mut Findings, overrides: &Node<'_>) {
    let mut earlier: Vec<(bool, &str)> = Vec::new();
    for entry in overrides.items() {
        check_action(findings, &entry.get("action"));
        selection::check_selector(findings, &entry.get("namespaceSelector"));
        let enforces = entry.text_of("action").eq_ignore_ascii_case("enforce");
        for namespace in entry.list("namespaces") {
            let own = namespace.text();
            if let Some((_, other)) =
                earlier.iter().find(|(action, other)| *action != enforces && (glob(own, other) || glob(other, own)))
            {
                findings.flag(
                    Rule::OverrideInvalid,
                    &namespace,
                    format!("{own} overlaps {other}, which has the other action"),
                );
            }
            earlier.push((enforces, own));
        }
    }
}
