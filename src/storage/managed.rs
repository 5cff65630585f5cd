//! Who owns which field of a stored object, which decides what a server-side apply removes and what
//! it may not change.
//!
//! <https://kubernetes.io/docs/reference/using-api/server-side-apply/#field-management>

use serde_json::Value;

use crate::{
    base::json::items,
    finding::{Node, Path},
};

pub(super) const KUBECTL: &str = "kubectl";
/// The server lets kubectl take over what it had applied from the client's side.
pub(super) const CLIENT_SIDE: &str = "kubectl-client-side-apply";

/// The entries of kubectl's own applies, and those of everybody else.
fn entries(stored: &Value) -> Option<(Vec<&Value>, Vec<&Value>)> {
    let all = stored["metadata"]["managedFields"].as_array()?.iter();
    Some(all.partition(|entry| entry["manager"] == KUBECTL && entry["operation"] == "Apply"))
}

/// The object less what only kubectl's last apply holds. `None` if it does not say who holds what.
pub fn released(stored: &Value) -> Option<Value> {
    let (ours, theirs) = entries(stored)?;
    let theirs: Vec<&Value> = theirs.iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut released = stored.clone();
    for entry in ours {
        release(&mut released, &entry["fieldsV1"], &theirs);
    }
    Some(released)
}

fn release(value: &mut Value, ours: &Value, theirs: &[&Value]) {
    for (member, below) in members(ours) {
        let theirs: Vec<&Value> = theirs.iter().filter_map(|own| own.get(member)).collect();
        let goes = theirs.is_empty() && (is_leaf(below) || below.get(".").is_some());
        match (&mut *value, member.strip_prefix("f:")) {
            (Value::Object(fields), Some(name)) if goes => _ = fields.remove(name),
            (Value::Object(fields), Some(name)) => fields
                .get_mut(name)
                .into_iter()
                .for_each(|field| release(field, below, &theirs)),
            (Value::Array(list), None) => match position(list, member) {
                Some(index) if goes => _ = list.remove(index),
                Some(index) => release(&mut list[index], below, &theirs),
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
    for entry in theirs
        .into_iter()
        .filter(|own| own["manager"] != CLIENT_SIDE && own["subresource"] != "status")
    {
        let manager = entry["manager"].as_str().unwrap_or_default();
        let changed = changed(&Node::root(stored), applied, &entry["fieldsV1"]);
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

fn changed(stored: &Node<'_>, applied: &Value, held: &Value) -> Vec<Path> {
    if is_leaf(held) {
        return Vec::from_iter(
            (!applied.is_null() && stored.value != applied).then(|| stored.path()),
        );
    }
    let of_member = |(member, below): (&str, &Value)| match member.strip_prefix("f:") {
        Some(name) => Some(changed(&stored.get(name), &applied[name], below)),
        None => {
            let old = stored.items().nth(position(items(stored.value), member)?)?;
            Some(changed(
                &old,
                &applied[position(items(applied), member)?],
                below,
            ))
        }
    };
    members(held).filter_map(of_member).flatten().collect()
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
            keys.iter().all(|(name, value)| item[name] == *value)
        }
        _ => *item == wanted,
    })
}
