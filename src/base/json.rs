//! Reading objects from their JSON form.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use super::{Key, Name, split_api_version};

/// A kind that is trimmed from its JSON form, once, at the edge.
pub trait Read: Sized {
    fn read(key: &Key, object: &Value) -> Result<Self>;

    /// Takes over from the `stored` version what the API server keeps or sets on a write.
    fn write_over(&mut self, _stored: Option<&Self>) {}
}

/// Reads the field at a dotted path. An absent one gives the default; a wrong one is named in full.
pub fn field<T: DeserializeOwned + Default>(object: &Value, path: &str) -> Result<T> {
    let mut value = object;
    for step in path.split('.') {
        if !value.is_object() && !value.is_null() {
            bail!("{path}: its parent must be an object");
        }
        value = &value[step];
    }
    if value.is_null() {
        return Ok(T::default());
    }
    // Tracking the path costs time, so only a failure pays for it.
    T::deserialize(value)
        .or_else(|_| serde_path_to_error::deserialize(value))
        .map_err(|error| match error.path().to_string().as_str() {
            "." => anyhow!("{path}: {}", error.inner()),
            index if index.starts_with('[') => anyhow!("{path}{index}: {}", error.inner()),
            inner => anyhow!("{path}.{inner}: {}", error.inner()),
        })
}

/// Reads a list as Go does, for which a blank item is an empty string. People write the core group so.
pub fn names<'de, D: Deserializer<'de>, L: FromIterator<Name>>(
    deserializer: D,
) -> Result<L, D::Error> {
    let items = Vec::<Option<Name>>::deserialize(deserializer)?;
    Ok(items.into_iter().map(Option::unwrap_or_default).collect())
}

pub fn group_and_kind(object: &Value) -> (&str, &str) {
    let (group, _) = split_api_version(object["apiVersion"].as_str().unwrap_or_default());
    (group, object["kind"].as_str().unwrap_or_default())
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Removes null fields at any depth, as the API server does.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The value as [`drop_nulls`] would leave it.
pub fn without_nulls(value: &Value) -> Cow<'_, Value> {
    fn has_null_field(value: &Value) -> bool {
        match value {
            Value::Object(fields) => fields
                .values()
                .any(|own| own.is_null() || has_null_field(own)),
            other => items(other).iter().any(has_null_field),
        }
    }
    let mut value = Cow::Borrowed(value);
    if has_null_field(&value) {
        drop_nulls(value.to_mut());
    }
    value
}

/// False for what Go would decode to a zero value.
pub fn holds_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(holds_something),
        _ => true,
    }
}

/// Keyed for this process, so that nobody can craft a value that passes for another.
pub fn digest(value: &Value) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}
