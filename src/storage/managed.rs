//! Who owns which field of a stored object, which decides what a server-side apply removes and what
//! it may not change.
//!
//! <https://kubernetes.io/docs/reference/using-api/server-side-apply/#field-management>

use serde_json::Value;

use super::merge::last_applied;
use crate::{
    base::json::items,
    finding::{Node, Path},
};

pub(super) const KUBECTL: &str = "kubectl";
pub(super) const CLIENT_SIDE: &str = "kubectl-client-side-apply";

/// The entries of kubectl's own applies, and those of everybody else.
fn entries(stored: &Value) -> Option<(Vec<&Value>, Vec<&Value>)> {
    let all = stored["metadata"]["managedFields"].as_array()?.iter();
    Some(all.partition(|entry| entry["manager"] == KUBECTL && entry["operation"] == "Apply"))
}

/// The object less what only kubectl's last apply holds. `None` if it does not say who holds what.
pub fn released(stored: &Value, manifest: &Value) -> Option<Value> {
    let (ours, theirs) = entries(stored)?;
    let theirs: Vec<&Value> = theirs.iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut released = stored.clone();
    for entry in ours {
        release(&mut released, manifest, &entry["fieldsV1"], &theirs);
    }
    Some(released)
}

/// A field that the manifest no longer names takes its defaults with it.
fn release(value: &mut Value, manifest: &Value, ours: &Value, theirs: &[&Value]) {
    for (member, below) in members(ours) {
        let theirs: Vec<&Value> = theirs.iter().filter_map(|own| own.get(member)).collect();
        let named = member_of(manifest, member);
        let goes =
            theirs.is_empty() && (is_leaf(below) || below.get(".").is_some() || named.is_null());
        match (&mut *value, member.strip_prefix("f:")) {
            (Value::Object(fields), Some(name)) if goes => _ = fields.remove(name),
            (Value::Object(fields), Some(name)) => fields
                .get_mut(name)
                .into_iter()
                .for_each(|field| release(field, named, below, &theirs)),
            (Value::Array(list), None) => match position(list, member) {
                Some(index) if goes => _ = list.remove(index),
                Some(index) => release(&mut list[index], named, below, &theirs),
                None => {}
            },
            _ => {}
        }
    }
}

/// Each field that the apply changes though another holds it, with that manager. `None` if the
/// stored object does not say who holds what.
pub fn conflicts<'a>(stored: &'a Value, applied: &Value) -> Option<Vec<(Path, &'a str)>> {
    let (_, theirs) = entries(stored)?;
    let mut conflicts = Vec::new();
    let last = last_applied(stored).unwrap_or_default();
    for entry in theirs
        .into_iter()
        .filter(|own| own["subresource"] != "status")
    {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let changed = changed(&Node::root(stored), applied, &last, &entry["fieldsV1"]);
        conflicts.extend(changed.into_iter().map(|path| (path, manager)));
    }
    Some(conflicts)
}

/// Whether the apply changes any value that is there, and so may conflict with somebody.
pub fn overwrites(stored: &Value, applied: &Value) -> bool {
    match stored.as_object() {
        Some(fields) => fields
            .iter()
            .any(|(name, own)| overwrites(own, &applied[name])),
        None => !applied.is_null() && stored != applied,
    }
}

/// The server lets kubectl take over a value that it `last` applied from the client's side.
fn changed(stored: &Node<'_>, applied: &Value, last: &Value, held: &Value) -> Vec<Path> {
    if is_leaf(held) {
        // To hold an empty struct, such as `resources`, is not to hold what is put in it.
        let is_held = !stored.value.is_null() && !is_leaf(stored.value) && stored.value != last;
        let is_changed = is_held && !applied.is_null() && stored.value != applied;
        return Vec::from_iter(is_changed.then(|| stored.path()));
    }
    let of_member = |(member, below): (&str, &Value)| {
        let old = match member.strip_prefix("f:") {
            Some(name) => stored.get(name),
            None => stored.items().nth(position(items(stored.value), member)?)?,
        };
        Some(changed(
            &old,
            member_of(applied, member),
            member_of(last, member),
            below,
        ))
    };
    members(held).filter_map(of_member).flatten().collect()
}

/// Null if it has none.
fn member_of<'a>(value: &'a Value, member: &str) -> &'a Value {
    match member.strip_prefix("f:") {
        Some(name) => &value[name],
        None => position(items(value), member).map_or(&Value::Null, |index| &value[index]),
    }
}

fn members(set: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = set.as_object().into_iter().flatten();
    all.map(|(member, below)| (member.as_str(), below))
        .filter(|(member, _)| *member != ".")
}

fn is_leaf(set: &Value) -> bool {
    set.as_object().is_some_and(|members| members.is_empty())
}

/// `k:` is followed by an item's keys, and `v:` by the whole item.
fn position(list: &[Value], member: &str) -> Option<usize> {
    let wanted: Value = serde_json::from_str(member.get(2..)?).ok()?;
    list.iter().position(|item| match wanted.as_object() {
        Some(keys) if member.starts_with("k:") => {
            // A manifest may leave out a port's protocol.
            keys.iter().all(|(name, value)| {
                item[name] == *value || (item[name].is_null() && value == "TCP")
            })
        }
        _ => *item == wanted,
    })
}
