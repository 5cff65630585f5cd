//! The fields that the server fills in itself, and which of them cannot be foreseen.

use serde_json::{Value, json};

use super::{
    Typing, decode,
    defaults::KNOWN_KINDS,
    edit::{each_container, fill, items_mut, object_at, set},
    merge, plugins,
    pods::template_path,
};
use crate::{
    base::json::{group_and_kind, items},
    cel::unknown::{mark, mark_absent},
    schema::Shape,
};

/// It stands for what is drawn at random, so no policy can depend on its value.
pub(super) const SAMPLE_UID: &str = "3f1c9a52-7b0e-4d68-9c21-5e8a40d7b6f3";
const SAMPLE_SUFFIX: &str = "x7k2p";
const MAX_GENERATED_PREFIX_BYTES: usize = 58;

/// An update cannot change these.
const KEPT_METADATA: [&str; 6] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];

/// Whether a server stored it, as opposed to somebody having written it.
pub fn is_from_server(object: &Value) -> bool {
    object["metadata"]["uid"].is_string()
}

/// An object among the files as it would be stored, if it is not a server's own copy.
pub fn as_stored(object: &Value, typing: Typing<'_>, is_applied: bool) -> Value {
    if is_from_server(object) {
        return decode(object.clone(), typing);
    }
    let written = if is_applied {
        merge::annotated(object)
    } else {
        object.clone()
    };
    let mut stored = decode(written, typing);
    plugins::admit(&mut stored, &Value::Null);
    prepare(&mut stored, None, typing);
    // A status or a deletion that was written down is meant to be there.
    if object["status"].is_object() {
        set(&mut stored, "status", object["status"].clone());
    }
    set(
        object_at(&mut stored, "metadata"),
        "deletionTimestamp",
        object["metadata"]["deletionTimestamp"].clone(),
    );
    stored
}

pub fn prepare(object: &mut Value, old: Option<&Value>, typing: Typing<'_>) {
    let stored = old.unwrap_or_default();
    let metadata = object_at(object, "metadata");
    for field in KEPT_METADATA {
        set(metadata, field, stored["metadata"][field].clone());
    }
    if let Some(prefix) = metadata["generateName"].as_str() {
        let prefix = &prefix[..prefix.floor_char_boundary(MAX_GENERATED_PREFIX_BYTES)];
        fill(
            metadata,
            json!({"name": format!("{prefix}{SAMPLE_SUFFIX}")}),
        );
    }
    if has_status_subresource(typing) {
        set(object, "status", stored["status"].clone());
    }
    if counts_generations(object, typing) {
        // A Deployment copies its annotations to its ReplicaSets.
        let counted = |own: &Value| {
            (
                own["spec"].clone(),
                (own["kind"] == "Deployment").then(|| own["metadata"]["annotations"].clone()),
            )
        };
        let generation = stored["metadata"]["generation"]
            .as_i64()
            .unwrap_or_default();
        let step = i64::from(old.is_none_or(|old| counted(old) != counted(object)));
        set(
            object_at(object, "metadata"),
            "generation",
            generation.saturating_add(step).into(),
        );
    }
    match (group_and_kind(object), old) {
        (("", "Namespace"), _) => set(object, "spec", json!({"finalizers": ["kubernetes"]})),
        (("", "Pod"), None) => copy_app_armor_annotations(object),
        (("apps", "DaemonSet"), _) => fill(
            object_at(object, "metadata.annotations"),
            json!({TEMPLATE_GENERATION: "1"}),
        ),
        (("", "Service"), Some(old)) => keep_allocations(object_at(object, "spec"), &old["spec"]),
        (("batch", "Job"), None) if object["spec"]["manualSelector"] != true => {
            generate_selector(object)
        }
        _ => {}
    }
}

/// Some other kinds do too.
fn counts_generations(object: &Value, typing: Typing<'_>) -> bool {
    match typing {
        Typing::BuiltIn(_) => object["kind"] == "Pod" || template_path(object).is_some(),
        Typing::Custom(_) | Typing::Unknown => object["spec"].is_object(),
    }
}

fn has_status_subresource(typing: Typing<'_>) -> bool {
    match typing {
        Typing::BuiltIn(shape) => shape.field("status").is_some(),
        Typing::Custom(definition) => definition.has_status_subresource(),
        Typing::Unknown => true,
    }
}

fn copy_app_armor_annotations(pod: &mut Value) {
    let annotations = pod["metadata"]["annotations"].clone();
    let of_pod = pod["spec"]["securityContext"]["appArmorProfile"].clone();
    each_container(object_at(pod, "spec"), |container| {
        let name = container["name"].as_str().unwrap_or_default();
        let written =
            annotations[format!("container.apparmor.security.beta.kubernetes.io/{name}")].as_str();
        let profile = match written.map(|text| (text, text.strip_prefix("localhost/"))) {
            Some(("unconfined", _)) => json!({"type": "Unconfined"}),
            Some(("runtime/default", _)) => json!({"type": "RuntimeDefault"}),
            Some((_, Some(name))) => json!({"type": "Localhost", "localhostProfile": name}),
            _ => return,
        };
        if profile != of_pod {
            fill(
                object_at(container, "securityContext"),
                json!({"appArmorProfile": profile}),
            );
        }
    });
}

fn has_node_ports(spec: &Value) -> bool {
    spec["type"] == "NodePort" || spec["allocateLoadBalancerNodePorts"] == true
}

fn keep_allocations(spec: &mut Value, old: &Value) {
    for field in ALLOCATED {
        if spec["type"] != "ExternalName" {
            fill(spec, json!({field: old[field]}));
        }
    }
    let has_node_ports = has_node_ports(spec);
    for port in items_mut(spec, "ports") {
        let Some(before) = items(&old["ports"])
            .iter()
            .find(|own| own["name"] == port["name"])
        else {
            continue;
        };
        if has_node_ports {
            fill(port, json!({"nodePort": before["nodePort"]}));
        } else if port["nodePort"] == before["nodePort"] {
            set(port, "nodePort", Value::Null);
        }
    }
}

pub(super) fn job_labels(name: &str) -> Value {
    json!({
        "job-name": name, "batch.kubernetes.io/job-name": name,
        "controller-uid": SAMPLE_UID, "batch.kubernetes.io/controller-uid": SAMPLE_UID,
    })
}

fn generate_selector(job: &mut Value) {
    let labels = job_labels(job["metadata"]["name"].as_str().unwrap_or_default());
    // A Job with no labels of its own shares those of its template.
    let shares_labels = job["metadata"]["labels"] == job["spec"]["template"]["metadata"]["labels"];
    if shares_labels {
        fill(object_at(job, "metadata.labels"), labels.clone());
    }
    fill(object_at(job, "spec.template.metadata.labels"), labels);
    fill(
        object_at(job, "spec.selector.matchLabels"),
        json!({"batch.kubernetes.io/controller-uid": SAMPLE_UID}),
    );
}

/// What an object is to a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Created,
    Updated,
    /// The old version, or a param.
    Stored,
}

/// A copy for CEL, in which what we cannot foresee is marked.
pub fn with_unknowns(object: &Value, typing: Typing<'_>, role: Role) -> Value {
    let mut marked = object.clone();
    if is_from_server(object) && role == Role::Stored {
        return marked;
    }
    let (group, kind) = group_and_kind(object);
    let why = format!("the server's defaults for a {kind} are not known");
    match typing {
        Typing::BuiltIn(_) if KNOWN_KINDS.contains(&kind) => {}
        Typing::BuiltIn(shape) => mark_unset(&mut marked, shape, &why),
        Typing::Custom(_) => {}
        // Istio's CRDs set no default.
        Typing::Unknown if group.ends_with(".istio.io") => {}
        Typing::Unknown => {
            let why = format!("the CRD of {kind}, which may set defaults, is not at hand");
            marked
                .get_mut("spec")
                .into_iter()
                .for_each(|spec| mark_lacking(spec, &why));
        }
    }
    mark_system_fields(&mut marked, typing, role);
    if let (Some(spec), Typing::BuiltIn(_)) = (marked.get_mut("spec"), typing) {
        mark_chosen(kind, spec);
    }
    marked
}

fn mark_set(object: &mut Value, field: &str) {
    fill(object, json!({field: ""}));
    mark(object, field, &format!("the server chooses {field}"));
}

fn mark_if_absent(object: &mut Value, field: &str) {
    if object[field].is_null() {
        mark(object, field, &format!("the cluster may set {field}"));
    }
}

fn mark_system_fields(object: &mut Value, typing: Typing<'_>, role: Role) {
    let is_stored = is_from_server(object);
    let knows_generation =
        counts_generations(object, typing) && (is_stored || role == Role::Created);
    if !is_stored && has_status_subresource(typing) {
        mark_if_absent(object, "status");
    }
    let metadata = object_at(object, "metadata");
    mark_set(metadata, "managedFields");
    if !knows_generation {
        mark(metadata, "generation", "the server counts generations");
    }
    if !is_stored {
        mark_set(metadata, "uid");
        mark_set(metadata, "creationTimestamp");
    }
    if !is_stored && role != Role::Created {
        mark_set(metadata, "resourceVersion");
    }
}

/// What the server allocates, or takes from objects that we do not read.
fn mark_chosen(kind: &str, spec: &mut Value) {
    match kind {
        "Service" if spec["type"] != "ExternalName" => {
            for field in ALLOCATED {
                if spec[field].is_null() {
                    mark_set(spec, field);
                }
            }
            let has_node_ports = has_node_ports(spec);
            for port in items_mut(spec, "ports") {
                if has_node_ports && port["nodePort"].is_null() {
                    mark_set(port, "nodePort");
                }
            }
            if spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local" {
                mark_if_absent(spec, "healthCheckNodePort");
            }
        }
        "Pod" => {
            if spec["priorityClassName"].is_string() {
                mark_set(spec, "priority");
                mark_set(spec, "preemptionPolicy");
            }
            if spec["runtimeClassName"].is_string() {
                mark_if_absent(spec, "overhead");
                mark_if_absent(spec, "nodeSelector");
            }
        }
        "Ingress" => mark_if_absent(spec, "ingressClassName"),
        "PersistentVolumeClaim" => mark_if_absent(spec, "storageClassName"),
        _ => {}
    }
}

/// Each field of the schema that has no value, at any depth. Metadata has no defaults.
fn mark_unset(value: &mut Value, shape: Shape<'_>, why: &str) {
    if let (Value::Array(list), Some(item)) = (&mut *value, shape.item()) {
        return list.iter_mut().for_each(|own| mark_unset(own, item, why));
    }
    for (name, field) in shape.fields().filter(|(name, _)| *name != "metadata") {
        match value.get_mut(name) {
            Some(below) => mark_unset(below, field, why),
            None => mark(value, name, why),
        }
    }
}

/// The same with no schema to say which fields there are.
fn mark_lacking(value: &mut Value, why: &str) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|own| mark_lacking(own, why)),
        Value::Object(fields) => fields.values_mut().for_each(|own| mark_lacking(own, why)),
        _ => {}
    }
    mark_absent(value, why);
}
