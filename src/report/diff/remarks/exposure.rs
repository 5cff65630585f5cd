//! Plain objects that open something to the world outside the cluster, or to a node.

use serde_json::Value;

use super::{
    Remark,
    marks::{Marks, in_words},
};
use crate::report::diff::{
    Risk,
    objects::{Edit, Id, differences},
};

/// What the annotations end in by which a controller limits who may connect.
const GUARDS: [&str; 6] = [
    "/auth-type",
    "/auth-url",
    "-internal",
    "/inbound-cidrs",
    "source-range",
    "source-ranges",
];

fn is_exposed(object: &Value) -> bool {
    matches!(
        object["spec"]["type"].as_str(),
        Some("LoadBalancer" | "NodePort")
    )
}

fn host_path(object: &Value) -> Option<&str> {
    object["spec"]["hostPath"]["path"].as_str()
}

pub fn may_expose(id: &Id, object: &Value) -> bool {
    (id.is("", "Service") && is_exposed(object))
        || (id.is("", "PersistentVolume") && host_path(object).is_some())
        || id.is("networking.k8s.io", "Ingress")
}

pub fn remarks(Edit { id, old, new }: Edit<'_>) -> Vec<Remark> {
    let Some(new) = new.filter(|new| may_expose(id, new)) else {
        return Vec::new();
    };
    if let Some(path) = host_path(new).filter(|&path| old.and_then(host_path) != Some(path)) {
        return vec![Remark::new(
            Risk::Weakens,
            format!("offers the host's {path} to pods"),
        )];
    }
    let Some(old) = old else {
        return Vec::new();
    };
    if is_exposed(new) && !is_exposed(old) {
        return vec![Remark::new(
            Risk::Weakens,
            "can now be reached from outside the cluster",
        )];
    }
    let mut texts: Vec<String> = differences(old, new)
        .iter()
        .filter(|own| own.field() == "loadBalancerSourceRanges")
        .map(ToString::to_string)
        .collect();
    let [before, after] = [old, new].map(Marks::of);
    let guards = before.changed(&after).into_iter();
    texts.extend(
        guards
            .filter(|(key, _)| GUARDS.iter().any(|end| key.ends_with(end)))
            .map(in_words),
    );
    texts
        .into_iter()
        .map(|text| Remark::new(Risk::Unknown, text))
        .collect()
}
