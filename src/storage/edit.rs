//! Small edits to an object of any shape. None panics on a value of the wrong type.

use serde_json::{Value, json};

/// Sets each of the default fields that the object lacks.
pub fn fill(object: &mut Value, defaults: Value) {
    if let (Value::Object(fields), Value::Object(defaults)) = (object, defaults) {
        for (name, default) in defaults.into_iter().filter(|(_, own)| !own.is_null()) {
            fields.entry(name).or_insert(default);
        }
    }
}

/// A null removes the field.
pub fn set(object: &mut Value, field: &str, value: Value) {
    match object {
        Value::Object(fields) if value.is_null() => _ = fields.remove(field),
        Value::Object(fields) => _ = fields.insert(field.into(), value),
        _ => {}
    }
}

/// The object at a dotted path, made if need be.
pub fn object_at<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    let make_object = |value: &mut Value| {
        if !value.is_object() {
            *value = json!({});
        }
    };
    make_object(root);
    path.split('.').fold(root, |parent, field| {
        make_object(&mut parent[field]);
        &mut parent[field]
    })
}

pub fn push(object: &mut Value, list: &str, item: Value) {
    fill(object, json!({list: []}));
    if let Some(Value::Array(items)) = object.get_mut(list) {
        items.push(item);
    }
}

pub fn items_mut<'a>(object: &'a mut Value, list: &str) -> &'a mut [Value] {
    match object.get_mut(list) {
        Some(Value::Array(items)) => items,
        _ => &mut [],
    }
}

pub fn each_container(spec: &mut Value, mut edit: impl FnMut(&mut Value)) {
    for list in ["initContainers", "containers"] {
        items_mut(spec, list).iter_mut().for_each(&mut edit);
    }
}
