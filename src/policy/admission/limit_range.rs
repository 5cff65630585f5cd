//! What the namespace's LimitRanges give a new pod, and demand of it and of a claim.
//!
//! <https://kubernetes.io/docs/concepts/policy/limit-range/>

use serde_json::Value;

use super::{
    Failure, Request, Verdict,
    quota::{amounts, pod_total},
};
use crate::{
    base::json::items,
    model::limits::{Amounts, Limit, LimitRange},
    snapshot::{Snapshot, Table},
    storage::plugins,
};

pub static LIMIT_RANGES: Table<LimitRange> = Table::namespaced("", "LimitRange", "limitranges");

pub fn set_defaults(snapshot: &Snapshot, namespace: &str, pod: &mut Value) {
    let limits = snapshot
        .within(&LIMIT_RANGES, namespace)
        .flat_map(|(_, range)| &range.limits);
    for limit in limits.filter(|own| own.r#type == "Container") {
        plugins::default_resources(pod, &limit.default_limits, &limit.default_requests);
    }
}

pub fn judge(snapshot: &Snapshot, request: &Request<'_>, verdict: &mut Verdict) {
    for (key, range) in snapshot.within(&LIMIT_RANGES, &request.key.namespace) {
        for limit in &range.limits {
            for (subject, requests, limits) in subjects(request, &limit.r#type) {
                let refusals = breaches(limit, &requests, &limits).into_iter();
                verdict.failures.extend(refusals.map(|why| {
                    Failure::denial(
                        "LimitRange",
                        &key.name,
                        format!("LimitRange {}: {subject} {why}", key.name),
                    )
                }));
            }
        }
    }
}

/// What a limit of this type is about, with the requests and limits of each.
fn subjects(request: &Request<'_>, kind: &str) -> Vec<(String, Amounts, Amounts)> {
    let spec = &request.object["spec"];
    let is_new_pod = request.is_for_pods() && request.old_object.is_none();
    match kind {
        "Container" if is_new_pod => {
            let containers = items(&spec["initContainers"])
                .iter()
                .chain(items(&spec["containers"]));
            let subject = |own: &Value| {
                (
                    format!("container {}", own["name"]),
                    amounts(own, "requests"),
                    amounts(own, "limits"),
                )
            };
            containers.map(subject).collect()
        }
        "Pod" if is_new_pod => vec![(
            "the pod".into(),
            pod_total(spec, "requests"),
            pod_total(spec, "limits"),
        )],
        // A claim's request is its limit too.
        "PersistentVolumeClaim" if request.resource.kind == kind => {
            vec![(
                "the claim".into(),
                amounts(spec, "requests"),
                amounts(spec, "requests"),
            )]
        }
        _ => Vec::new(),
    }
}

fn breaches(limit: &Limit, requests: &Amounts, limits: &Amounts) -> Vec<String> {
    let mut breaches = Vec::new();
    let both = |name| {
        [requests, limits]
            .into_iter()
            .filter_map(move |own| own.get(name))
    };
    for (name, least) in &limit.min {
        if !requests.contains_key(name) || both(name).any(|amount| amount < least) {
            breaches.push(format!("must request at least the minimum of {name}"));
        }
    }
    for (name, most) in &limit.max {
        if !limits.contains_key(name) || both(name).any(|amount| amount > most) {
            breaches.push(format!("must be limited to at most the maximum of {name}"));
        }
    }
    for (name, most) in &limit.max_limit_request_ratio {
        let [requested, allowed] =
            [requests, limits].map(|own| own.get(name).map_or(0.0, |amount| amount.millis()));
        if requested == 0.0 || allowed == 0.0 || allowed / requested * 1000.0 > most.millis() {
            breaches.push(format!(
                "must request a larger share of its limit of {name}"
            ));
        }
    }
    breaches
}
