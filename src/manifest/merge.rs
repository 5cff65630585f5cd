//! What `kubectl apply` leaves on the server.

use serde_json::Value;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The manifest, with those fields of the live object that no earlier apply had set. Lists are
/// replaced whole.
pub fn applied_over(live: &Value, manifest: &Value) -> Value {
    let last_applied = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    match last_applied.and_then(|json| serde_json::from_str(json).ok()) {
        Some(last) => merge(live, &last, manifest),
        // With no UID it was never stored by a server, so it is itself the manifest that was
        // applied.
        None if live["metadata"]["uid"].is_null() => manifest.clone(),
        None => merge(live, &Value::Null, manifest),
    }
}

/// A three-way merge: a field goes if the new manifest sets it to null, or leaves out what the last
/// apply set.
fn merge(live: &Value, last: &Value, new: &Value) -> Value {
    let (Value::Object(live_fields), Value::Object(new_fields)) = (live, new) else {
        return new.clone();
    };
    let mut merged = live_fields.clone();
    merged.retain(|name, _| last.get(name).is_none());
    for (name, value) in new_fields {
        if value.is_null() {
            merged.remove(name);
        } else {
            merged.insert(name.clone(), merge(&live[name], &last[name], value));
        }
    }
    merged.into()
}
