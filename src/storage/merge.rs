//! What `kubectl apply` makes of a manifest and the stored object.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{
    edit::{object_at, set},
    is_from_server, managed, shape_of,
};
use crate::{base::json::items, manifest::LAST_APPLIED, schema::Shape};

/// In these, a client-side change of form leaves nothing of the old form behind.
const UNIONS: [&str; 2] = ["DeploymentStrategy", "Volume"];

/// The manifest as kubectl sends it, with a copy of itself in an annotation.
pub fn annotated(manifest: &Value) -> Value {
    let mut annotated = manifest.clone();
    set(
        object_at(&mut annotated, "metadata.annotations"),
        LAST_APPLIED,
        Value::Null,
    );
    let copy = format!("{annotated}\n");
    set(
        object_at(&mut annotated, "metadata.annotations"),
        LAST_APPLIED,
        copy.into(),
    );
    annotated
}

pub(super) fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

/// The manifest, with those fields of the stored object that no earlier apply had set. One that no
/// server stored is itself the manifest that was applied.
pub fn applied_over(stored: &Value, manifest: &Value) -> Value {
    match last_applied(stored) {
        Some(last) => merge(stored, &last, manifest, shape_of(manifest), &UNIONS),
        None if is_from_server(stored) => {
            merge(stored, &Value::Null, manifest, shape_of(manifest), &UNIONS)
        }
        None => manifest.clone(),
    }
}

/// `None` if kubectl finds nothing to change, and so sends nothing.
pub fn client_side(stored: &Value, manifest: &Value) -> Option<Value> {
    let mut sent = annotated(manifest);
    // Go escapes other characters than we do, so the same copy can be another text.
    if last_applied(stored) == last_applied(&sent) {
        let text = stored["metadata"]["annotations"][LAST_APPLIED].clone();
        set(
            object_at(&mut sent, "metadata.annotations"),
            LAST_APPLIED,
            text,
        );
    }
    Some(applied_over(stored, &sent)).filter(|merged| merged != stored)
}

/// `last` is the manifest that was applied before, for an object that does not say who holds what.
pub fn server_side(stored: &Value, last: &Value, manifest: &Value) -> Value {
    match managed::released(stored, manifest) {
        Some(released) => merge(&released, &Value::Null, manifest, shape_of(manifest), &[]),
        None => merge(stored, last, manifest, shape_of(manifest), &[]),
    }
}

/// A three-way merge: a field goes if the new manifest sets it to null, or leaves out what the last
/// apply set.
fn merge(
    stored: &Value,
    last: &Value,
    new: &Value,
    shape: Option<Shape<'_>>,
    unions: &[&str],
) -> Value {
    match (stored, new, shape.and_then(Shape::merge_key)) {
        (Value::Object(stored_fields), Value::Object(new_fields), _) => {
            let mut merged = stored_fields.clone();
            merged.retain(|name, _| last.get(name).is_none() || new_fields.contains_key(name));
            for (name, value) in new_fields {
                let shape = shape.and_then(|own| own.field(name));
                if value.is_null() {
                    merged.remove(name);
                } else {
                    merged.insert(
                        name.clone(),
                        merge(&stored[name], &last[name], value, shape, unions),
                    );
                }
            }
            if merged != *stored_fields && shape.is_some_and(|own| unions.contains(&own.name())) {
                merged.retain(|name, _| new_fields.contains_key(name));
            }
            merged.into()
        }
        (Value::Array(stored), Value::Array(new), Some(key)) => merge_items(
            stored,
            items(last),
            new,
            key,
            shape.and_then(Shape::item),
            unions,
        ),
        _ => new.clone(),
    }
}

/// What others added comes after what the manifest lists.
fn merge_items(
    stored: &[Value],
    last: &[Value],
    new: &[Value],
    key: &str,
    shape: Option<Shape<'_>>,
    unions: &[&str],
) -> Value {
    // One port may be listed twice, for TCP and for UDP.
    let identity = |item: &Value| match key {
        "" => item.clone(),
        _ => json!([item[key], item["protocol"].as_str().unwrap_or("TCP")]),
    };
    let [by_stored, by_last, by_new] = [stored, last, new].map(|list| {
        list.iter()
            .map(|item| (identity(item), item))
            .collect::<HashMap<_, _>>()
    });
    let listed = new.iter().map(|item| {
        let [stored, last] =
            [&by_stored, &by_last].map(|own| own.get(&identity(item)).copied().unwrap_or_default());
        merge(stored, last, item, shape, unions)
    });
    let is_anothers = |item: &&Value| {
        [&by_last, &by_new]
            .iter()
            .all(|own| !own.contains_key(&identity(item)))
    };
    listed
        .chain(stored.iter().filter(is_anothers).cloned())
        .collect()
}

/// The JSON merge patch that turns one into the other.
pub fn patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else {
        return to.clone();
    };
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    let mut changes: Map<_, _> = gone.map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in new.iter().filter(|(name, value)| from[name] != **value) {
        changes.insert(name.clone(), patch(&from[name], value));
    }
    changes.into()
}
