//! The exclusions of a `validate.podSecurity` block.

use super::{Findings, Node, Rule};

const POD_CONTROLS: [&str; 5] = [
    "Host Namespaces",
    "HostPath Volumes",
    "Sysctls",
    "AppArmor",
    "Volume Types",
];
const CONTAINER_CONTROLS: [&str; 5] = [
    "Capabilities",
    "Privileged Containers",
    "Host Ports",
    "/proc Mount Type",
    "Privilege Escalation",
];
const SHARED_CONTROLS: [&str; 5] = [
    "HostProcess",
    "SELinux",
    "Seccomp",
    "Running as Non-root",
    "Running as Non-root user",
];
const RESTRICTED_ONLY: [&str; 4] = [
    "Volume Types",
    "Privilege Escalation",
    "Running as Non-root",
    "Running as Non-root user",
];

pub fn check(findings: &mut Findings, pod_security: &Node<'_>) {
    check_exclusions(
        findings,
        &pod_security.get("exclude"),
        pod_security.text_of("level"),
    );
}

/// An exception has no level of its own.
pub fn check_exclusions(findings: &mut Findings, exclusions: &Node<'_>, level: &str) {
    for exclusion in exclusions.items() {
        check_control_name(findings, &exclusion.get("controlName"));
        check_exclusion(findings, &exclusion, level);
    }
}

fn check_control_name(findings: &mut Findings, name: &Node<'_>) {
    let controls = [POD_CONTROLS, CONTAINER_CONTROLS, SHARED_CONTROLS];
    if !controls.as_flattened().contains(&name.text()) {
        let message = "there is no Pod Security control of this name";
        findings.flag(Rule::PolicySchema, name, message);
    }
}

fn check_exclusion(findings: &mut Findings, exclusion: &Node<'_>, level: &str) {
    let control = exclusion.text_of("controlName");
    if level == "baseline" && RESTRICTED_ONLY.contains(&control) {
        let message = format!("{control} is not part of the baseline level");
        findings.flag(Rule::PodSecurityExclude, exclusion, message);
    }
    if CONTAINER_CONTROLS.contains(&control) && !exclusion.has("images") {
        let message = format!("{control} is checked on containers, so it needs images");
        findings.flag(Rule::PodSecurityExclude, exclusion, message);
    }
    if POD_CONTROLS.contains(&control) && exclusion.has("images") {
        let message = format!("{control} is checked on the pod, so it takes no images");
        findings.flag(Rule::PodSecurityExclude, exclusion, message);
    }
    if exclusion.has("restrictedField") != exclusion.has("values") {
        let message = format!("{control} needs restrictedField and values together, or neither");
        findings.flag(Rule::PodSecurityExclude, exclusion, message);
    }
}
