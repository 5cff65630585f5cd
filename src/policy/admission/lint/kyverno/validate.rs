//! Validate rules: their bodies, patterns, Pod Security exclusions and CEL.

use super::{Findings, Node, Rule, foreach_entries, is_type, overlays};
use crate::{
    policy::admission::lint::cel_policies,
    schema::{Anchor, anchor},
};

const BODIES: [&str; 8] = ["pattern", "anyPattern", "deny", "foreach", "podSecurity", "cel", "manifests", "assert"];
const POD_CONTROLS: [&str; 5] = ["Host Namespaces", "HostPath Volumes", "Sysctls", "AppArmor", "Volume Types"];
const CONTAINER_CONTROLS: [&str; 5] =
    ["Capabilities", "Privileged Containers", "Host Ports", "/proc Mount Type", "Privilege Escalation"];
const SHARED_CONTROLS: [&str; 5] =
    ["HostProcess", "SELinux", "Seccomp", "Running as Non-root", "Running as Non-root user"];
const RESTRICTED_ONLY: [&str; 4] =
    ["Volume Types", "Privilege Escalation", "Running as Non-root", "Running as Non-root user"];

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    let validate = rule.get("validate");
    overlays(rule).iter().for_each(|overlay| check_metadata(findings, overlay));
    check_cel(findings, rule, &validate.get("cel"));
    if !is_type(rule, "validate") {
        return;
    }
    findings.one_of(Rule::ValidateBody, &validate, &BODIES, true);
    let entries = foreach_entries(&validate);
    for entry in &entries {
        findings.require(Rule::ValidateBody, entry, &["list"]);
        findings.one_of(Rule::ValidateBody, entry, &BODIES[..4], true);
    }
    for body in entries.iter().chain([&validate]) {
        let alternatives = body.get("anyPattern");
        findings.flag_if(
            alternatives.is_set() && !alternatives.value.is_array(),
            Rule::MalformedPolicy,
            &alternatives,
            "expected array",
        );
        for pattern in [body.get("pattern"), alternatives] {
            pattern.walk(&mut |key, field| match anchor(key) {
                Some((Anchor::AddIfAbsent, _)) => {
                    findings.flag(Rule::PatternAnchor, field, "+() adds a field, so it belongs in a mutation")
                }
                Some((Anchor::Existence, _)) => findings.flag_if(
                    field.items().next().is_none(),
                    Rule::PatternAnchor,
                    field,
                    "^() needs a list with an item",
                ),
                _ => {}
            });
        }
    }
    check_pod_security(findings, &validate.get("podSecurity"));
}

fn check_metadata(findings: &mut Findings, overlay: &Node<'_>) {
    for metadata in [overlay.get("metadata"), overlay.get("spec").get("template").get("metadata")] {
        for (_, value) in ["labels", "annotations"].into_iter().flat_map(|field| metadata.get(field).fields()) {
            // Null removes a key in a patch, and goes with a negation anchor in a pattern.
            findings.flag_if(
                !value.value.is_string() && !value.value.is_null(),
                Rule::MetadataValueNotString,
                &value,
                "the value must be a string",
            );
        }
    }
}

fn check_pod_security(findings: &mut Findings, pod_security: &Node<'_>) {
    for exclusion in pod_security.list("exclude") {
        let control = exclusion.text_of("controlName");
        let known = [POD_CONTROLS, CONTAINER_CONTROLS, SHARED_CONTROLS].concat().contains(&control);
        findings.flag_if(
            !known,
            Rule::PolicySchema,
            &exclusion.get("controlName"),
            "there is no Pod Security control of this name",
        );
        let mut flag = |wrong: bool, why: &str| {
            findings.flag_if(wrong, Rule::PodSecurityExclude, &exclusion, &format!("{control} {why}"))
        };
        flag(
            pod_security.text_of("level") == "baseline" && RESTRICTED_ONLY.contains(&control),
            "is not part of the baseline level",
        );
        flag(
            CONTAINER_CONTROLS.contains(&control) && !exclusion.has("images"),
            "is checked on containers, so it needs images",
        );
        flag(
            POD_CONTROLS.contains(&control) && exclusion.has("images"),
            "is checked on the pod, so it takes no images",
        );
        flag(
            exclusion.has("restrictedField") != exclusion.has("values"),
            "needs restrictedField and values together, or neither",
        );
    }
}

fn check_cel(findings: &mut Findings, rule: &Node<'_>, cel: &Node<'_>) {
    let preconditions = rule.get("celPreconditions");
    findings.flag_if(
        preconditions.is_set() && !cel.is_set(),
        Rule::CelMisuse,
        &preconditions,
        "celPreconditions need validate.cel",
    );
    if !cel.is_set() {
        return;
    }
    findings.flag_if(
        rule.has("context"),
        Rule::CelMisuse,
        &rule.get("context"),
        "CEL cannot read a context; use cel.variables",
    );
    if cel.has("paramKind") || cel.has("paramRef") {
        findings.require(Rule::CelMisuse, cel, &["paramKind", "paramRef"]);
        findings.require(Rule::CelMisuse, &cel.get("paramKind"), &["apiVersion", "kind"]);
        findings.one_of(Rule::CelMisuse, &cel.get("paramRef"), &["name", "selector"], true);
        findings.require(Rule::CelMisuse, &cel.get("paramRef"), &["parameterNotFoundAction"]);
    }
    cel_policies::check_conditions(findings, &preconditions, Rule::CelInvalid);
    cel_policies::check_block(findings, cel, "expressions", None);
}
