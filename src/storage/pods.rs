//! A pod that a workload's controller would ask for. Generated names and hashes are samples.

use serde_json::{Value, json};

use super::{
    edit::{fill, object_at, push, set},
    system::{SAMPLE_UID, job_labels},
};
use crate::{
    base::json::{group_and_kind, items},
    rbac::Identity,
};

const SAMPLE_HASH: &str = "5d4f8b7c96";
const SAMPLE_SCHEDULE: &str = "29345760";

/// The taints that a DaemonSet's pods always tolerate, under `node.kubernetes.io/`.
const DAEMON_TOLERATIONS: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

pub struct Started {
    /// Who creates it.
    pub controller: Identity,
    pub pod: Value,
    /// What a StatefulSet's controller creates before that pod.
    pub claims: Vec<Value>,
}

/// The kind that owns the pods, and the account of its controller.
fn owner_of(group_and_kind: (&str, &str)) -> Option<(&'static str, &'static str)> {
    Some(match group_and_kind {
        ("apps", "Deployment" | "ReplicaSet") => ("ReplicaSet", "replicaset-controller"),
        ("apps", "DaemonSet") => ("DaemonSet", "daemon-set-controller"),
        ("apps", "StatefulSet") => ("StatefulSet", "statefulset-controller"),
        ("batch", "CronJob" | "Job") => ("Job", "job-controller"),
        ("", "ReplicationController") => ("ReplicationController", "replication-controller"),
        _ => return None,
    })
}

/// Whether it is Pod, or one of Kubernetes' own kinds that make them.
pub fn has_pods(group: &str, kind: &str) -> bool {
    (group, kind) == ("", "Pod") || owner_of((group, kind)).is_some()
}

/// The way to the pod template, if it is one of Kubernetes' own workloads.
pub fn template_path(workload: &Value) -> Option<&'static [&'static str]> {
    owner_of(group_and_kind(workload))?;
    Some(if workload["kind"] == "CronJob" {
        &["spec", "jobTemplate", "spec", "template"]
    } else {
        &["spec", "template"]
    })
}

pub fn template(workload: &Value) -> Option<&Value> {
    let mut path = template_path(workload)?.iter();
    path.try_fold(workload, |parent, field| parent.get(field))
}

pub fn started_by(workload: &Value) -> Option<Started> {
    let (owner_kind, account) = owner_of(group_and_kind(workload))?;
    let template = template(workload).filter(|own| own["spec"].is_object())?;
    let name = ["name", "generateName"]
        .iter()
        .find_map(|field| workload["metadata"][field].as_str())?;
    let kind = workload["kind"].as_str()?;
    let owner_name = match kind {
        "Deployment" => format!("{name}-{SAMPLE_HASH}"),
        "CronJob" => format!("{name}-{SAMPLE_SCHEDULE}"),
        _ => name.into(),
    };
    let owner = json!({
        "apiVersion": workload["apiVersion"], "kind": owner_kind, "name": owner_name,
        "uid": SAMPLE_UID, "controller": true,
    });
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": template["spec"]});
    let metadata = json!({
        "namespace": workload["metadata"]["namespace"], "generateName": format!("{owner_name}-"),
        "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    });
    fill(&mut pod["metadata"], metadata);
    match kind {
        "Deployment" => label(&mut pod, json!({"pod-template-hash": SAMPLE_HASH})),
        "CronJob" => label(&mut pod, job_labels(&owner_name)),
        "DaemonSet" => daemon(&mut pod),
        "StatefulSet" => first_member(&mut pod, name, &workload["spec"]),
        _ => {}
    }
    let templates = items(&workload["spec"]["volumeClaimTemplates"]).iter();
    Some(Started {
        controller: Identity::service_account("kube-system", account),
        claims: templates
            .filter_map(|own| claim_for(&pod, own, &workload["spec"]["selector"]))
            .collect(),
        pod,
    })
}

fn claim_for(pod: &Value, template: &Value, selector: &Value) -> Option<Value> {
    let (ours, theirs) = (&template["metadata"], &pod["metadata"]);
    let name = format!("{}-{}", ours["name"].as_str()?, theirs["name"].as_str()?);
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {}, "spec": template["spec"]});
    let metadata = json!({
        "name": name, "namespace": theirs["namespace"], "labels": ours["labels"], "annotations": ours["annotations"],
    });
    fill(&mut claim["metadata"], metadata);
    fill(
        object_at(&mut claim, "metadata.labels"),
        selector["matchLabels"].clone(),
    );
    Some(claim)
}

fn label(pod: &mut Value, labels: Value) {
    fill(object_at(pod, "metadata.labels"), labels);
}

fn daemon(pod: &mut Value) {
    label(
        pod,
        json!({"controller-revision-hash": SAMPLE_HASH, "pod-template-generation": "1"}),
    );
    for (taint, effect) in DAEMON_TOLERATIONS {
        let key = format!("node.kubernetes.io/{taint}");
        push(
            &mut pod["spec"],
            "tolerations",
            json!({"key": key, "operator": "Exists", "effect": effect}),
        );
    }
}

fn first_member(pod: &mut Value, set_name: &str, set_spec: &Value) {
    let name = format!("{set_name}-0");
    let labels = json!({
        "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": "0",
        "controller-revision-hash": format!("{set_name}-{SAMPLE_HASH}"),
    });
    label(pod, labels);
    set(&mut pod["metadata"], "name", json!(name));
    let spec = &mut pod["spec"];
    set(spec, "hostname", json!(name));
    set(spec, "subdomain", set_spec["serviceName"].clone());

    let claims = items(&set_spec["volumeClaimTemplates"]).iter();
    let claims: Vec<&str> = claims
        .filter_map(|claim| claim["metadata"]["name"].as_str())
        .collect();
    let claimed = claims.iter().map(|claim| {
        json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}})
    });
    let others = items(&spec["volumes"])
        .iter()
        .filter(|own| claims.iter().all(|claim| own["name"] != *claim));
    let volumes = claimed.chain(others.cloned()).collect();
    set(spec, "volumes", volumes);
}
