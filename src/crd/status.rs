//! What the statuses of our kinds share: conditions, caps, and a memory of what is published.

use anyhow::Result;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde::Serialize;
use serde_json::Value;

use crate::base::{Key, Name, Read, field, json::digest, text::clip};

pub const READY: &str = "Ready";
pub const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_LIST_ITEMS: usize = 200;
const MAX_LIST_BYTES: usize = 48 * 1024;

/// A condition whose time and generation are filled in when it is written. `None` is `Unknown`.
pub fn condition(kind: &str, status: Option<bool>, reason: &str, message: &str) -> Condition {
    Condition {
        type_: kind.into(),
        status: status.map_or("Unknown", |status| if status { "True" } else { "False" }).into(),
        reason: reason.into(),
        message: clip(message, MAX_MESSAGE_BYTES),
        observed_generation: None,
        last_transition_time: Time(Timestamp::now()),
    }
}

/// `Ready`, which is false when an input could not be read.
pub fn ready(gaps: &[String]) -> Condition {
    match gaps {
        [] => condition(READY, Some(true), "Current", "computed from current inputs"),
        _ => condition(READY, Some(false), "InputsIncomplete", &gaps.join("; ")),
    }
}

/// Cuts a list by count and by size, since one entry can be large. Returns whether it was cut.
pub fn cap<T: Serialize>(list: &mut Vec<T>) -> bool {
    let mut bytes = 0;
    let fits = |item: &&T| {
        bytes += serde_json::to_vec(item).map_or(0, |json| json.len());
        bytes <= MAX_LIST_BYTES
    };
    let kept = list.iter().take(MAX_LIST_ITEMS).take_while(fits).count();
    list.drain(kept..).count() > 0
}

/// The status of one of our kinds.
pub trait Status: Serialize {
    /// The observed generation and the conditions, for the writer to stamp.
    fn stamps(&mut self) -> (&mut Option<i64>, &mut Vec<Condition>);
}

/// What is on the server for one of our objects, without the bulk of its status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    pub digest: u64,
    pub conditions: Vec<Condition>,
}

impl Published {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// Stamps a new status, keeping the time of each condition that did not change.
    pub fn stamp(&self, status: &mut impl Status) {
        let (observed_generation, conditions) = status.stamps();
        *observed_generation = Some(self.generation);
        for new in conditions {
            new.observed_generation = Some(self.generation);
            if let Some(old) = self.condition(&new.type_).filter(|old| old.status == new.status) {
                new.last_transition_time = old.last_transition_time.clone();
            }
        }
    }
}

impl Read for Published {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        Ok(Self {
            uid: field(object, "metadata.uid")?,
            resource_version: field(object, "metadata.resourceVersion")?,
            generation: field(object, "metadata.generation")?,
            digest: digest(&object["status"]),
            // A status that somebody mangled is simply overwritten.
            conditions: field(object, "status.conditions").unwrap_or_default(),
        })
    }
}

/// A digest of what a policy's spec says, whatever the order of its lists, its messages and the names of its rules.
pub fn spec_digest(spec: &Value) -> u64 {
    fn of(value: &Value, key: &str) -> u64 {
        let counts = |field: &str| !matches!((key, field), (_, "message" | "messageExpression") | ("rules", "name"));
        match value {
            Value::Array(items) => items.iter().map(|item| digest(&of(item, key).into())).fold(1, u64::wrapping_add),
            Value::Object(fields) => {
                let entries = fields.iter().filter(|(field, _)| counts(field));
                entries
                    .map(|(field, value)| digest(&serde_json::json!([field, of(value, field)])))
                    .fold(2, u64::wrapping_add)
            }
            scalar => digest(scalar),
        }
    }
    of(spec, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_capped_by_count_and_by_size() {
        let (mut few, mut many, mut large) = (vec![1; 200], vec![1; 201], vec!["x".repeat(20_000); 3]);
        assert_eq!([cap(&mut few), cap(&mut many), cap(&mut large)], [false, true, true]);
        assert_eq!([few.len(), many.len(), large.len()], [200, 200, 2]);
    }
}
