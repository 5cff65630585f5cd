//! Pods, and the kinds that make them.

use serde::Deserialize;

use super::{pods, refuse, require};
use crate::{
    base::{Labels, Selector, json::group_and_kind},
    finding::{Findings, Node},
    schema::{check_labels, check_selector},
    storage::pods::template_path,
};

/// The controller adds eleven characters to make the name of a Job.
const MAX_CRON_JOB_NAME_BYTES: usize = 52;

pub fn check(findings: &mut Findings, root: &Node<'_>) {
    let (group, kind) = group_and_kind(root.value);
    let spec = root.get("spec");
    if (group, kind) == ("", "Pod") {
        // The server lets this pass in a template.
        let containers = spec.list("initContainers").chain(spec.list("containers"));
        for image in containers
            .map(|own| own.get("image"))
            .filter(|own| own.text() != own.text().trim())
        {
            refuse(findings, &image, "may not start or end with a space");
        }
        return pods::check(findings, &spec, &[]);
    }
    let Some(path) = template_path(root.value) else {
        return;
    };
    let template = path
        .iter()
        .fold(root.clone(), |parent, field| parent.get(field));
    let claims = spec.list("volumeClaimTemplates");
    let claims: Vec<&str> = claims
        .map(|claim| claim.get("metadata").text_of("name"))
        .collect();
    pods::check(findings, &template.get("spec"), &claims);
    check_labels(findings, &template.get("metadata"));

    let restart_policy = template.get("spec").get("restartPolicy");
    match (group, restart_policy.text()) {
        ("batch", "Always") => refuse(findings, &restart_policy, "must be OnFailure or Never"),
        ("batch", _) | (_, "Always" | "") => {}
        _ => refuse(findings, &restart_policy, "must be Always"),
    }
    if spec.value["replicas"]
        .as_i64()
        .is_some_and(i64::is_negative)
    {
        refuse(findings, &spec.get("replicas"), "may not be negative");
    }
    let strategy = spec.get("strategy");
    if strategy.text_of("type") == "Recreate" && strategy.has("rollingUpdate") {
        refuse(
            findings,
            &strategy.get("rollingUpdate"),
            "may not be set for the type Recreate",
        );
    }
    if group == "apps" {
        check_selects_its_pods(findings, &spec, &template);
    } else if kind == "CronJob" {
        check_cron_job(findings, root);
    }
}

fn check_selects_its_pods(findings: &mut Findings, spec: &Node<'_>, template: &Node<'_>) {
    require(findings, spec, &["selector"]);
    let written = spec.get("selector");
    check_selector(findings, &written, |_| false);
    let Ok(selector) = Selector::deserialize(written.value) else {
        return;
    };
    let labels = Labels::deserialize(&template.value["metadata"]["labels"]).unwrap_or_default();
    if selector.selects_all() {
        refuse(findings, &written, "may not be empty");
    } else if !selector.matches(&labels) {
        refuse(
            findings,
            &written,
            "does not match the labels of the template",
        );
    }
}

fn check_cron_job(findings: &mut Findings, root: &Node<'_>) {
    let name = root.get("metadata").get("name");
    if name.text().len() > MAX_CRON_JOB_NAME_BYTES {
        refuse(
            findings,
            &name,
            format!("may have at most {MAX_CRON_JOB_NAME_BYTES} characters"),
        );
    }
    let schedule = root.get("spec").get("schedule");
    if !schedule.text().starts_with('@') && schedule.text().split_whitespace().count() != 5 {
        refuse(
            findings,
            &schedule,
            "must have five fields, such as 0 3 * * *",
        );
    }
}
